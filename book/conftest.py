"""Hand each MyST notebook to nbval, which by itself reads only .ipynb files."""

from collections.abc import Iterator
from pathlib import Path

import jupytext
import pytest
from nbval.plugin import IPyNbCell, IPyNbFile


class Chapter(IPyNbFile):
    """A MyST notebook, each of whose code cells is a test."""

    def collect(self) -> Iterator[IPyNbCell]:
        """Yield the code cells. They store no outputs, so their asserts are the check."""
        self.nb = jupytext.read(self.path)
        cells = [cell for cell in self.nb.cells if cell.cell_type == "code"]
        for number, cell in enumerate(cells, 1):
            options = {"check": False, "skip": False, "check_exception": False}
            yield IPyNbCell.from_parent(
                self, name=f"Cell {number}", cell_num=number, cell=cell, options=options
            )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Chapter | None:
    """Collect every page that has a code cell."""
    if file_path.suffix == ".md" and "{code-cell}" in file_path.read_text(encoding="utf-8"):
        return Chapter.from_parent(parent, path=file_path)
    return None
