"""The arrays in which MDP solvers describe a model, as lists of outcomes.

pymdptoolbox has transitions of shape (actions, states, states), and QuantEcon (states, actions, states).
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from vhat.data.probabilities import numbers
from vhat.errors import InputError, plural
from vhat.numerics.interleaving import interleaved
from vhat.runtime.kernels import Flags, Floats, Integers


class Outcomes(NamedTuple):
    """The outcomes of state s and action a start at ``offsets[s * actions + a]``. See `Model`."""

    offsets: Integers
    probability: Floats
    next_state: Any
    reward: Floats


class Moves(NamedTuple):
    """A number for each move, given as an array of this `shape`.

    `matrix` is sparse. It has the row ``state * actions + action``, and a column for each next state.
    """

    matrix: Any
    shape: tuple[int, ...]

    @classmethod
    def of(cls, given: Any, what: str) -> "Moves":
        """Where there are as many actions as states, the first axis is taken to be the action."""
        matrices, shape = _matrices(given, what)
        first, second, states = shape
        if second == states:
            return cls(interleaved(matrices), shape)
        if first != states:
            raise _misshapen(what, f"the shape {shape}")
        return cls(sparse.vstack(matrices, format="csr").copy(), shape)

    @property
    def states(self) -> int:
        return self.matrix.shape[1]

    @property
    def actions(self) -> int:
        return self.matrix.shape[0] // self.states


def outcomes(transitions: Moves, rewards: Any, live: Flags) -> Outcomes:
    """The moves that can happen from the `live` states, by the actions that are available there."""
    matrix = transitions.matrix
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    lengths = np.diff(matrix.indptr)
    reward = _reward_of_each_move(rewards, transitions, lengths)

    allowed = live.repeat(transitions.actions)
    if (barred := reward == -np.inf).any():
        allowed[np.arange(len(lengths)).repeat(lengths)[barred]] = False
    counts = lengths * allowed
    has_an_action = counts.reshape(transitions.states, transitions.actions).any(axis=1)
    if len(stuck := np.flatnonzero(live & ~has_an_action)):
        raise InputError(
            f"Row {stuck[0]} of the transitions sums to 0, or has a reward of minus infinity, for every action. "
            f"So no action is available in the state {stuck[0]}. Give it one, or list it in terminal."
        )
    kept = slice(None) if counts.sum() == len(reward) else allowed.repeat(lengths)
    return Outcomes(np.append(0, counts.cumsum()), matrix.data[kept], matrix.indices[kept], reward[kept])


def _reward_of_each_move(rewards: Any, transitions: Moves, lengths: Integers) -> Floats:
    """`lengths` has the number of entries that the transitions store in each row."""
    states, actions = transitions.states, transitions.actions
    if _has_three_axes(rewards):
        by_move = Moves.of(rewards, "The rewards")
        shape = by_move.shape
        if shape == transitions.shape:
            pairs = np.arange(len(lengths)).repeat(lengths)
            return by_move.matrix[pairs, transitions.matrix.indices] if len(pairs) else np.zeros(0)
    else:
        table = numbers(rewards.toarray() if sparse.issparse(rewards) else rewards, "The rewards")
        shape = table.shape
        if shape == (states, actions):
            return table.repeat(lengths)
        if shape == (states,):
            return table.repeat(actions).repeat(lengths)
    raise InputError(
        f"The transitions have {plural(states, 'state')} and {plural(actions, 'action')}. Give rewards of shape "
        f"{(states, actions)} for each state and action, {(states,)} for each state, or {transitions.shape} "
        f"for each move, not {shape}."
    )


def _has_three_axes(rewards: Any) -> bool:
    if sparse.issparse(rewards):
        return rewards.ndim == 3
    if isinstance(rewards, np.ndarray) and (rewards.dtype != object or not rewards.ndim):
        return rewards.ndim == 3
    if not isinstance(rewards, list | tuple | np.ndarray):
        return getattr(rewards, "ndim", None) == 3
    return len(rewards) > 0 and _matrix(rewards[0], "The rewards").ndim == 2


def _matrices(given: Any, what: str) -> tuple[list[Any], tuple[int, ...]]:
    """A sparse matrix for each place on the first axis, and the three sizes of what was given."""
    if sparse.issparse(given):
        if given.ndim != 3 or not all(given.shape):
            raise _misshapen(what, f"one sparse matrix of shape {given.shape}")
        stack, rows = sparse.csr_array(given.reshape((-1, given.shape[2])), dtype=np.float64), given.shape[1]
        if rows != given.shape[2]:  # They are in order already, and may be very many.
            return [stack], given.shape
        return [stack[first : first + rows] for first in range(0, stack.shape[0], rows)], given.shape
    has_items = isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0
    matrices = [_matrix(item, what) for item in given] if has_items else []
    shapes = list(dict.fromkeys(matrix.shape for matrix in matrices))
    if len(shapes) != 1 or len(shapes[0]) != 2 or not all(shapes[0]):
        sizes = " and ".join(map(str, shapes[:3])) or "()"
        raise _misshapen(what, f"{plural(len(matrices), 'item')} of shape {sizes}")
    return [sparse.csr_array(matrix, dtype=np.float64) for matrix in matrices], (len(matrices), *shapes[0])


def _matrix(item: Any, what: str) -> Any:
    return item if sparse.issparse(item) else numbers(item, what)


def _misshapen(what: str, found: str) -> InputError:
    return InputError(
        f"{what} have {found}. Give one states × states matrix per action, "
        "or an array of shape (states, actions, states)."
    )
