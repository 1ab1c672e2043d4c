"""The kinds of panel that the figures are made of, each drawn from rows of a table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cl_lib import style

SYMBOLS = {"rho_a": r"$\rho_a$", "rho_b": r"$\rho_b$", "alpha": r"$\alpha$", "gamma": r"$\gamma$"}
AXIS_LABELS = {
    "rho_a": r"Feature similarity $\rho_a$",
    "rho_b": r"Readout similarity $\rho_b$",
    "alpha": r"Active fraction $\alpha$",
    "gamma": r"Penalty setting $\gamma$",
    "step": "Gradient step",
    "transfer": "Transfer",
    "retention": "Retention",
}


def heading(axes: Axes, letter: str, text: str) -> None:
    """Give a panel its letter and its title."""
    axes.set_title(rf"$\bf{{{letter}}}$   {text}")


def lines(axes: Axes, rows: pd.DataFrame, x: str, by: str, **legend: Any) -> None:
    """Draw theory as lines and simulation as points with SD bars, a series per value of `by`."""
    handles = []
    for index, (name, series) in enumerate(rows.groupby(by, sort=False)):
        color, dashes, marker = style.COLORS[index], style.DASHES[index], style.MARKERS[index]
        theory, measured = (series[series.source == kind] for kind in ("theory", "simulation"))
        axes.plot(theory[x], theory.value, color=color, linestyle=dashes)
        if len(measured):
            axes.errorbar(
                measured[x], measured.value, measured.sd,
                color=color, linestyle="none", marker=marker, elinewidth=0.8,
            )  # fmt: skip
        label = f"{name:g}" if isinstance(name, float) else AXIS_LABELS.get(str(name), str(name))
        shown = marker if len(measured) else None
        handles.append(Line2D([], [], color=color, linestyle=dashes, marker=shown, label=label))
    axes.set_xlabel(AXIS_LABELS[x])
    if by != "quantity":
        axes.set_ylabel(AXIS_LABELS[rows.quantity.iloc[0]])
    if rows.value.min() < 0:
        axes.axhline(0, color=style.GREY, linewidth=0.5, linestyle="-", zorder=0)
    legend.setdefault("title", SYMBOLS.get(by))
    axes.legend(handles=handles, labelspacing=0.25, **legend)


def plane(axes: Axes, rows: pd.DataFrame, label: str, *, signed: bool = True) -> None:
    """Draw a map over (rho_a, rho_b); a signed one is centred on zero, which it outlines."""
    grid = rows.pivot(index="rho_b", columns="rho_a", values="value")
    a, b, values = grid.columns.to_numpy(), grid.index.to_numpy(), grid.to_numpy()
    if signed:
        mesh = axes.pcolormesh(a, b, values, cmap=style.SIGNED_MAP, vmin=-1, vmax=1)
        if values.min() < -1e-9:
            # Zero itself also runs along the edge rho_a = 0, which is no boundary.
            axes.contour(a, b, values, [-1e-9], colors="black", linewidths=0.8, linestyles="-")
    else:
        mesh = axes.pcolormesh(a, b, values, cmap=style.UNSIGNED_MAP)
    mesh.set_rasterized(True)
    axes.figure.colorbar(mesh, ax=axes, label=label)
    axes.set(xlabel=AXIS_LABELS["rho_a"], ylabel=AXIS_LABELS["rho_b"])
    axes.set(xlim=(np.min(a), np.max(a)), ylim=(np.min(b), np.max(b)))
