"""TD(λ): each error is shared among the states that led to it."""

from dataclasses import dataclass
from typing import Literal

from vhat.data.episodes import Episodes
from vhat.errors import choice, fraction
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.online import Online, Steps, Table, steps_of, value_at_cut
from vhat.inference.stepwise.step_size import Schedule, StepSize, at, schedule
from vhat.inference.stepwise.traces import FADED, Traces, fade, place_of
from vhat.runtime.kernels import Floats, inlined, kernel, span

KINDS = ("true-online", "accumulating", "replacing")
_TRUE_ONLINE, _ACCUMULATING, _REPLACING = range(3)


@dataclass(frozen=True)
class TDLambda(Online):
    """TD(λ) with `"true-online"` (Sutton & Barto, section 12.5), `"accumulating"` (12.2) or `"replacing"` traces."""

    lam: float
    alpha: StepSize = 0.1
    traces: Literal["true-online", "accumulating", "replacing"] = "true-online"
    init: InitialValues = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        fraction("lam", self.lam)
        choice("traces", self.traces, KINDS)

    def learn(self, table: Table, chunk: Episodes, gamma: float, until: int) -> None:
        settings = gamma, float(self.lam), KINDS.index(self.traces), schedule(self.alpha)
        _learn(table, steps_of(chunk, table), until, *settings)


@kernel
def _learn(table: Table, steps: Steps, until: int, gamma: float, lam: float, kind: int, alpha: Schedule) -> None:
    values, visits = table.values, table.visits
    states, rewards, offsets, ended, final = steps
    for episode in range(len(ended)):
        first, stop = span(offsets, episode)
        for t in range(first, min(stop, until)):
            s = states[t]
            if t + 1 < stop:
                next_value = values[states[t + 1]]
            else:
                next_value = 0.0 if ended[episode] else value_at_cut(table, final[episode])
            visits[s] += 1
            target, decay = rewards[t] + gamma * next_value, gamma * lam if t + 1 < stop else 0.0
            share_error(values, table.traces, table.old_value, s, target, next_value, at(alpha, visits[s]), decay, kind)


@inlined
def share_error(
    values: Floats,
    traces: Traces,
    old_value: Floats,
    s: int,
    target: float,
    next_value: float,
    alpha: float,
    decay: float,
    kind: int,
) -> None:
    """One step of TD(λ). The traces include the step size, which keeps the rules right when that varies."""
    error, z = target - values[s], traces.weights
    drift = values[s] - old_value[0] if kind == _TRUE_ONLINE and traces.size[0] else 0.0
    own = place_of(traces, s)
    if kind == _TRUE_ONLINE:
        z[own] += alpha * (1 - z[own])  # The dutch trace (eq. 12.11).
    else:
        z[own] = alpha if kind == _REPLACING else z[own] + alpha
    for k in range(traces.size[0]):
        values[traces.cells[k]] += (error + drift) * z[k]
    values[s] -= alpha * drift
    old_value[0] = next_value
    fade(traces, decay, FADED * alpha)
