"""The range that no value can leave, such as 0 to 1 for a chance."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.data.timing import discounted_time

_ENOUGH = 20
"""With this many episodes, a sign or a size that all rewards share is taken to be no accident."""


@dataclass(frozen=True)
class RewardKind:
    """What all the rewards of some episodes have in common.

    Attributes:
        least, most: their range, with 0 in it.
        are_alike: whether all but the zeros have one size, as when they count wins or months.
        come_once: whether all but the zeros come with an episode's end.
        are_time: whether they are the time that passed.
    """

    least: float = 0.0
    most: float = 0.0
    are_alike: bool = True
    come_once: bool = True
    are_time: bool = True

    @classmethod
    def of(cls, chunk: Episodes) -> Self:
        rewards, outcomes = chunk.rewards, chunk.outcomes
        least, most = float(rewards.min(initial=0)), float(rewards.max(initial=0))
        are_time = chunk.reward_unit == chunk.time_unit and chunk.accrued is not None
        if are_time or (least and most):
            return cls(least, most, False, False, are_time)
        paid = np.count_nonzero(rewards != 0)
        come_once = paid <= len(chunk) and paid == np.count_nonzero(rewards[chunk.offsets[1:] - 1] * chunk.ended)
        if outcomes is not None and paid == np.count_nonzero(outcomes * chunk.ended):
            come_once = True
        are_alike = not paid or paid == np.count_nonzero(rewards == (least or most))
        return cls(least, most, bool(are_alike), bool(come_once), False)

    def joined(self, other: "RewardKind") -> "RewardKind":
        sizes = {self.least, self.most, other.least, other.most} - {0}
        are_alike = self.are_alike and other.are_alike and len(sizes) < 2
        flags = are_alike, self.come_once and other.come_once, self.are_time and other.are_time
        return RewardKind(min(self.least, other.least), max(self.most, other.most), *flags)

    @property
    def are_counts(self) -> bool:
        """Whether the rewards count time or events. Their bounds then hold even if the returns show no spread."""
        return self.are_time or (self.are_alike and (self.least, self.most) == (0, 1))

    def bounds(self, question: Question, episodes: int) -> tuple[float, float]:
        """The least and the most that a value can be."""
        timing = question.timing
        if self.are_time and episodes:
            return 0.0, float(discounted_time(timing.horizon or math.inf, timing.rate)) if timing else math.inf
        if episodes < _ENOUGH or self.least == self.most:
            return -math.inf, math.inf
        count = math.inf
        if self.are_alike and not timing:
            steps, gamma = question.horizon or math.inf, question.gamma
            count = 1 if self.come_once else steps if gamma == 1 else (1 - gamma**steps) / (1 - gamma)
        elif self.are_alike and self.come_once and timing and not timing.rate:
            count = 1
        return self.least * count if self.least else 0.0, self.most * count if self.most else 0.0
