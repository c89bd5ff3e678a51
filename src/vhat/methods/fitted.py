"""Fitted value evaluation: any regressor, trained again and again on λ-returns."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.approximation.method import Approximator
from vhat.approximation.task import Task, diverged
from vhat.errors import InputError, count, fraction, plural
from vhat.features.basis import Encoder
from vhat.features.kinds import Unchanged
from vhat.results.estimate import Estimate, Interval
from vhat.returns import retrace
from vhat.runtime.kernels import Floats


@dataclass(frozen=True)
class Fitted(Approximator):
    """A copy of `regressor`, which has `fit` and `predict`, learns values from the observations or their features.

    For action values, or for another policy, it also gets the action, one-hot, and its targets are Retrace's.
    `"trees"` is scikit-learn's gradient-boosted trees. Every fifth episode is held out, and rounds stop once
    neither the error nor the bias on those falls.
    """

    regressor: Any = "trees"
    lam: float = 0.95
    rounds: int = 100

    def __post_init__(self) -> None:
        fraction("lam", self.lam)
        count("rounds", self.rounds, most=10_000)
        is_one = (
            hasattr(self.regressor, "fit")
            and hasattr(self.regressor, "predict")
            and not isinstance(self.regressor, type)
        )
        if not is_one and not (isinstance(self.regressor, str) and self.regressor == "trees"):
            raise InputError(f'regressor must be "trees" or an object with fit and predict, not {self.regressor!r}.')

    def fit(self, task: Task, features: Any) -> Estimate:
        log, study, gamma = task.log, task.study, task.question.gamma
        encoder = Encoder.of(Unchanged() if features is None else features, log.states)
        points, width = encoder(log.states), len(log.actions or ()) if study or task.census.actions else 0
        taken = log.action_codes if width and log.action_codes is not None else np.zeros(log.steps, np.uint32)
        inputs = _with_actions(points[log.state_codes], taken, width)
        # With few episodes, stretches of them are held out.
        held = (log.numbers if len(log) >= 5 else np.arange(log.steps) * 10 // log.steps) % 5 == 4
        if held.all() or not held.any():
            raise InputError("There are too few steps to hold some out. Give more episodes.")
        lasts, following = log.offsets[1:] - 1, np.maximum(log.next_codes(), 0)
        flags = np.zeros((2, log.steps), bool)
        flags[0, lasts], flags[1, lasts] = log.ended, True

        values, q, history = np.zeros(len(log.states)), np.zeros((len(log.states), max(width, 1))), [(np.inf, np.inf)]
        for done in range(self.rounds + 1):
            own = q[log.state_codes, taken]
            next_values = values[following]
            if width and not study:  # The log's own next action, where there is one.
                next_values = np.where(flags[1], next_values, np.roll(own, -1))
            arrays = log.rewards, own, next_values, flags[0], flags[1]
            returns = retrace(*arrays, ratios=task.ratios(log), gamma=gamma)
            errors = (returns - own)[held]
            history.append((float(np.sqrt(np.mean(errors**2))), abs(float(errors.mean()))))
            (error, bias), (last_error, last_bias) = history[-1], history[-2]
            if done == self.rounds or (
                done > 1 and error >= 0.995 * last_error and not 0.02 * error < bias < 0.999 * last_bias
            ):
                break
            targets = retrace(*arrays, ratios=task.ratios(log), gamma=gamma, lam=self.lam if done else 1.0)
            regressor = self._fresh()
            regressor.fit(inputs[~held], targets[~held])
            function = Regression(encoder, regressor, width)
            q = function.at(points).reshape(q.shape)
            values = (q * (study.target if study else np.bincount(taken, minlength=width) / log.steps)).sum(axis=1)
            if not np.abs(q).max() <= task.limit(0):
                raise diverged(self, study is not None)

        start = Interval(
            float((values[task.firsts] if study else returns[log.start_steps]).sum() / max(len(task.firsts), 1))
        )
        estimate = task.estimate("Fitted", q if task.census.actions else values, np.nan, start, function)
        stop = "which was the limit" if done == self.rounds else "when that stopped falling"
        return estimate.noting(f"The error on held-out returns was {error:.4g} after {plural(done, 'round')}, {stop}.")

    def _fresh(self) -> Any:
        if self.regressor != "trees":
            return deepcopy(self.regressor)
        try:
            from sklearn.ensemble import HistGradientBoostingRegressor
        except ImportError:
            raise InputError(
                'The default regressor needs scikit-learn. In a clone of vhat, run: pip install ".[trees]"'
            ) from None
        return HistGradientBoostingRegressor(random_state=0)


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted regressor as a function of the observation: its value or, with a `width`, one for each action."""

    encoder: Encoder
    regressor: Any
    width: int

    def at(self, points: Any) -> Floats:
        if not self.width:
            return np.ravel(self.regressor.predict(points))
        each = (_with_actions(points, np.full(points.shape[0], action), self.width) for action in range(self.width))
        return np.column_stack([self.regressor.predict(inputs) for inputs in each])

    def __call__(self, observations: Any) -> Any:
        batch, one = self.encoder.batch(observations)
        values = self.at(self.encoder(batch))
        return values[0] if one else values


def _with_actions(points: Any, actions: Any, width: int) -> Any:
    from scipy import sparse

    if not width:
        return points
    parts = [points, np.eye(width)[actions]]
    return sparse.hstack(parts, format="csr") if sparse.issparse(points) else np.hstack(parts)
