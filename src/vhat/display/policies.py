"""A policy as arrows on a grid, as coloured regions, or as dots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from vhat.data.labels import Labels
from vhat.display.choices import Choices
from vhat.display.maps import EMPTY, Cells, laid_out
from vhat.display.style import COLOURS, GREY, text
from vhat.problems.grid import MOVES
from vhat.problems.windy_gridworld import DIAGONALS
from vhat.runtime.kernels import Floats

DIRECTIONS = MOVES | DIAGONALS
_PALE = ["#9FD0F0", "#F6BE8A", "#8FD9C1", "#E8BBD5", "#F5EC8C", "#B9B3E6", "#C9A68C"]
_MOST_NAMED = 12
_TIE = "another action ties"


def arrows(axes: Any, places: Floats, choices: Choices, inks: Any = "black", length: float = 0.32) -> None:
    """From each of `places`, a bold arrow for the policy's move, and a thin one for each move that ties with it."""
    moves = np.array([DIRECTIONS[name] for name in choices.names], float)
    moves *= length / np.linalg.norm(moves, axis=1, keepdims=True)
    colours = np.broadcast_to(to_rgba_array(inks), (len(places), 4))
    across = np.ptp(axes.get_xlim())
    for name, flags, thickness, alpha in (("taken", choices.taken, 0.04, 1), ("tied", choices.tied, 0.022, 0.6)):
        states, actions = np.nonzero(flags)
        if len(states):
            (y, x), (down, right) = places[states].T, moves[actions].T
            in_cells = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": thickness / max(across, 5)}
            head = {"headwidth": 4, "headlength": 3.5, "headaxislength": 3.2}
            axes.quiver(x, y, right, down, color=colours[states], alpha=alpha, label=name, **in_cells, **head)


def regions(axes: Any, cells: Cells, choices: Choices, names: Sequence[str], **settings: Any) -> None:
    """Cells coloured by their action, with a line wherever the action changes, and a dot where another one ties."""
    grid, places = laid_out(axes, cells, _first(choices), names)
    colours = ListedColormap(_colours(choices)).with_extremes(bad=EMPTY)
    scale = {"vmin": -0.5, "vmax": len(choices.names) - 0.5}
    image = axes.imshow(grid, cmap=colours, aspect="auto", interpolation="nearest", **scale, **settings)
    weight = min(2.5, 40 / max(grid.shape))
    rows, columns = np.nonzero(np.abs(np.diff(grid, axis=0)) > 0)
    axes.hlines(rows + 0.5, columns - 0.5, columns + 0.5, color="black", linewidth=weight, capstyle="projecting")
    rows, columns = np.nonzero(np.abs(np.diff(grid, axis=1)) > 0)
    axes.vlines(columns + 0.5, rows - 0.5, rows + 0.5, color="black", linewidth=weight, capstyle="projecting")
    axes.scatter(*places[_has_ties(choices)].T[::-1], 4 * weight**2, "black")
    axes.set(xlim=image.get_extent()[:2], ylim=image.get_extent()[2:])


def points(axes: Any, states: Labels, choices: Choices) -> None:
    """States with two continuous columns, coloured by their action."""
    x, y = (column.to_numpy() for column in states.columns)
    acts, ties = choices.taken.any(axis=1), _has_ties(choices)
    axes.scatter(x[acts], y[acts], 14, _colours(choices)[choices.taken[acts].argmax(axis=1)], rasterized=True)
    axes.scatter(x[ties], y[ties], 2, "black", rasterized=True)
    axes.set(xlabel=text(states.names[0]), ylabel=text(states.names[1]))


def colour_key(axes: Any, choices: Choices) -> None:
    """Name the colours of `regions` or `points`. Of many actions, which are shaded in order, only some are named."""
    used, colours = np.flatnonzero(choices.taken.any(axis=0)), _colours(choices)
    named = used[:: 1 + len(used) // (_MOST_NAMED + 1)]
    handles: list[Any] = [Patch(color=colours[action], label=text(choices.names[action], 20)) for action in named]
    if _has_ties(choices).any():
        handles.append(Line2D([], [], linestyle="", marker="o", markersize=4, color="black", label=_TIE))
    if handles:
        layout = {"ncols": int(axes.figure.get_figwidth() / 1.7), "loc": "outside lower center"}
        axes.figure.legend(handles=handles, title=f"the policy's {choices.noun}", frameon=False, fontsize=9, **layout)


def by_state(axes: Any, states: Labels, choices: Choices) -> None:
    """A dot for each state's action, and a pale one for each action that ties with it."""
    is_numbered = len(states.columns) == 1 and states.columns[0].dtype.is_numeric()
    x = states.columns[0].to_numpy() if is_numbered else np.arange(len(states))
    for flags, colour, name in ((choices.tied, "#B5BBC4", "ties with it"), (choices.taken, COLOURS[0], "the policy")):
        rows, actions = np.nonzero(flags)
        if len(rows):
            axes.scatter(x[rows], actions, 12, colour, label=name, rasterized=len(rows) > 2000)
    ticks = range(0, len(choices.names), 1 + len(choices.names) // _MOST_NAMED)
    axes.set_yticks(ticks, [text(choices.names[action], 16) for action in ticks])
    if not is_numbered:
        ticks = range(0, len(states), 1 + len(states) // 8)
        axes.set_xticks(ticks, [text(states[state], 16) for state in ticks], rotation=30, ha="right")
    axes.set(xlabel=text(", ".join(states.names)), ylabel=f"the policy's {choices.noun}")
    if choices.tied.any():
        axes.legend(frameon=False, ncols=2, labelcolor=GREY, loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)


def _first(choices: Choices) -> Floats:
    return np.where(choices.taken.any(axis=1), choices.taken.argmax(axis=1), np.nan)


def _has_ties(choices: Choices) -> Any:
    return (choices.taken | choices.tied).sum(axis=1) > 1


def _colours(choices: Choices) -> Floats:
    count = len(choices.names)
    return to_rgba_array(_PALE[:count]) if count <= len(_PALE) else colormaps["Spectral"](np.linspace(0, 1, count))
