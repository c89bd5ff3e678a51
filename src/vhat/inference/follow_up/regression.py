"""Open episodes and horizons in time, for methods that fit a function in place of a table."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.inference.batch.timed_chain import TimedChain
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.follow_up.beyond import room_beyond
from vhat.inference.follow_up.landmark import Completions, Landmark, lag_tables, pseudo_visits
from vhat.inference.task import Task
from vhat.inference.visits import Layout, Rule

_REPEATS = 20
"""With fewer steps than this for each state, all states share one table of lags."""
_EVERY_VISIT = Rule(lam=1.0)


def within_time_horizon(estimate: Callable[[Task], Fit], task: Task) -> Fit:
    """Whatever the method, it is fitted to whole returns. So TD's targets are Monte Carlo's here."""
    fit = replace(estimate(_with_returns_as_rewards(task)), counts=task.counts, if_markov=None, completes_cuts=False)
    fit = fit.noting("Within a horizon in time, the values were fitted to whole returns, as Monte Carlo does.")
    has_intervals = not np.isnan(fit.low).all()
    return with_room_beyond(fit, task) if task.counts.cut and has_intervals else fit


def _with_returns_as_rewards(task: Task) -> Task:
    """A task with the same answer, in which each step's reward is its whole return and nothing later counts.

    The returns of open episodes are pseudo-values (Andersen and Perme 2010).
    """
    log = task.log
    pooled = log if log.steps >= _REPEATS * len(log.states) else _in_one_state(log)
    question = replace(task.question, of="states") if pooled is not log else task.question
    layout, counts = Layout.of(pooled, question), EpisodeCounts(pooled, question, pooled)
    rests = Completions(np.zeros((1, layout.size)))
    if question.has_time_horizon:
        rests = TimedChain(pooled, layout, question, groups=1).completions
    tables, _ = lag_tables(pooled, counts, layout, _EVERY_VISIT, rests)
    visits = [pseudo_visits(tables, layout, _EVERY_VISIT, part())[0] for part in pooled.parts()]
    added = tables[0].extrapolated(tables[0].last)
    returns = np.concatenate([each.targets + added[each.cells] for each in visits])
    plain = replace(log, rewards=returns, ended=np.ones(len(log), bool), accrued=None, outcomes=None, waiting=None)
    return replace(task, experience=plain, question=replace(task.question, gamma=0.0, horizon=None, timing=None))


def with_open_episodes(estimate: Callable[[Task], Fit], task: Task) -> Fit:
    """Intervals come from a fit to pseudo-values, and so do the values if the start contradicts completed returns."""
    completed = estimate(task)
    if Layout.of(task.experience, task.question).for_runs(task.counts).block:
        return completed
    followed = replace(estimate(_with_returns_as_rewards(task)), counts=task.counts, completes_cuts=False)
    followed = replace(with_room_beyond(followed, task), if_markov=completed.start)
    if completed.start.high < followed.start.low or completed.start.low > followed.start.high:
        return followed
    intervals = {"low": followed.low, "high": followed.high, "measured": followed.measured}
    return replace(completed, **intervals, if_markov=completed.start).moved_to(completed.values)  # type: ignore[arg-type]


def with_room_beyond(fit: Fit, task: Task) -> Fit:
    """The fit with the start's interval by Kaplan–Meier, and with room in each cell for what no visit has shown."""
    pooled, question = _in_one_state(task.log), replace(task.question, of="states")
    counts = EpisodeCounts(pooled, question, pooled)
    layout = Layout.of(pooled, question)
    if layout.for_runs(counts).block:
        return fit
    landmark = Landmark.of(pooled, counts, layout, _EVERY_VISIT, Completions(np.zeros((1, layout.size))), groups=0)
    own, room = landmark.fit(landmark.values), room_beyond(landmark.tables[0], landmark.earnings)
    wider = fit.wider(room.below, room.above)
    low, high = np.append(wider.low[:-1], own.low[-1]), np.append(wider.high[:-1], own.high[-1])
    return replace(wider, low=low, high=high, measured=own.measured)


def _in_one_state(log: Episodes) -> Episodes:
    return log.relabelled(Labels(["state"], range(1)), np.zeros(len(log.states), np.uint32))
