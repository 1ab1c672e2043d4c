"""Keep the rows of a data set that are complete samples."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cl_lib.forecasting import totals
from cl_lib.forecasting.table import MAX_LISTED, MAX_MAGNITUDE, Table, listed, out_of_range

_ROWS_PER_BLOCK = 1024


def usable(table: Table, drop_incomplete: bool) -> Table:
    """Leave out the totals, and leave out or refuse the rows with a missing value."""
    summaries, notes = totals.find(table)
    kept = np.ones(len(table.rows), bool)
    kept[summaries] = False
    in_y = _unusable(table.targets)
    in_text = _unusable(table.categories)
    counts = np.zeros(len(kept), int)
    for start in range(0, len(kept), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        counts[block] = out_of_range(table.inputs[block]).sum(axis=1)
    counts = (counts + in_text.sum(axis=1) + in_y.sum(axis=1)) * kept

    if len(incomplete := np.flatnonzero(counts)) and not drop_incomplete:
        columns = [*table.input_names, *table.categories, *table.targets]
        first = incomplete[:MAX_LISTED]
        gaps = np.hstack([out_of_range(table.inputs[first]), in_text[first], in_y[first]])
        places = [
            f"row {table.rows[first[m]]}, column {columns[n]!r}" for m, n in np.argwhere(gaps)
        ]
        # Unnamed columns are numbered in X and again in Y.
        n_in_y = in_y[incomplete].sum()
        part = "X" if not n_in_y else "Y" if n_in_y == counts.sum() else "X or Y"
        whose = f"{part} of " * any(isinstance(column, int) for column in columns)
        raise ValueError(
            f"{whose}{table.name} has values that are missing (blank, NA, NaN, infinite or over "
            f"{MAX_MAGNITUDE:g}) at {listed(places, int(counts.sum()), '; ')}; fill them in, or "
            "leave those rows out with --drop-incomplete or drop_incomplete=True"
        )
    kept[incomplete] = False
    table = replace(table, n_incomplete=len(incomplete), notes=notes)
    if kept.all():
        return table
    parts = ("inputs", "targets", "categories", "rows")
    return replace(table, **{part: getattr(table, part)[kept] for part in parts})


def _unusable(frame: pd.DataFrame) -> NDArray[Any]:
    """Mark the cells that are absent or blank, or are numbers out of range."""
    marks = np.zeros(frame.shape, bool)
    for k, (_, column) in enumerate(frame.items()):
        too_large = pd.to_numeric(column, errors="coerce").astype(float).abs() > MAX_MAGNITUDE
        is_text = not pd.api.types.is_numeric_dtype(column)
        blank = is_text and column.astype(str).str.strip() == ""
        marks[:, k] = column.isna() | too_large | blank
    return marks
