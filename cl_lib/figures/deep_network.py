"""Fig. 11: the three penalties in a network with three hidden layers."""

import pandas as pd
from matplotlib.figure import Figure

from cl_lib import style
from cl_lib.figures import measured, network_panels, tables
from cl_lib.figures.request import Request

SWEEPS = ("deep_penalties",)


def compute(request: Request) -> pd.DataFrame:
    """Return the rows of panels A to D."""
    [result] = request.sweeps(SWEEPS)
    return tables.join(measured.penalty_rows("ABCD", result))


def draw(table: pd.DataFrame) -> Figure:
    """Draw four panels, each above a strip that shows how well the task in hand was learned."""
    subject = "Latent MNIST, three hidden layers, both tasks trained to the end"
    with style.page(4.2, measured.note(table, subject)) as figure:
        axes = figure.subplot_mosaic("ABCD;abcd", height_ratios=[1, 0.6])
        handles = network_panels.penalties(axes, table, "ABCD")
        figure.legend(handles=handles, loc="outside upper center", ncols=4)
    return figure
