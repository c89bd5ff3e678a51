"""A log, a target policy, and the ratio of the target's to the behaviour's probability at each step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.policy import TablePolicy, missing_entry
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.off_policy.counts import Counts, count_by_fold
from vhat.numerics.arrays import gathered
from vhat.numerics.graph import leading_to, reached_from
from vhat.results.estimate import Estimate, Support
from vhat.runtime.kernels import Flags, Floats


@dataclass(frozen=True, eq=False)
class Study:
    """`target` and `behavior` are (states, actions) tables. Without the latter, the log's propensities or counts serve.

    `model` is only for what is known of rewards and of hidden state.
    """

    log: Episodes
    question: Question
    target: Floats
    behavior: Floats | None = None
    model: Model | None = None
    known_markov: bool = False
    on_policy: bool = False

    @classmethod
    def of(
        cls,
        log: Episodes,
        question: Question,
        target: TablePolicy | None,
        behavior: TablePolicy | None = None,
        model: Model | None = None,
        known_markov: bool = False,
    ) -> "Study":
        """With no target, the policy is the one that gathered the log."""
        assert log.actions is not None
        if question.horizon:
            raise InputError("A horizon cannot be combined with another policy's experience. Use gamma instead.")
        if model is None:
            log = replace(log, actions=_with_untaken(log.actions, [target, behavior]))
        assert log.actions is not None
        replace(question, of="actions").actions_of(log)
        tables = [None if each is None else each.over(log.states, log.actions) for each in (target, behavior)]
        if tables[0] is None:
            own = cls(log, question, np.empty(0)).frequencies
            return cls(replace(log, propensities=None), question, own, own, model, known_markov, on_policy=True)
        study = cls(log, question, tables[0], tables[1], model, known_markov)
        study.check()
        return study

    def check(self) -> None:
        """Refuse a target that lacks an entry where it must act, and a behaviour that rules out what happened."""
        if self.behavior is not None and (impossible := (self.counts.taken > 0) & (self.behavior == 0)).any():
            state, action = np.argwhere(impossible)[0]
            raise InputError(
                f"The log takes the action {self.actions[action]!r} in the state {self.log.states[state]!r}, "
                "which behavior never does. Give the policy that gathered the log."
            )
        if self._lacking.any():
            needed = self._lacking & reached_from(self.counts.under(self.target), self.start_shares > 0)
            if needed.any():
                raise missing_entry(self.log.states[needed.argmax()])

    @property
    def actions(self) -> Labels:
        assert self.log.actions is not None
        return self.log.actions

    @cached_property
    def census(self) -> EpisodeCounts:
        census = EpisodeCounts(self.log, self.question)
        census.add(self.log)
        census.model = self.model
        return census

    @cached_property
    def folds(self) -> tuple[Counts, Counts]:
        """The counts from each half of the episodes."""
        return count_by_fold(self.log)

    @cached_property
    def counts(self) -> Counts:
        return self.folds[0] + self.folds[1]

    @cached_property
    def frequencies(self) -> Floats:
        return self.counts.taken / np.maximum(self.counts.taken.sum(axis=1, keepdims=True), 1)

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
            else self.counts.propensities / np.maximum(self.counts.taken, 1)
        )

    @cached_property
    def ruled_out(self) -> Floats:
        """In each state, the target's probability on actions that the behaviour would never take."""
        chances = self.chances
        no_room = (np.abs(chances.sum(axis=1) - 1) < 0.002) & self.counts.taken.any(axis=1)
        return (self.target * (chances == 0)).sum(axis=1) * no_room

    @cached_property
    def undefined(self) -> Flags:
        """States, out of the target's reach, from which it would need an entry that it lacks."""
        return leading_to(self.counts.under(self.target), self._lacking) if self._lacking.any() else self._lacking

    @cached_property
    def _lacking(self) -> Flags:
        return (self.counts.taken.sum(axis=1) > 0) & (self.target.sum(axis=1) == 0)

    def described(self, estimate: Estimate, support: Support) -> Estimate:
        """An estimate with its diagnostics, and with what there is to say about the propensities."""
        if self.estimates_propensities:
            estimate = estimate.noting(
                "No propensities were given, so they were estimated from how often each action was taken in each "
                "state. That is right only if the state is all that the behaviour went by."
            )
        return replace(estimate, support=support).noting(*self.log.notes)

    def ratios(self, chunk: Episodes) -> Floats:
        """π(a | s) / b(a | s) for each step."""
        if self.behavior is None and chunk.propensities is not None:
            return gathered(self.target.ravel(), chunk.pair_codes()) / chunk.propensities
        return gathered(self._ratio_table, chunk.pair_codes())

    @cached_property
    def _ratio_table(self) -> Floats:
        return (self.target / np.where(self.chances > 0, self.chances, np.inf)).ravel()


def _with_untaken(actions: Labels, policies: list[TablePolicy | None]) -> Labels:
    """The log's actions, and after them those that only the policies know."""
    named = [action for policy in policies if policy for action in policy.actions]
    untaken = dict.fromkeys(action for action in named if actions.find(action) is None)
    if len(untaken) == len(set(named)) and all(actions.find_action(action) is not None for action in untaken):
        return actions  # They are the numbers of the log's actions.
    return Labels.of("action", [*actions, *untaken], actions.names) if untaken else actions
