"""Tell which labels name one class, and code columns of categories one-hot."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cl_lib.forecasting import table
from cl_lib.forecasting.table import Table, key

# As pandas, a spreadsheet or numpy.savetxt writes a whole number.
_WHOLE = re.compile(r"([-+]?\d+)(?:\.0*)?|[-+]?\d\.\d+e[-+]\d+|True|False")


def classes(columns: Sequence[pd.Series]) -> tuple[NDArray[np.intp], list[str]]:
    """Return the class of each label in the tasks' columns, and the classes' names.

    Labels are text, so 1.1 is not 1.10. But "Cat" is "cat ", and 7 is 7.0. It is also 07, whose
    zero a spreadsheet strips, unless one task has both.

    >>> classes([pd.Series(["1.10", "1.1", "7"]), pd.Series([7.0])])
    (array([1, 0, 2, 2]), ['1.1', '1.10', '7'])
    """
    texts = [column.astype(str) for column in columns]
    known = list(map(_spellings, columns, texts))
    padded = set()
    for labels in known:
        times = Counter(
            int(digits) for digits in {digits for _, digits in labels.values() if digits}
        )
        padded |= {whole for whole, count in times.items() if count > 1}

    def identity(text: str, value: float, digits: str) -> tuple[str, str]:
        if not digits:
            return (key(text), "") if np.isnan(value) else (str(value), text.strip())
        return str(value + 0.0), digits if int(digits) in padded else str(int(digits))

    identities = [{text: identity(text, *read) for text, read in own.items()} for own in known]
    names: dict[tuple[str, str], str] = {}
    for own in identities:
        for text, found in own.items():
            names.setdefault(found, re.sub(r"^([-+]?\d+)\.0*$", r"\1", text.strip()))
    number = {found: k for k, found in enumerate(sorted(names))}
    codes = [
        text.map({label: number[found] for label, found in own.items()}).to_numpy(np.intp)
        for text, own in zip(texts, identities, strict=True)
    ]
    return np.concatenate(codes), [names[found] for found in number]


def _spellings(column: pd.Series, text: pd.Series) -> dict[str, tuple[float, str]]:
    """Return each label's value or NaN, and if it is whole its digits, with any zeros in front."""
    first = ~text.duplicated().to_numpy()
    values = pd.to_numeric(column[first], errors="coerce").astype(float)
    found = {}
    for label, value in zip(text[first], values, strict=True):
        match = value.is_integer() and _WHOLE.fullmatch(label.strip())
        found[label] = value, (match[1] or str(int(value))).lstrip("+") if match else ""
    return found


def one_hot(tables: list[Table]) -> tuple[list[Table], dict[str, list[str]]]:
    """Add an input for each category that any task has, and return the categories by column."""
    found, codes = {}, {}
    held = [{key(str(name)): column for name, column in t.categories.items()} for t in tables]
    for name in (name for t in tables for name in t.categories):
        if key(name) in codes:
            continue
        for lacking, columns in zip(tables, held, strict=True):
            if key(name) not in columns:
                raise ValueError(f"{lacking.name} lacks the categorical column {name!r}")
        codes[key(name)], found[name] = classes([columns[key(name)] for columns in held])
    if not found:
        return tables, found
    added = [f"{column}={name}" for column, names in found.items() for name in names]
    widest = max(found, key=lambda column: len(found[column]))
    coded, start = [], 0
    for old in tables:
        n_rows, width = len(old.inputs), old.inputs.shape[1] + len(added)
        if width > table.MAX_COLUMNS or n_rows * width > table.MAX_CELLS:
            raise ValueError(
                f"the {len(found[widest]):,} categories of {widest!r} take {old.name} over the "
                f"limit of {table.MAX_COLUMNS:,} inputs or {table.MAX_CELLS:,} cells; if it names "
                "the rows, ignore it"
            )
        blocks = [
            codes[key(column)][start : start + n_rows, None] == np.arange(len(names))
            for column, names in found.items()
        ]
        inputs = np.hstack([old.inputs, *blocks])
        coded.append(replace(old, inputs=inputs, input_names=[*old.input_names, *added]))
        start += n_rows
    return coded, found
