"""Run a chapter's code cells in this process, for an environment that has no Jupyter."""

import re
import sys
from pathlib import Path

import matplotlib as mpl

# A cell opens with options, as a block between dashes or as lines that start with a colon.
CELL = re.compile(
    r"^```\{code-cell\}[^\n]*\n(?:---\n.*?^---\n|(?::[^\n]*\n)*)(.*?)^```", re.M | re.S
)


def code_cells(page: Path) -> list[str]:
    """Return the source of each code cell."""
    return CELL.findall(page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    mpl.use("agg")
    namespace: dict[str, object] = {}
    for number, cell in enumerate(code_cells(Path(sys.argv[1])), 1):
        exec(compile(cell, f"{sys.argv[1]}, cell {number}", "exec"), namespace)
