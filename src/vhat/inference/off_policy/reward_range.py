"""How large a log's rewards are, and what that says about any policy's value."""

import math
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.inference.passes import Addition
from vhat.inference.possible import ENOUGH_EPISODES
from vhat.inference.tails import DEPTH, stretch
from vhat.runtime.kernels import Floats


class RewardRange:
    """The `least` and the `most` of all rewards, and the extremes of the episodes' totals."""

    def __init__(self) -> None:
        self.least, self.most = math.inf, -math.inf
        self._episodes = self._ended = self._steps = self._nonzero = self._paid_early = 0
        self._sum, self._names_an_outcome = 0.0, False
        self._extreme_totals = np.full((2, DEPTH), -np.inf)
        self._extreme_outcomes = np.full((2, DEPTH), -np.inf)

    def read(self, chunk: Episodes) -> Addition:
        own, rewards = RewardRange(), chunk.rewards
        totals = np.add.reduceat(rewards, chunk.offsets[:-1])
        outcomes = rewards[chunk.offsets[1:][chunk.ended] - 1]
        own.least, own.most = float(rewards.min()), float(rewards.max())
        own._episodes, own._ended, own._steps = len(chunk), len(outcomes), chunk.steps
        own._sum, own._nonzero = float(totals.sum()), int(np.count_nonzero(totals))
        own._paid_early = int(np.count_nonzero(rewards != 0) - np.count_nonzero(outcomes))
        own._names_an_outcome = chunk.outcomes is not None
        own._extreme_totals = _extremes(own._extreme_totals, np.stack([-totals, totals]))
        own._extreme_outcomes = _extremes(own._extreme_outcomes, np.stack([-outcomes, outcomes]))
        return lambda first_unit: self.merge(own, first_unit)

    def merge(self, later: Self, first_unit: int) -> None:
        self.least, self.most = min(self.least, later.least), max(self.most, later.most)
        for name in ("_episodes", "_ended", "_steps", "_nonzero", "_paid_early", "_sum"):
            setattr(self, name, getattr(self, name) + getattr(later, name))
        self._names_an_outcome |= later._names_an_outcome
        self._extreme_totals = _extremes(self._extreme_totals, later._extreme_totals)
        self._extreme_outcomes = _extremes(self._extreme_outcomes, later._extreme_outcomes)

    @property
    def are_heavy(self) -> bool:
        """Whether the episodes' totals have a heavy tail. Uneven weights alone are allowed for in other ways."""
        mean = self._sum / self._episodes
        deviations = self._extreme_totals + np.array([[mean], [-mean]])
        return bool(stretch(deviations, np.full(1, self._episodes), self._nonzero / self._episodes).max() > 1)

    def of_returns(self, question: Question) -> tuple[float, float]:
        """The range of any return, if rewards come once, at the end, as an outcome does. Otherwise there is none.

        After a single decision every reward comes at the end. Such rewards count as an outcome only if they pile up
        at both extremes, as on a scale from 1 to 5.
        """
        (least, next_least), (most, next_most) = self._extreme_outcomes[:, :2] * [[-1], [1]]
        are_single = self._steps == self._episodes
        is_an_outcome = self._names_an_outcome or not are_single or (least, most) == (next_least, next_most)
        if self._paid_early or self._ended < ENOUGH_EPISODES or least == most or not is_an_outcome:
            return -math.inf, math.inf
        if question.needs_an_end or (are_single and self._ended == self._episodes):
            return least, most
        return min(least, 0), max(most, 0)


def _extremes(known: Floats, more: Floats) -> Floats:
    """The `DEPTH` largest in each row of both, in falling order."""
    largest = np.partition(np.hstack([known, more]), -DEPTH, axis=1)[:, -DEPTH:]
    return -np.sort(-largest, axis=1)
