"""Each kind of policy as one function, ``choose(observation, rng, data, copy)``, for the loops to call.

It returns the action and its probability. The compiled forms raise bare errors, and the Python forms explain them.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable

from vhat.data.labels import Labels, plain
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy, action_code, missing_entry, wrong_row_count
from vhat.data.probabilities import TOLERANCE, normalised, numbers, without_tensor
from vhat.errors import InputError
from vhat.runtime.kernels import Floats
from vhat.runtime.user_functions import NotCompilable, compilable, fingerprint, jitted, remembered, specialised
from vhat.simulation.functions.numbering import numbered, slot_of
from vhat.simulation.functions.rows import fetched, parts_of, put
from vhat.simulation.functions.rules import Rules
from vhat.simulation.functions.simulation import ObservedSimulation, Simulation


class Choice(NamedTuple):
    """`key` identifies the code of `choose`, and `data` makes its third argument, anew for each thread.

    It has a `name` too, if that code is vhat's own and may be kept on disk.
    """

    choose: Callable[..., tuple[Any, float]]
    key: Hashable
    data: Callable[[], Any] = lambda: 0
    name: str | None = None


def choice_of(policy: Policy | None, simulation: Simulation, rules: Rules) -> Choice:
    """For one episode at a time. With compiled `rules` it is compiled, or else `NotCompilable` is raised."""
    if isinstance(policy, FunctionPolicy):
        return _compiled_function(policy, simulation, rules) if rules.is_compiled else _function(policy, simulation)
    found = _table(policy, simulation, rules) if isinstance(policy, TablePolicy) else _uniform(simulation)
    return _compiled_if_possible(found, rules)


def choice_from_batch(policy: FunctionPolicy, simulation: Simulation, rules: Rules) -> Choice:
    """For many copies. The third argument is `checked_outputs`, with a row for each."""
    example = simulation.example_action

    def given(observation: Any, rng: Any, outputs: Any, copy: int) -> tuple[Any, float]:
        return fetched(outputs, copy, example), 1.0

    def by_chance(observation: Any, rng: Any, outputs: Any, copy: int) -> tuple[Any, float]:
        return _drawn(outputs[copy], rng)

    choose = by_chance if policy.probabilities else given
    return _compiled_if_possible(Choice(choose, ("batch", policy.probabilities), name=choose.__name__), rules)


def checked_outputs(outputs: Any, size: int, policy: FunctionPolicy, simulation: Simulation) -> Floats:
    """A policy function's outputs for `size` observations, checked, as rows of probabilities or of actions."""
    count = simulation.action_count
    if not isinstance(outputs, np.ndarray):
        outputs = without_tensor(outputs)
    are_codes = isinstance(outputs, np.ndarray) and outputs.dtype.kind in "biu" and outputs.shape == (size,)
    if are_codes and not policy.probabilities and outputs.min() >= 0 and outputs.max() < count:
        return outputs.astype(np.float64).reshape(size, 1)
    rows = numbers(outputs, "A policy's probabilities" if policy.probabilities else "A policy's actions")
    if not rows.ndim or len(rows) != size:
        raise wrong_row_count(len(rows) if rows.ndim else 0, size)
    rows = np.array(rows.reshape(size, -1), order="C")
    if policy.probabilities:
        if rows.shape[1] != count:
            raise InputError(f"The policy gave {rows.shape[1]} probabilities for {count or 'continuous'} actions.")
        if not (rows.min() >= 0 and np.abs(rows @ np.ones(count) - 1).max() < TOLERANCE):
            normalised(rows.ravel(), np.arange(size + 1) * count, lambda _: "the policy's output")
    elif count:
        if rows.shape[1] != 1 or not (rows.min() >= 0 and rows.max() < count and (np.rint(rows) == rows).all()):
            for row in rows:
                action_code(plain([int(part) if part % 1 == 0 else part for part in row.tolist()]), _listed(count))
    elif rows.shape[1] != len(parts_of(simulation.example_action)) or not np.isfinite(rows).all():
        wrong = rows[np.isfinite(rows).all(axis=1).argmin()]
        raise InputError(f"The policy chose {plain(wrong)!r}. Give finite actions that fit {simulation.actions}.")
    return rows


def _compiled_if_possible(choice: Choice, rules: Rules) -> Choice:
    if not rules.is_compiled:
        return choice
    return choice._replace(choose=remembered((choice.key, rules.key), lambda: jitted(choice.choose)))


def _listed(count: int) -> Labels:
    return Labels(["action"], range(count))


@register_jitable(forceinline=True, _nrt=False)  # type: ignore[untyped-decorator]
def _drawn(chances: Any, rng: Any) -> tuple[int, float]:
    """An action and its probability. It always takes one random number, so that policies keep in step."""
    total = 0.0
    for k in range(len(chances)):
        total += chances[k]
    point, below, action = rng.random() * total, 0.0, 0
    for k in range(len(chances) - 1):
        below += chances[k]
        action += 1 if below <= point else 0
    return action, chances[action] / total


def _uniform(simulation: Simulation) -> Choice:
    count, example = simulation.action_count, simulation.example_action

    def listed(observation: Any, rng: Any, count: int, copy: int) -> tuple[Any, float]:
        return int(rng.random() * count), 1 / count

    def in_a_box(observation: Any, rng: Any, box: Any, copy: int) -> tuple[Any, float]:
        for k in range(box.shape[1]):
            box[2, k] = box[0, k] + rng.random() * (box[1, k] - box[0, k])
        return fetched(box, 2, example), 1.0

    if count:
        return Choice(listed, "uniform", lambda: count, "uniform")
    space = simulation.actions
    if not space.is_bounded():
        raise InputError(f"Actions from {space} have no bounds to be uniform within. Give a policy.")
    box = np.array([space.low, space.high, space.low], float).reshape(3, -1)
    return Choice(in_a_box, "uniform", box.copy, "uniform")


def _table(policy: TablePolicy, simulation: Simulation, rules: Rules) -> Choice:
    if rules.is_continuous or not simulation.action_count:
        what = "states" if rules.is_continuous else "actions"
        raise InputError(f"The {what} are continuous, so no table can be their policy. Give a function.")
    table, entries = policy.over(policy.states, _listed(simulation.action_count)), dict[tuple[int, ...], int]()
    for row in np.flatnonzero(table.any(axis=1)).tolist():
        parts = parts_of(policy.states.values[row])
        with suppress(ValueError, TypeError, OverflowError):  # An entry for no state of whole numbers is never used.
            if len(parts) == rules.width and all(float(part) % 1 == 0 for part in parts):
                entries[tuple(map(int, parts))] = row
    spare = []  # The chances in a state with no entry, if the policy acts there.
    if policy.otherwise is not None:
        code = action_code(policy.otherwise, _listed(simulation.action_count))
        spare = [[float(action == code) for action in range(simulation.action_count)]]
    if not rules.is_compiled:
        by_state = {state: table[row].tolist() for state, row in entries.items()}

        def look_up(observation: Any, rng: Any, data: Any, copy: int) -> tuple[Any, float]:
            if (chances := by_state.get(parts_of(observation), *spare)) is None:
                raise missing_entry(plain(observation))
            return _drawn(chances, rng)

        return Choice(look_up, "table")
    _, states, slots = numbered(np.array(list(entries), np.int64).reshape(-1, rules.width))
    chances = np.vstack([table[list(entries.values())], *spare])
    return Choice(_from_table, "table", lambda: (slots, states, chances, np.empty((1, rules.width), np.int64)))


def _from_table(observation: Any, rng: Any, data: Any, copy: int) -> tuple[Any, float]:
    slots, states, chances, asked = data
    put(asked, 0, observation)
    row = slots[slot_of(slots, states, asked, 0)]
    if row < 0 and len(chances) == len(states):
        raise KeyError
    return _drawn(chances[row], rng)  # Row −1 is the spare one.


def _function(policy: FunctionPolicy, simulation: Simulation) -> Choice:
    function = policy if policy.batched else policy.function
    count, example = simulation.action_count, simulation.example_action
    sees_arrays = isinstance(simulation, ObservedSimulation)
    code_of = cache(lambda action: action_code(action, _listed(count)))

    def choose(observation: Any, rng: Any, data: Any, copy: int) -> tuple[Any, float]:
        output = function(np.array(observation, np.float32) if sees_arrays else observation)
        if count and not policy.probabilities:
            return code_of(output if type(output) is int else plain(output)), 1.0
        rows = checked_outputs([without_tensor(output)], 1, policy, simulation)
        return _drawn(rows[0].tolist(), rng) if policy.probabilities else (fetched(rows, 0, example), 1.0)

    return Choice(choose, None)


def _compiled_function(policy: FunctionPolicy, simulation: Simulation, rules: Rules) -> Choice:
    key = fingerprint(policy.function), policy.probabilities, simulation.action_count

    def compile_or_fault() -> Any:
        try:
            return _compiled_choose(policy, simulation, rules)
        except NotCompilable as fault:
            return str(fault)

    choose = remembered((key, rules.key), compile_or_fault)
    if isinstance(choose, str):
        raise NotCompilable(choose)
    width = max(simulation.action_count * policy.probabilities, len(parts_of(simulation.example_action)))
    return Choice(choose, key, lambda: (np.empty((1, rules.width), np.float32), np.empty((1, width))))


def _compiled_choose(policy: FunctionPolicy, simulation: Simulation, rules: Rules) -> Any:
    function, count, example = compilable(policy.function), simulation.action_count, simulation.example_action
    sees_arrays = isinstance(simulation, ObservedSimulation)
    output = specialised(function, numba.float32[::1] if sees_arrays else numba.typeof(rules.observation))
    width = count if policy.probabilities else len(parts_of(example))
    size = len(output) if isinstance(output, numba.types.BaseTuple) else 1
    is_sequence = isinstance(output, numba.types.List) or getattr(output, "ndim", 0) == 1
    parts = tuple(output) if isinstance(output, numba.types.BaseTuple) else (output.dtype if is_sequence else output,)
    are_numbers = all(isinstance(part, numba.types.Integer | numba.types.Float | numba.types.Boolean) for part in parts)
    if not are_numbers or not width or (size != width and not is_sequence):
        raise NotCompilable(f"it returns {output}, and not {width} numbers")

    def ask_with_array(observation: Any, shown: Any) -> Any:
        put(shown, 0, observation)
        return function(shown[0])

    def write_sequence(output: Any, row: Any) -> None:
        if len(output) != width:
            raise ValueError
        for k in range(width):
            row[0, k] = output[k]

    def listed(row: Any, rng: Any) -> tuple[Any, float]:
        if not 0 <= row[0, 0] < count or int(row[0, 0]) != row[0, 0]:
            raise ValueError
        return int(row[0, 0]), 1.0

    def by_chance(row: Any, rng: Any) -> tuple[Any, float]:
        total = 0.0
        for k in range(width):
            total += row[0, k] if row[0, k] >= 0 else np.nan
        if not abs(total - 1) < TOLERANCE:
            raise ValueError
        return _drawn(row[0], rng)

    def continuous(row: Any, rng: Any) -> tuple[Any, float]:
        for k in range(width):
            if not np.isfinite(row[0, k]):
                raise ValueError
        return fetched(row, 0, example), 1.0

    ask = jitted(ask_with_array if sees_arrays else lambda observation, shown: function(observation))
    write = jitted(write_sequence if is_sequence else lambda output, row: put(row, 0, output))
    interpret = jitted(by_chance if policy.probabilities else listed if count else continuous)

    def choose(observation: Any, rng: Any, data: Any, copy: int) -> tuple[Any, float]:
        write(ask(observation, data[0]), data[1])
        return interpret(data[1], rng)

    return jitted(choose)
