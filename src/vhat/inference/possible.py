"""The range that no value can leave, such as 0 to 1 for a chance."""

import math
from dataclasses import dataclass
from typing import Self

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.data.timing import discounted_time
from vhat.runtime.kernels import Flags, Floats, Integers, kernel

ENOUGH_EPISODES = 20
"""With this many episodes, a sign or a size that all rewards share is taken to be no accident."""
CONTRADICTED = 1e-4
"""Below this p-value, the data contradict a model that would otherwise give the less noisy value."""


@dataclass(frozen=True)
class RewardKind:
    """What all the rewards of some episodes have in common.

    Attributes:
        least, most: a loss and a gain that are among them, or 0 if there is none.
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
        if chunk.reward_unit == chunk.time_unit and chunk.accrued is not None:
            return cls(0.0, 1.0, False, False, True)
        gains, losses, size, alike = _signs(chunk.rewards)
        paid = gains + losses
        come_once = alike == paid <= len(chunk) and paid == _paid_at_ends(chunk.rewards, chunk.offsets, chunk.ended)
        return cls(-abs(size) * bool(losses), abs(size) * bool(gains), alike == paid, come_once, False)

    def joined(self, other: "RewardKind") -> "RewardKind":
        """What the rewards of both sets of episodes have in common."""
        sizes = {self.least, self.most, other.least, other.most} - {0}
        are_alike = self.are_alike and other.are_alike and len(sizes) < 2
        flags = are_alike, self.come_once and other.come_once, self.are_time and other.are_time
        return RewardKind(min(self.least, other.least), max(self.most, other.most), *flags)

    @property
    def are_counts(self) -> bool:
        """Whether the rewards count time or events. Their bounds then hold even if the returns show no spread."""
        return self.are_time or (self.are_alike and (self.least, self.most) == (0, 1))

    @property
    def pays_one_at_most(self) -> bool:
        """Whether the only rewards are outcomes of 0 or 1."""
        return self.come_once and self.are_counts and not self.are_time

    def bounds(self, question: Question, episodes: int) -> tuple[float, float]:
        """The least and the most that a value can be."""
        timing = question.timing
        if self.are_time and episodes:
            return 0.0, float(discounted_time(timing.horizon or math.inf, timing.rate)) if timing else math.inf
        if episodes < ENOUGH_EPISODES or self.least == self.most:
            return -math.inf, math.inf
        count = self._most_payments(question)
        return self.least * count if self.least else 0.0, self.most * count if self.most else 0.0

    def _most_payments(self, question: Question) -> float:
        """How many times a return can collect the reward, with discounting."""
        if not self.are_alike:
            return math.inf
        if question.timing:
            return 1 if self.come_once and not question.timing.rate else math.inf
        if self.come_once:
            return 1
        steps, gamma = question.horizon or math.inf, question.gamma
        return steps if gamma == 1 else (1 - gamma**steps) / (1 - gamma)


@kernel
def _signs(rewards: Floats) -> tuple[int, int, float, int]:
    """How many are gains, how many losses, the first that is not 0, and how many equal that one."""
    gains, losses, size, alike = 0, 0, 0.0, 0
    for reward in rewards:
        if reward != 0:
            size = reward
            break
    for t in range(len(rewards) if size else 0):
        gains += rewards[t] > 0
        losses += rewards[t] < 0
        alike += rewards[t] == size
    return gains, losses, size, alike


@kernel
def _paid_at_ends(rewards: Floats, offsets: Integers, ended: Flags) -> int:
    paid = 0
    for episode in range(len(ended)):
        paid += ended[episode] & (rewards[offsets[episode + 1] - 1] != 0)
    return paid
