"""One data set as it was read, and the limits and messages that its readers share."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cl_lib.model.delimited import ENCODING

MAX_COLUMNS = 4096
MAX_OUTPUTS = 1000
# What a file may hold. Arrays that are already in memory may be of any length.
MAX_CELLS = 250_000_000
MAX_MAGNITUDE = 1e30
MAX_LISTED = 5


Kind = Literal["auto", "classes", "numbers"]


@dataclass(frozen=True)
class Layout:
    """What the user says about the tables. The fields are the arguments of `forecast`."""

    targets: Sequence[str] = ()
    ignored: Sequence[str] = ()
    decimal: str | None = None
    categorical: Sequence[str] = ()
    targets_are: Kind = "auto"
    header: bool | None = None
    encoding: str = ENCODING
    separator: str | None = None
    drop_incomplete: bool = False

    def is_categorical(self, column: object) -> bool:
        """Tell whether a column is to be coded one-hot."""
        return key(str(column)) in map(key, self.categorical)


@dataclass(frozen=True, eq=False)
class Table:
    """Numeric inputs, targets and categories. A column with no name goes by its index.

    Attributes:
        rows: The rows' numbers, as the user would count them.
        captions: Cells such as "Total", by their rows' numbers. None for arrays, which have no
            totals.
        n_incomplete: The number of rows that were dropped for their missing values.
        notes: What the user should know about the rows.
    """

    name: str
    inputs: NDArray[Any]
    input_names: Sequence[str | int]
    targets: pd.DataFrame
    categories: pd.DataFrame
    rows: NDArray[np.intp]
    ignored: Sequence[str] = ()
    image_shape: tuple[int, ...] = ()
    captions: Mapping[int, str] | None = None
    n_incomplete: int = 0
    notes: Sequence[str] = ()


def key(name: str) -> str:
    """Return a name without its letter case, stray spaces, or way of encoding accents."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def listed(items: Sequence[object], total: int | None = None, separator: str = ", ") -> str:
    """Return the first few of some names, or of so many places."""
    shown = separator.join(map(repr if total is None else str, items[:MAX_LISTED]))
    more = (total or len(items)) - min(len(items), MAX_LISTED)
    return f"{shown} and {more:,} more" if more else shown


def check_columns(name: str, n_inputs: int) -> None:
    """Refuse a data set with no inputs, or too many."""
    if n_inputs > MAX_COLUMNS:
        raise ValueError(
            f"{name} has {n_inputs:,} input columns, above the limit of {MAX_COLUMNS:,}; reduce "
            "them first, by one projection for all tasks"
        )
    if not n_inputs:
        raise ValueError(f"{name} has no input columns")


def check_distinct(name: str, columns: Sequence[str | int]) -> None:
    """Refuse columns that could not be told apart by name."""
    counts = Counter(key(str(column)) for column in columns)
    if repeated := [column for column in columns if counts[key(str(column))] > 1]:
        raise ValueError(f"{name} has several columns of one name: {listed(repeated)}")


def out_of_range(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the numbers that are NaN, infinite or too large."""
    return ~(np.abs(values.astype(float, copy=False)) <= MAX_MAGNITUDE)
