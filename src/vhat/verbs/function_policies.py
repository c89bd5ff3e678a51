"""What a policy that is a function answers in a log's states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.data.measurements import fractional_part
from vhat.data.named_parts import NamedParts
from vhat.data.policy import FunctionPolicy, TablePolicy, wrong_row_count
from vhat.data.probabilities import numbers, without_tensor
from vhat.errors import InputError
from vhat.runtime.kernels import Codes

_BATCH_NUMBERS = 1 << 22
"""About how many numbers a batch of observations holds."""
_ASKED_AGAIN = 1000
"""This many repeated calls almost surely expose a policy that is random once in a hundred steps."""


def answers(policy: FunctionPolicy, states: Labels, codes: Codes, space: Any = None) -> Sequence[Any]:
    """The function's output for each of these states. With a Gymnasium `space`, they take the form of its members."""
    batch_size = max(_BATCH_NUMBERS // len(states.names), 1)
    batches = (states.taken(codes[first : first + batch_size]) for first in range(0, len(codes), batch_size))
    if policy.batched:
        return np.concatenate([_batch_answers(policy, batch, space) for batch in batches])  # type: ignore[return-value]
    return [plain(policy(state)) for batch in batches for state in _one_by_one(batch, space)]


def table_of(
    policy: FunctionPolicy, states: Labels, codes: Codes, actions: Labels | None, space: Any = None
) -> TablePolicy:
    """What a function answers, once, in some states. The others have no entry."""
    outputs = answers(policy, states, codes, space)
    if policy.probabilities:
        if actions is None or any(np.size(row) != len(actions) for row in outputs[: 1 if policy.batched else None]):
            raise InputError("The function must return one probability for each of the source's actions.")
        table = np.zeros((len(states), len(actions)))
        table[codes] = numbers(outputs, "A policy's probabilities").reshape(len(codes), -1)
        if not table[codes].any(axis=1).all():
            raise InputError("The probabilities in the policy's output sum to 0, not 1. Rescale them.")
        return TablePolicy(states, actions, table)
    chosen = [plain(each) for each in outputs.tolist()] if isinstance(outputs, np.ndarray) else outputs
    columns = {action: column for column, action in enumerate(dict.fromkeys(chosen))}
    table = np.zeros((len(states), len(columns)))
    table[codes, [columns[action] for action in chosen]] = 1
    return TablePolicy(states, Labels.of("action", columns), table)


def require_steady(policy: FunctionPolicy, table: TablePolicy, codes: Codes, steps: int, space: Any = None) -> None:
    """Weights need the chance of each logged action, which only a function that always answers alike can give.

    A batched policy is asked about no more rows than the log has `steps`. Where no state repeats, it is not asked
    again: each step then has a draw of its own, which leaves the estimate unbiased even if the policy is random.
    """
    is_steady, count = policy.reset is None, min(_ASKED_AGAIN, 20 * len(codes))
    if policy.batched:
        count = 0 if policy.probabilities else min(count, steps - len(codes))
    if is_steady and count > 0:
        again = np.resize(codes[:: max(len(codes) // count, 1)], count)
        outputs, rows = answers(policy, table.states, again, space), table.probabilities[again]
        if policy.probabilities:
            is_steady = np.allclose(numbers(outputs, "A policy's probabilities").reshape(count, -1), rows, atol=1e-4)
        else:
            is_steady = [plain(each) for each in outputs] == [table.actions[code] for code in rows.argmax(axis=1)]
    if not is_steady:
        raise InputError(
            "This policy is random or keeps state, so the chance that it would take a logged action is unknown. "
            "Give its probabilities for each state, as a table or with Policy.from_function(f, probabilities=True)."
        )


def _batch_answers(policy: FunctionPolicy, states: Labels, space: Any) -> Any:
    outputs = policy.function(_stacked(states, space))
    if not isinstance(outputs, np.ndarray):
        outputs = np.array(without_tensor(outputs))
    rows = len(outputs) if outputs.ndim else 0
    if rows != len(states):
        raise wrong_row_count(rows, len(states))
    return outputs


def _stacked(states: Labels, space: Any) -> Any:
    if not all(column.dtype.is_numeric() for column in states.frame):
        return np.array(states.values, object if len(states.names) > 1 else None)
    rows = states.frame.to_numpy(order="c", writable=True)
    if getattr(space, "shape", None) is not None:
        return rows.astype(space.dtype).reshape(-1, *space.shape)
    return rows if len(states.names) > 1 else rows[:, 0]


def _one_by_one(states: Labels, space: Any) -> Any:
    """Measurements with numbered parts are arrays, as an environment gives them. Other parts answer to their names."""
    are_numbered = len(states.names) > 1 and all(name.endswith(f"_{i}") for i, name in enumerate(states.names))
    if getattr(space, "shape", None) or (are_numbered and states.names[0] == "state_0" and fractional_part(states)):
        return _stacked(states, space)
    return [NamedParts.of(state, states.names) for state in states] if len(states.names) > 1 else states
