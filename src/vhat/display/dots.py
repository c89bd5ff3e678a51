"""Values as dots, with their intervals as bars."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vhat.display.style import COLOURS, GREY, WIDE, canvas, figure_of, folded, numbered, text
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Flags, Floats, Integers

MOST_DOTS = 50
_VAGUE = 5
"""An interval this many times as wide as the usual one does not set the scale, unless it lies clear of the rest."""
_RARE = 10
"""Nor does a state with fewer visits than this, if the usual state has many times more."""


@dataclass(frozen=True)
class Dots:
    """Named values with intervals, and how many `visits` each rests on, if that is known."""

    labels: Sequence[Any]
    values: Floats
    low: Floats
    high: Floats
    visits: Integers | None = None

    @classmethod
    def of(cls, named: Mapping[Any, Interval]) -> Dots:
        rows = [[each.value, each.low, each.high] for each in named.values()]
        values, low, high = np.array(rows, float).reshape(-1, 3).T
        return cls(list(named), values, low, high)

    def taken(self, places: Integers) -> Dots:
        visits = None if self.visits is None else self.visits[places]
        labels = [self.labels[i] for i in places.tolist()]
        return Dots(labels, self.values[places], self.low[places], self.high[places], visits)

    @property
    def are_solid(self) -> Flags:
        """Which values are known well enough to set a picture's scale. Some always are, if any is known."""
        known = np.isfinite(self.values)
        solid = known.copy()
        if self.visits is not None and self.visits[known].any():
            usual = np.average(self.visits[known], weights=self.visits[known])
            solid &= self.visits >= min(_RARE, usual / _VAGUE)
        with np.errstate(invalid="ignore"):
            widths = self.high - self.low
        if (bounded := solid & np.isfinite(widths) & (widths > 0)).any():
            usual = max(np.quantile(widths[bounded], 0.5, method="lower"), np.ptp(self.values[bounded]) / _VAGUE / 2)
            is_wide = bounded & (widths > _VAGUE * usual)
            others = self.values[solid & ~is_wide]
            stands_out = (self.low > others.max()) | (self.high < others.min())
            solid &= ~is_wide | stands_out
        return solid

    def limits(self, *also: float) -> tuple[float, float]:
        """A range with room for the solid values and the finite ends of their intervals."""
        solid = self.are_solid
        ends = np.concatenate([self.values[solid], self.low[solid], self.high[solid], also])
        ends = ends[np.isfinite(ends)]
        if not len(ends):
            return 0.0, 1.0
        room = 0.08 * np.ptp(ends) or 0.1 * abs(ends[0]) or 1
        below, above = (1 + 2 * np.isinf(end[solid]).any() for end in (self.low, self.high))
        return ends.min() - below * room, ends.max() + above * room


def dot_plot(dots: Dots, noun: str, quantity: str, width: float = WIDE, **settings: Any) -> Figure:
    """A figure of `draw_dots`, as tall as it needs to be."""
    figure, (axes,) = canvas(size=(width, 1.3 + 0.27 * min(len(dots.values), MOST_DOTS)))
    draw_dots(axes, dots, noun, quantity, **settings)
    return figure


def draw_dots(
    axes: Any, dots: Dots, noun: str, quantity: str, is_share: bool = False, mark: float | None = None
) -> None:
    """Sorted by value, with a line at `mark`. Of too many, the lowest and the highest are drawn.

    A vague value is hollow. It may lie off the scale, and is then drawn at the edge.
    An interval that goes on past the edge ends in an arrow.
    """
    width = axes.figure.bbox.width / axes.figure.dpi
    order = np.flatnonzero(np.isfinite(dots.values))
    order = order[np.argsort(dots.values[order], kind="stable")]
    if not len(order):
        axes.text(0.5, 0.5, "No value is known.", ha="center", color=GREY, transform=axes.transAxes)
        axes.set_axis_off()
        return
    if len(order) > MOST_DOTS:
        noun = f"{noun} (the {MOST_DOTS // 2} highest and lowest of {len(order):,})"
        order = np.append(order[: MOST_DOTS // 2], order[-MOST_DOTS // 2 :])
    dots, places = dots.taken(order), np.arange(len(order))
    solid, (left, right) = dots.are_solid, dots.limits(*[mark] if mark is not None else [])
    shown = np.clip(dots.values, left, right)

    axes.plot(shown[solid], places[solid], "o", markersize=5, color=COLOURS[0], zorder=4)
    axes.plot(shown[~solid], places[~solid], "o", markersize=5, color=GREY, mfc="white", zorder=4, clip_on=False)
    colours = np.where(solid, COLOURS[5], "#C9CED6")
    axes.hlines(places, np.clip(dots.low, left, right), np.clip(dots.high, left, right), colors=colours, linewidth=3)
    for edge, goes_on, arrow in ((left, dots.low < left, "<"), (right, dots.high > right, ">")):
        ends = np.full(goes_on.sum(), edge)
        axes.scatter(ends, places[goes_on], 30, colours[goes_on], marker=arrow, clip_on=False, zorder=3)
    if mark is not None:
        axes.axvline(mark, color=GREY, linewidth=0.8)

    names = [text(label, int(5.8 * width)) for label in dots.labels]
    letters = 11.5 * width - max(map(len, names)) - 4
    axes.set_yticks(places, names, fontsize=9)
    beside = axes.secondary_yaxis("right")
    values = np.where(np.abs(dots.values) > 1e-9 * (right - left), dots.values, 0)  # The rest is rounding error.
    beside.set_yticks(places, [figure_of(value, is_share) for value in values], fontsize=9)
    beside.spines["right"].set_visible(False)
    beside.tick_params(length=0, pad=7)
    axes.tick_params("y", length=0, pad=6)
    axes.tick_params("x", labelsize=9)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y", color="#EEF0F3")
    axes.set(xlim=(left, right), ylim=(-0.6, len(order) - 0.4), xlabel=folded(quantity, letters), axisbelow=True)
    axes.set_title(folded(noun, letters, 4), loc="left", fontsize=9, color=GREY)
    numbered(axes.xaxis, 0.6 * width, is_share)
