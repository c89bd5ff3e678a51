"""What followed each visit, in a form that allows for open episodes."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import LONGEST_HORIZON, Question
from vhat.data.timing import Timing
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.follow_up.lags import EVERY_STEP
from vhat.inference.follow_up.landmark import Completions, lag_tables
from vhat.inference.follow_up.table import Followed, LagTable
from vhat.inference.visits import EQUAL, Layout, Rule
from vhat.runtime.kernels import Floats
from vhat.targets.timeline import Clock, Timeline

_LEAST_FOLLOWED = 0.1
"""Returns stop at the lag to which a visit has less than this chance of being followed, if it lasts that long."""


class Outcomes(NamedTuple):
    """Each array has an item for each step.

    Attributes:
        question: the one that was asked, or the same with a nearer horizon if the log says too little beyond that.
        targets: pseudo-values of the return (Andersen and Perme 2010). They have its mean, but a wider spread.
        seen: the return as far as it was seen.
        weights: 0 if that is not the whole return, and else 1 over the chance of seeing it all. With these, `seen`
            has the return's own spread (Gerds and Schumacher 2006).
    """

    question: Question
    targets: Floats
    seen: Floats
    weights: Floats

    @classmethod
    def of(cls, log: Episodes, question: Question) -> "Outcomes":
        """The log's rewards must have been `priced`."""
        clock = Clock.of(question, log.time_unit)
        if log.ended.all() and not (question.horizon or question.has_time_horizon):
            returns = Timeline.of(log, clock).returns
            return cls(question, returns, returns, np.ones(log.steps))
        table = _lag_table(log, question)
        if (reach := _reach(table)) < clock.horizon:
            question = _with_horizon(question, reach, log.time_unit if clock.is_real else None)
            table = _lag_table(log, question)
        line, visits = Timeline.of(log, table.clock), Followed(log.state_codes, EVERY_STEP, EQUAL)
        return cls(question, table.pseudo_values(line, visits), _seen(log, line, table), _weights(log, line, table))


def _no_rests(log: Episodes) -> Completions:
    return Completions(np.zeros((1, 2 * len(log.states) + 1)))


def _lag_table(log: Episodes, question: Question) -> LagTable:
    counts, layout = EpisodeCounts(log, question, log), Layout.of(log, question)
    return lag_tables(log, counts, layout, Rule(lam=1.0), _no_rests(log))[0][0]


def _reach(table: LagTable) -> float:
    """The last lag that enough visits were followed to, or infinity if all were."""
    lasting = (table.followed[:, :1] * table.survival).sum(axis=0)
    followed = table.followed.sum(axis=0)
    is_thin = ((followed < _LEAST_FOLLOWED * lasting) & (followed > 0))[:-1]
    reach = float(table.edges[max(int(is_thin.argmax()) - 1, 0)]) if is_thin.any() else 0.0
    return reach or math.inf


def _with_horizon(question: Question, reach: float, unit: str | None) -> Question:
    if unit is None:
        return replace(question, horizon=min(max(int(reach), 1), LONGEST_HORIZON))
    reach, rate = float(f"{reach:.2g}"), question.timing.rate if question.timing else 0.0
    words = f"over the next {reach:,g} {unit}" + (", discounted" if rate else "")
    return replace(question, timing=Timing(unit, reach, rate, words))


def _seen(log: Episodes, line: Timeline, table: LagTable) -> Floats:
    """If every cut is taken for an end, pseudo-values are the plain returns within the horizon."""
    closed = line._replace(ended=np.ones(len(log), bool))
    plain, visits = LagTable(len(table.sums), table.bins, table.clock), Followed(log.state_codes, EVERY_STEP, EQUAL)
    plain.add(closed, visits, _no_rests(log).of(log, table.clock))
    return plain.pseudo_values(closed, visits)


def _weights(log: Episodes, line: Timeline, table: LagTable) -> Floats:
    """A state's longest visits count as whole, since its pseudo-values stop there too."""
    lags, last = line.lengths[log.numbers] - line.begins, table.last[log.state_codes]
    lags = lags * (1 - 1e-11)  # The table's edges are rounded.
    bins = np.minimum(table.bins.edges.searchsorted(lags), last)
    bins = np.where(lags >= table.clock.horizon * (1 - 2e-11), last, bins)
    is_whole = log.ended[log.numbers] | (bins == last)
    return is_whole * (table.followed[:, :1] * table.survival * table.per_visit)[log.state_codes, bins]
