"""LSTD(λ) (Sutton & Barto, section 9.8), which at λ = 1 is least-squares Monte Carlo."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vhat.approximation.task import Task
from vhat.data.episodes import Episodes
from vhat.data.experience import Commit, read_chunks
from vhat.errors import InputError
from vhat.features.basis import Basis, Rows, add, anticipate
from vhat.inference.batch.equations import Equations
from vhat.inference.batch.visits import Layout, Rule, visit_weights
from vhat.inference.passes import summarised
from vhat.inference.stepwise.traces import FADED, Traces, fade, place_of
from vhat.numerics.solver import dense_inverse, explaining_singular
from vhat.results.estimate import Estimate, Interval
from vhat.runtime.kernels import Codes, Floats, Integers, kernel, span
from vhat.runtime.threads import one_blas_thread, together
from vhat.targets.returns import lambda_returns

_MOST_DENSE = 2500
_GROUPS = 31
_RIDGE = 1e-10
"""Features are often redundant, as tilings are. This much of each one's own weight makes the solution unique."""


def least_squares(method: object, rule: Rule, task: Task, basis: Basis) -> Estimate:
    """The intervals are those of the best weights for these features, however far that fit is from v."""
    from scipy.special import stdtrit

    log, gamma = task.log, task.question.gamma
    if task.study and rule.lam:
        raise InputError(f"With features, {method} has no off-policy form. Use BatchTD with lam = 0, or TDC.")
    rarely_repeats = log.steps < 20 * len(log.states) and (rule.lam > 0 or not isinstance(basis.matrix, np.ndarray))
    by_steps = task.study or (rarely_repeats and rule.lam < 1 and basis.size <= _MOST_DENSE)
    matrix, targets = (_from_steps if by_steps else _from_states)(rule, task, basis)
    solve = solver(matrix)
    weights = solve(targets)
    values = basis.matrix @ weights

    layout = Layout(len(values), len(values), 0).for_runs(task.census)
    units = layout.unit_count(log)
    residuals, returns, done = np.zeros((min(units, _GROUPS), basis.size)), np.empty(len(log)), 0

    def read(chunk: Episodes) -> list[Commit]:
        found, own = lambda_returns(chunk, values, gamma, rule.lam), layout.units(chunk)
        returns[chunk.first : chunk.first + len(chunk)] = found[chunk.offsets[:-1]]
        shares = task.ratios(chunk) if task.study else visit_weights(chunk.state_codes, own, rule.visit, len(values))
        errors = (found - values.take(chunk.state_codes)) * (shares if len(shares) else 1)

        def commit() -> None:
            nonlocal done
            _add_residuals(basis.rows, chunk.state_codes, errors, own, done, residuals)
            done += int(own[-1]) + 1

        return [commit]

    read_chunks(log, read)
    groups, influence = len(residuals), np.ascontiguousarray(solve(residuals.T))
    scale = (
        stdtrit(groups - 1, (1 + task.question.level) / 2) * np.sqrt(groups / (groups - 1)) if groups > 1 else np.inf
    )
    norms = np.empty(len(values))
    halves = (0, len(values) // 2), (len(values) // 2, len(values))
    together([partial(_norms, basis.rows, influence, *half, norms) for half in halves], len(values) > 1 << 16)

    # As in a table, Monte Carlo's start averages the first returns, and TD's the first values.
    by_return = layout.starts_by_return(rule)
    began, count = log.starters, max(len(task.firsts), 1)
    firsts = returns[began] if by_return else values[task.firsts]
    borrowed = np.where(log.ended, 0, gamma**log.lengths)[began] if by_return else np.ones(len(firsts))
    sources = np.bincount(np.maximum(log.stops, 0)[began] if by_return else task.firsts, borrowed, len(values))
    start = float(firsts.sum() / count)
    parts = (
        np.bincount(np.arange(len(log))[began] % groups, firsts - start, groups) + basis.matrix.T @ sources @ influence
    )
    margin = float(scale * np.linalg.norm(parts)) / count if parts.any() else np.inf
    margins = scale * np.where(norms > 1e-9 * np.abs(values).max(), norms, np.inf)  # No spread is no certainty.
    return task.linear(method, basis, weights, margins, Interval(start, start - margin, start + margin))


def projected(features: Any, equations: Any) -> Any:
    """Φᵀ · equations · Φ, which is dense only if the features are."""
    return features.T @ (equations @ features)


def solver(matrix: Any) -> Callable[[Floats], Floats]:
    """Solves for the features that the data touch, and leaves the others at 0."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    scales = np.asarray(abs(matrix).sum(axis=1))
    used = np.flatnonzero(scales > 0)
    if not len(used):
        raise InputError(
            "The data leave every weight open: the features are 0, or no episode ends. Use a gamma below 1."
        )
    system = matrix[used][:, used] + sparse.diags_array(_RIDGE * scales[used])
    with one_blas_thread(), explaining_singular():
        factor = splu(system.tocsc()).solve if sparse.issparse(system) and len(used) > _MOST_DENSE else None
        inverse = factor or dense_inverse(system.toarray() if sparse.issparse(system) else system)

    def solve(targets: Floats) -> Floats:
        found = np.zeros(targets.shape)
        with one_blas_thread():
            found[used] = inverse(targets[used])
        return found

    return solve


def _from_states(rule: Rule, task: Task, basis: Basis) -> tuple[Any, Floats]:
    """Project the table's own equations."""
    from scipy import sparse

    size = len(task.log.states)
    layout = Layout(size, size, 0).for_runs(task.census)
    (table,), _ = summarised(task.log, layout, partial(Equations, layout, task.question.gamma, rule))
    equations = sparse.diags_array(table.sums.weight[:size], format="csr") - table.links.matrix()[:size]
    return projected(basis.matrix, equations), basis.matrix.T @ table.sums.total[:size]


def _from_steps(rule: Rule, task: Task, basis: Basis) -> tuple[Any, Floats]:
    """Where states hardly repeat, a table of them would save nothing."""
    if basis.size > 2 * _MOST_DENSE:
        raise InputError(f"Off-policy LSTD is limited to {2 * _MOST_DENSE:,} features. Use fewer, or TDC.")
    sums, gamma = np.zeros((basis.size, basis.size + 1)), task.question.gamma

    def read(chunk: Episodes) -> list[Commit]:
        own = np.zeros_like(sums)
        arrays = chunk.state_codes, chunk.rewards, task.ratios(chunk), chunk.going_on(), chunk.numbers
        _add_steps(basis.rows, *arrays, gamma, gamma * rule.lam, Traces.empty(basis.size), own)
        return [partial(np.add, sums, own, out=sums)]

    read_chunks(task.log, read)
    return sums[:, :-1], sums[:, -1]


@kernel
def _add_steps(
    rows: Rows,
    states: Codes,
    rewards: Floats,
    ratios: Floats,
    following: Integers,
    episodes: Codes,
    gamma: float,
    decay: float,
    traces: Traces,
    sums: Floats,
) -> None:
    """A += z (x − γx′)ᵀ, and b += z r in the last column (eqs. 9.20 and 12.5)."""
    changed, changes = np.empty(2 * len(sums) + 1, np.uint32), np.empty(2 * len(sums) + 1)
    for t in range(len(states)):
        anticipate(rows, states, t)
        changed[0], changes[0], n = len(sums), rewards[t], 1
        for k in range(*span(rows.offsets, states[t])):
            traces.weights[place_of(traces, rows.features[k])] += ratios[t] * rows.amounts[k]
            changed[n], changes[n], n = rows.features[k], rows.amounts[k], n + 1
        if following[t] >= 0:
            own = n
            for k in range(*span(rows.offsets, following[t])):
                twin = k - rows.offsets[following[t]] + 1  # Neighbouring states share most of their tiles.
                if twin < own and changed[twin] == rows.features[k]:
                    changes[twin] -= gamma * rows.amounts[k]
                else:
                    changed[n], changes[n], n = rows.features[k], -gamma * rows.amounts[k], n + 1
        for j in range(traces.size[0]):
            row, trace = traces.cells[j], traces.weights[j]
            for k in range(n):
                sums[row, changed[k]] += trace * changes[k]
        if decay and t + 1 < len(states) and episodes[t + 1] == episodes[t]:
            fade(traces, decay, FADED)
        else:
            traces.size[0] = 0


@kernel
def _add_residuals(rows: Rows, states: Codes, errors: Floats, units: Codes, first_unit: int, sums: Floats) -> None:
    first = 0
    while first < len(states):
        group, t = sums[(first_unit + units[first]) % len(sums)], first
        while t < len(states) and units[t] == units[first]:
            anticipate(rows, states, t)
            add(rows, states[t], group, errors[t])
            t += 1
        first = t


@kernel
def _norms(rows: Rows, influence: Floats, first: int, stop: int, norms: Floats) -> None:
    parts = np.empty(influence.shape[1])
    for state in range(first, stop):
        for group in range(len(parts)):
            parts[group] = 0
        for k in range(*span(rows.offsets, state)):
            feature, amount = rows.features[k], rows.amounts[k]
            for group in range(len(parts)):
                parts[group] += amount * influence[feature, group]
        total = 0.0
        for group in range(len(parts)):
            total += parts[group] ** 2
        norms[state] = np.sqrt(total)
