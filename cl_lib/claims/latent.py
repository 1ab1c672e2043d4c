"""The claims about similarity and gating on latent MNIST: section 7 and Appendix E.2."""

import xarray as xr

from cl_lib.checks import exceeds
from cl_lib.claims.claim import Evidence
from cl_lib.claims.stored import FRESH, STORED, laptop, network_claim

HARMFUL, HARMLESS = {"rho_a": 1, "rho_b": 0}, {"rho_a": 0, "rho_b": 1}


def _late_retention() -> xr.DataArray:
    return laptop("late_corners").retention.set_index(pair=["rho_a", "rho_b"]).unstack()


@network_claim(
    "Section 7, Fig. 7A and B",
    "In a network, both scores are negative at (ρa, ρb) = (1, 0). At (0, 1), retention is high "
    "and there is next to no transfer.",
    f"{STORED}. We take high to mean over three quarters of what task 1 had gained, and the "
    "paper's zero, read from a map, to mean less than 0.1 either way. For that we use the 64 runs "
    "from seed 1, which show that it is slightly above zero.",
)
def network_asymmetry() -> Evidence:
    plane = laptop("latent_plane")
    harmful, harmless = plane.sel(HARMFUL), plane.sel(HARMLESS)
    transfer = laptop("latent_bends").transfer.sel(HARMLESS)
    gained = harmless.error.sel(task=0, stage=0) - harmless.error.sel(task=0, stage=1)
    return Evidence(
        {
            "Negative transfer at (1, 0)": exceeds(-harmful.transfer),
            "Negative retention at (1, 0)": exceeds(-harmful.retention),
            "High retention at (0, 1)": exceeds(harmless.retention - 0.75 * gained),
            "Transfer at (0, 1) is positive": exceeds(transfer),
            "But below 0.1": exceeds(-transfer, -0.1),
        }
    )


@network_claim(
    "Section 7, Figs. 7A and 10B",
    "Around ρb = 0.5, a network's transfer first rises and then falls with ρa.",
    f"{FRESH}, at ρb = 0.5.",
)
def network_transfer_peak() -> Evidence:
    transfer = laptop("latent_bends").transfer.sel(rho_b=0.5)
    peak = transfer.sel(rho_a=0.4, drop=True) - transfer.sel(rho_a=[0, 1])
    return Evidence({"ρa = 0.4 above both ends": exceeds(peak)})


@network_claim(
    "Section 7, Figs. 7B and 10C",
    "At ρb = 1, a network's early retention first falls and then rises with ρa.",
    f"{FRESH}.",
)
def network_retention_dip() -> Evidence:
    retention = laptop("latent_bends").retention.sel(rho_b=1)
    dip = retention.sel(rho_a=[0, 1]) - retention.sel(rho_a=0.4, drop=True)
    return Evidence({"ρa = 0.4 below both ends": exceeds(dip)})


@network_claim(
    "Section 7, Fig. 10C",
    "After long training, retention at ρb = 1 rises with ρa throughout.",
    f"{FRESH}, to the end of task 2.",
)
def late_retention_monotonic() -> Evidence:
    rise = _late_retention().sel(rho_b=1).diff("rho_a")
    return Evidence({"From ρa = 0 to 0.5, and from there to 1": exceeds(rise)})


@network_claim(
    "Appendix E.2, Fig. 10D",
    "The asymmetry of retention outlasts long training.",
    f"{FRESH}, to the end of task 2.",
)
def late_asymmetry() -> Evidence:
    late = _late_retention()
    return Evidence({"(0, 1) above (1, 0)": exceeds(late.sel(HARMLESS) - late.sel(HARMFUL))})


@network_claim(
    "Appendix E.2, Fig. 10A",
    "The error on task 2 falls steeply in the first tenth of its training, and then slowly.",
    f"{STORED}, at (0.8, 0.2): the share of the whole fall that comes in the first tenth.",
)
def early_learning() -> Evidence:
    run = laptop("latent_curves").sel(rho_a=0.8, rho_b=0.2, task=1)
    start, early = run.error.sel(stage=1), run.error.sel(stage=2)
    return Evidence({"Over half": exceeds((start - early) / (start - run.curve[..., -1]), 0.5)})


@network_claim(
    "Section 7, Fig. 7C and D",
    "In a network, random gating improves retention at the cost of transfer.",
    f"{FRESH}. α = 0.2 against no gating, at ρa = 0.8, averaged over ρb = 0.2, 0.6 and 1.",
)
def network_gating_tradeoff() -> Evidence:
    random = laptop("sparse_gating")[["transfer", "retention"]]
    change = random.sel(alpha=0.2, drop=True) - random.sel(alpha=1, drop=True)
    return Evidence(
        {
            "More retention": exceeds(change.retention.mean("pair")),
            "Less transfer": exceeds(-change.transfer.mean("pair")),
        }
    )


@network_claim(
    "Section 7, Fig. 7C",
    "In a network, adaptive gating improves transfer through sparse gates, especially where the "
    "readouts are similar.",
    f"{STORED}: adaptive less random gating, at ρa = 0.8 and α = 0.2 and 0.4.",
)
def network_adaptive_gating() -> Evidence:
    transfer = laptop("latent_gating").transfer.sel(alpha=[0.2, 0.4]).swap_dims(pair="rho_b")
    gain = transfer.sel(variant="adaptive") - transfer.sel(variant="random")
    return Evidence(
        {
            "A gain at ρb = 1": exceeds(gain.sel(rho_b=1)),
            "Larger than at ρb = 0.2": exceeds(gain.sel(rho_b=1) - gain.sel(rho_b=0.2)),
        }
    )
