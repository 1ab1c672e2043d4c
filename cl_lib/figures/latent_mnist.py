"""Fig. 7: similarity, gating and the three penalties on latent MNIST."""

import pandas as pd
from matplotlib.figure import Figure

from cl_lib import style
from cl_lib.figures import measured, network_panels, panels, tables
from cl_lib.figures.measured import rows
from cl_lib.figures.request import Request

SWEEPS = ("latent_plane", "latent_gating", "latent_penalties")


def compute(request: Request) -> pd.DataFrame:
    """Return the rows of panels A to H."""
    plane, gating, penalties = request.sweeps(SWEEPS)
    return tables.join(
        [
            rows("A", plane, plane.transfer),
            rows("B", plane, plane.retention),
            rows("C", gating, gating.transfer),
            rows("D", gating, gating.retention),
            *measured.penalty_rows("EFGH", penalties),
        ]
    )


def draw(table: pd.DataFrame) -> Figure:
    """Draw two maps, two panels of gating, and four of the penalties."""
    part = measured.by_panel(table)
    with style.page(9.6, measured.note(table, "Latent MNIST, one hidden layer")) as figure:
        halves = figure.add_gridspec(2, height_ratios=[1.62, 1])
        upper, lower = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
        axes = upper.subplot_mosaic("AB;CD")
        for letter, title in (("A", "Transfer"), ("B", "Retention")):
            network_panels.cells(axes[letter], part[letter])
            panels.heading(axes[letter], letter, f"{title}, vanilla learning")
        network_panels.gates(axes["C"], part["C"])
        network_panels.gates(axes["D"], part["D"], loc="lower left", ncols=2)
        axes["D"].set_ylim(bottom=min(-0.45, axes["D"].get_ylim()[0]))  # Room for the legend.
        for letter in "CD":
            rho_a = part[letter].rho_a.iloc[0]
            panels.heading(axes[letter], letter, rf"Gating at $\rho_a$ = {rho_a:g}")
        axes = lower.subplot_mosaic("EFGH;efgh", height_ratios=[1, 0.6])
        handles = network_panels.penalties(axes, table, "EFGH")
        lower.legend(handles=handles, loc="outside upper center", ncols=4)
    return figure
