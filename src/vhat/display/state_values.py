"""The picture that suits an estimate's states."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vhat.display import policies
from vhat.display.blackjack import blackjack_maps
from vhat.display.choices import Choices
from vhat.display.dots import MOST_DOTS, Dots, dot_plot
from vhat.display.many_states import many_states
from vhat.display.maps import GRID, MOST_NUMBERED, Cells, heat_map, inks, laid_out
from vhat.display.style import GREY, WIDE, canvas, folded, text
from vhat.problems.blackjack import NAMES
from vhat.results.estimate import Estimate


def state_values(estimate: Estimate, choices: Choices | None, width: float) -> Figure:
    """With action values, each state shows the `choices` made there, and the value of the action taken."""
    labels, wording = estimate.state_labels, estimate.wording
    states, values, low, high = list(labels), estimate.values, estimate.low, estimate.high
    quantity = wording.what if wording.is_log else wording.axis
    if choices:
        known_values = np.nan_to_num(values, nan=-np.inf)
        is_shown = choices.taken | ~choices.taken.any(axis=1, keepdims=True)
        shown = np.where(is_shown, known_values, -np.inf).argmax(axis=1)
        values, low, high = (each[np.arange(len(shown)), shown] for each in (values, low, high))
        is_greedy = np.allclose(np.nan_to_num(values, nan=-np.inf), known_values.max(axis=1))
        action = "the best action" if is_greedy else "the policy's action"
        quantity += f", with {action}" if wording.is_log else f" of {action}"
    if labels.names == NAMES:
        return blackjack_maps(states, values, choices, quantity, width)
    visits = estimate.visits.reshape(len(states), -1).sum(axis=1) if estimate.episode_count else None
    dots, is_share = Dots(states, values, low, high, visits), wording.kind == "chance"
    if wording.is_log and visits is not None:  # Nothing comes after an end, so its 0 says nothing.
        dots = replace(dots, values=np.where((visits == 0) & (values == 0), np.nan, values))
    known = np.isfinite(dots.values)
    cells = [divmod(state, labels.width) for state in range(len(states))] if labels.width else states
    if labels.width or (len(labels.names) == 2 and known.any() and _fill_a_table(cells, wording.is_log)):
        names = GRID if labels.width or (labels.names == ("row", "col") and not wording.is_log) else labels.names
        solid = values[dots.are_solid] if wording.is_log else ()
        scale = {"vmin": min(solid), "vmax": max(solid)} if len(solid) else {}
        return _table(cells, dots, choices, names, quantity, width, scale)
    if len(labels.names) == 2 and known.sum() > MOST_DOTS and all(each.dtype.is_float() for each in labels.columns):
        figure, (axes, *below) = _map_canvas(width, choices is not None)
        x, y = (each.to_numpy() for each in labels.columns)
        figure.colorbar(axes.hexbin(x, y, values, gridsize=50, cmap="viridis"), label=folded(quantity, 40))
        axes.set(xlabel=text(labels.names[0]), ylabel=text(labels.names[1]))
        if choices:
            policies.points(below[0], labels, choices)
            policies.colour_key(below[0], choices)
        return figure
    if known.sum() > MOST_DOTS:
        return many_states(dots, labels, quantity, width, is_share, choices)
    noun = ", ".join(labels.names)
    if choices:
        named = [" → ".join(filter(None, [_plain(state), choices.words(i)])) for i, state in enumerate(states)]
        dots, noun = replace(dots, labels=named), f"{noun} → {choices.noun}"
    return dot_plot(dots, noun, quantity, width, is_share=is_share)


def _map_canvas(width: float, has_policy_panel: bool) -> tuple[Figure, Any]:
    if not has_policy_panel:
        return canvas(size=(width, 0.4 * width + 2))
    figure, panels = canvas(2, size=(width, 0.6 * width + 4))
    panels[1].set_title("policy", loc="left", fontsize=9, color=GREY)
    return figure, panels


def _plain(state: Any) -> str:
    """A short label, which `dot_plot` will escape."""
    return text(state, 24).replace(r"\$", "$")


def _table(
    cells: Cells, dots: Dots, choices: Choices | None, names: Any, quantity: str, width: float, scale: dict[str, float]
) -> Figure:
    """A heat map. Moves on a grid are arrows in it, and other actions get a map of their own."""
    are_moves = choices is not None and names == GRID and all(name in policies.DIRECTIONS for name in choices.names)
    figure, (axes, *below) = _map_canvas(width, choices is not None and not are_moves)
    image = heat_map(axes, cells, dots.values, names, are_moves, **scale)
    figure.colorbar(image, label=folded(quantity, 40), location="right" if width >= WIDE else "bottom")
    if choices and are_moves:
        grid, places = laid_out(axes, cells, dots.values, names)
        lift, length = (0.12, 0.32) if max(grid.shape) <= MOST_NUMBERED else (0, 0.48)
        policies.arrows(axes, places - np.array([lift, 0]), choices, inks(image, dots.values), length)
        key = f"arrows: the policy's {choices.noun}" + ("; thin ones tie with it" if choices.tied.any() else "")
        axes.set_title(key, loc="left", fontsize=9, color=GREY)
    elif choices:
        policies.regions(below[0], cells, choices, names)
        policies.colour_key(below[0], choices)
    return figure


def _fill_a_table(cells: list[Any], is_log: bool) -> bool:
    """Whether pairs suit a heat map. A log's must also be few enough for each row and column to be named."""
    sides = [len(set(side)) for side in zip(*cells, strict=True)]
    return sides[0] * sides[1] <= 20 * len(cells) and not (is_log and max(sides) > MOST_DOTS)
