"""Blackjack's values and policies, over the player's sum and the dealer's card."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vhat.display.choices import Choices
from vhat.display.maps import heat_map
from vhat.display.policies import colour_key, regions
from vhat.display.style import WIDE, canvas, text
from vhat.runtime.kernels import Floats

ACES = {1: "usable ace", 0: "no usable ace"}
_SIDES = ("player's sum", "dealer's card")
Hands = Sequence[tuple[int, int, int]]


def blackjack_maps(hands: Hands, values: Floats, choices: Choices | None, quantity: str, width: float) -> Figure:
    """The values with and without a usable ace, and then the policy."""
    rows = 1 if choices is None else 2
    figure, panels = canvas(rows, 2, (11, 0.8 + 4 * rows)) if width >= WIDE else canvas(2 * rows, size=(5, 8 * rows))
    for i, (ace, title) in enumerate(ACES.items()):
        panels[i].set_title(title)
        if shown := _with_a_choice(hands, ace):
            cells = [hands[hand][:2] for hand in shown]
            heat_map(panels[i], cells, values[shown], _SIDES, vmin=-1, vmax=1, origin="lower")
        if choices is not None:
            policy_map(panels[2 + i], hands, choices, ace)
    if images := [image for axes in panels[:2] for image in axes.images]:
        figure.colorbar(images[0], ax=list(panels[:2]), label=quantity)
    if choices is not None:
        colour_key(panels[-1], choices)
    return figure


def policy_map(axes: Any, hands: Hands, choices: Choices, ace: int) -> None:
    """Where to hit and where to stick. Each action is named in the middle of the rows that it fills most."""
    axes.set_title(f"policy, {ACES[ace]}")
    if not (shown := _with_a_choice(hands, ace)):
        return
    regions(axes, [hands[hand][:2] for hand in shown], choices.among(shown), _SIDES, origin="lower")
    grid = axes.images[0].get_array().filled(np.nan)
    for action, name in enumerate(choices.names):
        if (counts := (grid == action).sum(axis=1)).any():
            row = np.quantile(np.flatnonzero(counts >= 0.7 * counts.max()), 0.5, method="lower")
            runs = np.split(columns := np.flatnonzero(grid[row] == action), np.flatnonzero(np.diff(columns) > 1) + 1)
            column = max(runs, key=len).mean()
            axes.text(column, row, text(name).upper(), ha="center", va="center", fontsize=13, weight="bold")


def surface(axes: Any, hands: Hands, values: Floats, ace: int, title: str) -> None:
    """The values as the book draws them, in the place of `axes`."""
    figure, place = axes.figure, axes.get_subplotspec()
    axes.remove()
    axes = figure.add_subplot(place, projection="3d")
    heights = np.full((10, 10), np.nan)
    for hand in _with_a_choice(hands, ace):
        heights[hands[hand][0] - 12, hands[hand][1] - 1] = values[hand]
    cards, sums = np.meshgrid(range(1, 11), range(12, 22))
    axes.plot_surface(cards, sums, heights, cmap="viridis", vmin=-1, vmax=1, edgecolor="black", linewidth=0.3)
    axes.set_xticks([1, 4, 7, 10], ["ace", "4", "7", "10"])
    axes.set(yticks=[12, 15, 18, 21], zticks=[-1, 0, 1], zlim=(-1, 1), title=title)
    axes.set(xlabel=_SIDES[1], ylabel=_SIDES[0], zlabel="value")
    axes.set_box_aspect((1, 1, 0.55), zoom=0.92)
    axes.view_init(28, -58)


def _with_a_choice(hands: Hands, ace: int) -> list[int]:
    return [i for i, (total, dealer, usable) in enumerate(hands) if usable == ace and 12 <= total <= 21 and dealer]
