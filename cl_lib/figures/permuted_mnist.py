"""Fig. 12: permuted pixels and labels, scored by accuracy and by cross-entropy."""

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from cl_lib import style
from cl_lib.figures import measured, network_panels, panels, tables
from cl_lib.figures.measured import rows
from cl_lib.figures.request import Request

SWEEPS = ("permuted_plane", "permuted_gating", "permuted_penalties")
# A score cannot rise above ln 10, but it can fall much further below zero.
_CROSS_ENTROPY_LIMIT = 5.0


def by_accuracy(result: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return transfer and retention as the rise in accuracy above the untrained network's."""
    gain = result.accuracy - result.accuracy.sel(stage=0, drop=True)
    return {
        "transfer": gain.sel(stage=1, task=1, drop=True),
        "retention": gain.sel(stage=2, task=0, drop=True),
    }


def compute(request: Request) -> pd.DataFrame:
    """Return the rows of panels A to F."""
    plane, gating, penalties = request.sweeps(SWEEPS)
    return tables.join(
        [
            *(rows("A", plane, values, score) for score, values in by_accuracy(plane).items()),
            *(rows("B", plane, plane[score]) for score in tables.SCORES),
            rows("C", gating, gating.transfer),
            *measured.penalty_rows("DEF", penalties),
        ]
    )


def draw(table: pd.DataFrame) -> Figure:
    """Draw both scores' maps by each measure, then gating and the penalties."""
    part = measured.by_panel(table)
    subject = "Permuted MNIST, both tasks trained to the end; C to F by cross-entropy"
    with style.page(8.8, measured.note(table, subject)) as figure:
        halves = figure.add_gridspec(2, height_ratios=[1.25, 1])
        upper, lower = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
        measures = {"A": ("accuracy", 1.0), "B": ("cross-entropy", _CROSS_ENTROPY_LIMIT)}
        for pair, (letter, (name, limit)) in zip(
            upper.subplots(2, 2), measures.items(), strict=True
        ):
            for where, score in zip(pair, tables.SCORES, strict=True):
                shown = part[letter][part[letter].quantity == score]
                network_panels.cells(where, shown, limit=limit)
                panels.heading(where, letter, f"{score.capitalize()} by {name}")
        axes = lower.subplot_mosaic(
            "CDEF;Cdef", height_ratios=[1, 0.6], width_ratios=[1.3, 1, 1, 1]
        )
        network_panels.gates(axes["C"], part["C"], loc="lower left")
        panels.heading(axes["C"], "C", rf"Gating at $\rho_a$ = {part['C'].rho_a.iloc[0]:g}")
        handles = network_panels.penalties(axes, table, "DEF")
        lower.legend(handles=handles, loc="outside upper right", ncols=4)
    return figure
