"""A `Flow` as a column of boxes, with arrows onward on the right and arrows back on the left."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from vhat.display.flow import Flow
from vhat.display.style import COLOURS, GREY, WIDE, canvas, figure_of, text
from vhat.runtime.kernels import Integers

LEAST_SHARE = 0.05
_MOST_ARROWS = 20
_ROW, _BOX = 0.74, 0.44
"""The heights of a row and of its box, in inches, which are the picture's coordinates."""


def flow_map(flow: Flow, values: Sequence[str], width: float = WIDE) -> Figure:
    """`values` has the words to put under each of the flow's states."""
    half = 1.15 if width >= WIDE else 0.78
    boxes = [(state, value, "#E3F1FA") for state, value in zip(flow.states, values, strict=True)]
    if flow.other_states:
        boxes.append((f"{flow.other_states:,} more", "", "white"))
    unnamed = "other ends" if len(flow.ends) > 1 else "end"
    boxes += [(unnamed if end is None else end, "", "#E6E8EC") for end in flow.ends]
    height = _ROW * len(boxes) - 0.2
    figure, (axes,) = canvas(size=(width, height))
    figure.set_layout_engine("none")
    axes.set(position=(0, 0, 1, 1), xlim=(-width / 2, width / 2), ylim=(height - _BOX / 2 - 0.05, -_BOX / 2 - 0.05))
    axes.set_axis_off()
    for row, (name, value, colour) in enumerate(boxes):
        y, letters = row * _ROW, int(24 * half)
        shape = "round,pad=0,rounding_size=0.07"
        axes.add_patch(FancyBboxPatch((-half, y - _BOX / 2), 2 * half, _BOX, shape, fc=colour, ec=GREY, linewidth=0.7))
        axes.text(0, y - 0.09 * bool(value), text(name, letters), ha="center", va="center", fontsize=9, weight="bold")
        if value:
            axes.text(0, y + 0.11, text(value, letters + 3), ha="center", va="center", fontsize=9)

    arrows = _main_moves(flow.moves)
    spans = sorted({abs(target - source) for source, target in arrows})
    for source, target in arrows:
        count = flow.moves[source, target]
        reach = (width / 2 - half - 0.2) * (spans.index(abs(target - source)) + 1) / len(spans)
        share = figure_of(count / flow.moves[source].sum(), is_share=True)
        _arrow(axes, source, target, half, reach, 0.6 + 4 * count / flow.moves.max(), share)
    return figure


def _main_moves(moves: Integers) -> list[tuple[int, int]]:
    """Each box's main way in and main way out, and then the commonest of the moves that matter to their source."""
    chosen = {(int(source), int(moves[source].argmax())) for source in np.flatnonzero(moves.any(axis=1))}
    chosen |= {(int(moves[:, target].argmax()), int(target)) for target in np.flatnonzero(moves.any(axis=0)) if target}
    matter = np.argwhere((moves > 0) & (moves >= LEAST_SHARE * moves.sum(axis=1, keepdims=True))).tolist()
    for source, target in sorted(matter, key=lambda move: -moves[tuple(move)]):
        if len(chosen) < _MOST_ARROWS:
            chosen.add((source, target))
    return sorted(chosen)


def _arrow(axes: Any, source: int, target: int, half: float, reach: float, thickness: float, share: str) -> None:
    side, colour = (1, COLOURS[0]) if target > source else (-1, COLOURS[1])
    start, stop = source * _ROW, target * _ROW
    if target == source + 1:
        path, x = Path([(0, start + _BOX / 2), (0, stop - _BOX / 2)]), 0.3
    else:
        start, stop, edge, bend = start + 0.1 * side, stop - 0.1 * side, side * half, side * (half + reach / 0.75)
        points = [(edge, start), (bend, start), (bend, stop), (edge, stop)]
        path, x = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3]), side * (half + reach)
    axes.add_patch(
        FancyArrowPatch(
            path=path,
            arrowstyle="-|>",
            mutation_scale=11,
            color=colour,
            linewidth=thickness,
            alpha=0.75,
            joinstyle="miter",
            capstyle="butt",
        )
    )
    backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
    axes.text(x, (start + stop) / 2, share, ha="center", va="center", fontsize=8, color=colour, bbox=backing)
