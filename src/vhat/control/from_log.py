"""Learn a policy from a log, by any method, without trusting the log further than it goes."""

from dataclasses import dataclass, replace

import numpy as np

from vhat.control import learning
from vhat.control.behavior import behavior_of, start_shares, terminal_states
from vhat.control.log_model import LogModel
from vhat.control.method import Control
from vhat.control.safe_improvement import Improvement, improved
from vhat.control.solution import Solution
from vhat.data.episodes import Episodes
from vhat.data.fingerprint import fingerprint
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.data.timed_policy import MOST_ENTRIES, TimedPolicy
from vhat.errors import InputError, plural
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Flags, Floats
from vhat.simulation.budget import Budget


@dataclass(frozen=True, eq=False)
class LogLearner:
    """A control method proposes its greedy actions. With None, which stands for `BatchTD`, any action is proposed.

    Attributes:
        behavior: the policy that stays wherever no proposal is shown to be better.
    """

    method: Control | None
    question: Question
    budget: Budget
    mask: Flags | None
    seed: int
    behavior: Floats

    @classmethod
    def of(
        cls, log: Episodes, method: Control | None, question: Question, budget: Budget, mask: Flags | None, seed: int
    ) -> "LogLearner":
        shape = len(log.states), len(log.actions or ())
        if method is None and (question.horizon or 0) * shape[0] * shape[1] > MOST_ENTRIES:
            raise InputError(
                f"A policy for this horizon has over {MOST_ENTRIES:,} entries. Use a shorter one, or gamma."
            )
        return cls(
            method, question, budget, mask, seed, behavior_of(log, np.ones(shape, bool) if mask is None else mask)
        )

    def model_of(self, log: Episodes) -> LogModel:
        """The model that some of the log's episodes fit."""
        return LogModel(log, self.question, self.behavior)

    def improvement(self, model: LogModel) -> tuple[Improvement, Solution | None]:
        """The policy from the episodes of a model, and what the control method made of them."""
        if self.method is None:
            return improved(model, self.behavior > 0), None
        trained = learning.on_log(self.method, model.log, self.question, self.budget, self.mask, self.seed)
        return improved(model, (trained.policy.probabilities > 0) & (self.behavior > 0)), trained

    def solution(self, log: Episodes) -> tuple[Solution, Improvement]:
        """The policy from the whole log, for the user and as arrays."""
        model = self.model_of(log)
        assert log.actions is not None
        if self.method is None and model.trapped.any() and not log.ended.any():
            raise InputError(
                "No episode in this log ends, so with gamma = 1 no value is finite. Use a gamma below 1, or a horizon."
            )
        found, trained = self.improvement(model)
        # Where nothing varies by chance, no action was lucky, and the log can judge its own policy.
        source = None if model.is_noiseless else fingerprint(log)
        policy: TablePolicy | TimedPolicy
        if self.question.horizon:
            policy = TimedPolicy.from_probabilities(log.states, log.actions, found.policy, source)
        else:
            policy = TablePolicy(log.states, log.actions, found.policy, source)
        solution = (
            replace(trained, policy=policy) if trained else Solution(policy, _estimate(model, found), np.empty(0))
        )
        return solution.noting(*_notes(model, found), *log.notes), found


def _estimate(model: LogModel, found: Improvement) -> Estimate:
    log, none = model.log, np.full(found.q.shape, np.nan)
    values = np.where(model.taken > 0, found.q, np.nan)
    values[terminal_states(log)] = 0
    return Estimate(
        state_labels=log.states,
        action_labels=log.actions,
        values=values,
        low=none,
        high=none,
        visits=model.taken.astype(np.int64),
        start=Interval(model.start_value(found.policy) if start_shares(log).any() else np.nan),
        question=model.question,
        method="BatchTD()",
        episode_count=len(log),
        step_count=log.steps,
        unit=log.reward_unit,
        notes=("The action values come from the episodes that chose the actions, so they may be too high.",),
    )


def _notes(model: LogModel, found: Improvement) -> list[str]:
    changed = int((np.atleast_2d(found.chosen) >= 0).any(axis=0).sum())
    visited = plural(int((model.visits > 0).sum()), "state")
    notes = [
        f"The log shows a better action in {changed:,} of its {visited}. Elsewhere the policy acts as the log did."
    ]
    if model.log.propensities is None and (found.chosen < 0)[..., model.visits > 0].any():
        notes.append("With no propensities recorded, how the log acted is taken from its counts, which vary by chance.")
    if found.avoids_loops:
        notes.append(
            "Some actions looked better, but no step showed a way out of the loop that they form, so they were left "
            "out. If going round for ever is possible, use a gamma below 1, or a horizon."
        )
    if model.trapped.any():
        loops = plural(int(model.trapped.sum()), "state")
        notes.append(f"No episode showed a way from {loops} to an end, so the average value stands in there.")
    return notes
