"""The picture that suits a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from vhat.control.solution import Solution
from vhat.data.policy import Listed, TablePolicy
from vhat.data.timed_policy import TimedPolicy
from vhat.display.maps import ARROWS, heat_map
from vhat.display.style import canvas, text
from vhat.errors import InputError
from vhat.problems.blackjack import NAMES
from vhat.results.comparison import Comparison
from vhat.results.difference import Difference
from vhat.results.estimate import Estimate
from vhat.results.estimates import Estimates
from vhat.results.ranking import Ranking
from vhat.runtime.kernels import Floats

_MOST_LABELS = 50


def plot(result: Any) -> Figure:
    """A Matplotlib figure of an estimate, a solution, a comparison or a difference."""
    if isinstance(result, Comparison):
        figure, (axes,) = canvas(size=(9, 4.5))
        curves(axes, result)
        return figure
    if isinstance(result, Estimates | Difference):
        named = (
            result.compared if isinstance(result, Difference) else {name: each.start for name, each in result.items()}
        )
        values, low, high = np.array([[each.value, each.low, each.high] for each in named.values()]).T
        return _intervals(list(named), values, low, high, "", "expected return from the start")
    if isinstance(result, Ranking):
        values, low, high = result.table().select("value", "low", "high").to_numpy().T
        return _intervals(list(result.starts), values, low, high, "", "expected return from the start")
    if not isinstance(result, Estimate | Solution):
        raise InputError(
            f"plot takes what evaluate, optimize, compare, difference or rank gives, not a {type(result).__name__}."
        )
    estimate = result.estimate if isinstance(result, Solution) else result
    if estimate.is_only_a_score and isinstance(result, Estimate):
        score = estimate.measured or estimate.start
        values, low, high = np.array([[score.value], [score.low], [score.high]])
        return _intervals(["policy"], values, low, high, "", "mean return of an episode")
    figure = _of_values(estimate, result.policy if isinstance(result, Solution) else None)
    figure.suptitle(text(f"{estimate.method} ({estimate.meaning})", 100), fontsize=10)
    return figure


def curves(axes: Any, comparison: Comparison) -> None:
    """Learning curves with their bands. Many methods are shaded in order, and only some are named."""
    groups = comparison.curves().partition_by("method", maintain_order=True)
    if all(len(group) == 1 for group in groups):
        table = comparison.table()
        rmse, low, high = table.select("rmse", "low", "high").to_numpy().T
        _draw_intervals(axes, table["method"].to_list(), rmse, low, high, "method", comparison.measure)
        return
    for i, group in enumerate(groups):
        style = {"color": colormaps["viridis"](0.9 * i / len(groups)), "linestyle": "-"} if len(groups) > 7 else {}
        label = text(group["method"][0], 48) if i % (1 + len(groups) // 12) == 0 else None
        (line,) = axes.plot(group["episodes"], group["mean"], label=label, linewidth=1.3, **style)
        axes.fill_between(
            group["episodes"], group["low"], group["high"], color=line.get_color(), alpha=0.15, linewidth=0
        )
    if comparison.measure == "return":  # The first episodes are often so bad that they would flatten the rest.
        later = np.concatenate([group["mean"][len(group) // 20 :] for group in groups])
        axes.set_ylim(later.min() - 0.3 * np.ptp(later) - 1e-9, later.max() + 0.2 * np.ptp(later) + 1e-9)
    axes.set(xlabel="episodes", ylabel=comparison.measure)
    axes.locator_params("x", integer=True)
    axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))


def _sure_action(policy: TablePolicy | TimedPolicy, state: Any) -> Any:
    """The action that a policy always takes in a state, with the whole horizon left, or None if it draws one."""
    tables = policy.probabilities
    if tables is None:
        return policy(state)
    row = (tables[-1] if isinstance(policy, TimedPolicy) else tables)[policy.states.code(state, "The estimate")]
    return policy.actions[row.argmax()] if np.count_nonzero(row) == 1 else None


def _of_values(estimate: Estimate, policy: Any) -> Figure:
    labels, actions = estimate.state_labels, estimate.action_labels
    states, values, low, high, quantity = list(labels), estimate.values, estimate.low, estimate.high, "value"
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
        quantity = "value of the best action"
    if labels.names == NAMES:
        return _blackjack(states, values, marks, quantity)
    cells = [divmod(state, labels.width) for state in range(len(states))] if labels.width else states
    if labels.width or (
        len(labels.names) == 2 and np.prod([len(set(side)) for side in zip(*cells, strict=True)]) <= 20 * len(cells)
    ):
        figure, (axes,) = canvas(size=(7.5, 5))
        figure.colorbar(
            heat_map(axes, cells, values, ("row", "column") if labels.width else labels.names, marks), label=quantity
        )
        return figure
    if len(labels.names) == 2 and isinstance(states[0][0], float):
        figure, (axes,) = canvas(size=(7.5, 5))
        figure.colorbar(axes.hexbin(*labels.numbers.T, values, gridsize=50, cmap="viridis"), label=quantity)
        axes.set(xlabel=text(labels.names[0]), ylabel=text(labels.names[1]))
        return figure
    return _intervals(states, values, low, high, ", ".join(labels.names), quantity)


def _blackjack(states: list[Any], values: Floats, marks: list[str], quantity: str) -> Figure:
    figure, panels = canvas(columns=2, size=(11, 4.8))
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


def _intervals(labels: Sequence[Any], values: Floats, low: Floats, high: Floats, noun: str, quantity: str) -> Figure:
    figure, (axes,) = canvas(size=(7.5, 1.6 + 0.24 * len(labels) if len(labels) <= _MOST_LABELS else 4.5))
    _draw_intervals(axes, labels, values, low, high, noun, quantity)
    return figure


def _draw_intervals(
    axes: Any, labels: Sequence[Any], values: Floats, low: Floats, high: Floats, noun: str, quantity: str
) -> None:
    """Sorted by value. An unbounded interval runs off the edge, and with many states only some are named."""
    order = np.argsort(values)[: np.isfinite(values).sum()]
    if not len(order):
        return
    ends = np.concatenate(
        [
            values[order],
            *(
                np.quantile(finite, [0.02, 0.98])
                for end in (low, high)
                if len(finite := end[np.isfinite(end)]) > _MOST_LABELS
            ),
        ]
    )
    ends = ends if len(order) > _MOST_LABELS else np.concatenate([ends, low[np.isfinite(low)], high[np.isfinite(high)]])
    room = 0.05 * np.ptp(ends) or 1
    limits, places, many = (ends.min() - room, ends.max() + room), np.arange(len(order)), len(order) > _MOST_LABELS
    bounds = np.clip(low[order], *limits), np.clip(high[order], *limits)
    axes.hlines(places, *bounds, color="#56B4E9", linewidth=0.4 if many else 3, rasterized=many)
    axes.plot(values[order], places, "o", markersize=1.5 if many else 5, rasterized=many)
    named = np.unique(np.linspace(0, len(order) - 1, 14).astype(int)) if many else places
    axes.set_yticks(named, [text(labels[int(order[i])]) for i in named])
    axes.set(
        xlim=limits, xlabel=quantity, ylabel=text(f"{noun}, {len(order):,} in order of value" if many else noun, 70)
    )
