"""Fitted value evaluation: any regressor, trained again and again on λ-returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vhat.errors import InputError, count, fraction, plural
from vhat.features.encoder import Encoder
from vhat.features.kinds import Unchanged
from vhat.features.regression import Regression, Trainer, require_regressor
from vhat.inference.fit import Fit
from vhat.inference.linear.basis import mixtures
from vhat.inference.stepwise.run import diverged, divergence_limit
from vhat.inference.task import Task
from vhat.methods.method import Predictor, Use
from vhat.runtime.kernels import Flags, Floats
from vhat.targets.returns import lambda_errors, lambda_returns
from vhat.targets.windows import Windows

_ALL_AT_ONCE = "A regressor learns from all steps at once, so the work cannot be shared out. Use BatchTD with features."


@dataclass(frozen=True)
class Fitted(Predictor):
    """A fresh copy of `regressor`, which has `fit` and `predict`, learns values from observations or their features.

    For action values, or for another policy, it also gets the action, one-hot, and its targets are Retrace's.
    `"trees"` is scikit-learn's gradient-boosted trees. Every fifth episode is held out, and rounds stop once
    neither the error nor the bias on those falls. With a horizon, there may be a round for each step of it.
    """

    regressor: Any = "trees"
    lam: float = 0.95
    rounds: int = 100

    needs_discrete_states = False
    streams = False

    def __post_init__(self) -> None:
        fraction("lam", self.lam)
        count("rounds", self.rounds, most=10_000)
        require_regressor(self.regressor)

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {Use.EXECUTOR: _ALL_AT_ONCE}

    @property
    def is_batch(self) -> bool:
        return False

    def estimate(self, task: Task) -> Fit:
        log, policies = task.log, task.policies
        encoder = task.features or Encoder.of(Unchanged(), log.states)
        trainer = Trainer(self.regressor, encoder, log.states)
        # Another policy's values need a value for each action. The episodes' own follow from those of the states.
        rounds = _Rounds(task.asking(replace(task.question, of="actions" if policies else "states")), trainer)
        returns, note = rounds.within_horizon() if task.question.horizon else rounds.until_settled(self)

        function, values = rounds.function, rounds.values[: rounds.task.cells.learned]
        firsts = returns[log.start_steps]
        if policies:
            of_states = (values.reshape(policies.target.shape) * policies.target).sum(axis=1)
            firsts = of_states[log.state_codes[log.start_steps]]
            if not task.cells.width:
                function, values = trainer.trained(log.state_codes, of_states[log.state_codes], 0)
        elif task.cells.width:
            function, values = trainer.trained(log.pair_codes(), returns, task.cells.width)

        visits = np.bincount(task.steps(log).cells, minlength=task.cells.learned)
        start = float(firsts.sum() / max(len(firsts), 1))
        fit = Fit.without_intervals(task.counts, values, start, visits, function=function, covers_unvisited=True)
        if task.question.horizon:
            return self.noting_unused(fit, ["lam", "rounds"], "the horizon sets the targets and the rounds.")
        return fit.noting(note)


class _Rounds:
    """The `function` that the regressor has learned so far, and the `values` that it gives all cells."""

    function: Regression

    def __init__(self, task: Task, trainer: Trainer) -> None:
        self.task, self._trainer, self._steps = task, trainer, task.steps(task.log)
        self._mixtures = mixtures(task, task.policies.target if task.policies else None)
        self.values = np.zeros(task.cells.end + 1)

    def until_settled(self, method: Fitted) -> tuple[Floats, str]:
        """Each step's return under the last values, and a note on how well those predict."""
        steps, held = self._steps, self._held_out()
        if self.task.policies:
            steps = steps._replace(continues=np.minimum(steps.continues, 1))  # Retrace's clipped ratios.
        last_error = last_bias = np.inf
        for done in range(method.rounds + 1):
            own, errors = self.values[steps.cells], lambda_errors(steps, self.values, 1.0)
            error, bias = float(np.sqrt(np.mean(errors[held] ** 2))), abs(float(errors[held].mean()))
            still_falls = error < 0.995 * last_error or 0.02 * error < bias < 0.999 * last_bias
            if done == method.rounds or (done > 1 and not still_falls):
                break
            self._train(own + (lambda_errors(steps, self.values, method.lam) if done else errors), ~held)
            if not np.abs(self.values).max() <= divergence_limit(self.task, 0):
                raise diverged(method, self.task.policies is not None)
            last_error, last_bias = error, bias
        stop = "which was the limit" if done == method.rounds else "when that stopped falling"
        return own + errors, f"The error on held-out returns was {error:.4g} after {plural(done, 'round')}, {stop}."

    def within_horizon(self) -> tuple[Floats, str]:
        """Each step's return. One round does, unless cuts or another policy call for backward induction."""
        steps, horizon = self._steps, self.task.question.horizon or 0
        windows, everything = Windows.of(steps, horizon), np.ones(len(steps.cells), bool)
        rests = np.zeros(len(windows.left))
        for left in range(1, horizon + 1 if self.task.policies else int(windows.left.max(initial=0)) + 1):
            before = self.values
            self._train(lambda_returns(steps._replace(continues=everything), before, 0.0), everything)
            rests[windows.left >= left] = self.values[windows.stops[windows.left >= left]]
            if np.allclose(self.values, before, rtol=1e-9, atol=0):
                break
        if not self.task.policies:
            self._train(windows.completed(rests), everything)
        return windows.completed(rests), ""

    def _train(self, targets: Floats, used: Flags) -> None:
        self.function, learned = self._trainer.trained(self._steps.cells[used], targets[used], self.task.cells.width)
        self.values = np.concatenate([learned, self._mixtures @ learned, [0]])

    def _held_out(self) -> Flags:
        """Every fifth episode or, with few episodes, stretches of them."""
        log = self.task.log
        held = (log.numbers if len(log) >= 5 else np.arange(log.steps) * 10 // log.steps) % 5 == 4
        if held.all() or not held.any():
            raise InputError("There are too few steps to hold some out. Give more episodes.")
        return held
