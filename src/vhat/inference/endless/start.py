"""The start of a few long runs. They begin only a few times, but come back to their first states again and again."""

from dataclasses import replace
from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import read_chunks
from vhat.inference.fit import Fit
from vhat.inference.task import Task
from vhat.inference.visits import Layout
from vhat.numerics.policy_tables import as_shares
from vhat.runtime.kernels import Floats

_LONG = 100
"""In runs this many times as long as a return looks ahead, later visits say far more than the first does."""
_NOT_MARKOV = 0.01
"""Below this p-value, later visits to a state are not taken to tell what follows a beginning there."""


def with_start_of_long_runs(fit: Fit, task: Task) -> Fit:
    """The start as a mixture of the states' values, where episodes are few and long and the mixture is known."""
    counts = fit.counts
    if task.question.timing or not counts.cut:
        return fit
    if Layout.of(task.experience, task.question).for_runs(counts).block:
        return _from_all_visits(fit, task)
    are_long = counts.steps >= _LONG * task.question.reach * counts.episodes
    if not (are_long and (task.experience.model or task.beginnings)):
        return fit
    return min(fit, _from_all_visits(fit, task), key=lambda each: each.start.high - each.start.low)


def _from_all_visits(fit: Fit, task: Task) -> Fit:
    counts, model = fit.counts, task.experience.model
    if model is not None:
        return _mixed(fit, model.by_observation(model.start)) if model.fully_observed else fit
    if task.features or len(counts.states) == 1 or (fit.markov and fit.markov.p_value < _NOT_MARKOV):
        return fit
    if task.beginnings:
        shares, draws = _shares_of(task.beginnings(), fit)
        return _mixed(fit, shares, draws).noting(
            f"The start mixes the values of the states that {draws:,} resets gave, taking them to be Markov."
        )
    firsts: list[int] = []
    read_chunks(task.experience, lambda chunk: [partial(firsts.extend, chunk.state_codes[chunk.start_steps].tolist())])
    if len(set(firsts)) != 1:
        return fit
    # The share of all runs that is sure to begin there, by Clopper and Pearson's bound.
    share = (1 - counts.question.level) ** (1 / len(firsts))
    return _mixed(fit, share * np.bincount(firsts[:1], minlength=len(counts.states))).noting(
        f"The start is the value of the state {counts.states[firsts[0]]!r}, in which every run began. So few runs "
        "cannot show whether others would begin elsewhere. If none would, that state's own interval is the start's."
    )


def _shares_of(beginnings: Episodes, fit: Fit) -> tuple[Floats, int]:
    """Each state's share of the beginnings, and their number. The shares lack what falls on unknown states."""
    states, firsts = fit.counts.states, beginnings.state_codes[beginnings.start_steps]
    shares = np.zeros(len(states))
    for code, number in zip(*np.unique(firsts, return_counts=True), strict=True):
        if (state := states.find(beginnings.states[int(code)])) is not None:
            shares[state] = number / len(firsts)
    return shares, len(firsts)


def _mixed(fit: Fit, shares: Floats, draws: int | None = None) -> Fit:
    """The fit whose start has these shares of the states, which are exact unless they come from some `draws`."""
    from scipy.special import ndtri

    visits = fit.visits[:-1].reshape(len(shares), -1)
    weights = (shares[:, None] * as_shares(visits)).ravel()
    cells = np.flatnonzero((weights > 0) & np.isfinite(fit.values[:-1]))
    if not len(cells):
        return fit
    unseen = max(1 - weights[cells].sum(), 0)
    weights, values = weights[cells] / weights[cells].sum(), fit.values[cells]
    value = float(weights @ values)
    margins = np.array([weights @ (values - fit.low[cells]), weights @ (fit.high[cells] - values)])

    # Those margins hold even if all the values err together. The influences show how far they do.
    influence = None
    if fit.influences is not None and not fit.counts.actions:
        influence = weights @ fit.influences[cells]
        together = weights @ np.linalg.norm(fit.influences[cells], axis=1)
        margins *= np.linalg.norm(influence) / together if together and np.linalg.norm(influence) else 1
    if draws:
        spread = np.sqrt(weights @ (values - value) ** 2 / draws)
        margins = np.hypot(margins, ndtri((1 + fit.counts.question.level) / 2) * spread)
    if unseen > 1e-9:  # A first state that no run visited may be like any that was.
        visited = np.flatnonzero(fit.visits[:-1] > 0)
        margins += unseen * np.array([value - np.nanmin(fit.low[visited]), np.nanmax(fit.high[visited]) - value])

    mixed = replace(
        fit,
        values=np.append(fit.values[:-1], value),
        low=np.append(fit.low[:-1], value - margins[0]),
        high=np.append(fit.high[:-1], value + margins[1]),
    )
    if influence is not None:
        mixed = replace(mixed, influence=influence, variance=np.append(fit.variance[:-1], influence @ influence))
    return replace(mixed, if_markov=fit.if_markov and mixed.start)
