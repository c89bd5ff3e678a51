"""What a log shows, whichever policy is to be judged on it. One pass finds it, and all candidates share it."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.labels import Labels
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.episode_counts import Stops
from vhat.inference.off_policy.pair_counts import FoldSums, PairCounts
from vhat.inference.off_policy.reward_range import RewardRange
from vhat.inference.passes import Addition, groups_for, summarised
from vhat.inference.visits import Layout
from vhat.numerics.arrays import counted
from vhat.numerics.policy_tables import as_shares
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, kernel

_SUM_OF_ROUNDED = 0.002
"""How far from 1 the propensities of all the actions in a state may add up, through rounding."""


class _FirstPass(NamedTuple):
    folds: FoldSums
    stops: Stops
    lengths: "_Lengths"
    rewards: RewardRange
    units: int


@dataclass(frozen=True, eq=False)
class Logged:
    """Episodes with their actions, and the policy that gathered them.

    Attributes:
        behavior: a (states, actions) table. Without one, the log's propensities serve, or else its counts.
        is_continuous: whether the states are measurements, which repeat too seldom for a table.
        stretches: into how many stretches of time the log was cut, to count its propensities in each.
    """

    experience: Experience
    behavior: Floats | None = None
    is_continuous: bool = False
    stretches: int = 0

    def check(self) -> None:
        """Refuse a behaviour that rules out what happened, or one that cannot be known."""
        if self.behavior is not None and (impossible := (self.pair_counts.taken > 0) & (self.behavior == 0)).any():
            state, action = np.argwhere(impossible)[0]
            raise InputError(
                f"The log takes the action {self.actions[action]!r} in the state {self.states[state]!r}, "
                "which behavior never does. Give the policy that gathered the log."
            )
        if self.is_continuous and self.counts_propensities:
            raise InputError("States this many cannot show how likely each action was. Give behavior, or propensity.")

    @property
    def states(self) -> Labels:
        return self.experience.states

    @property
    def actions(self) -> Labels:
        assert self.experience.actions is not None
        return self.experience.actions

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.experience, Question())

    @cached_property
    def _pass(self) -> _FirstPass:
        size = len(self.states)
        makers = partial(FoldSums, self.layout, len(self.actions)), partial(Stops, size), partial(_Lengths, size)
        (folds, stops, lengths, rewards), units = summarised(self.experience, self.layout, *makers, RewardRange)
        return _FirstPass(folds, stops, lengths, rewards, units)

    @property
    def stops(self) -> Stops:
        return self._pass.stops

    @property
    def rewards(self) -> RewardRange:
        return self._pass.rewards

    @property
    def longest_after(self) -> Integers:
        """For each state, the most steps from a visit to it until the episode stopped."""
        return self._pass.lengths.longest

    @property
    def units(self) -> int:
        """The number of episodes, or of the clusters or periods that count as one."""
        return self._pass.units

    def groups(self, cells: int) -> int:
        """How many groups of units have an influence of their own, as in any other fit with this many cells."""
        return groups_for(self.units, 1 if self.is_continuous else cells)

    @cached_property
    def folds(self) -> tuple[PairCounts, PairCounts]:
        """The counts from each half of the episodes."""
        return self._pass.folds.halves(self.experience.onward)

    @cached_property
    def pair_counts(self) -> PairCounts:
        return self.folds[0] + self.folds[1]

    @cached_property
    def start_shares(self) -> Floats:
        return self._pass.lengths.starts / max(self.stops.starts, 1)

    @property
    def is_markov(self) -> bool:
        """Whether the states are known to be Markov. Single decisions need no such assumption, so none is made."""
        stops = self.stops
        has_futures = stops.steps > stops.episodes or stops.cut > 0
        return not self.is_continuous and (self.experience.known_markov or (stops.are_markov and has_futures))

    @property
    def uses_logged_propensities(self) -> bool:
        return self.behavior is None and bool(self.pair_counts.propensities.any())

    @property
    def counts_propensities(self) -> bool:
        """Whether the propensities come from how often each action was taken in each state, over the whole log."""
        return self.behavior is None and not self.uses_logged_propensities

    @property
    def went_by_more_than_the_state(self) -> bool:
        """Whether one action has several propensities in one state. Plain counts may then be confounded."""
        return self.uses_logged_propensities and self._pass.folds.propensities_vary

    @cached_property
    def chances(self) -> Floats:
        """The behaviour's probabilities, as far as they are known: from a log, only for actions that it took."""
        if self.behavior is not None:
            return self.behavior
        taken = self.pair_counts.taken
        if self.uses_logged_propensities:
            return self.pair_counts.propensities / np.maximum(taken, 1)
        return as_shares(taken)

    @cached_property
    def avoided(self) -> Flags:
        """The actions that the behaviour never takes: those left over where its other actions' chances sum to 1."""
        no_room = (np.abs(self.chances.sum(axis=1) - 1) < _SUM_OF_ROUNDED) & self.pair_counts.taken.any(axis=1)
        return (self.chances == 0) & no_room[:, None]


class _Lengths:
    """For each state, how many episodes began in it, and the most steps that followed a visit to it."""

    def __init__(self, size: int) -> None:
        self.starts, self.longest = np.zeros((2, size), np.int64)

    def read(self, chunk: Episodes) -> Addition:
        def add(first_unit: int) -> None:
            self.starts += counted(chunk.state_codes[chunk.start_steps], len(self.starts))
            _lengthen(self.longest, chunk.state_codes, chunk.numbers, chunk.offsets)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self.starts += later.starts
        self.longest = np.maximum(self.longest, later.longest)


@kernel
def _lengthen(longest: Integers, states: Codes, episodes: Codes, offsets: Integers) -> None:
    for t in range(len(states)):
        longest[states[t]] = max(longest[states[t]], offsets[episodes[t] + 1] - t)
