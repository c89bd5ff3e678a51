"""Tidy tables as panels of lines or of maps."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure

from vhat.display.maps import ARROWS, heat_map
from vhat.display.style import canvas, text


def lines(table: pl.DataFrame, x: str, y: str, by: str, panel: str | None = None, **settings: Any) -> Figure:
    """A line for each value of `by`, in a panel for each value of `panel`. `settings` go to each panel's `set`."""
    parts = table.partition_by(panel, maintain_order=True) if panel else [table]
    figure, panels = canvas(columns=len(parts), size=(3.5 + 4 * len(parts), 4.2))
    names = table[by].unique(maintain_order=True).to_list()
    for axes, part in zip(panels, parts, strict=True):
        for i, name in enumerate(names):
            own = part.filter(pl.col(by) == name)
            style = (
                {"color": colormaps["viridis"](0.92 * i / (len(names) - 1)), "linestyle": "-"} if len(names) > 7 else {}
            )
            axes.plot(
                own[x].to_list(),
                own[y],
                label=text(name),
                marker="o" * (len(own) < 15),
                markersize=3,
                linewidth=1.3,
                **style,
            )
        axes.set(xlabel=x, ylabel=y, title=text(part[panel][0]) if panel else "", **settings)
    figure.legend(
        *panels[0].get_legend_handles_labels(), title=by, frameon=False, fontsize=8, loc="outside right center"
    )
    return figure


def maps(table: pl.DataFrame, row: str, column: str, panel: str, across: int = 3, **scale: Any) -> Figure:
    """A heat map of `value` for each value of `panel`, with the `action` if the table has one."""
    parts = table.partition_by(panel, maintain_order=True)
    across = min(across, len(parts))
    down = -(-len(parts) // across)
    figure, panels = canvas(down, across, size=(max(4.8 * across, 8), 4.2 * down))
    for axes, part in zip(panels, parts, strict=True):
        marks = [ARROWS.get(action, action or "") for action in part["action"]] if "action" in part.columns else []
        image = heat_map(
            axes, part.select(row, column).rows(), np.asarray(part["value"]), (row, column), marks, **scale
        )
        axes.set_title(text(part[panel][0]))
        figure.colorbar(image, label="value")
    return figure
