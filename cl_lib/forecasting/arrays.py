"""A data set from a pair of arrays or data frames, or from an `.npz` file."""

import math
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cl_lib.forecasting import table, totals
from cl_lib.forecasting.table import Layout, Table

_NAMES = (("x", "features", "inputs"), ("y", "labels", "targets"))


def from_memory(name: str, source: Any, layout: Layout) -> Table:
    """Check a pair (X, Y), or a data frame that holds the targets too."""
    if isinstance(source, pd.DataFrame):
        if not layout.targets:
            raise ValueError(f"name the target columns of {name}, with targets=[...]")
        place = {table.key(str(column)): column for column in source}
        if absent := [target for target in layout.targets if table.key(target) not in place]:
            raise ValueError(f"{name} has no column {table.listed(absent)}")
        targets = [place[table.key(target)] for target in layout.targets]
        source = source.drop(columns=targets), source[targets]
    if not isinstance(source, tuple | list) or len(source) != 2:
        raise TypeError(
            f"{name} must be a pair (X, Y), a data frame or a path, got {type(source).__name__}"
        )
    X, Y = source
    if not isinstance(X, pd.DataFrame):
        return from_pair(name, X, Y)
    text = [X.index.to_frame(), X, *([pd.DataFrame(Y)] if hasattr(Y, "iloc") else [])]
    captions: dict[int, str] = {}
    for frame in text:
        captions |= totals.captions(frame.reset_index(drop=True))
    held = {table.key(str(column)): column for column in X}
    ignored = [column for column in layout.ignored if table.key(column) in held]
    X = X.drop(columns=[held[table.key(column)] for column in ignored])
    if isinstance(Y, pd.DataFrame | pd.Series):
        _check_together(name, X, pd.DataFrame(Y))
    categories = X.loc[:, list(map(layout.is_categorical, X.columns))]
    read = from_pair(name, X.drop(columns=categories.columns), Y, categories.rename(columns=str))
    return replace(read, ignored=ignored, captions=captions)


def _check_together(name: str, X: pd.DataFrame, Y: pd.DataFrame) -> None:
    if len(X) == len(Y) and not X.index.equals(Y.index):
        raise ValueError(
            f"X and Y of {name} have different indexes; put their rows in one order, or give Y as "
            "an array to pair them by position"
        )
    if leaked := [c for c in Y if isinstance(c, str) and c in X and X[c].equals(Y[c])]:
        raise ValueError(f"the target {table.listed(leaked)} of {name} is also among its inputs")


def from_pair(name: str, X: Any, Y: Any, categories: pd.DataFrame | None = None) -> Table:
    """Check inputs and targets. X has a row for each sample, and images are flattened."""
    shape = X.shape if hasattr(X, "shape") else _as_array(f"X of {name}", X).shape
    if len(shape) < 2:
        raise ValueError(f"X of {name} must have a row for each sample, got shape {tuple(shape)}")
    width = math.prod(shape[1:])
    table.check_columns(name, width + (0 if categories is None else categories.shape[1]))
    names = _names(name, X, width)
    inputs = _numbers(f"X of {name}", X).reshape(shape[0], width)

    if not isinstance(Y, pd.DataFrame | pd.Series):
        Y = _as_array(f"Y of {name}", Y)
        Y = np.strings.decode(Y, "utf-8") if Y.dtype.kind == "S" else Y
        if Y.dtype.kind not in "biufUO":
            raise TypeError(f"Y of {name} must hold real numbers or labels, got dtype {Y.dtype}")
    if Y.ndim not in (1, 2) or len(Y) != len(inputs) or 0 in Y.shape[1:]:
        raise ValueError(
            f"Y of {name} must have a label or a row of targets for each of the {len(inputs):,} "
            f"rows of X, got shape {Y.shape}"
        )
    targets = pd.DataFrame(Y)
    if targets.shape[1] > table.MAX_OUTPUTS:
        raise ValueError(
            f"Y of {name} has {targets.shape[1]:,} columns, above the limit of "
            f"{table.MAX_OUTPUTS:,}"
        )
    targets.columns = _names(name, targets, targets.shape[1])

    rows = np.arange(len(inputs))
    categories = pd.DataFrame(index=rows) if categories is None else categories
    image_shape = tuple(shape[1:]) * (len(shape) > 2)
    return Table(name, inputs, names, targets, categories, rows, image_shape=image_shape)


def read_npz(name: str, path: Path) -> Table:
    """Read what `numpy.savez(path, X=..., Y=...)` wrote. No pickle is loaded."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [_member(archive, names) for names in _NAMES]
            shapes = [_shape(archive, member) for member in members]
            table.check_columns("it", math.prod(shapes[0][1:]))
            if (cells := sum(map(math.prod, shapes))) > table.MAX_CELLS:
                raise ValueError(f"it has {cells:,} values, above the limit of {table.MAX_CELLS:,}")
            pair = [
                np.lib.format.read_array(archive.open(member), allow_pickle=False)
                for member in members
            ]
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"cannot read {path} as arrays from numpy.savez: {error}") from None
    try:
        return from_pair(name, *pair)
    except TypeError as error:
        # The argument was a path, as it should be. The fault is in the file.
        raise ValueError(str(error)) from None


def _member(archive: zipfile.ZipFile, names: tuple[str, ...]) -> str:
    held = {member.removesuffix(".npy"): member for member in archive.namelist()}
    found = [member for stem, member in held.items() if stem.casefold() in names]
    if len(found) != 1:
        raise ValueError(f"it must hold one array named {' or '.join(names)}, and has {list(held)}")
    return found[0]


def _shape(archive: zipfile.ZipFile, member: str) -> tuple[int, ...]:
    """Return an array's shape from its header alone."""
    with archive.open(member) as stream:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        formats = np.lib.format
        read = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
        return read(stream)[0]


def _names(name: str, values: Any, width: int) -> list[str | int]:
    if not isinstance(values, pd.DataFrame) or values.columns.tolist() == list(range(width)):
        return list(range(width))
    names: list[str | int] = list(map(str, values.columns))
    table.check_distinct(name, names)
    return names


def _as_array(name: str, values: Any) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be an array, but its rows differ in length") from error


def _numbers(name: str, values: Any) -> NDArray[Any]:
    if isinstance(values, pd.DataFrame):
        if text := values.select_dtypes(exclude=["number", "bool"]).columns.tolist():
            raise TypeError(
                f"{name} must hold numbers, and its columns {table.listed(text)} do not; name "
                "them in categorical=[...] or ignore=[...]"
            )
        return values.to_numpy(float, na_value=np.nan)
    array = _as_array(name, values)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be a dense array of real numbers, got {type(values).__name__} of "
            f"dtype {array.dtype}"
        )
    return array
