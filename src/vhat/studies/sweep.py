"""n-step TD at many step sizes in one pass. The settings lie on the innermost axis, so they update as a vector."""

from collections.abc import Sequence

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.inference.stepwise.initial import initial_values
from vhat.methods.n_step_td import NStepTD
from vhat.methods.td import TD
from vhat.runtime.kernels import Floats, Integers, inlined, kernel, span
from vhat.studies.reference import Reference
from vhat.targets.returns import n_steps
from vhat.targets.steps import Steps, state_steps


def can_share(method: object) -> bool:
    return isinstance(method, TD | NStepTD) and isinstance(method.alpha, float | int)


def swept(
    methods: Sequence[TD | NStepTD], log: Episodes, runs: int, question: Question, marks: Integers, reference: Reference
) -> tuple[Floats, Floats]:
    """For methods with one n, on a log of equal runs: squared errors[method, run, mark], values[method, run, state]."""
    initial = np.hstack([initial_values(method.init, log.states, None) for method in methods])
    alphas = _aligned(np.array([method.alpha for method in methods], np.float64))
    errors, values = np.zeros((runs, len(marks), len(methods))), _aligned(np.tile(initial, (runs, 1, 1)))
    steps = n_steps(state_steps(log, question), methods[0].lookahead)
    _learn(values, alphas, steps, marks, reference.values, reference.weights, errors)
    return errors.transpose(2, 0, 1) - reference.noise, values.transpose(2, 0, 1)


def _aligned(array: Floats) -> Floats:
    """A copy that begins a cache line, so that no vector straddles two."""
    room = np.empty(array.size + 8)
    aligned = room[-room.ctypes.data % 64 // 8 :][: array.size].reshape(array.shape)
    aligned[:] = array
    return aligned


@inlined
def _update(own: Floats, ahead: Floats, alphas: Floats, earned: float, discount: float) -> None:
    for k in range(len(alphas)):
        own[k] += alphas[k] * (earned + discount * ahead[k] - own[k])


@kernel
def _learn(
    tables: Floats,
    alphas: Floats,
    steps: Steps,
    marks: Integers,
    truth: Floats,
    weights: Floats,
    errors: Floats,
) -> None:
    states, sums, offsets = steps.cells, steps.rewards, steps.offsets
    each = (len(offsets) - 1) // len(tables)
    for run in range(len(tables)):
        values, mark = tables[run], 0
        for episode in range(run * each, (run + 1) * each):
            first, stop = span(offsets, episode)
            for t in range(first, stop):
                ahead = steps.next_cells[t]
                discount = 0.0 if ahead == steps.end else steps.discounts[t]
                if discount and ahead != states[t]:
                    _update(values[states[t]], values[ahead], alphas, sums[t], discount)
                else:  # Rows that overlap would keep the compiler from using vector instructions.
                    for k in range(len(alphas)):
                        values[states[t], k] += alphas[k] * (sums[t] + (discount - 1) * values[states[t], k])
            while mark < len(marks) and min(marks[mark], each) == episode + 1 - run * each:
                for s in range(len(values)):
                    for k in range(len(alphas) if weights[s] else 0):
                        errors[run, mark, k] += weights[s] * (values[s, k] - truth[s]) ** 2
                mark += 1
