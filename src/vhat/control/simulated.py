"""Train an agent on a compiled simulator: with a table of the states that turn up, or with features."""

from typing import Any, NamedTuple

import numpy as np

from vhat.control.agent import Agent, Memory, specialises
from vhat.control.chunks import in_chunks
from vhat.control.growing_table import GrowingTable
from vhat.control.loops import ACTION, AGE, EPISODES, LONGEST_CUT, STATE, learn, opening_action
from vhat.control.moves import RESET, Mover, Position
from vhat.control.solution import Solution
from vhat.control.training import Training, TrainingRun
from vhat.errors import InputError
from vhat.features.coding import Encoding, encode
from vhat.inference.stepwise.step_size import at
from vhat.runtime.kernels import Flags, Floats, Integers, Places, inlined, kernel
from vhat.simulation.alias import TICK, Word
from vhat.simulation.budget import Budget
from vhat.simulation.functions.numbering import slot_of

_NO_ROW = -1
_FIRST_SLOTS = 16
_OPENING, _WAITING, _ENDED, _FAULTY = range(4)
"""The loop's `flags`: an episode must begin, or the latest state has no row, is an end, or paid no finite reward."""
_GIVEN, _READY, _SLOTS = range(3)
"""The `sizes` of a `StateIndex`: the rows given out, the rows that have their first values, and the slots in use."""


class StateIndex(NamedTuple):
    """A hash table of the states found so far. `slots` hold row numbers, or −1, and `keys` each row's state.

    A new row's action values are `init`. `starts` and `ends` are those of the `GrowingTable`.
    """

    keys: Integers
    slots: Places
    sizes: Integers
    init: float
    starts: Floats
    ends: Flags


def with_a_table(table: GrowingTable, mover: Mover, budget: Budget) -> Solution:
    """The loop stops at each new state only if Python has to work out its mask or its first values."""
    states, is_uniform = table.states, table.mask is None and np.isscalar(table.init)
    index = StateIndex(
        keys=np.zeros((table.size + 1, len(states.names)), np.int64),
        slots=np.empty(8 * table.size + _FIRST_SLOTS, np.int32),
        sizes=np.array([0, table.size if is_uniform else 0, _FIRST_SLOTS]),
        init=table.uniform_value() if is_uniform else 0.0,
        starts=table.starts,
        ends=table.ends,
    )
    index.slots[:_FIRST_SLOTS] = -1

    def label_rows() -> None:
        for key in index.keys[len(states.labels) : index.sizes[_GIVEN]].tolist():
            states[key[0] if len(key) == 1 else tuple(key)]  # Looking a state up gives it the next number.

    def open_row() -> None:
        if index.sizes[_GIVEN] > table.size:
            raise table.overflow()
        label_rows()
        table.open_row(index.sizes[_READY], {})
        index.sizes[_READY] += 1

    run = _train(table.training, mover, index, np.empty(0), open_row, budget)
    label_rows()
    return table.solution(run)


def train_with_features(training: Training, mover: Mover, encoding: Encoding, budget: Budget) -> TrainingRun:
    return _train(training, mover, encoding, encoding.point, None, budget)


def not_finite(state: Any) -> InputError:
    return InputError(f"The state {state!r}, or a feature of it, is not finite. Make it a number.")


def _train(training: Training, mover: Mover, rows: Any, point: Floats, open_row: Any, budget: Budget) -> TrainingRun:
    position, flags = mover.position(point), np.array([True, False, False, False])
    rng = np.random.default_rng(training.seed)
    settings = training.rule, training.agent, training.memory(budget.limit), rows, position, rng, flags
    loop = mover.calling(_on_simulator, *settings)

    def chunk(counter: Word, place: Integers, earned: Floats, *limits: Any) -> tuple[int, int]:
        try:
            done = loop(counter, place, earned, *limits)
        except InputError:
            raise
        except Exception as error:  # Compiled code has no traceback, so the state must show where it failed.
            raise InputError(
                f"{type(error).__name__} in the simulation or its features, at or after the state "
                f"{mover.state(position)!r}: {error}. Correct it, or give a mask if some actions do not apply there."
            ) from error
        if flags[_FAULTY]:
            raise InputError(f"The simulation paid {earned[2]} on reaching {mover.state(position)!r}. Make it finite.")
        if flags[_WAITING] and open_row is None:
            raise not_finite(mover.state(position))
        if flags[_WAITING]:
            open_row()
        return done

    return in_chunks(chunk, training, budget)._replace(notes=())  # The policy's value tells of a time limit.


def row_of(rows: Any, position: Position, agent: Agent, previous: int, starts: bool, ended: bool) -> int:
    """Within a kernel, the row of `agent.q` for the latest state, or `_NO_ROW`."""
    raise NotImplementedError


@specialises(row_of, Encoding)
def _encoded(rows: Encoding, position: Position, agent: Agent, previous: int, starts: bool, ended: bool) -> int:
    """The rows 0 and 2 take turns, so that the features of the previous state are still there for the update."""
    return previous ^ 2 if ended or encode(rows, previous ^ 2) else _NO_ROW


@specialises(row_of, StateIndex)
def _indexed(rows: StateIndex, position: Position, agent: Agent, previous: int, starts: bool, ended: bool) -> int:
    slot = slot_of(rows.slots[: rows.sizes[_SLOTS]], rows.keys, position.state, 0)
    row = np.int64(rows.slots[slot])
    if row < 0:
        row = rows.sizes[_GIVEN]
        rows.slots[slot], rows.sizes[_GIVEN] = row, row + 1
        for part in range(rows.keys.shape[1]):
            rows.keys[row, part] = position.state[0, part]
        if 2 * row > rows.sizes[_SLOTS]:
            _grow(rows)
        if row >= rows.sizes[_READY]:
            return _NO_ROW
        for action in range(agent.q.shape[1]):
            agent.q[row, action] = rows.init
    if starts:
        rows.starts[row] += 1
    if ended:
        rows.ends[row] = True
    return row  # type: ignore[return-value]


@inlined
def _grow(index: StateIndex) -> None:
    """Use four times as many slots."""
    index.sizes[_SLOTS] *= 4
    slots = index.slots[: index.sizes[_SLOTS]]
    for slot in range(len(slots)):
        slots[slot] = -1
    for row in range(index.sizes[_GIVEN]):
        slots[slot_of(slots, index.keys, index.keys, row)] = row


@kernel
def _on_simulator(
    move: Any,
    rule: Any,
    agent: Agent,
    memory: Memory,
    rows: Any,
    position: Position,
    rng: np.random.Generator,
    flags: Flags,
    counter: Word,
    place: Integers,
    earned: Floats,
    limit: int,
    steps: int,
    is_the_end: bool,
    returns: Floats,
) -> tuple[int, int]:
    """As `loops.on_model`. It also stops at a state that has no row, and later goes on from there."""
    age, state, action = place[AGE], place[STATE], place[ACTION]
    total, discount, reward = earned[0], earned[1], earned[2]
    opening, waiting, ended, finished, taken = flags[_OPENING], flags[_WAITING], flags[_ENDED], 0, 0
    epsilon = at(agent.epsilon, place[EPISODES] + 1)
    stored, point = position.state.ctypes, position.point.ctypes
    while taken < steps and finished < len(returns):
        if not waiting:
            reward, ended = move(rng, RESET if opening else action, stored, point)
        if not abs(reward) < np.inf:
            flags[_FAULTY] = True
            break
        next_state = row_of(rows, position, agent, state, opening, ended)
        waiting = next_state == _NO_ROW
        if waiting:
            break
        if opening:
            action = opening_action(rule, agent, next_state, epsilon, counter + Word(4) * TICK)
            state, opening, total, discount = next_state, False, 0.0, 1.0
            continue
        counter, taken = counter + Word(5) * TICK, taken + 1
        last = ended or age + 1 == limit or (is_the_end and taken == steps)
        total, discount = total + discount * reward, discount * agent.gamma if discount > 1e-300 else 0.0
        action = learn(
            rule, agent, memory, state, action, reward, next_state, ended, last, age, epsilon, counter + TICK
        )
        state, age = next_state, age + 1
        if last:
            returns[finished], place[LONGEST_CUT] = total, max(place[LONGEST_CUT], 0 if ended else age)
            finished, age, opening = finished + 1, 0, True
            epsilon = at(agent.epsilon, place[EPISODES] + finished + 1)
    place[AGE], place[STATE], place[ACTION] = age, state, action
    earned[0], earned[1], earned[2] = total, discount, reward
    flags[_OPENING], flags[_WAITING], flags[_ENDED] = opening, waiting, ended
    place[EPISODES] += finished
    return taken, finished
