"""Read a matrix of similarities from a `.npy` file, or from a table as people save it."""

import math
import re
from contextlib import suppress
from pathlib import Path

import click
import numpy as np

from cl_lib.forecasting.table import key, listed
from cl_lib.model import similarity, validation
from cl_lib.model.arrays import Array
from cl_lib.model.delimited import Row, Sheet

_MAX_BYTES = 10_000_000

_Named = tuple[Array, list[str] | None]


def read(path: Path, encoding: str, separator: str | None) -> _Named:
    """Return a correlation matrix, and the tasks' names if the file has them."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {_MAX_BYTES:,} bytes for a matrix")
    rows = None if path.suffix.lower() == ".npy" else list(Sheet(path, encoding, separator))
    try:
        matrix, names = _from_npy(path) if rows is None else _from_text(path, rows)
    except (ValueError, TypeError, MemoryError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    try:
        return similarity.correlation_matrix(str(path), matrix), names
    except ValueError:
        if len(matrix) != matrix.shape[1] or len(matrix) > similarity.MAX_TASKS:
            raise
        # Text does not say in which precision its numbers were computed.
        return similarity.without_rounding(str(path), matrix), names


def matched(wanted: list[str], given: list[str], whose: str) -> tuple[list[str], list[int]]:
    """Return the tasks' names, and where each wanted one is among the given ones.

    Names that differ are matched by position if a program made one list up, or respelt it.
    """
    ours, theirs = list(map(key, wanted)), list(map(key, given))
    if differing := sorted(set(ours) ^ set(theirs)):
        in_order = list(range(len(ours)))
        if len(ours) == len(theirs):
            if _is_numbering(wanted):
                return given, in_order
            if _is_numbering(given) or list(map(_as_r_spells, wanted)) == given:
                return wanted, in_order
        raise ValueError(f"{whose} name different tasks: only one has {listed(differing)}")
    if not len(ours) == len(theirs) == len(set(ours)):
        raise ValueError(f"{whose} name a task twice")
    return wanted, list(map(theirs.index, ours))


def _is_numbering(names: list[str]) -> bool:
    """Tell whether these are the names that pandas or R gives to what has none."""
    starts = [("", 0), ("", 1), ("V", 1), ("X", 1)]
    return any(names == [f"{mark}{k + first}" for k in range(len(names))] for mark, first in starts)


def _as_r_spells(name: str) -> str:
    """Return a name as R's data frames allow it for a column."""
    return re.sub(r"[^\w.]", ".", name if name[:1].isalpha() else f"X{name}")


def _from_npy(path: Path) -> _Named:
    with path.open("rb") as stream:
        matrix = np.lib.format.read_array(stream, allow_pickle=False)
    return validation.matrix("the matrix", matrix), None


def _from_text(path: Path, rows: list[Row]) -> _Named:
    """Read a table in which a line that begins with # is a comment, unless it holds names."""
    bare = [row for row in rows if not row.text.startswith("#")]
    is_named = not bare or _number(bare[-1].cells[0]) is None
    kept = [row for row in rows if not row.text.startswith("#") or _may_be_named(row, is_named)]
    try:
        matrix, names = _from_rows(kept)
    except ValueError:
        # A row that was commented out looks like the row of a task whose name begins with #.
        with suppress(ValueError):
            return _from_rows(bare)
        raise
    above = rows[-len(matrix) - 1] if len(rows) > len(matrix) else None
    if not names and above and re.match(r"#\w", above.text) and len(above.filled) == len(matrix):
        click.echo(
            f"cl-lib: took line {above.line} of {path} for a comment; if it names the tasks, put "
            "the first name in quotes",
            err=True,
        )
    return matrix, names


def _may_be_named(row: Row, rows_are_named: bool) -> bool:
    """Tell #1,#2,#3 and #a,1,0.5 from a remark."""
    first, *others = row.filled
    if row.separator == " " and first == "#":
        return False
    is_numbered = bool(re.fullmatch(r"#\d+\w*( .*)?", first)) and row.separator != " "
    return bool(others) and (
        is_numbered
        or any(cell.startswith("#") for cell in others)
        or (rows_are_named and first != "#" and all(_number(cell) is not None for cell in others))
    )


def _from_rows(rows: list[Row]) -> _Named:
    """Take the last rows for the matrix, as many as it has columns, and the one above for names."""
    if not rows:
        raise ValueError("it is empty")
    table = [row.filled for row in rows]
    width = len(table[-1])
    is_framed = _is_framed(table, width)
    starts = [_number(cells[0]) is not None for cells in table[-width:]]
    # Among numbers, one cell of text is a slip and no name.
    has_row_names = is_framed or not (starts[-1] or (starts[0] and 2 * sum(starts) >= width))
    size = width - has_row_names
    above, body = table[: -size or None], rows[-size:]
    if size == 1 and any(_number(cells[-1]) is not None for cells in above):
        raise ValueError(
            "it is a single column, and the matrix must be square, with a row and a column for "
            "each task"
        )
    header = above[-1] if above else []
    has_header = len(header) in (size, width) and all(header[-size:])
    if has_header and _is_data(header):
        # Names such as 0.1 and 0.2 need quotes, or a blank first entry would pass for a corner.
        is_large = any(abs(_number(cell) or 0) > 1 for cell in header)
        has_header = is_framed and (is_large or '"' in rows[-size - 1].text)
    # Any other line above is a title, unless it looks like one more row of the matrix.
    titles = above[:-1] if has_header else above
    if len(body) < size or any(map(_is_data, titles)) or not size:
        raise ValueError(
            f"the matrix must be square, and its last row (line {rows[-1].line}) has {size} values"
        )

    matrix = np.array([_values(row, width, has_row_names) for row in body])
    columns = header[-size:] if has_header else None
    names = [row.cells[0] for row in body] if has_row_names else columns
    if names and columns:
        names, places = matched(names, columns, "its rows and columns")
        matrix = matrix[:, places]
    return matrix, names


def _values(row: Row, width: int, start: int) -> list[float]:
    if len(cells := row.filled) > width:
        raise ValueError(f"row {row.number} has {len(cells)} cells, and the last row has {width}")
    values = []
    for column, cell in enumerate([*cells, *[""] * (width - len(cells))][start:], start + 1):
        if (value := _number(cell)) is None:
            raise ValueError(f"row {row.number}, column {column} needs a number, got {cell!r}")
        values.append(value)
    return values


def _is_framed(table: list[list[str]], width: int) -> bool:
    """Tell whether a header and a first column hold names, even if those are numbers."""
    if not len(table) >= width > 1:
        return False
    header, names = table[-width], [cells[0] for cells in table[1 - width :]]
    has_corner = len(header) == width and _number(header[0]) is None
    if has_corner and not header[0]:
        return True
    return (has_corner or len(header) == width - 1) and (
        (width > 2 and _is_numbering(names)) or sorted(names) == sorted(header[1 - width :])
    )


def _is_data(cells: list[str]) -> bool:
    """Tell a row of similarities from text, and from tasks that are named by whole numbers."""
    values = [value for value in map(_number, cells[1:]) if value is not None]
    are_names = all(cell.isdecimal() for cell in cells[1:]) and len(set(cells)) == len(cells)
    return bool(values) and len(values) == len(cells) - 1 and not are_names


def _number(cell: str) -> float | None:
    # No similarity has thousands, so a comma in one is a decimal mark.
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    # Python would read the name 2024_1 as a number.
    return value if math.isfinite(value) and "_" not in cell else None
