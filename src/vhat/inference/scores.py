"""An episode's *score*: its return as far as it went. The mean is what papers and leaderboards report."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.experience import MOST_STEPS, Commit, Experience, no_episodes, read_chunks, too_many_steps
from vhat.data.labels import ONE_STATE
from vhat.data.question import Question
from vhat.inference.batch.solving import solved
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.visits import Rule
from vhat.results.intervals import Measured
from vhat.runtime.kernels import Flags, Floats, Integers, kernel, span


@dataclass(frozen=True, eq=False)
class Scores:
    """Each episode's score, its length, and whether it ended. `rewards` has the least, the mean and the most."""

    question: Question
    returns: Floats
    lengths: Integers
    ended: Flags
    rewards: tuple[float, float, float]

    @classmethod
    def of(cls, experience: Experience, question: Question) -> Self:
        """From one pass, which keeps three numbers for each episode."""
        found: list[tuple[Floats, Integers, Flags, tuple[float, float, float]]] = []

        def keep(own: tuple[Floats, Integers, Flags, tuple[float, float, float]]) -> None:
            found.append(own)
            if len(found) * len(own[0]) > MOST_STEPS:
                raise too_many_steps()

        def read(chunk: Episodes) -> list[Commit]:
            returns, rewards = np.empty(len(chunk)), chunk.rewards
            _score(rewards, chunk.offsets, question.gamma, question.horizon or chunk.steps, returns)
            return [partial(keep, (returns, chunk.lengths, chunk.ended, (rewards.min(), rewards.sum(), rewards.max())))]

        read_chunks(experience, read)
        if not found:
            raise no_episodes()
        returns, lengths, ended, rewards = zip(*found, strict=True)
        (least, totals, most), steps = np.transpose(rewards), sum(each.sum() for each in lengths)
        extremes = float(least.min()), float(totals.sum() / steps), float(most.max())
        return cls(question, np.concatenate(returns), np.concatenate(lengths), np.concatenate(ended), extremes)

    @property
    def are_cut(self) -> Flags:
        """The episodes that stopped before the question's horizon, and had not ended."""
        return ~self.ended & (self.lengths < (self.question.horizon or math.inf))

    def without_unfinished(self, limit: int | None) -> Self:
        """Without the last episodes if a budget of steps cut them, and not the time `limit`. One always stays."""
        limit = limit or int(self.lengths[:-1][~self.ended[:-1]].min(initial=np.iinfo(np.int64).max))
        finished = np.flatnonzero(~self.are_cut | (self.lengths >= limit))
        kept = slice(finished[-1] + 1 if len(finished) else None)
        return replace(self, returns=self.returns[kept], lengths=self.lengths[kept], ended=self.ended[kept])

    def fit(self) -> Fit:
        """The mean score as the start, with Monte Carlo's interval and influences. No state has a value."""
        count = len(self.returns)
        stops = np.ones(count, bool), np.full(count, NOWHERE)
        single_steps = Episodes(ONE_STATE, np.zeros(count, np.uint32), self.returns, np.arange(count + 1), *stops)
        (found,) = solved(single_steps, Question(level=self.question.level), [Rule(lam=1.0)], compared=True)
        fit = found.fit().within_the_possible()
        counts = EpisodeCounts(single_steps, replace(self.question, of="states"), single_steps)
        counts.steps = int(self.lengths.sum())
        # Equal returns say nothing of how large a rare loss may be, unless the rewards only count the steps survived.
        counts_steps = self.rewards[0] == self.rewards[2] and not self.ended.any()
        if count > 1 and counts_steps and not np.ptp(self.returns):
            fit = self._with_no_spread(fit)
        return replace(fit, counts=counts).without(np.array([True, False]))

    def _with_no_spread(self, fit: Fit) -> Fit:
        """A share of episodes may differ, by as much as the rewards seen allow. Its bound is Jeffreys', one-sided."""
        from scipy.special import betaincinv

        share, (least, _, most) = betaincinv(0.5, len(self.returns) + 0.5, self.question.level), self.rewards
        steps, gamma = min(self.question.horizon or math.inf, int(self.lengths.max())), self.question.gamma
        reach = steps if gamma == 1 else (1 - gamma**steps) / (1 - gamma)
        if least == most == 0:
            return fit
        low, high = (fit.values + share * (reach * end - fit.values) for end in (min(least, 0), max(most, 0)))
        return replace(fit, low=low, high=high).moved_to(fit.values)

    def measured(self) -> Measured:
        """The mean score, with the longest time limit that cut an episode."""
        start, limit = self.fit().start, int(self.lengths[self.are_cut].max(initial=0))
        return Measured(start.value, start.low, start.high, limit or None, "steps" if limit else None, is_score=True)

    def beyond_the_limit(self) -> Fit:
        """The start, if cut episodes went on. With a discount, the rewards seen bound what they would add."""
        fit, cut, (least, mean, most) = self.fit(), self.lengths[self.are_cut], self.rewards
        gamma, horizon = self.question.gamma, self.question.horizon or math.inf
        if not len(cut):
            return fit
        ahead = (gamma**cut - gamma**horizon) / (1 - gamma) if gamma < 1 else horizon - cut
        steps = float(ahead.sum()) / len(self.returns)
        below, above = (steps * end if end else 0.0 for end in (max(-least, 0), max(most, 0)))
        fit = replace(fit, measured=self.measured()).wider(np.full(2, below), np.full(2, above))
        return fit.with_start_at(fit.values[-1] + steps * mean) if math.isfinite(steps) else fit


@kernel
def _score(rewards: Floats, offsets: Integers, gamma: float, most: int, returns: Floats) -> None:
    for episode in range(len(returns)):
        (first, stop), total, discount = span(offsets, episode), 0.0, 1.0
        for t in range(first, min(stop, first + most)):
            total += discount * rewards[t]
            discount = discount * gamma if discount > 1e-200 else 0.0
        returns[episode] = total
