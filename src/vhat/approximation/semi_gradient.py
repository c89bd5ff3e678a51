"""Semi-gradient TD and gradient MC with linear features (Sutton & Barto, sections 9.3, 9.4, 12.2 and 12.5).

A schedule counts the updates of each feature, so that one-hot features give what a table does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vhat.approximation.task import Task, diverged
from vhat.data.episodes import Episodes
from vhat.errors import InputError
from vhat.features.basis import Basis, Rows, anticipate, dot
from vhat.inference.batch.visits import visit_weights
from vhat.inference.stepwise.online import Online, Steps
from vhat.inference.stepwise.step_size import Schedule, at, schedule
from vhat.inference.stepwise.traces import FADED, Traces, fade, place_of
from vhat.methods.mc import MC
from vhat.methods.td_lambda import KINDS, TDLambda
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Floats, Integers, inlined, kernel, span
from vhat.targets.returns import window_sums

_TRUE_ONLINE, _REPLACING = KINDS.index("true-online"), KINDS.index("replacing")


class Learned(NamedTuple):
    """The weights, how often each was updated, and what they are learned with."""

    weights: Floats
    updates: Integers
    rows: Rows
    gamma: float
    alpha: Schedule


def trained(method: Any, task: Task, basis: Basis, learn: Callable[[Learned, Episodes, Steps], None]) -> Estimate:
    """One pass over the episodes, which stops if the values diverge."""
    weights = basis.initial(method.init)
    learned = Learned(weights, np.zeros(basis.size, np.int64), basis.rows, task.question.gamma, schedule(method.alpha))
    watched = basis.matrix[np.unique(task.log.state_codes[:: 1 + task.log.steps // 2000])]
    limit = task.limit(float(np.abs(watched @ weights).max()))
    for part in task.log.parts():
        if chunk := method.counted(part()) if isinstance(method, Online) else part():
            learn(learned, chunk, Steps(chunk.state_codes, chunk.rewards, chunk.offsets, chunk.ended, chunk.stops))
        if not (np.abs(weights).max() < 1e150 and np.abs(watched @ weights).max() <= limit):
            raise diverged(method, task.study is not None)
    return task.linear(method, basis, weights)


def semi_gradient(method: Online, task: Task, basis: Basis) -> Estimate:
    if task.study and (isinstance(method, MC | TDLambda) or method.lookahead > 1):
        raise InputError(f"With features, {method} has no off-policy form. Use TD, TDC, EmphaticTD or BatchTD.")
    if isinstance(method, MC) and method.visit == "path":
        raise InputError('Gradient MC takes visit="first" or "every". Use one of those, or leave out alpha.')

    def learn(learned: Learned, chunk: Episodes, steps: Steps) -> None:
        if isinstance(method, TDLambda):
            _with_traces(learned, steps, float(method.lam), KINDS.index(method.traces), Traces.empty(basis.size))
            return
        n = min(method.lookahead, int(chunk.lengths.max()))
        visit = method.visit if isinstance(method, MC) else "every"
        shares = (
            task.ratios(chunk)
            if task.study
            else visit_weights(chunk.state_codes, chunk.numbers, visit, len(chunk.states))
        )
        sums = chunk.rewards.copy() if n == 1 else window_sums(chunk, n, learned.gamma)
        _n_step(learned, steps, n, sums, learned.gamma ** np.arange(n + 1.0), shares, isinstance(method, MC))

    return trained(method, task, basis, learn)


@inlined
def descend(learned: Learned, state: int, error: float) -> None:
    """w ← w + α · error · x(s)."""
    rows, alpha = learned.rows, learned.alpha
    for k in range(*span(rows.offsets, state)):
        i, step = rows.features[k], alpha.start
        if alpha.power:
            learned.updates[i] += 1
            step = at(alpha, learned.updates[i])
        learned.weights[i] += step * error * rows.amounts[k]


@inlined
def value_after(learned: Learned, steps: Steps, episode: int, t: int) -> float:
    """The value of the state that step t led to, or that its episode stopped in if that came first."""
    if t + 1 < steps.offsets[episode + 1]:
        return dot(learned.rows, steps.cells[t + 1], learned.weights)
    return 0.0 if steps.ended[episode] else dot(learned.rows, steps.final[episode], learned.weights)


@kernel
def _n_step(
    learned: Learned, steps: Steps, n: int, sums: Floats, discounts: Floats, shares: Floats, waits: bool
) -> None:
    """With `waits`, as in MC, an episode's returns are fixed before any of its updates."""
    for episode in range(len(steps.ended)):
        first, stop = span(steps.offsets, episode)
        at_stop = value_after(learned, steps, episode, stop)
        for t in range(first, stop):
            anticipate(learned.rows, steps.cells, t)
            share = shares[t] if len(shares) else 1.0
            if share:
                following = at_stop if waits else value_after(learned, steps, episode, t + n - 1)
                target = sums[t] + discounts[min(n, stop - t)] * following
                descend(learned, steps.cells[t], share * (target - dot(learned.rows, steps.cells[t], learned.weights)))


@kernel
def _with_traces(learned: Learned, steps: Steps, lam: float, kind: int, traces: Traces) -> None:
    weights, rows, z, old_value = learned.weights, learned.rows, traces.weights, 0.0
    for episode in range(len(steps.ended)):
        first, stop = span(steps.offsets, episode)
        for t in range(first, stop):
            anticipate(rows, steps.cells, t)
            active = range(*span(rows.offsets, steps.cells[t]))
            value, next_value = dot(rows, steps.cells[t], weights), value_after(learned, steps, episode, t)
            error = steps.rewards[t] + learned.gamma * next_value - value
            drift = value - old_value if kind == _TRUE_ONLINE and t > first else 0.0
            overlap = 0.0
            for k in active:
                overlap += z[place_of(traces, rows.features[k])] * rows.amounts[k]
            step = learned.alpha.start
            for k in active:
                i, own = rows.features[k], traces.place[rows.features[k]]
                learned.updates[i] += 1
                step = at(learned.alpha, learned.updates[i])
                fresh = step * rows.amounts[k]
                z[own] = fresh if kind == _REPLACING else z[own] + fresh * (1 - overlap if kind == _TRUE_ONLINE else 1)
                weights[i] -= fresh * drift
            for k in range(traces.size[0]):
                weights[traces.cells[k]] += (error + drift) * z[k]
            old_value = next_value
            fade(traces, learned.gamma * lam if t + 1 < stop else 0.0, FADED * step)
