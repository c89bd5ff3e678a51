"""The picture that suits an estimate's states."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vhat.data.policy import Listed, TablePolicy
from vhat.data.timed_policy import TimedPolicy
from vhat.display.dots import MOST_DOTS, Dots, dot_plot
from vhat.display.many_states import many_states
from vhat.display.maps import ARROWS, heat_map
from vhat.display.style import WIDE, canvas, folded, text
from vhat.problems.blackjack import NAMES
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Floats


def _sure_action(policy: TablePolicy | TimedPolicy, state: Any) -> Any:
    """The action that a policy always takes in a state, with the whole horizon left, or None if it draws one."""
    tables = policy.probabilities
    if tables is None:
        return policy(state)
    row = (tables[-1] if isinstance(policy, TimedPolicy) else tables)[policy.states.code(state, "The estimate")]
    return policy.actions[row.argmax()] if np.count_nonzero(row) == 1 else None


def state_values(estimate: Estimate, policy: Any, width: float) -> Figure:
    """With action values, each state shows its best action's, and is marked with what `policy` does there."""
    labels, actions, wording = estimate.state_labels, estimate.action_labels, estimate.wording
    states, values, low, high = list(labels), estimate.values, estimate.low, estimate.high
    quantity = wording.what if wording.is_log else wording.axis
    marks: list[str] = []
    is_listed = isinstance(policy, Listed)
    if actions:
        best = np.nan_to_num(values, nan=-np.inf).argmax(axis=1)
        acts = np.nan_to_num(np.abs(values).sum(axis=1), nan=1) + estimate.visits.sum(axis=1) > 0
        chosen = [
            _sure_action(policy, s) if is_listed and on else actions[a]
            for s, a, on in zip(states, best, acts & ~np.isnan(values).all(axis=1), strict=True)
        ]
        words = [
            "" if action is None else actions.meanings[action] if actions.meanings else action for action in chosen
        ]
        values, low, high = (each[np.arange(len(best)), best] for each in (values, low, high))
        marks = [
            ARROWS.get(word, text(word, 6)) * int(on) for word, on in zip(words, acts & ~np.isnan(values), strict=True)
        ]
        quantity += ", with the best action" if wording.is_log else " of the best action"
    if labels.names == NAMES:
        return _blackjack(states, values, marks, quantity, width)
    visits = estimate.visits.reshape(len(states), -1).sum(axis=1) if estimate.episode_count else None
    dots, is_share = Dots(states, values, low, high, visits), wording.kind == "chance"
    if wording.is_log and visits is not None:  # Nothing comes after an end, so its 0 says nothing.
        dots = replace(dots, values=np.where((visits == 0) & (values == 0), np.nan, values))
    known = np.isfinite(dots.values)
    cells = [divmod(state, labels.width) for state in range(len(states))] if labels.width else states
    if labels.width or (len(labels.names) == 2 and known.any() and _fill_a_table(cells, wording.is_log)):
        figure, (axes,) = canvas(size=(width, 0.4 * width + 2))
        solid = values[dots.are_solid] if wording.is_log else ()
        scale = {"vmin": min(solid), "vmax": max(solid)} if len(solid) else {}
        image = heat_map(axes, cells, dots.values, ("row", "column") if labels.width else labels.names, marks, **scale)
        figure.colorbar(image, label=folded(quantity, 40), location="right" if width >= WIDE else "bottom")
        return figure
    if len(labels.names) == 2 and known.sum() > MOST_DOTS and all(each.dtype.is_float() for each in labels.columns):
        figure, (axes,) = canvas(size=(width, 0.4 * width + 2))
        x, y = (each.to_numpy() for each in labels.columns)
        figure.colorbar(axes.hexbin(x, y, values, gridsize=50, cmap="viridis"), label=folded(quantity, 40))
        axes.set(xlabel=text(labels.names[0]), ylabel=text(labels.names[1]))
        return figure
    if known.sum() > MOST_DOTS:
        return many_states(dots, labels, quantity, width, is_share)
    return dot_plot(dots, ", ".join(labels.names), quantity, width, is_share=is_share)


def _fill_a_table(cells: list[Any], is_log: bool) -> bool:
    """Whether pairs suit a heat map. A log's must also be few enough for each row and column to be named."""
    sides = [len(set(side)) for side in zip(*cells, strict=True)]
    return sides[0] * sides[1] <= 20 * len(cells) and not (is_log and max(sides) > MOST_DOTS)


def _blackjack(states: list[Any], values: Floats, marks: list[str], quantity: str, width: float) -> Figure:
    figure, panels = canvas(columns=2, size=(11, 4.8)) if width >= WIDE else canvas(2, size=(5, 8))
    for axes, ace in zip(panels, (1, 0), strict=True):
        shown = [
            i for i, (total, dealer, usable) in enumerate(states) if usable == ace and 12 <= total <= 21 and dealer
        ]
        if shown:
            own = [marks[i] for i in shown] if marks else []
            image = heat_map(
                axes,
                [states[i][:2] for i in shown],
                values[shown],
                ("player's sum", "dealer's card"),
                own,
                vmin=-1,
                vmax=1,
                origin="lower",
            )
        axes.set_title("usable ace" if ace else "no usable ace")
    figure.colorbar(image, ax=list(panels), label=quantity)
    return figure
