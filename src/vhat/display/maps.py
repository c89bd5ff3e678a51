"""Values as coloured cells, and paths across a grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Rectangle

from vhat.display.style import text
from vhat.output import printing
from vhat.runtime.kernels import Floats, Integers

Cells = Sequence[tuple[Any, Any]]
MOST_NUMBERED = 16
"""The cells of a larger map have no room for their numbers."""
EMPTY = "#D9DCE1"
GRID = ("row", "column")


def laid_out(axes: Any, cells: Cells, values: Floats, names: Sequence[str]) -> tuple[Floats, Integers]:
    """Name the rows and columns of a two-way table. Gives the table, and the row and column of each cell in it."""
    sides = [sorted(set(side), key=lambda label: (label is None, label)) for side in zip(*cells, strict=True)]
    if tuple(names) == GRID and all(isinstance(label, int) for side in sides for label in side):
        spans = [range(side[0], side[-1] + 1) for side in sides]
        if len(spans[0]) * len(spans[1]) <= 20 * len(cells):  # A wall may fill a whole row or column.
            sides = [list(span) for span in spans]
    rows, columns = ({label: i for i, label in enumerate(side)} for side in sides)
    grid = np.full((len(rows), len(columns)), np.nan)
    places = np.array([(rows[row], columns[column]) for row, column in cells])
    grid[tuple(places.T)] = values
    for axis, side, name in zip((axes.yaxis, axes.xaxis), sides, names, strict=True):
        ticks = range(0, len(side), 1 + len(side) // 17)
        axis.set_ticks(ticks, [text(side[i], 16) for i in ticks])
        axis.set_label_text(text(name))
    if max(len(str(label)) for label in sides[1]) * len(sides[1]) > 50:
        axes.tick_params("x", labelrotation=45)
    return grid, places


def heat_map(
    axes: Any, cells: Cells, values: Floats, names: Sequence[str], shares_cells: bool = False, **scale: Any
) -> Any:
    """A two-way table of `cells`, with their numbers where there is room: at the foot, if it `shares_cells`."""
    grid, places = laid_out(axes, cells, values, names)
    colours = colormaps["viridis"].with_extremes(bad=EMPTY)
    image = axes.imshow(grid, cmap=colours, aspect="auto", interpolation="nearest", **scale)
    if max(grid.shape) <= MOST_NUMBERED:
        digits = max(printing.decimals(values.tolist()) - (1 if grid.shape[1] <= 8 else 2), 0)
        size = 10 if max(grid.shape) <= 8 else 7
        for (row, column), value, ink in zip(places, values, inks(image, values), strict=True):
            number = "" if np.isnan(value) else printing.number(value, digits)
            axes.text(column, row + 0.35 * shares_cells, number, ha="center", va="center", color=ink, fontsize=size)
    return image


def inks(image: Any, values: Floats) -> Any:
    """The colour that can be read on each value's cell."""
    return np.where(np.asarray(image.norm(values)) < 0.6, "white", "black")


def empty_grid(axes: Any, shape: tuple[int, int], shaded: Cells, words: Mapping[Any, str] | None = None) -> None:
    """Square cells, with row 0 at the top. `words` has a word for some of them."""
    rows, columns = shape
    axes.hlines(np.arange(rows + 1) - 0.5, -0.5, columns - 0.5, color="#B5BBC4", linewidth=0.8, clip_on=False)
    axes.vlines(np.arange(columns + 1) - 0.5, -0.5, rows - 0.5, color="#B5BBC4", linewidth=0.8, clip_on=False)
    for row, column in shaded:
        axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, color=EMPTY, zorder=0))
    for (row, column), word in (words or {}).items():
        axes.text(column, row + 0.33, word, ha="center", va="center", fontsize=9)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), aspect="equal", xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def draw_paths(axes: Any, paths: Mapping[str, Cells]) -> None:
    """Each path as a line through its cells, a little to the side of the others."""
    for i, (name, cells) in enumerate(paths.items()):
        rows, columns = np.transpose(cells) + 0.16 * (i - (len(paths) - 1) / 2) - [[0.08], [0]]
        axes.plot(columns, rows, marker="o", markersize=4, linewidth=2.2, label=f"{name}: {len(cells) - 1} steps")
    axes.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
