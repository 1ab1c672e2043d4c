"""The paper's figures, under the paper's numbers.

Each is drawn from a table and from nothing else, so the table holds all that is plotted.

>>> table = compute(2)
>>> "".join(table.panel.unique())
'ABCDEFG'
"""

from cl_lib.figures.catalog import NUMBERS, compute, draw, save
from cl_lib.figures.diagrams import draw_pairings

__all__ = ["NUMBERS", "compute", "draw", "draw_pairings", "save"]
