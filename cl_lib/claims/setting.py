"""The claims about the model itself, and about tall matrices: Appendices A and D."""

import numpy as np
import xarray as xr

from cl_lib.checks import Check, matches
from cl_lib.claims.claim import Evidence, claim
from cl_lib.claims.runs import (
    IN_THE_LIMIT,
    N_SEEDS,
    WIDE,
    against_formulas,
    scores_match,
)
from cl_lib.linear.simulation import simulate
from cl_lib.model.methods import (
    ActivityGating,
    PlasticityGating,
    Vanilla,
)
from cl_lib.model.tasks import TaskPair
from cl_lib.theory.prediction import predict


@claim(
    "Appendix A",
    "Redrawing entries and mixing in noise, the two ways of correlating the tasks, give the same "
    "scores when latents are few.",
    "Redrawn tasks at the paper's sizes against the formulas derived for mixing: 200 runs at "
    "(ρa, ρb) = (0.5, 0.8), allowing 2 Ns/(α Nx).",
)
def couplings_agree() -> Evidence:
    tasks = TaskPair(0.5, 0.8, coupling="resample")
    return Evidence(
        {
            f"{score}, {name}": check
            for name, method in (("vanilla", Vanilla()), ("gated at α = 0.6", ActivityGating(0.6)))
            for score, check in against_formulas(tasks, method).items()
        }
    )


@claim(
    "Appendix A",
    "The higher-order terms are negligible when Ns ≫ Nx.",
    "The vanilla formulas against 200 runs with 100 latents and 5 inputs.",
)
def direction_of_the_limit() -> Evidence:
    def compare(n_x: int, n_s: int, allowed: float) -> dict[str, Check]:
        tasks = TaskPair(0.5, 0.8, n_x, n_s)
        return scores_match(simulate(tasks, Vanilla(), N_SEEDS), predict(tasks, Vanilla()), allowed)

    return Evidence(
        compare(5, 100, 2 * 5 / 100),
        "The inequality is a slip for Ns ≪ Nx, as the rest of the paper has it. Here, 5 latents "
        "and 100 inputs.",
        compare(100, 5, 2 * 5 / 100),
    )


@claim(
    "Appendix A",
    "Plasticity gating is the model with the gated input g ⊙ x.",
    "That model at α = 0.5 against the vanilla scores which section 5.3 reports for it; "
    f"{IN_THE_LIMIT}.",
)
def definition_of_plasticity_gating() -> Evidence:
    tasks = TaskPair(0.8, 0.3, **WIDE)
    return Evidence(
        against_formulas(tasks, ActivityGating(0.5), Vanilla()),
        "The gate must act on the weight change alone, as Appendix B.2 has it.",
        against_formulas(tasks, PlasticityGating(0.5), Vanilla()),
    )


@claim(
    "Section 3, in the code",
    "The code's scores, 1 − error, and its probe, which is not divided by the initial error, "
    "stand for the text's.",
    "1,000 vanilla runs at the paper's sizes with (ρa, ρb) = (1, 0.8). The probes may differ by "
    "2/(Ny Ns), the variance of the initial error.",
)
def scores_in_the_code() -> Evidence:
    tasks = TaskPair(1, 0.8)
    result = simulate(tasks, Vanilla(), 1000)
    initial, probe = (result.error.sel(task=1, stage=stage, drop=True) for stage in (0, 1))
    share = (initial - probe).clip(0, 1) - (1 - probe / initial).clip(0)
    return Evidence(
        {
            "Difference in mean transfer": matches(1 - probe - result.transfer, 0.0),
            "Difference in the share of the gate kept": matches(
                share, 0.0, 2 / (tasks.n_y * tasks.n_s)
            ),
        }
    )


@claim(
    "Appendix D",
    "For a tall gated matrix X = DA, the Gram matrix tends to (αNx/Ns) I, the pseudo-inverse to "
    "a multiple of Xᵀ, and the projector onto its columns to a multiple of XXᵀ.",
    "The relative squared error of each, for 10 latents and 1,000 open inputs, in 200 draws. "
    "Each should be (Ns + 1)/(αNx), up to twice the square of that.",
)
def tall_matrices() -> Evidence:
    n_open, n_s = 1000, 10
    X = np.random.default_rng(0).standard_normal((N_SEEDS, n_open, n_s)) / np.sqrt(n_open)
    pseudo_inverse, identity = np.linalg.pinv(X), np.eye(n_s)
    # X = U S Vᵀ, so the two projectors differ by U (S² - I) Uᵀ, which need not be formed.
    differences = {
        "Gram matrix": X.mT @ X - identity,
        "Pseudo-inverse": X.mT - pseudo_inverse,
        "Projector": np.linalg.svdvals(X)[:, None] ** 2 - 1,
    }
    expected = (n_s + 1) / n_open
    return Evidence(
        {
            name: matches(
                xr.DataArray(np.sum(gap**2, axis=(1, 2)) / n_s, dims="seed"),
                expected,
                2 * expected**2,
            )
            for name, gap in differences.items()
        }
    )
