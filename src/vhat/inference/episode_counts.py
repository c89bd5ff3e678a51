"""What every method counts about its episodes."""

from collections.abc import Callable

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience, no_episodes
from vhat.data.question import Question
from vhat.inference.possible import RewardKind
from vhat.runtime.kernels import Flags, Floats, Integers, kernel

_ROUNDING = 1e-13
"""The share of a value that may be lost to rounding, for each step that its return looks ahead."""
_MANY_EPISODES = 1000


class Stops:
    """How many episodes there were, and where they stopped. `marks[ended, stop]` says whether any did so."""

    def __init__(self, states: int) -> None:
        self.episodes = self.starts = self.steps = self.cut = self.longest_cut = 0
        self.marks = np.zeros((2, 2 * states + 1), bool)
        self.are_markov, self.rewards = True, RewardKind()
        self.reward_unit: str | None = None

    @property
    def cut_in(self) -> Flags:
        return self.marks[0]

    @property
    def ended_in(self) -> Flags:
        return self.marks[1]

    def add(self, chunk: Episodes) -> None:
        self.episodes += len(chunk)
        self.starts += len(chunk.start_steps)
        self.steps += chunk.steps
        cut, longest = _mark(chunk.offsets, chunk.ended, chunk.stops, self.marks)
        self.cut += cut
        self.longest_cut = max(self.longest_cut, longest)
        self.are_markov, self.reward_unit = self.are_markov and chunk.are_markov, chunk.reward_unit

    def read(self, chunk: Episodes) -> Callable[[int], None]:
        """This also looks at the `rewards`, which only intervals need."""
        rewards = RewardKind.of(chunk)

        def add(first_unit: int) -> None:
            self.add(chunk)
            self.rewards = self.rewards.joined(rewards)

        return add

    def merge(self, later: "Stops", first_unit: int = 0) -> None:
        """Add other episodes, which may know only the first of the states."""
        self.episodes += later.episodes
        self.starts += later.starts
        self.steps += later.steps
        self.cut += later.cut
        self.longest_cut = max(self.longest_cut, later.longest_cut)
        self.are_markov, self.rewards = self.are_markov and later.are_markov, self.rewards.joined(later.rewards)
        self.reward_unit = self.reward_unit or later.reward_unit
        known = later.marks.shape[1] // (1 if later.marks.shape == self.marks.shape else 2)
        self.marks[:, :known] |= later.marks[:, :known]


class EpisodeCounts(Stops):
    """The same beside the question, and what the source knows."""

    def __init__(self, experience: Experience, question: Question, counted: Stops | Episodes | None = None) -> None:
        super().__init__(len(experience.states))
        self.states, self.model, self.question = experience.states, experience.model, question
        self.actions, self.time_unit = question.actions_of(experience), experience.time_unit
        self.known_markov = experience.known_markov
        if isinstance(counted, Stops):
            self.merge(counted)
        elif counted is not None:
            self.read(counted)(0)

    @property
    def are_open(self) -> bool:
        """Whether some returns were interrupted, and nothing guarantees that their last state says what follows."""
        looks_ahead = self.question.gamma > 0 and self.question.horizon != 1
        return bool(self.cut) and looks_ahead and not (self.known_markov or self.are_markov)

    @property
    def has_a_lone_cut(self) -> bool:
        """Whether just one among many episodes was cut, as by a budget of steps, and it holds few of the steps.

        With a clock, a few steps may hold much of the time.
        """
        is_lone = self.cut == 1 and self.time_unit is None
        return is_lone and self.episodes >= _MANY_EPISODES and 500 * self.longest_cut <= self.steps

    def require_data(self) -> None:
        if not self.episodes:
            raise no_episodes()

    def only_ends(self, visited: Flags) -> Flags:
        """The states that episodes reach only as they end."""
        ends = self.ended_in[: len(visited)] & ~self.cut_in[: len(visited)] & ~visited
        if self.model:
            ends[self.model.observed[self.model.terminal]] |= self.model.fully_observed
        return ends

    def rounding(self, values: Floats) -> float:
        """A difference between these values, or their targets, that may be due to rounding alone."""
        steps_ahead = min(self.question.reach, self.steps / max(self.episodes - self.cut, 1))
        return _ROUNDING * max(steps_ahead, 1) * float(np.nanmax(np.abs(values), initial=0))


@kernel
def _mark(offsets: Integers, ended: Flags, stops: Integers, marks: Flags) -> tuple[int, int]:
    """Gives the number of cut episodes, and the steps of the longest."""
    cut = longest = 0
    for episode in range(len(ended)):
        marks[np.uint8(ended[episode]), stops[episode]] = True
        length = (offsets[episode + 1] - offsets[episode]) * (1 - ended[episode])
        cut, longest = cut + (length > 0), max(longest, length)
    return cut, longest
