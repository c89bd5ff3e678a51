"""A model under a policy: the Markov reward process that is sampled or solved."""

from functools import cached_property

import numpy as np

from vhat.data.model import Model
from vhat.data.policy import TablePolicy, missing_entry
from vhat.errors import InputError
from vhat.numerics.graph import Sparse, endless, leading_to, reached_from, without_rows
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Flags, Floats


class Chain:
    """The outcomes that a policy can meet, state by state. With no policy, available actions are equally likely.

    Attributes:
        choices: the policy's probabilities, for each of the model's own states.
        outcomes: positions in the model's outcome lists, ordered by `state`, with their `probability`.
        reachable: the states that episodes can visit.
    """

    def __init__(self, model: Model, policy: TablePolicy | None) -> None:
        self.model = model
        options = model.available.sum(axis=1, keepdims=True)
        self.choices: Floats = model.available / np.maximum(options, 1)
        if policy is not None:
            given = policy.over(model.states, model.actions)[model.observed]
            self.choices = np.where(options > 1, given, self.choices)
        probability = self.choices.ravel()[model.pair]
        probability *= model.probability
        self.outcomes = np.flatnonzero(probability).astype(np.int32)
        self.probability = probability if probability.all() else probability[self.outcomes]
        self.state = model.pair[self.outcomes] // np.int32(len(model.actions))

        forbidden = (self.choices * ~model.available).sum(axis=1) > 0
        self._undefined = forbidden | (~self.choices.any(axis=1) & ~model.terminal)
        if self._undefined.any() and len(stuck := np.flatnonzero(self._undefined & self.reachable)):
            state = stuck[0]
            if not forbidden[state]:
                raise missing_entry(model.label(state))
            raise model.unavailable(state, model.actions[np.argmax(self.choices[state] * ~model.available[state])])

    @cached_property
    def transitions(self) -> Sparse:
        """The probabilities of going on from state to state. What a row lacks of 1 is the chance of an end."""
        from scipy import sparse

        on = ~self.model.ends[self.outcomes]
        places = self.state[on], self.model.next_state[self.outcomes[on]]
        return sparse.csr_array((self.probability[on], places), shape=(self.model.size,) * 2)

    @cached_property
    def rewards(self) -> Floats:
        """The expected reward on leaving each state."""
        sums = np.bincount(self.state, self.probability * self.model.reward[self.outcomes], self.model.size)
        return sums.astype(np.float64, copy=False)

    @cached_property
    def reachable(self) -> Flags:
        return reached_from(self.transitions, self.model.start > 0)

    @cached_property
    def undefined(self) -> Flags:
        """The states from which the policy would need an entry that it lacks. No episode reaches them."""
        return leading_to(self.transitions, self._undefined) if self._undefined.any() else self._undefined

    @cached_property
    def endless(self) -> tuple[Flags, Flags]:
        """The states in endless loops: *idle* ones, which earn nothing, and *trapped* ones, which keep earning."""
        model = self.model
        exits, earns = model.terminal | self._undefined, np.zeros(model.size, bool)
        exits[self.state[model.ends[self.outcomes]]] = True
        earns[self.state[model.reward[self.outcomes] != 0]] = True
        return endless(self.transitions, exits, earns)

    @property
    def may_never_end(self) -> bool:
        """Whether an episode can go on for ever."""
        idle, trapped = self.endless
        return bool((idle | trapped).any() and (self.reachable & (idle | trapped)).any())

    def require_finite_values(self) -> None:
        """Refuse a policy whose undiscounted return has no limit."""
        _, trapped = self.endless
        if trapped.any() and len(stuck := np.flatnonzero(trapped & self.reachable)):
            raise InputError(
                f"From the state {self.model.label(stuck[0])!r} this policy never reaches an end and keeps "
                "earning rewards, so with gamma = 1 it has no finite value. Use a gamma below 1, or a horizon."
            )

    @cached_property
    def visits(self) -> Floats:
        """The expected visits to each state in an episode or, where it never ends, in proportion to the long run."""
        # A tiny chance of ending keeps the equations solvable, and leaves the proportions as they are.
        lasting = 1 - 1e-9 if self.may_never_end else 1
        moves = lasting * without_rows(self.transitions, ~self.reachable)
        return Solver(moves.T).solve(self.model.start) * self.reachable

    def as_observed(self, values: Floats) -> Floats:
        """Values of the model's own states, or rows of them, averaged into values of what is seen.

        Each state counts by its expected visits, as in every-visit MC, or evenly where there are none.
        """
        model = self.model
        if model.fully_observed:
            return values
        from scipy import sparse

        weights = np.where(model.by_observation(self.reachable)[model.observed], self.visits, 1)
        weights /= model.by_observation(weights)[model.observed]
        counted = np.flatnonzero(weights)
        shape = len(model.states), model.size
        return sparse.csr_array((weights[counted], (model.observed[counted], counted)), shape) @ values
