"""The one reader of tables that are saved as text. Python's `csv` does the parsing, strictly."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ENCODING = "utf-8"
# Of two that serve equally well the earlier is taken, since a comma may be a decimal mark.
SEPARATORS = {";": ";", "tab": "\t", "|": "|", ",": ",", "space": " "}
_LINES_INSPECTED, _CELLS_INSPECTED = 200, 50
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?\d*[.,]?\d+(?:[eE][-+]?\d+)?")


@dataclass
class Row:
    """A record, which spans several lines if a quoted cell does.

    Attributes:
        line: Its first line, as an editor counts them.
        number: Its row, as a spreadsheet counts them.
    """

    line: int
    number: int
    text: str
    separator: str

    @cached_property
    def cells(self) -> list[str]:
        """The cells, without spaces around them."""
        try:
            return [cell.strip() for cell in next(_parse([self.text], self.separator, False))]
        except csv.Error:
            # Under the wrong separator, a long line is a cell too long for `csv`.
            return [cell.strip() for cell in self.text.split(self.separator)]

    @property
    def filled(self) -> list[str]:
        """The cells up to the last that is not blank."""
        cells = self.cells.copy()
        while cells and not cells[-1]:
            cells.pop()
        return cells


class Sheet:
    """The rows of a file that are not blank. Its faults raise a ValueError that names it.

    Args:
        path: The file.
        encoding: Any that Python knows. A byte-order mark is skipped.
        separator: A key of `SEPARATORS`. None takes the one that finds most numbers in the
            first lines.
        is_header: Recognises the cells of the header, which then decides the separator.

    Attributes:
        head: The rows on the first lines.
        width: The number of cells in a typical one.
    """

    def __init__(
        self,
        path: Path,
        encoding: str = ENCODING,
        separator: str | None = None,
        is_header: Callable[[list[str]], bool] = lambda cells: False,
    ) -> None:
        self.path, self._encoding = path, encoding
        with closing(self._lines()) as lines:
            first = list(itertools.islice(lines, _LINES_INSPECTED))
        marks = [SEPARATORS[separator]] if separator else SEPARATORS.values()
        heads = {mark: list(_rows(first, mark, lambda row: None)) for mark in marks}
        merits = {mark: _merit(head, is_header) for mark, head in heads.items()}
        self.separator = max(merits, key=lambda mark: merits[mark][:-1])
        self.head, self.width = heads[self.separator], merits[self.separator][-1]

    def __iter__(self) -> Iterator[Row]:
        top = next((row.line for row in self.head if len(row.cells) >= self.width), 0)

        def refuse(row: Row) -> None:
            # Titles and comments are not quoted with any care.
            if row.line >= top and not row.text.startswith("# "):
                raise ValueError(
                    f"line {row.line} of {self.path} has a quotation mark that is not closed at "
                    'the end of its cell; close or remove it, and write one inside a cell as ""'
                )

        with closing(self._lines()) as lines:
            yield from _rows(lines, self.separator, refuse)

    def _lines(self) -> Generator[str, None, None]:
        try:
            with self.path.open(encoding=self._encoding) as stream:
                for number, line in enumerate(stream, 1):
                    if "\0" in line:
                        raise ValueError(
                            f"line {number} of {self.path} has a NUL character; remove it, or if "
                            "the file is UTF-16, pass --encoding utf-16-le"
                        )
                    yield line.removeprefix("\N{BYTE ORDER MARK}")
        except LookupError:
            raise ValueError(
                f"encoding must be the name of one, such as cp1252, got {self._encoding!r}"
            ) from None
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not {self._encoding.upper()} text; save it as CSV UTF-8, or name "
                "its encoding with --encoding, such as cp1252 or utf-16"
            ) from None


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def _parse(lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(lines: Iterable[str], separator: str, on_fault: Callable[[Row], None]) -> Iterator[Row]:
    """Yield the records. If `on_fault` lets a badly quoted line pass, its quotes are dropped."""
    # Spaces after a closing quote are harmless, and strict parsing would refuse them.
    padding = re.compile(f'" +(?=[{separator}]|$)')
    lines, line = iter(lines), 1
    for number in itertools.count(1):
        if (text := next(lines, None)) is None:
            return
        taken = [text]
        if '"' in text:
            taken = []
            tidy = (padding.sub('"', text) for text in itertools.chain([text], lines))
            try:
                next(_parse(_noting(tidy, taken), separator, strict=True))
            except csv.Error:
                on_fault(Row(line, number, text, separator))
                lines, taken = itertools.chain(taken[1:], lines), [text.replace('"', "")]
        if (text := "".join(taken).strip(" \n")).strip(separator + ' \t"\N{NO-BREAK SPACE}'):
            yield Row(line, number, text, separator)
        line += len(taken)


def _noting(lines: Iterable[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


def _merit(head: list[Row], is_header: Callable[[list[str]], bool]) -> tuple[int, ...]:
    """Return what ranks a way of splitting lines, and after it the width that does best."""
    split = [row for row in head if row.separator in row.text and len(row.cells) > 1]
    # Lines that may be comments count only where no others make a table of numbers.
    plain = _best_width([row.cells for row in split if not row.text.startswith("#")])
    is_table = plain[0] and plain[1] > 0
    best = plain if is_table else _best_width([row.cells for row in split])
    return any(is_header(row.cells) for row in split), is_table, *best


def _best_width(rows: list[list[str]]) -> tuple[int, int, int, int]:
    """Return whether several rows have the width, their numbers, their count, and the width."""
    counts, numbers = Counter(map(len, rows)), Counter[int]()
    for cells in rows:
        numbers[len(cells)] += sum(map(is_number, cells[:_CELLS_INSPECTED]))
    return max(
        ((n > 1, numbers[width], n, width) for width, n in counts.items()), default=(0, 0, 0, 1)
    )
