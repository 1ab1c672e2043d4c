"""The slow experiments on the linear model, all at the paper's sizes."""

from collections.abc import Callable, Iterable

import xarray as xr

from cl_lib import prior
from cl_lib.linear.simulation import simulate
from cl_lib.model.methods import DiagonalFisher, SoftThreshold
from cl_lib.model.tasks import TaskPair

LEVELS = (0.2, 0.4, 0.6, 0.8, 1.0)
SOFT_THRESHOLD_LR = 0.01
PROTOCOLS = ("first task free", "first task penalised")


def soft_threshold_prior() -> xr.Dataset:
    """Fig. 4D: the soft threshold over the prior, after 500 and after 5,000 steps."""
    method = SoftThreshold(LEVELS)
    return _stack(
        "steps",
        (500, 5000),
        (
            simulate(prior.tasks(), method, 10, steps=steps, lr=SOFT_THRESHOLD_LR, progress=True)
            for steps in (500, 5000)
        ),
    )


def soft_threshold_drift() -> xr.Dataset:
    """One pair of tasks under the soft threshold, trained for ever longer.

    An infinite number of steps stands for the fixed point.
    """
    lengths = (50, 150, 500, 1500, 5000, 15000, None)
    tasks, method = TaskPair(0.8, 0.3), SoftThreshold((0.2, 0.6))
    return _stack(
        "steps",
        [float(steps or "inf") for steps in lengths],
        (
            simulate(tasks, method, 6, steps=steps, lr=SOFT_THRESHOLD_LR, progress=True)
            for steps in lengths
        ),
    )


def diagonal_fisher_prior() -> xr.Dataset:
    """Fig. 6D: the diagonal Fisher penalty over the prior, with the first task free or not."""
    return _stack(
        "protocol",
        PROTOCOLS,
        (
            simulate(prior.tasks(), DiagonalFisher(LEVELS, first), 10, steps=500, progress=True)
            for first in (False, True)
        ),
    )


EXPERIMENTS: dict[str, Callable[[], xr.Dataset]] = {
    experiment.__name__: experiment
    for experiment in (soft_threshold_prior, soft_threshold_drift, diagonal_fisher_prior)
}


def _stack(dim: str, labels: Iterable[object], results: Iterable[xr.Dataset]) -> xr.Dataset:
    """Join several calls along a new dim, keeping their shared attrs and the text of each."""
    parts = list(results)
    joined = xr.concat(parts, xr.DataArray(list(labels), dims=dim), combine_attrs="drop_conflicts")
    return joined.assign_attrs(call="\n".join(part.attrs["call"] for part in parts), device="cpu")
