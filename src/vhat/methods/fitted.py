"""Fitted value evaluation: any regressor, trained again and again on λ-returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.errors import InputError, count, fraction, plural
from vhat.features.columns import as_they_are
from vhat.features.regression import Trainer, require_regressor
from vhat.inference.continuous_actions import fitted_to_numbers
from vhat.inference.fit import Fit
from vhat.inference.rounds import Rounds
from vhat.inference.stepwise.run import diverged
from vhat.inference.task import Task
from vhat.methods.method import NO_AVERAGE, Predictor, Use
from vhat.runtime.kernels import Flags, Floats
from vhat.targets.windows import Windows

_ALL_AT_ONCE = "A regressor learns from all steps at once, so the work cannot be shared out. Use BatchTD with features."


@dataclass(frozen=True)
class Fitted(Predictor):
    """A fresh copy of `regressor`, which has `fit` and `predict`, learns values from observations or their features.

    For action values, or for another policy, it also gets the action, one-hot, and its targets are Retrace's.
    Continuous actions go in as numbers, as in fitted Q evaluation.
    `"trees"` is scikit-learn's gradient-boosted trees. Every fifth episode is held out, and rounds stop once
    neither the error nor the bias on those falls. With a horizon, there may be a round for each step of it.
    """

    regressor: Any = "trees"
    lam: float = 0.95
    rounds: int = 100

    needs_discrete_states = False
    streams = False
    takes_continuous_actions = True

    def __post_init__(self) -> None:
        fraction("lam", self.lam)
        count("rounds", self.rounds, most=10_000)
        require_regressor(self.regressor)

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {Use.EXECUTOR: _ALL_AT_ONCE, Use.AVERAGE: NO_AVERAGE}

    @property
    def is_batch(self) -> bool:
        return False

    def estimate(self, task: Task) -> Fit:
        if task.chosen_actions is not None:
            fit = fitted_to_numbers(task, self.regressor, self.rounds, self)
            return self.noting_unused(
                fit, ["lam"], "continuous actions have no ratios, so targets look one step ahead."
            )
        log, policies = task.log, task.policies
        trainer = Trainer(self.regressor, task.features or as_they_are(log.states), log.states)
        # Another policy's values need a value for each action. The episodes' own follow from those of the states.
        rounds = Rounds(task.asking(replace(task.question, of="actions" if policies else "states")), trainer)
        returns, note = (_within_horizon(rounds), "") if task.question.horizon else self._until_settled(rounds)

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

    def _until_settled(self, rounds: Rounds) -> tuple[Floats, str]:
        """Each step's return under the last values, and a note on how well those predict."""
        found = rounds.until_settled(self.lam, self.rounds, _held_out(rounds.task.log))
        if found.has_diverged:
            raise diverged(self, rounds.task.policies is not None)
        stop = "which was the limit" if found.rounds == self.rounds else "when that stopped falling"
        after = plural(found.rounds, "round")
        return found.returns, f"The error on held-out returns was {found.error:.4g} after {after}, {stop}."


def _within_horizon(rounds: Rounds) -> Floats:
    """Each step's return. One round does, unless cuts or another policy call for backward induction."""
    horizon, is_other_policy = rounds.task.question.horizon or 0, rounds.task.policies is not None
    windows, everything = Windows.of(rounds.steps, horizon), np.ones(len(rounds.steps.cells), bool)
    rests = np.zeros(len(windows.left))
    most_left = horizon if is_other_policy else int(windows.left.max(initial=0))
    for left, values in enumerate(rounds.backwards(most_left, everything), 1):
        rests[windows.left >= left] = values[windows.stops[windows.left >= left]]
    if not is_other_policy:
        rounds.train(windows.completed(rests), everything)
    return windows.completed(rests)


def _held_out(log: Episodes) -> Flags:
    """Every fifth episode or, with few episodes, stretches of them."""
    held = (log.numbers if len(log) >= 5 else np.arange(log.steps) * 10 // log.steps) % 5 == 4
    if held.all() or not held.any():
        raise InputError("There are too few steps to hold some out. Give more episodes.")
    return held
