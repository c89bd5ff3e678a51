"""A log, the policy that gathered it, and another policy to be judged on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.labels import Labels
from vhat.data.policy import missing_entry
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference import units
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.off_policy.pair_counts import PairCounts, count_by_fold
from vhat.inference.tails import stretches_of
from vhat.inference.visits import Visits
from vhat.numerics.graph import leading_to, reached_from
from vhat.runtime.kernels import Codes, Flags, Floats
from vhat.targets.ratios import Ratios


@dataclass(frozen=True, eq=False)
class Policies:
    """`target` and `behavior` are (states, actions) tables. Without the latter, the log's propensities or counts serve.

    Attributes:
        experience: the episodes of `log`, with what is known of their source, and perhaps divided for an executor.
        generalises: whether features or a regressor carry what is learned in one state over to others.
    """

    log: Episodes
    experience: Experience
    question: Question
    target: Floats
    behavior: Floats | None = None
    generalises: bool = False

    @classmethod
    def uniform(cls, log: Episodes, question: Question) -> "Policies":
        """With the uniform policy as the target, for those who need only the counts."""
        shape = len(log.states), len(log.actions or ())
        return cls(log, log, question, np.full(shape, 1 / shape[1]))

    def check(self) -> None:
        """Refuse a target that lacks an entry where it must act, and a behaviour that rules out what happened."""
        if self.behavior is not None and (impossible := (self.pair_counts.taken > 0) & (self.behavior == 0)).any():
            state, action = np.argwhere(impossible)[0]
            raise InputError(
                f"The log takes the action {self.actions[action]!r} in the state {self.log.states[state]!r}, "
                "which behavior never does. Give the policy that gathered the log."
            )
        if self._lacking.any():
            needed = self._lacking & reached_from(self.pair_counts.under(self.target), self.start_shares > 0)
            if needed.any():
                raise missing_entry(self.log.states[needed.argmax()])

    @property
    def actions(self) -> Labels:
        assert self.log.actions is not None
        return self.log.actions

    @cached_property
    def counts(self) -> EpisodeCounts:
        return EpisodeCounts(self.experience, self.question, self.log)

    @cached_property
    def has_heavy_rewards(self) -> bool:
        """Whether the episodes' total rewards have a heavy tail. Uneven weights alone are allowed for in other ways."""
        return bool(stretches_of(np.add.reduceat(self.log.rewards, self.log.offsets[:-1])).max() > 1)

    @cached_property
    def _units(self) -> Codes:
        return units.of_episodes(self.log)

    def visits(self, cells: Codes, targets: Floats, weights: Floats, episodes: Codes) -> Visits:
        """First visits in these episodes of the whole log, which rise."""
        own = units.at(self._units, episodes) if units.are_shared(self.log) else episodes
        return Visits(0, cells, targets, weights, own, units.Nesting.of(self.log, episodes))

    @cached_property
    def folds(self) -> tuple[PairCounts, PairCounts]:
        """The counts from each half of the episodes."""
        return count_by_fold(self.experience, self.question)

    @cached_property
    def pair_counts(self) -> PairCounts:
        return self.folds[0] + self.folds[1]

    @cached_property
    def frequencies(self) -> Floats:
        return self.pair_counts.taken / np.maximum(self.pair_counts.taken.sum(axis=1, keepdims=True), 1)

    @cached_property
    def start_shares(self) -> Floats:
        firsts = self.log.state_codes[self.log.start_steps]
        return np.bincount(firsts, minlength=len(self.log.states)) / max(len(firsts), 1)

    @property
    def estimates_propensities(self) -> bool:
        return self.behavior is None and self.log.propensities is None

    @cached_property
    def chances(self) -> Floats:
        """The behaviour's probabilities, as far as they are known: from a log, only for actions that it took."""
        if self.behavior is not None:
            return self.behavior
        return (
            self.frequencies
            if self.estimates_propensities
            else self.pair_counts.propensities / np.maximum(self.pair_counts.taken, 1)
        )

    @cached_property
    def avoided(self) -> Flags:
        """The actions that the behaviour would never take: in each state, those for which its chances leave no room."""
        no_room = (np.abs(self.chances.sum(axis=1) - 1) < 0.002) & self.pair_counts.taken.any(axis=1)
        return (self.chances == 0) & no_room[:, None]

    @cached_property
    def undefined(self) -> Flags:
        """States, out of the target's reach, from which it would need an entry that it lacks."""
        return leading_to(self.pair_counts.under(self.target), self._lacking) if self._lacking.any() else self._lacking

    @cached_property
    def _lacking(self) -> Flags:
        return (self.pair_counts.taken.sum(axis=1) > 0) & (self.target.sum(axis=1) == 0)

    @cached_property
    def ratios(self) -> Ratios:
        if self.behavior is None and self.log.propensities is not None:
            return Ratios(self.target, steps_have_propensities=True)
        return Ratios(self.target / np.where(self.chances > 0, self.chances, np.inf), steps_have_propensities=False)
