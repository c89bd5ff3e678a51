"""Values as an update rule sees them. One rule serves a table and linear features, and costs a table nothing extra.

A table is the case in which each cell has one feature of its own. Its `rows` are None, and Numba then compiles only
the branches for that.
"""

from typing import NamedTuple

import numpy as np

from vhat.data.onward import Onward
from vhat.features.rows import Rows, anticipate, dot
from vhat.inference.stepwise.journal import Journal, write
from vhat.inference.stepwise.step_size import Schedule, at
from vhat.inference.stepwise.traces import Traces
from vhat.runtime.kernels import Codes, Floats, Index, Integers, inlined, span

NO_ONWARD = Onward(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class Mixtures(NamedTuple):
    """How a table values the `number` of cells from `first` on, which mix others. See `Cells`.

    `policy` has the chance of each pair's action. If it is empty, actions count by how often they have been taken.
    """

    first: int
    number: int
    states: int
    width: int
    policy: Floats
    onward: Onward


class Values(NamedTuple):
    """The `weights`, and how many `updates` each has had. A schedule of step sizes goes by those.

    `traces`, `old_value` and `second_weights` are for the rules that carry something from step to step.
    Without `mixtures` or a `journal`, the code for them is not even compiled.
    """

    weights: Floats
    updates: Integers
    rows: Rows | None
    mixtures: Mixtures | None
    alpha: Schedule
    traces: Traces
    old_value: Floats
    second_weights: Floats
    journal: Journal | None = None


@inlined
def value(values: Values, cell: Index) -> float:
    """The value of any cell."""
    return _value(values.rows, values.mixtures, values, cell)


@inlined
def move_toward(values: Values, cell: Index, target: float, ratio: float, t: int) -> None:
    """w ← w + α ρ [target − v(cell)] x(cell) (Sutton & Barto, eq. 9.7), which for a table is eq. 6.2.

    `t` is the step that the update is for.
    """
    old = before_update(values.journal, values, cell)
    _move_toward(values.rows, values, cell, target, ratio)
    record(values.journal, values, t, cell, old, target, ratio)


@inlined
def before_update(journal: Journal | None, values: Values, cell: Index) -> float:
    """A cell's value, which is worked out only if there is a journal to `record` it in."""
    if journal is None:
        return 0.0
    return value(values, cell)


@inlined
def record(
    journal: Journal | None, values: Values, t: int, cell: Index, old: float, target: float, ratio: float
) -> None:
    """Write down the update that was just made. With features, a schedule's step size is that of the first."""
    if journal is not None:
        first, stop = active(values.rows, cell)
        count = values.updates[feature(values.rows, first)[0]] if first < stop else 1
        write(journal, t, cell, old, target, value(values, cell), ratio * at(values.alpha, max(count, 1)))


@inlined
def descend(values: Values, cell: Index, error: float) -> None:
    """w ← w + α · error · x(cell)."""
    for k in range(*active(values.rows, cell)):
        i, amount = feature(values.rows, k)
        values.weights[i] += step_size(values.rows, values, i) * error * amount


@inlined
def look_ahead(rows: Rows | None, cells: Codes, t: int) -> None:
    """Start to fetch the features of the steps to come."""
    if rows is not None:
        anticipate(rows, cells, t)


@inlined
def active(rows: Rows | None, cell: Index) -> tuple[int, int]:
    """The places at which `feature` gives a cell's features."""
    if rows is None:
        return np.int64(cell), np.int64(cell) + 1  # type: ignore[return-value]
    return span(rows.offsets, cell)


@inlined
def feature(rows: Rows | None, place: int) -> tuple[int, float]:
    """The number and the amount of a feature."""
    if rows is None:
        return np.uint32(place), 1.0  # type: ignore[return-value]
    return rows.features[place], rows.amounts[place]


@inlined
def step_size(rows: Rows | None, values: Values, i: int) -> float:
    """α for the next update of weight i. A table always counts its updates, which are its visits."""
    if rows is None or values.alpha.power:
        values.updates[i] += 1
    return at(values.alpha, values.updates[i]) if values.alpha.power else values.alpha.start


@inlined
def _value(rows: Rows | None, mixtures: Mixtures | None, values: Values, cell: int) -> float:
    if rows is not None:
        return dot(rows, cell, values.weights)
    if mixtures is None:
        return values.weights[cell]
    if np.uint64(cell - mixtures.first) < np.uint64(mixtures.number):
        return _mixed(mixtures, values, cell - mixtures.first)
    return values.weights[cell]


@inlined
def _move_toward(rows: Rows | None, values: Values, cell: Index, target: float, ratio: float) -> None:
    if rows is None:
        step = ratio * step_size(rows, values, cell)
        # Multiplied out, so that each update waits less for the one before.
        values.weights[cell] = (1 - step) * values.weights[cell] + step * target
    elif ratio:
        descend(values, cell, ratio * (target - dot(rows, cell, values.weights)))


@inlined
def _mixed(mixtures: Mixtures, values: Values, number: int) -> float:
    """The value of a state whose action is still to come or, after those, of whatever follows a state."""
    _, _, states, width, _, onward = mixtures
    if width and number < states:
        return _of_state(mixtures, values, number)
    total = 0.0
    for k in range(*span(onward.offsets, number - states if width else number)):
        state = onward.states[k]
        total += onward.shares[k] * (_of_state(mixtures, values, state) if width else values.weights[state])
    return total


@inlined
def _of_state(mixtures: Mixtures, values: Values, state: int) -> float:
    """The average of a state's action values (eq. 7.8). If no action has been taken yet, they count alike."""
    width, policy = mixtures.width, mixtures.policy
    total = taken = plain = 0.0
    for cell in range(state * width, (state + 1) * width):
        share = policy[cell] if len(policy) else values.updates[cell]
        total, taken, plain = total + share * values.weights[cell], taken + share, plain + values.weights[cell]
    return total / taken if taken else plain / width
