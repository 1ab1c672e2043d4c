"""Turn results into the rows of a figure's table, and name the grids that figures share."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from cl_lib.model.tasks import TaskPair

N_SEEDS = 10
SEED = 0
SIX_POINTS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
FIVE_POINTS = SIX_POINTS[1:]
FINE = np.linspace(0, 1, 51).round(10)

_LAST_COLUMNS = ("value", "sd", "n_seeds", "seed")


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
