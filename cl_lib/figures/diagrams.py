"""Isserlis' pairings as diagrams: the factors in a row, and an arc for each pair."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc

from cl_lib import style

if TYPE_CHECKING:
    from cl_lib.symbolic.wick import Pairing

MAX_DIAGRAMS = 45


def draw_pairings(pairings: Sequence["Pairing"]) -> Figure:
    """Draw the output of `cl_lib.symbolic.pairings`, each with its weight and its order.

    Those that survive the wide limit are drawn with solid arcs, and the others dashed.

    >>> import sympy
    >>> from cl_lib.symbolic import A1, A2, pairings
    >>> len(draw_pairings(pairings(sympy.Trace(A1.T * A2 * A2.T * A1))).axes)
    3
    """
    if not 0 < len(pairings) <= MAX_DIAGRAMS:
        raise ValueError(
            f"draw_pairings takes 1 to {MAX_DIAGRAMS} pairings, got {len(pairings)}; "
            "a slice such as pairings[:12] holds the largest"
        )
    longest = max(sum(map(len, pairing.traces)) for pairing in pairings)
    n_columns = 3 if longest <= 6 else 2 if longest <= 10 else 1
    n_rows = math.ceil(len(pairings) / n_columns)
    note = "Exact, with no seeds. Solid arcs: survives the wide limit. Dashed: vanishes in it."
    with style.page(0.3 + 1.45 * n_rows, note) as figure:
        for place, pairing in enumerate(pairings, start=1):
            _diagram(figure.add_subplot(n_rows, n_columns, place), pairing)
    return figure


def _diagram(axes: Axes, pairing: "Pairing") -> None:
    import sympy as sp  # Late, so that the other figures do not wait for it.

    places: list[float] = []
    x = 0.0
    for trace in pairing.traces:
        axes.text(x, 0, "tr(", ha="center", va="center", color=style.GREY)
        for factor in trace:
            places.append(x := x + 1)
            axes.text(
                x,
                0,
                f"${sp.latex(factor)}$".replace("{T}", r"{\top}"),
                ha="center",
                va="center",
                size=11,
            )
        axes.text(x + 0.6, 0, ")", ha="center", va="center", color=style.GREY)
        x += 1.4

    color, dashes = (style.BLUE, "-") if pairing.order == 0 else (style.GREY, "--")
    for left, right in pairing.pairs:
        span, centre = places[right] - places[left], (places[left] + places[right]) / 2
        height = 2.4 * math.sqrt(span / (places[-1] - places[0]))
        axes.add_patch(
            Arc(
                (centre, 0.4),
                span,
                height,
                theta2=180,
                color=color,
                linestyle=dashes,
                linewidth=1.4,
            )
        )
    axes.text(
        x / 2 - 0.5, -1.05, f"${sp.latex(pairing.weight)}$", ha="center", va="center", size=12
    )
    axes.text(x - 0.5, 1.7, f"order {pairing.order}", ha="right", va="top", color=color, size=8.5)
    axes.set(xlim=(-0.6, x - 0.4), ylim=(-1.8, 1.75))
    axes.set_axis_off()
