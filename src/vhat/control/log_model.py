"""The model that a log's steps fit, and how noisy each of its action values is."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from vhat.control.behavior import counts_of, start_shares
from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.numerics.graph import Sparse, endless, leading_to, without_rows
from vhat.numerics.policy_tables import as_shares, mixing
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Flags, Floats, Integers


class Noise(NamedTuple):
    """For each state and action, the variance of its mean target, and that variance's degrees of freedom."""

    variance: Floats
    freedom: Floats


class LogModel:
    """Each state and action has the mean reward and the next states of its own steps.

    A *blank* state is one about which the log says too little. It is guessed to be worth what the average visit is.

    Attributes:
        behavior: the policy that is to be improved.
        taken: how often each action was taken in each state.
        onward: from each state and action, the chance of going on to each state.
        trapped: the states in a loop that the behaviour was never seen to leave, and that are blank for that reason.
        idle: without discounting, the states in a loop that earns nothing.
    """

    def __init__(self, log: Episodes, question: Question, behavior: Floats) -> None:
        from scipy import sparse

        self.log, self.question, self.taken = log, question, counts_of(log)
        self.behavior = behavior
        self._pairs, self._following = log.pair_codes().astype(np.int64), log.going_on()
        size, cells = len(log.states), self.taken.size

        # Where propensities vary, the steps that favoured an action must not speak for it more than the others do.
        weights = np.ones(log.steps) if log.propensities is None else 1 / log.propensities
        self._shares = weights / np.bincount(self._pairs, weights, cells)[self._pairs]
        self.rewards = self._by_pair(self._shares * log.rewards)
        goes_on = self._following >= 0
        self._may_end = self._by_pair((~goes_on).astype(np.float64)) > 0
        stops = sparse.eye_array(size, format="csr")
        if log.onward is not None:
            stops = sparse.vstack([stops, log.onward.matrix()], format="csr")
        moves = self._shares[goes_on], (self._pairs[goes_on], self._following[goes_on])
        self.onward: Sparse = sparse.csr_array(moves, (cells, stops.shape[0])) @ stops

        self.visits = self.taken.sum(axis=1)
        self.idle, self.trapped = self._loops()
        self.blank = (self.visits == 0) | self.trapped

    def _loops(self) -> tuple[Flags, Flags]:
        """The `idle` and the `trapped` states. A loop with no more visits than an episode has steps may be chance."""
        used = self.mix(self.behavior) > 0
        graph, exits = self._moves(self.behavior), (self._may_end & used).any(axis=1) | (self.visits == 0)
        usual_length = self.log.steps / ended if (ended := self.log.ended.sum()) else 0
        thin = ~leading_to(graph, exits) & (self.visits <= usual_length)
        if not self.question.needs_an_end:
            return np.zeros_like(thin), thin
        idle, trapped = endless(without_rows(graph, thin), exits | thin, np.abs(self.rewards * used).sum(axis=1) > 0)
        return idle, trapped | thin

    def mix(self, policy: Floats) -> Floats:
        """The policy among the actions that were taken, which stand in for those that were not."""
        known = policy * (self.taken > 0)
        known = np.where(known.any(axis=1, keepdims=True), known, self.taken)
        return as_shares(known)

    def _moves(self, policy: Floats) -> Sparse:
        return mixing(self.mix(policy)) @ self.onward

    def chain(self, policy: Floats) -> Sparse:
        """The discounted chance of going on from state to state."""
        return self.question.gamma * without_rows(self._moves(policy), self.blank | self.idle)

    def never_ending(self, policy: Floats) -> Flags:
        """The states from which the policy finds no way to an end."""
        exits = (self._may_end & (self.mix(policy) > 0)).any(axis=1) | self.blank | self.idle
        return ~leading_to(self._moves(policy), exits)

    def values(self, policy: Floats) -> Floats:
        """What each state is worth under a policy, with no horizon."""
        earned = (self.mix(policy) * self.rewards).sum(axis=1)
        return Solver(self.chain(policy)).solve(np.where(self.blank, self._guess, earned))

    @cached_property
    def _guess(self) -> float:
        """The value of a blank state, which is the average over the log's visits if blank states have that value."""
        if not self.blank.any():
            return 0.0
        earned = (self.mix(self.behavior) * self.rewards).sum(axis=1) * ~self.blank
        solved = Solver(self.chain(self.behavior)).solve(np.column_stack([earned, 1.0 * self.blank]))
        before, reaches_blank = self.visits @ solved / self.visits.sum()
        return float(before / (1 - reaches_blank)) if reaches_blank < 1 - 1e-9 else 0.0

    def earlier_values(self, policy: Floats, values: Floats) -> Floats:
        """What each state is worth with one more step left, in which the policy acts."""
        earlier = (self.mix(policy) * self.action_values(values)).sum(axis=1)
        return np.where(self.blank, np.average(earlier, weights=self.visits), earlier)

    def action_values(self, values: Floats) -> Floats:
        """From the next states' values; 0 for an action that was never taken."""
        return self.rewards + self.question.gamma * (self.onward @ values).reshape(self.taken.shape)

    def start_value(self, policy: Floats) -> float:
        """The policy's value. With a horizon, `policy` has a table for each number of steps left, from 1 up."""
        if not self.question.horizon:
            return float(start_shares(self.log) @ self.values(policy))
        values = np.zeros(len(self.visits))
        for table in policy:
            values = self.earlier_values(table, values)
        return float(start_shares(self.log) @ values)

    def noise(self, values: Floats) -> Noise:
        """How the targets r + γv(s′) vary by chance.

        A few steps may agree by luck, so no action counts as less noisy than its state's actions are together.
        The whole log's variance adds one degree of freedom to each state's.
        """
        errors = self._errors(values)
        squares = self._by_pair(errors**2).sum(axis=1)
        repeats = np.maximum(self.taken - 1, 0).sum(axis=1)
        pooled = (squares + squares.sum() / max(repeats.sum(), 1)) / (repeats + 1)

        parts, pairs = self._shares * errors, self._pairs
        if self.log.clusters is not None:
            units, pairs = self._clustered
            parts = np.bincount(units, parts).astype(np.float64)
        counts = np.bincount(pairs, minlength=self.taken.size).reshape(self.taken.shape)
        own = np.bincount(pairs, parts**2, counts.size).reshape(counts.shape) * counts / np.maximum(counts - 1, 1)
        return Noise(np.maximum(own, pooled[:, None] * self._by_pair(self._shares**2)), np.maximum(counts - 1.0, 0))

    def state_noise(self, policy: Floats, values: Floats, noise: Noise) -> Floats:
        """The standard error that each state adds to the values. A guess may be off by as much as targets differ."""
        own = np.sqrt((self.mix(policy) ** 2 * noise.variance).sum(axis=1))
        return np.where(self.blank, self._targets(values).std(), own * ~self.idle)

    @property
    def is_noiseless(self) -> bool:
        """Whether an action always had the same reward and the same next state, each time it was taken in a state."""
        some_step = np.zeros(self.taken.size, np.int64)
        some_step[self._pairs] = np.arange(self.log.steps)
        return all(np.array_equal(each, each[some_step[self._pairs]]) for each in (self.log.rewards, self._following))

    def _targets(self, values: Floats) -> Floats:
        return self.log.rewards + self.question.gamma * np.append(self.log.with_onward(values), 0)[self._following]

    def _errors(self, values: Floats) -> Floats:
        return self._targets(values) - self.action_values(values).ravel()[self._pairs]

    @cached_property
    def _clustered(self) -> tuple[Integers, Integers]:
        """Each step's unit, and each unit's pair. A unit is all of one cluster's steps with one state and action."""
        assert self.log.clusters is not None
        keys = self.log.clusters.astype(np.int64).repeat(self.log.lengths) * self.taken.size + self._pairs
        distinct, units = np.unique(keys, return_inverse=True)
        return units, distinct % self.taken.size

    def _by_pair(self, amounts: Floats) -> Floats:
        return np.bincount(self._pairs, amounts, self.taken.size).reshape(self.taken.shape).astype(np.float64)
