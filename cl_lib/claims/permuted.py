"""The claims about permuted pixels and labels: Appendix E.3."""

import xarray as xr

from cl_lib.checks import exceeds
from cl_lib.claims.claim import Evidence
from cl_lib.claims.stored import FRESH, STORED, by_variant, laptop, network_claim, peak


def _rise(values: xr.DataArray, dim: str) -> xr.DataArray:
    return values.sel({dim: 1}, drop=True) - values.sel({dim: 0}, drop=True)


@network_claim(
    "Appendix E.3, Fig. 12A",
    "Measured by accuracy, both scores rise with both similarities.",
    f"{FRESH}. The rise from 0 to 1 in each similarity, with the other at 0 and at 1.",
)
def accuracy_monotonic() -> Evidence:
    accuracy = laptop("permuted_corners").accuracy
    scores = {"Transfer": accuracy.sel(stage=1, task=1), "Retention": accuracy.sel(stage=2, task=0)}
    rises = {
        f"{name} with {symbol}": _rise(values, dim)
        for name, values in scores.items()
        for dim, symbol in (("rho_a", "ρa"), ("rho_b", "ρb"))
    }
    return Evidence(
        {label: exceeds(rise) for label, rise in rises.items()},
        "The other similarity is 1. Where the labels differ, similar pixels lower the accuracy "
        "too: at (1, 0), every answer that is right for one task is wrong for the other.",
        {label: exceeds(rise[-1]) for label, rise in rises.items()},
    )


@network_claim(
    "Section 7, Appendix E.3, Fig. 12B",
    "Measured by cross-entropy, permuted labels behave like the latent task: similar features "
    "help where the readouts are similar, and hurt where they are not.",
    f"{FRESH}. The change from ρa = 0 to 1, at ρb = 0 and at 1.",
)
def cross_entropy_asymmetry() -> Evidence:
    plane = laptop("permuted_corners")
    transfer, retention = _rise(plane.transfer, "rho_a"), _rise(plane.retention, "rho_a")
    return Evidence(
        {
            "Transfer rises at ρb = 1": exceeds(transfer.sel(rho_b=1)),
            "Transfer falls at ρb = 0": exceeds(-transfer.sel(rho_b=0)),
            "Retention falls at ρb = 0": exceeds(-retention.sel(rho_b=0)),
        }
    )


@network_claim(
    "Appendix E.3, Fig. 12C",
    "With permuted labels too, adaptive gating improves transfer.",
    f"{STORED}: adaptive less random gating, at (0.8, 1) and α = 0.2 and 0.4.",
)
def permuted_adaptive_gating() -> Evidence:
    transfer = laptop("permuted_gating").transfer.isel(pair=2).sel(alpha=[0.2, 0.4])
    gain = transfer.sel(variant="adaptive") - transfer.sel(variant="random")
    return Evidence({"A gain": exceeds(gain)})


@network_claim(
    "Appendix E.3, Fig. 12D to F",
    "With permuted labels too, the layer-wise penalty retains more, on average, than both of the "
    "others.",
    "The paper does not say which score it used, so we take accuracy, which is the kinder reading: "
    "by cross-entropy, a Euclidean penalty that learns little is on top at (0.8, 0.2). Against the "
    "Euclidean penalty, the tops of the figure's curves at (0.2, 0.8) and (0.8, 0.2), found in the "
    "same runs. Against the diagonal, the mean over both pairs in new runs from seed 1, their "
    "number fixed first, at λ = 0.3, where both did best.",
)
def permuted_layerwise() -> Evidence:
    def kept(name: str) -> list[xr.DataArray]:
        return by_variant(peak(laptop(name).accuracy.sel(stage=2, task=0)))

    euclidean, layerwise, _ = kept("permuted_penalties")
    fresh, diagonal = kept("permuted_peaks")
    return Evidence(
        {
            "Above the Euclidean": exceeds(layerwise - euclidean),
            "Above the diagonal": exceeds((fresh - diagonal).mean("pair")),
        }
    )
