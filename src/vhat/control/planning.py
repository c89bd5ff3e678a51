"""The optimal values of a known model.

No one solver wins. Where states mix fast, modified policy iteration with span bounds needs a few sweeps.
On a grid, values must travel, and in-place sweeps in both directions carry them best. Where they then settle
slowly, a rough solve for the policy's values saves hundreds of sweeps. A small model, and a γ at or very near 1,
call for policy iteration with exact solves.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vhat.control import bellman
from vhat.control.bellman import Backups
from vhat.control.rough_values import rough_values
from vhat.control.undiscounted import safe_start
from vhat.data.model import Model
from vhat.errors import InputError
from vhat.numerics.graph import Sparse, leading_to
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Flags, Floats, Integers

_SMALL = 1000
_MOST_PARTIAL_SWEEPS = 15
_SWEEPS_BETWEEN_BOUNDS = 16
_MOST_SETBACKS = 40
"""Rounds of rough solves that may fail to halve the bound, before exact solves take over."""


class Plan(NamedTuple):
    """Each state's optimal value, within `error`, and an action that earns it; NaN and −1 where there is none."""

    values: Floats
    policy: Integers
    q: Floats
    error: float


class Planner:
    def __init__(self, model: Model, gamma: float) -> None:
        self.model, self.gamma, self.backups = model, gamma, Backups.of(model, gamma)
        self.values = np.zeros(model.size)
        self.policy = np.where(model.terminal, -1, model.available.argmax(axis=1))
        self.error, self._has_ends = np.inf, bool(model.ends.any() or model.terminal.any())
        room = int(np.diff(self.backups.offsets).reshape(model.size, -1).max(axis=1).sum())
        self._chain = Backups(
            np.zeros(model.size + 1, np.uint32), np.empty(room, np.uint32), np.empty(room), np.empty((model.size, 1))
        )

    @cached_property
    def _without_loops(self) -> Backups:
        return Backups.of(self.model, self.gamma, without_loops=True)

    def solve(self, solver: str, tolerance: float) -> Plan:
        sweeps = {"auto": 50, "value-iteration": 5000, "policy-iteration": 1}[solver]
        if self.gamma == 1:
            self.policy, idle, hopeless = safe_start(self.model, self.backups)
            self._iterate_policies(sweeps)
            return self._plan(np.where(self.policy < 0, idle, self.policy), hopeless)
        if solver == "value-iteration":
            self._iterate_values(tolerance)
        elif solver == "auto" and self.model.size > _SMALL:
            self._iterate_partly(tolerance)
            if not self._within(tolerance):
                self._iterate_roughly(tolerance)
        if not self._within(tolerance):
            self._iterate_policies(sweeps)
        return self._plan(self.policy, np.zeros(self.model.size, bool))

    def _plan(self, policy: Integers, hopeless: Flags) -> Plan:
        q = np.empty(self.model.available.shape)
        bellman.action_values(self.backups, self.values, q)
        return Plan(np.where(hopeless, np.nan, self.values), policy, q, self.error)

    def _within(self, tolerance: float) -> bool:
        """Whether the error is as small as was asked, or as floating point allows."""
        scale = np.abs(self.values).max()
        return bool(self.error <= max(tolerance * min(scale, 1), 1e-14 * scale / (1 - self.gamma)))

    def _bounded_sweep(self) -> None:
        """A synchronous sweep, whose least and greatest change bound v* (MacQueen 1966)."""
        swept = np.empty_like(self.values)
        bellman.improve(self.backups, self.values, swept, self.policy, 0.0, False)
        changes, reach = swept - self.values, self.gamma / (1 - self.gamma)
        least, most = float(changes.min()), float(changes.max())
        if self._has_ends:  # The end is a state too, and never changes.
            self.values, self.error = swept, reach * max(most, -least)
        else:
            self.values, self.error = swept + reach * (least + most) / 2, reach * (most - least) / 2

    def _iterate_partly(self, tolerance: float) -> None:
        """Modified policy iteration, for as long as the bound falls fast."""
        errors, sweeps = [np.inf] * 2, 3
        self.policy = np.where(self.model.terminal, -1, self.backups.rewards.argmax(axis=1))
        while True:
            bellman.following(self.backups, self.policy, self._chain)
            self._evaluate_partly(sweeps, tolerance)
            self._bounded_sweep()
            if self._within(tolerance) or self.error > errors[-2] / 8:
                return
            errors.append(self.error)
            sweeps = min(sweeps + 3, _MOST_PARTIAL_SWEEPS)  # Fewer actions change in each round.

    def _evaluate_partly(self, sweeps: int, tolerance: float) -> None:
        """Synchronous sweeps under the policy. They stop early if the next bound may well be small enough.

        After the first, they work on the change alone. That needs only single precision, and so half the memory.
        """
        change = _swept(self._chain, self.values) - self.values
        scale = float(np.abs(change).max()) or 1.0
        first = step = (change / scale).astype(np.float32)
        weights = self._chain.weights[: self._chain.offsets[-1]].astype(np.float32)
        chain = Backups(self._chain.offsets, self._chain.states, weights, first[:, None])  # type: ignore[arg-type]
        for _ in range(sweeps - 1):
            before, step = step, _swept(chain, step)
            if scale * float(np.ptp(step - before)) < tolerance * (1 - self.gamma):
                break
        self.values = self.values + scale * step.astype(np.float64)

    def _lower_bound(self) -> Floats:
        """A start for in-place sweeps.

        From below, good news travels all the way in one; from above, bad news creeps.
        """
        worst = min(self.backups.rewards.max(axis=1)[~self.model.terminal].min(), 0) / (1 - self.gamma)
        return np.maximum(self.values - self.error, worst) * ~self.model.terminal

    def _settles(self, values: Floats, sweeps: int, tolerance: float) -> bool:
        """Sweep some values in place (Gauss–Seidel), and say whether they then fix v* to within the tolerance."""
        for sweep in range(sweeps):
            bellman.improve(self._without_loops, values, values, self.policy, 0.0, sweep % 2 == 1)
        self.values = values
        self._bounded_sweep()
        return self._within(tolerance)

    def _iterate_values(self, tolerance: float) -> None:
        below = self._lower_bound()
        while not self._settles(below, _SWEEPS_BETWEEN_BOUNDS, tolerance):
            pass

    def _iterate_roughly(self, tolerance: float) -> None:
        """Inexact policy iteration, with value iteration from below as a safeguard.

        While values are still travelling, a rough solve may overshoot and mislead the next policy. So whenever
        a round fails to halve the bound, value iteration gets more sweeps, and may finish first.
        """
        below, least_error, setbacks = self._lower_bound(), np.inf, 0
        values, sweeps = below.copy(), 2
        while setbacks < _MOST_SETBACKS and not self._settles(values, sweeps, tolerance):
            bellman.following(self._without_loops, self.policy, self._chain)
            if self.error <= least_error / 2:
                least_error, sweeps = self.error, 2
            else:
                setbacks, sweeps = setbacks + 1, sweeps + 2
                if self._settles(below, 2 * setbacks, tolerance):
                    return
            if (solved := rough_values(self._chain, values)) is None:
                return
            values = np.maximum(solved, below)

    def _iterate_policies(self, sweeps: int) -> None:
        """Policy iteration, with some sweeps after each solve.

        Only a strict gain changes an action. Without discounting, that keeps ties from closing a loop, so a
        loop that does close must gain for ever.
        """
        reach = 1 / (1 - self.gamma) if self.gamma < 1 else 1
        for attempt in range(10**9):
            self.values = Solver(self._transitions()).solve(self._chain.rewards[:, 0])
            margin = 1e-13 * (1 + attempt**2 / 100) * np.abs(self.values).max()
            swept = np.empty_like(self.values)
            if not bellman.improve(self.backups, self.values, swept, self.policy, margin, False):
                self.error = margin * reach
                return
            for sweep in range(sweeps - 1):
                before = swept.copy()
                bellman.improve(self.backups, swept, swept, self.policy, margin, sweep % 2 == 1)
                if np.abs(swept - before).max() <= margin:
                    break

    def _transitions(self) -> Sparse:
        from scipy import sparse

        chain, size = self._chain, self.model.size
        bellman.following(self.backups, self.policy, chain)
        used = chain.offsets[-1]
        matrix = sparse.csr_array(
            (chain.weights[:used], chain.states[:used].astype(np.int32), chain.offsets.astype(np.int32)), (size, size)
        )
        if self.gamma == 1 and not (leaves := leading_to(matrix, matrix.sum(axis=1) < 1 - 1e-13)).all():
            raise InputError(
                f"From the state {self.model.label(leaves.argmin())!r} a policy can gain rewards for ever, so with "
                "gamma = 1 there is no best one. Use a gamma below 1, or a horizon."
            )
        return matrix


def _swept(chain: Backups, values: NDArray[Any]) -> NDArray[Any]:
    result = np.empty_like(values)
    bellman.action_values(chain, values, result.reshape(-1, 1))
    return result


def backwards(model: Model, gamma: float, horizon: int) -> tuple[Plan, Integers]:
    """The plan with `horizon` steps left, and the best action for each number of steps left, from 1 up."""
    backups, values, q = Backups.of(model, gamma), np.zeros(model.size), np.empty(model.available.shape)
    actions = np.empty((horizon, model.size), np.int64)
    for left in range(horizon):
        bellman.action_values(backups, values, q)
        actions[left] = np.where(model.terminal, -1, q.argmax(axis=1))
        values = np.where(model.terminal, 0, q.max(axis=1))
    return Plan(values, actions[-1], q, 0.0), actions
