"""Fitted value iteration: a regressor is trained, again and again, on targets that come from its last values."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from vhat.inference.linear.basis import mixtures
from vhat.inference.stepwise.run import divergence_limit
from vhat.inference.task import Task
from vhat.runtime.kernels import Codes, Flags, Floats
from vhat.targets.returns import lambda_errors, lambda_returns

_MOVING = 0.005
"""Values have not settled while a round moves their mean by this share of their size."""


class Trains(Protocol):
    def trained(self, cells: Codes, targets: Floats, width: int) -> tuple[Any, Floats]:
        """See `Trainer.trained`."""


class Settled(NamedTuple):
    """Each step's return under the last values, the error on held-out returns, and the number of rounds."""

    returns: Floats
    error: float
    rounds: int
    has_diverged: bool = False


class Rounds:
    """The `function` learned so far, and the `values` that it gives all cells, held within `bounds`."""

    function: Any

    def __init__(self, task: Task, trainer: Trains, bounds: tuple[float, float] = (-np.inf, np.inf)) -> None:
        self.task, self._trainer, self.steps = task, trainer, task.steps(task.log)
        self._bounds = bounds
        self._mixtures = mixtures(task, task.policies.target if task.policies else None)
        self.values = np.zeros(task.cells.end + 1)

    def until_settled(self, lam: float, most_rounds: int, held: Flags) -> Settled:
        """Train on λ-returns until neither the error nor the bias falls on the steps that are `held` out.

        Clipped ratios cut another policy's returns short, so a round looks only a few steps further ahead.
        Its errors then stay level while its values are far from settled, and the rounds go on while those move.
        """
        steps, limit = self.steps, divergence_limit(self.task, 0)
        if self.task.policies:
            steps = steps._replace(continues=np.minimum(steps.continues, 1))  # Retrace's clipped ratios.
        last_error, last_bias, last_mean = np.inf, np.inf, 0.0
        for done in range(most_rounds + 1):
            own, errors = self.values[steps.cells], lambda_errors(steps, self.values, 1.0)
            error, bias = float(np.sqrt(np.mean(errors[held] ** 2))), abs(float(errors[held].mean()))
            still_falls = error < 0.995 * last_error or 0.02 * error < bias < 0.999 * last_bias
            moved = abs(own.mean() - last_mean) if self.task.policies else 0
            still_moves = moved > _MOVING * np.sqrt(np.mean(own**2))
            if done == most_rounds or (done > 1 and not (still_falls or still_moves)):
                break
            before = self.values
            self.train(own + (lambda_errors(steps, self.values, lam) if done else errors), ~held)
            if not np.abs(self.values).max() <= limit:
                self.values = before
                return Settled(own + errors, error, done, has_diverged=True)
            last_error, last_bias, last_mean = error, bias, own.mean()
        return Settled(own + errors, error, done)

    def backwards(self, most_steps: int, used: Flags) -> Iterator[Floats]:
        """The values with 1, 2, … steps to go, for as long as they change."""
        one_step = self.steps._replace(continues=np.ones(len(used), bool))
        for _ in range(most_steps):
            before = self.values
            self.train(lambda_returns(one_step, before, 0.0), used)
            yield self.values
            if np.allclose(self.values, before, rtol=1e-9, atol=0):
                break

    def train(self, targets: Floats, used: Flags) -> None:
        """One round: fit the targets of the steps that are `used`."""
        self.function, learned = self._trainer.trained(self.steps.cells[used], targets[used], self.task.cells.width)
        learned = learned.clip(*self._bounds)
        self.values = np.concatenate([learned, self._mixtures @ learned, [0]])
