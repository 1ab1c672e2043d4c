"""The two kinds of simulation that the claims are tested on, and their allowances."""

from typing import Any

import xarray as xr

from cl_lib.checks import Check, matches
from cl_lib.linear.simulation import simulate
from cl_lib.model.methods import Method
from cl_lib.model.tasks import TaskPair
from cl_lib.model.validation import Parameter
from cl_lib.theory.prediction import predict

N_SEEDS = 200
GRID = (0.0, 0.4, 0.8, 1.0)
LEVELS = (0.2, 0.6, 1.0)
# The wide limit for all practical purposes, with many outputs to quieten the readouts' noise.
WIDE: dict[str, Any] = {"n_x": 10**8, "n_s": 10, "n_y": 50}
IN_THE_LIMIT = f"{N_SEEDS} runs with 10⁸ inputs, 10 latents and 50 outputs, at the fixed point"


def wide(a: Parameter, b: Parameter, method: Method) -> xr.Dataset:
    """Simulate to the fixed point in a very wide network."""
    return simulate(TaskPair(a, b, **WIDE), method, N_SEEDS)


def allowance(result: xr.Dataset) -> xr.DataArray | float:
    """Return 2 N_s / (alpha N_x), which bounds what the wide limit leaves out."""
    alpha = result.coords.get("alpha", result.attrs.get("alpha", 1.0))
    return 2 * result.attrs["n_s"] / (alpha * result.attrs["n_x"])


def against_formulas(
    tasks: TaskPair, method: Method, formulas_of: Method | None = None, *, rival: Method
) -> dict[str, Check]:
    """Hold both simulated scores to the method's formulas, or another's, and not a rival's."""
    measured, theory = simulate(tasks, method, N_SEEDS), predict(tasks, formulas_of or method)
    return scores_match(measured, theory, allowance(measured), predict(tasks, rival))


def scores_match(
    measured: xr.Dataset, theory: xr.Dataset, allowed: xr.DataArray | float, rival: xr.Dataset
) -> dict[str, Check]:
    """Return a check for transfer and one for retention."""
    return {
        score.capitalize(): matches(measured[score], theory[score], allowed, rival=rival[score])
        for score in ("transfer", "retention")
    }
