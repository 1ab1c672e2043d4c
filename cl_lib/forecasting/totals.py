"""Find the rows that sum a table up, which are no samples."""

import re
from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cl_lib.forecasting.table import Table, listed
from cl_lib.model.arrays import Array

_SUM = r"(?:grand |sub-? ?)?totals?|totale|totaal|sums?|summe|somme|suma|gesamt\w*|合计|总计|合計"
_CAPTION = re.compile(
    rf"\W*(?:(?:{_SUM})(?:\W.{{0,20}})?|.{{0,20}} total|mean|average|avg|all)\W*", re.IGNORECASE
)
_HAS_SUM = re.compile(_SUM, re.IGNORECASE)
_ONLY_SUM = re.compile(rf"\W*(?:{_SUM})\W*", re.IGNORECASE)
# A sheet shows its sums rounded.
_ROUNDING = 1e-3
# A caption on more of the rows than this is the name of a class.
_RARE = 0.2


def is_caption(cell: object) -> bool:
    """Tell whether a cell reads "Total", or the like."""
    return isinstance(cell, str) and bool(_CAPTION.fullmatch(cell))


def captions(frame: pd.DataFrame) -> dict[int, str]:
    """Return the caption of each row that has one, by the frame's index."""
    found: dict[int, str] = {}
    for _, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        cells = column.astype(str)
        found |= cells[cells.isin(list(filter(is_caption, cells.unique())))].str.strip().to_dict()
    return found


def find(table: Table) -> tuple[list[int], list[str]]:
    """Return the places of the rows to leave out, and a sentence about them and any in doubt.

    A captioned row is left out if it is the sum or the mean of the others, or the sum of those
    since the last total, or is a lone "Total" that ends the table. So is a first or last row that
    is the sum of the others, whatever it is called.
    """
    if table.captions is None or not len(table.rows):
        return [], []
    times = Counter(table.captions.values())
    marked = {
        int(np.searchsorted(table.rows, row)): caption
        for row, caption in sorted(table.captions.items())
        if times[caption] <= max(1, _RARE * len(table.rows))
    }
    answers = table.targets.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    plain = np.ones(len(table.rows), bool)
    plain[list(marked)] = False
    if not len(ordinary := np.flatnonzero(plain)):
        return [], []

    def sums(start: int, stop: int, only_plain: bool = True) -> Array:
        parts = (table.inputs[start:stop], answers[start:stop])
        counted = plain[start:stop, None] | (not only_plain)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.hstack([part.sum(0, where=counted & np.isfinite(part)) for part in parts])

    whole, start = sums(0, len(plain)), 0
    # Among many rows of a class, one may add up by chance. So all with a caption must.
    is_total = dict.fromkeys(marked.values(), True)
    for k, caption in marked.items():
        row, is_alone = sums(k, k + 1, only_plain=False), times[caption] == 1
        others = [whole, sums(start, k)] * bool(_HAS_SUM.search(caption))
        is_total[caption] &= (
            any(_share(row, other, row != 0) >= 0.5 for other in others)
            or (is_alone and _share(row, whole / len(ordinary), row != 0) >= 0.75)
            or (is_alone and k > ordinary[-1] and bool(_ONLY_SUM.fullmatch(caption)))
        )
        start = k + 1
    found = [k for k, caption in marked.items() if is_total[caption]]
    doubted = [
        k
        for k, caption in marked.items()
        if not is_total[caption]
        and (_HAS_SUM.search(caption) or (times[caption] == 1 and k > ordinary[-1]))
    ]
    for k in {int(ordinary[0]), int(ordinary[-1])}:
        row = sums(k, k + 1)
        if np.count_nonzero(row) > 1 and _share(row, whole - row, whole != 0) >= 0.75:
            found.append(k)

    def named(places: list[int]) -> str:
        rows = [
            f"{table.rows[k]} ({marked[k]!r})" if k in marked else table.rows[k] for k in places
        ]
        return f"row{'s' * (len(rows) > 1)} {listed(rows, len(rows))}"

    notes = []
    if found:
        notes.append(f"In {table.name}, {named(sorted(found))} seemed to sum up others: left out.")
    if doubted:
        notes.append(
            f"In {table.name}, {named(doubted)} did not add up as a total would: kept as data. "
            "Delete any total from the table."
        )
    return found, notes


def _share(row: Array, other: Array, columns: NDArray[np.bool_]) -> float:
    """Return the share of some columns in which two rows agree."""
    return float(np.isclose(row, other, _ROUNDING, 0)[columns].sum() / max(1, columns.sum()))
