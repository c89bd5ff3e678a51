"""A log, and another policy to be judged on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vhat.data.experience import Experience
from vhat.data.policy import missing_entry
from vhat.data.question import Question
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.off_policy.logged import Logged
from vhat.inference.visits import Layout
from vhat.numerics.graph import leading_to, reached_from
from vhat.runtime.kernels import Flags, Floats
from vhat.targets.ratios import Ratios


@dataclass(frozen=True, eq=False)
class Policies:
    """The behaviour, with what it `logged`, and the `target` as a (states, actions) table.

    Attributes:
        generalises: whether features or a regressor carry what is learned in one state over to others.
        is_start_only: whether only the start is wanted. Importance weights for every state take far longer.
    """

    logged: Logged
    question: Question
    target: Floats
    generalises: bool = False
    is_start_only: bool = False

    def check(self) -> None:
        """Refuse a target that lacks an entry where it must act."""
        if self._lacking.any():
            chain = self.logged.pair_counts.under(self.target)
            needed = self._lacking & reached_from(chain, self.logged.start_shares > 0)
            if needed.any():
                raise missing_entry(self.logged.states[needed.argmax()])

    @property
    def experience(self) -> Experience:
        return self.logged.experience

    @cached_property
    def counts(self) -> EpisodeCounts:
        return EpisodeCounts(self.experience, self.question, self.logged.stops)

    @property
    def cells(self) -> int:
        """The number of values that the question asks for, besides the start."""
        return self.target.size if self.question.of == "actions" else len(self.target)

    @property
    def groups(self) -> int:
        return self.logged.groups(Layout.of(self.experience, self.question).size)

    @cached_property
    def undefined(self) -> Flags:
        """The states from which the target would need an entry that it lacks. Its episodes never reach them."""
        if not self._lacking.any():
            return self._lacking
        return leading_to(self.logged.pair_counts.under(self.target), self._lacking)

    @cached_property
    def _lacking(self) -> Flags:
        return (self.logged.pair_counts.taken.sum(axis=1) > 0) & (self.target.sum(axis=1) == 0)

    @property
    def are_the_same(self) -> bool:
        """Whether every logged action has the ratio 1."""
        if self.logged.went_by_more_than_the_state:
            return False
        taken = self.logged.pair_counts.taken > 0
        return np.allclose(self.target[taken], self.logged.chances[taken], rtol=1e-9, atol=0)

    @cached_property
    def ratios(self) -> Ratios:
        if self.logged.uses_logged_propensities:
            return Ratios(self.target, steps_have_propensities=True)
        chances = self.logged.chances
        return Ratios(self.target / np.where(chances > 0, chances, np.inf), steps_have_propensities=False)
