"""A finite Markov decision process whose dynamics are known."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vhat.data.labels import Labels
from vhat.data.probabilities import distribution, normalised, numbers
from vhat.errors import InputError, plural
from vhat.numerics.graph import reached_from
from vhat.runtime.kernels import Flags, Floats, Integers, Places

if TYPE_CHECKING:
    from vhat.data.policy import Policy


class Outcome(NamedTuple):
    """One way that an action can turn out. With no `next_state`, the episode ends.

    `noise` is the standard deviation of a normal term that is added to the reward.
    """

    probability: float
    next_state: Any = None
    reward: float = 0.0
    ends: bool = False
    noise: float = 0.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """For each state and action, a list of outcomes. Build one with `from_arrays` or `from_outcomes`.

    The model's own states may be finer than the `states` that a policy and an estimate see: `observed`
    maps one to the other. An action with no outcomes is not available, and a state with none is terminal.

    Attributes:
        offsets: the outcomes of state s and action a start at ``offsets[s * len(actions) + a]``.
        probability, next_state, reward, ends, noise: for each outcome; `next_state` may be -1 at an end.
        start: the distribution of the first state.
        gamma, policy, max_steps, features: the problem's own discount, policy, time limit and features.
    """

    states: Labels
    actions: Labels
    offsets: Integers
    probability: Floats
    next_state: NDArray[np.signedinteger[Any]]
    reward: Floats
    ends: Flags
    start: Floats
    observed: Integers
    noise: Floats | None = None
    gamma: float = 1.0
    policy: Policy | None = None
    max_steps: int | None = None
    features: Floats | None = None

    def __post_init__(self) -> None:
        def place(pair: int) -> str:
            state, action = divmod(pair, len(self.actions))
            return f"row {self.label(state)!r} of the transitions for action {self.actions[action]!r}"

        object.__setattr__(self, "probability", normalised(self.probability, self.offsets, place))
        if len(bad := np.flatnonzero(~np.isfinite(self.reward))):
            raise InputError(f"The reward in {place(self.pair[bad[0]])} is {self.reward[bad[0]]}. Make it finite.")
        if len(bad := np.flatnonzero((self.next_state >= self.size) | ((self.next_state < 0) & ~self.ends))):
            raise InputError(f"An outcome in {place(self.pair[bad[0]])} leads outside the states. Correct it.")
        object.__setattr__(self, "next_state", self.next_state.astype(np.int32, copy=False))
        if self.terminal.any():
            object.__setattr__(self, "ends", self.ends | self.terminal[self.next_state])
        if len(bad := np.flatnonzero(self.terminal & (self.start > 0))):
            raise InputError(f"Episodes cannot start in the terminal state {self.label(bad[0])!r}. Choose another.")

    @classmethod
    def from_arrays(
        cls,
        transitions: Iterable[Any],
        rewards: ArrayLike | Sequence[Any],
        *,
        start: Any = None,
        terminal: Iterable[int] = (),
    ) -> Model:
        """A model from arrays, in the shapes that pymdptoolbox and QuantEcon take.

        An action is not available in a state if its row of the transitions is all zeros, or its reward is −∞.

        Args:
            transitions: a states × states matrix for each action, dense or sparse. An array of shape
                (states, actions, states) is taken too, unless there are as many actions as states.
            rewards: of shape (states, actions), of shape (states,), or for each move, shaped like the transitions.
            start: a state or a distribution. By default, every state that is not terminal is equally likely.
            terminal: the states that end an episode when they are entered. Their own rows are not read.
        """
        from vhat.data.model_arrays import Moves, outcomes

        moves = Moves.of(transitions, "The transitions")
        size = moves.states
        states, actions = Labels(["state"], range(size)), Labels(["action"], range(moves.actions))
        live = np.ones(size, bool)
        live[[states.code(s, "terminal") for s in (terminal if isinstance(terminal, Iterable) else [terminal])]] = 0
        if not live.any():
            raise InputError("Every state is terminal. Leave at least one in which to act.")

        listed = outcomes(moves, rewards, live)
        return cls(
            states=states,
            actions=actions,
            **listed._asdict(),
            ends=np.zeros(len(listed.reward), bool),
            start=live / live.sum() if start is None else distribution(start, states, "start"),
            observed=np.arange(size),
        )

    @classmethod
    def from_outcomes(
        cls,
        outcomes: Mapping[Any, Mapping[Any, Sequence[Outcome | tuple[Any, ...]]]],
        *,
        start: Any,
        names: Sequence[str] | None = None,
        observe: Callable[[Any], Any] | None = None,
        gamma: float = 1.0,
    ) -> Model:
        """A model from ``outcomes[state][action]``, a list of `Outcome` or of tuples in its order.

        `start` is a state or a dict of their probabilities. `observe` maps a state to what is seen of it,
        and `names` names the parts of what is seen. A terminal state has an empty dict of actions.
        """
        own = Labels(["state"], list(outcomes))
        actions = list(dict.fromkeys(action for choices in outcomes.values() for action in choices))
        if not actions:
            raise InputError("The model has no action in any state. Give outcomes[state][action] for some.")
        lists = [[Outcome(*o) for o in outcomes[state].get(action, ())] for state in own for action in actions]
        flat = [outcome for listed in lists for outcome in listed]
        seen = [observe(state) for state in own] if observe else list(own)
        codes = {label: code for code, label in enumerate(dict.fromkeys(seen))}
        noise = numbers([o.noise for o in flat], "The noise")
        return cls(
            states=Labels.of("state", codes, names),
            actions=Labels.of("action", actions),
            offsets=np.cumsum([0, *map(len, lists)]),
            probability=numbers([o.probability for o in flat], "The probabilities"),
            next_state=np.array([-1 if o.next_state is None else own.code(o.next_state, "An outcome") for o in flat]),
            reward=numbers([o.reward for o in flat], "The rewards"),
            ends=np.array([o.ends or o.next_state is None for o in flat], bool),
            noise=noise if noise.any() else None,
            start=distribution(start, own, "start"),
            observed=np.array([codes[label] for label in seen]),
            gamma=gamma,
        )

    @property
    def size(self) -> int:
        """The number of the model's own states."""
        return len(self.observed)

    @property
    def fully_observed(self) -> bool:
        """Whether nothing is hidden, so that `states` are known to be Markov."""
        return self.size == len(self.states)

    @cached_property
    def pair(self) -> Places:
        """For each outcome, ``state * len(actions) + action``."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def available(self) -> Flags:
        """Which actions can be taken in each of the model's own states."""
        return (np.diff(self.offsets) > 0).reshape(self.size, len(self.actions))

    @cached_property
    def terminal(self) -> Flags:
        """Which of the model's own states have no action."""
        return np.diff(self.offsets[:: len(self.actions)]) == 0

    @cached_property
    def only_ends(self) -> Flags:
        """States that are terminal, or that episodes reach only as they end, whatever their rows say."""
        if not self.ends.any():
            return self.terminal
        arrives = self.ends & (self.next_state >= 0) & (self.probability > 0)
        if not (arrives & ~self.terminal[self.next_state]).any():
            return self.terminal
        from scipy import sparse

        state, on = self.pair // len(self.actions), ~self.ends & (self.probability > 0)
        graph = sparse.csr_array((self.probability[on], (state[on], self.next_state[on])), (self.size,) * 2)
        live = reached_from(graph, self.start > 0)
        reached = np.zeros(self.size, bool)
        reached[self.next_state[arrives & live[state]]] = True
        return self.terminal | (reached & ~live)

    def backed_up(self, values: Floats, gamma: float) -> Floats:
        """Action values from the next states' values (Sutton & Barto, eq. 4.6); NaN where not available."""
        following = np.where(self.ends | (self.probability == 0), 0, values[self.next_state])
        sums = np.bincount(self.pair, self.probability * (self.reward + gamma * following), self.available.size)
        return np.where(self.available, sums.reshape(self.available.shape), np.nan)

    def label(self, state: int | np.integer[Any]) -> Any:
        """What is seen of one of the model's own states."""
        return self.states[self.observed[state]]

    def by_observation(self, amounts: Floats | Flags) -> Floats:
        """For each of the `states` that are seen, the sum of some amounts over the model's own states behind it."""
        return np.bincount(self.observed, amounts, len(self.states)).astype(np.float64, copy=False)

    def restricted(self, mask: Flags) -> Model:
        """The same model with only the actions that a (states, actions) mask allows."""
        allowed = (mask[self.observed] | self.only_ends[:, None]) & self.available
        if len(stuck := np.flatnonzero(~allowed.any(axis=1) & ~self.terminal)):
            raise InputError(f"The mask leaves no action in the state {self.label(stuck[0])!r}. Allow one.")
        kept = allowed.ravel()[self.pair]
        names = "probability", "next_state", "reward", "ends", "noise"
        arrays: dict[str, Any] = {name: each[kept] for name in names if (each := getattr(self, name)) is not None}
        return replace(self, offsets=np.append(0, (np.diff(self.offsets) * allowed.ravel()).cumsum()), **arrays)

    def unavailable(self, state: int, action: Any) -> InputError:
        """The error for a policy that takes an action where it has no outcomes."""
        return InputError(
            f"The policy takes the action {action!r} in the state {self.label(state)!r}, "
            "where it is not available. Choose another."
        )

    def starting_from(self, start: Any) -> Model:
        """The same model with another start: a state as it is seen, or a distribution over those.

        What is hidden behind that state is drawn as at the usual start, or else evenly.
        """
        usual = self.by_observation(self.start)[self.observed]
        share = np.where(usual > 0, self.start, 1.0)
        share /= self.by_observation(share)[self.observed]
        return replace(self, start=distribution(start, self.states, "start")[self.observed] * share)

    def __repr__(self) -> str:
        hidden = "" if self.fully_observed else f" (standing for {self.size:,})"
        return (
            f"Model with {plural(len(self.states), 'state')}{hidden}, {plural(len(self.actions), 'action')} "
            f"and {plural(len(self.reward), 'outcome')}, γ = {self.gamma:g}"
        )
