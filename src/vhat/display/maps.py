"""Values as coloured cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vhat.display.style import text
from vhat.output import printing
from vhat.runtime.kernels import Floats

ARROWS = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "up-left": "↖",
    "up-right": "↗",
    "down-left": "↙",
    "down-right": "↘",
}


def heat_map(
    axes: Any,
    cells: Sequence[tuple[Any, Any]],
    values: Floats,
    names: Sequence[str],
    marks: Sequence[str] = (),
    **scale: Any,
) -> Any:
    """A two-way table of `cells`, with their `marks`, and their numbers too where there is room."""
    sides = [sorted(set(side), key=lambda label: (label is None, label)) for side in zip(*cells, strict=True)]
    rows, columns = ({label: i for i, label in enumerate(side)} for side in sides)
    grid = np.full((len(rows), len(columns)), np.nan)
    places = [(rows[row], columns[column]) for row, column in cells]
    grid[tuple(np.transpose(places))] = values
    image = axes.imshow(grid, cmap="viridis", aspect="auto", interpolation="nearest", **scale)
    if max(grid.shape) <= 16:
        digits = max(printing.decimals(values.tolist()) - (1 if len(columns) <= 8 else 2), 0)
        for i, (row, column) in enumerate(places):
            parts = [marks[i] if len(marks) else "", "" if np.isnan(values[i]) else printing.number(values[i], digits)]
            colour = "white" if image.norm(values[i]) < 0.6 else "black"
            size = 10 if max(grid.shape) <= 8 else 7
            axes.text(
                column, row, "\n".join(filter(None, parts)), ha="center", va="center", color=colour, fontsize=size
            )
    for axis, side, name in zip((axes.yaxis, axes.xaxis), sides, names, strict=True):
        ticks = range(0, len(side), 1 + len(side) // 17)
        axis.set_ticks(ticks, [text(side[i], 16) for i in ticks])
        axis.set_label_text(text(name))
    if max(len(str(label)) for label in sides[1]) * len(sides[1]) > 50:
        axes.tick_params("x", labelrotation=45)
    return image
