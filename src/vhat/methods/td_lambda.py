"""TD(λ): each error is shared among the states that led to it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from vhat.errors import choice, fraction
from vhat.features.rows import Rows
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.journal import Journal, write
from vhat.inference.stepwise.step_size import Schedule, StepSize, at
from vhat.inference.stepwise.traces import FADED, Traces, fade, place_of
from vhat.inference.stepwise.values import Values, active, feature, look_ahead, record, value
from vhat.methods.stepwise import Stepwise
from vhat.runtime.kernels import Floats, Index, Integers, inlined, kernel, per_step
from vhat.targets.steps import Steps

KINDS = ("true-online", "accumulating", "replacing")
_TRUE_ONLINE, _ACCUMULATING, _REPLACING = range(3)
_Step: TypeAlias = tuple[Index, float, float, float, float, float]
"""The cell, its value, the error, the next value, the importance ratio, and how much traces then fade."""


@dataclass(frozen=True)
class TDLambda(Stepwise):
    """TD(λ) with `"true-online"` (Sutton & Barto, section 12.5), `"accumulating"` (12.2) or `"replacing"` traces.

    For another policy, each step's importance ratio scales the traces (section 12.9).
    """

    lam: float
    alpha: StepSize = 0.1
    traces: Literal["true-online", "accumulating", "replacing"] = "true-online"
    init: InitialValues = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        fraction("lam", self.lam)
        choice("traces", self.traces, KINDS)

    def learn(self, values: Values, steps: Steps, until: int) -> None:
        _learn(values, steps, until, float(self.lam), KINDS.index(self.traces))


@kernel
def _learn(values: Values, steps: Steps, until: int, lam: float, kind: int) -> None:
    memory = values.weights, values.updates, values.traces, values.old_value
    for t in range(until):
        look_ahead(values.rows, steps.cells, t)
        after, discount = min(t + 1, len(steps.cells) - 1), per_step(steps.discounts, t)
        own, next_value = value(values, steps.cells[t]), value(values, steps.next_cells[t])
        error = steps.rewards[t] + discount * next_value - own
        if steps.continues[t] and steps.next_cells[t] != steps.cells[after]:
            next_value = value(values, steps.cells[after])
        decay = lam * discount * steps.continues[t] * per_step(steps.ratios, after)
        step = steps.cells[t], own, error, next_value, per_step(steps.ratios, t), decay
        size = spread_error(values.rows, memory, values.alpha, kind, step)
        _record(values.journal, values, t, step)
        fade(values.traces, decay, FADED * size)


@inlined
def _record(journal: Journal | None, values: Values, t: int, step: _Step) -> None:
    """In a table, each state with a live trace has had an update, and its trace was the step size."""
    if journal is not None:
        cell, own, error, _, ratio, _ = step
        if not journal.is_table:
            record(journal, values, t, cell, own, own + error, ratio)
            return
        traces = values.traces
        visited = np.int64(traces.place[cell])
        for turn in range(traces.size[0]):
            k = turn - (turn <= visited) if turn else visited  # The visited state comes first.
            each = traces.cells[k]
            old, journal.latest[each] = journal.latest[each], values.weights[each]
            write(journal, t, each, old, old + error, values.weights[each], traces.weights[k])


@inlined
def share_error(
    rows: Rows | None,
    memory: tuple[Floats, Integers, Traces, Floats],
    alpha: Schedule,
    kind: int,
    step: _Step,
) -> None:
    """One step of TD(λ). The traces include the step size, which keeps the rules right when that varies."""
    size = spread_error(rows, memory, alpha, kind, step)
    fade(memory[2], step[5], FADED * size)


@inlined
def spread_error(
    rows: Rows | None, memory: tuple[Floats, Integers, Traces, Floats], alpha: Schedule, kind: int, step: _Step
) -> float:
    """Update the traces and the weights, and return the step size."""
    weights, updates, traces, old_value = memory
    cell, own_value, error, next_value, ratio, _ = step
    z, size, overlap = traces.weights, alpha.start, 0.0
    drift = own_value - old_value[0] if kind == _TRUE_ONLINE and traces.size[0] else 0.0
    for k in range(*active(rows, cell)):
        i, amount = feature(rows, k)
        overlap += z[place_of(traces, i)] * amount
    for k in range(*active(rows, cell)):
        i, amount = feature(rows, k)
        updates[i] += 1
        size = at(alpha, updates[i])
        fresh, own = size * ratio * amount, traces.place[i]
        if kind == _TRUE_ONLINE:
            z[own] += fresh * (1 - overlap)  # The dutch trace (eq. 12.11).
        else:
            z[own] = fresh if kind == _REPLACING else z[own] + fresh
        weights[i] -= fresh * drift
    for k in range(traces.size[0]):
        weights[traces.cells[k]] += (error + drift) * z[k]
    old_value[0] = next_value
    return size
