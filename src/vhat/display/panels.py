"""Tidy tables as panels of lines."""

from typing import Any

import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure

from vhat.display.style import GREY, canvas, text


def lines(table: pl.DataFrame, x: str, y: str, by: str, panel: str | None = None, **settings: Any) -> Figure:
    """A line for each value of `by`, in a panel for each value of `panel`. `settings` go to each panel's `set`."""
    parts = table.partition_by(panel, maintain_order=True) if panel else [table]
    figure, panels = canvas(columns=len(parts), size=(3.5 + 4 * len(parts), 4.2))
    for axes, part in zip(panels, parts, strict=True):
        draw_lines(axes, part, x, y, by, title=text(part[panel][0]) if panel else "", **settings)
    figure.legend(*panels[0].get_legend_handles_labels(), title=by, frameon=False, loc="outside right center")
    return figure


def draw_lines(axes: Any, table: pl.DataFrame, x: str, y: str, by: str, **settings: Any) -> None:
    """A line for each value of `by`. Many lines are shaded in order."""
    parts = table.partition_by(by, maintain_order=True)
    for i, own in enumerate(parts):
        style = {"color": colormaps["viridis"](0.92 * i / (len(parts) - 1)), "linestyle": "-"} if len(parts) > 7 else {}
        marker = "o" * (len(own) < 15)
        axes.plot(own[x].to_list(), own[y], label=text(own[by][0]), marker=marker, markersize=3, linewidth=1.6, **style)
    axes.set(**{"xlabel": x, "ylabel": y} | settings)


def reference_line(axes: Any, level: float, meaning: str) -> None:
    """A dashed line across a panel, named at its left end."""
    axes.axhline(level, color="black", linestyle="--", linewidth=1)
    axes.annotate(
        meaning,
        (0.01, level),
        (0, -4),
        xycoords=axes.get_yaxis_transform(),
        textcoords="offset points",
        va="top",
        bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
    )


def mark_minima(axes: Any, name: str) -> None:
    """Ring the lowest point of each line, and name the lowest of all. The lines' labels are values of `name`."""
    lowest = [(*min(line.get_xydata().tolist(), key=lambda point: point[1]), line) for line in axes.lines]
    for x, y, line in lowest:
        axes.scatter(x, y, 70, facecolor="white", edgecolor=line.get_color(), linewidth=1.8, zorder=3)
    x, y, line = min(lowest, key=lambda each: each[1])
    words = f"lowest: {name} = {line.get_label()}, α = {x:g}"
    axes.annotate(
        words, (x, y), (35, -16), textcoords="offset points", arrowprops={"arrowstyle": "-", "color": GREY}, va="center"
    )
