"""The start's curve over time: how many episodes still run, and what they have earned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vhat.display.style import WIDE, canvas, folded, numbered, text
from vhat.results.curve import Curve


def over_time(
    curves: Mapping[Any, Curve], width: float, *, earned: str, running: str | None, since: str, is_share: bool
) -> Figure:
    """A line for each curve. The share that still runs has a panel too, if it has a title and ever falls."""
    has_ends = running is not None and any((curve.running < 1).any() for curve in curves.values())
    count, is_wide = 1 + has_ends, width >= WIDE
    size = (width, 3.1 if is_wide else 2.6 * count)
    figure, panels = canvas(1 if is_wide else count, count if is_wide else 1, size)
    inches, last = width / count if is_wide else width, max(map(_settled, curves.values()))
    for name, curve in curves.items():
        shown = slice(int(np.searchsorted(curve.time, last)) + 1)
        time, label = curve.time[shown], text(name, 24)
        (line,) = panels[-1].plot(time, curve.value[shown], label=label)
        bounded = np.isfinite(curve.low[shown]) & np.isfinite(curve.high[shown])
        band = (np.where(bounded, end[shown], np.nan) for end in (curve.low, curve.high))
        panels[-1].fill_between(time, *band, color=line.get_color(), alpha=0.18, linewidth=0)
        if has_ends:
            panels[0].step(np.append(0, time), np.append(1, curve.running[shown]), where="post")
    for axes, title in zip(panels, [running or "", earned][-count:], strict=True):
        axes.set_title(folded(title, 10 * inches), loc="left", fontsize=10)
        axes.set(xlabel=folded(since, 10 * inches), xlim=(0, last or 1))
        axes.grid(color="#EEF0F3")
        axes.set_axisbelow(True)
        numbered(axes.xaxis, inches)
        numbered(axes.yaxis, 4, is_share or axes is not panels[-1])
    if all((curve.value >= 0).all() for curve in curves.values()):
        panels[-1].set_ylim(bottom=0)
    if has_ends:
        panels[0].set_ylim(0, 1.03)
    if len(curves) > 1:
        across = min(len(curves), 4 if is_wide else 2)
        figure.legend(
            panels[-1].lines, [text(name, 18) for name in curves], loc="outside upper left", ncols=across, frameon=False
        )
    return figure


def _settled(curve: Curve) -> float:
    """The time after which little happens, so that a few long episodes do not squeeze the rest into a corner."""
    is_moving = (curve.running > 0.01) | (np.abs(curve.value - curve.value[-1]) > 0.03 * np.ptp(curve.value))
    return float(curve.time[min(np.flatnonzero(is_moving).max(initial=0) + 1, len(curve.time) - 1)])
