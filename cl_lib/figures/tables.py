"""Turn results into the rows of a figure's table, and name the grids that figures share."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from cl_lib import prior
from cl_lib.linear.simulation import simulate
from cl_lib.model.methods import Method, Vanilla
from cl_lib.model.tasks import TaskPair
from cl_lib.model.validation import Parameter
from cl_lib.theory.prediction import predict

N_SEEDS = 10
SEED = 0
SIX_POINTS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
FIVE_POINTS = SIX_POINTS[1:]
FINE = np.linspace(0, 1, 51).round(10)
FINE_POSITIVE = FINE[1:]
SCORES = ("transfer", "retention")

# Makes a method from its parameter, as ActivityGating does.
Family = Callable[[Parameter], Method]

_LAST_COLUMNS = ("value", "sd", "se", "n_diverged", "n_seeds", "seed")


def rows(panel: str, values: xr.DataArray, **labels: object) -> pd.DataFrame:
    """Return a row per grid point: a prediction, or the mean and SD over the seeds."""
    columns: dict[str, object] = {"value": values}
    source = "theory"
    if "seed" in values.dims:
        columns = {"value": values.mean("seed"), "sd": values.std("seed", ddof=1)}
        source, labels = "simulation", {"n_seeds": values.sizes["seed"], "seed": SEED} | labels
    dataset = xr.Dataset(columns).reset_coords(drop=True).expand_dims("row")
    table = dataset.to_dataframe().reset_index().drop(columns="row")
    heading = {"panel": panel, "quantity": values.name, "source": source}
    return pd.DataFrame(heading | labels, index=table.index).join(table)


def measure(tasks: TaskPair, method: Method, steps: int, curves: bool = False) -> xr.Dataset:
    """Simulate as the paper does: ten runs of so many steps per task."""
    return simulate(tasks, method, N_SEEDS, SEED, steps, curves=curves)


def against_parameter(tasks: TaskPair, family: Family, steps: int) -> list[xr.Dataset]:
    """Return the theory at many values of a method's parameter, and the simulation at five."""
    return [predict(tasks, family(FINE_POSITIVE)), measure(tasks, family(FIVE_POINTS), steps)]


def prior_rows(
    panel: str, results: Iterable[xr.Dataset], **labels: object
) -> Iterator[pd.DataFrame]:
    """Yield the rows of both scores, averaged over the prior."""
    for result in results:
        yield from (rows(panel, prior.average(result[score]), **labels) for score in SCORES)


def vanilla_rows(panel: str) -> Iterator[pd.DataFrame]:
    """Yield the two averages of vanilla learning, which panels of the prior compare with."""
    return prior_rows(panel, [predict(prior.tasks(), Vanilla())], source="vanilla")


def best_setting(family: Family, name: str, score: str) -> tuple[xr.DataArray, xr.DataArray]:
    """Return maps of the parameter that maximises a score, to within 0.001, and of that score.

    Among equals, the largest is taken, which is the nearest to vanilla learning.
    """
    settings = np.linspace(1, 0.002, 500).round(10)
    scores = predict(TaskPair(FINE, FINE), family(settings))[score].round(12)
    return scores.idxmax(name).rename(f"best {name} for {score}"), scores.max(name)


def join(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Stack the panels' rows, in the order of the panels, with the values in the last columns."""
    table = pd.concat(parts, ignore_index=True).sort_values("panel", kind="stable")
    last = [column for column in _LAST_COLUMNS if column in table]
    return table[[*table.columns.drop(last), *last]].reset_index(drop=True)


def linear_note(training: str, points: str = f"mean ± SD of {N_SEEDS} runs") -> str:
    """Return the line at the foot of a figure of the linear model."""
    sizes = TaskPair()
    return (
        f"Linear model at the paper's sizes ($N_x$ = {sizes.n_x}, $N_s$ = {sizes.n_s}, "
        f"$N_y$ = {sizes.n_y}), {training}.\nPoints: {points}, from seed {SEED}."
    )
