"""Fitted Q evaluation (Le, Voloshin and Yue 2019) where actions are numbers, such as doses or torques."""

from typing import Any, NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.errors import plural
from vhat.features.columns import as_they_are
from vhat.features.regression import Trainer
from vhat.features.ridge import RidgeTrainer
from vhat.inference.fit import Fit
from vhat.inference.stepwise.run import diverged, divergence_limit
from vhat.inference.task import Task
from vhat.results.diagnostics import Support
from vhat.runtime.kernels import Floats
from vhat.runtime.threads import one_blas_thread

_SETTLED = 0.002
"""Rounds stop once all later ones together would move the mean value by about this share of the values' size."""


class _Iterated(NamedTuple):
    """The value of the target's action at each step, and then at each cut."""

    values: Floats
    rounds: int
    has_settled: bool


def fitted_to_numbers(task: Task, regressor: Any, most_rounds: int, method: object) -> Fit:
    """The regressor gets each state's features, and the action's numbers after them."""
    log, chosen = task.log, task.chosen_actions
    assert chosen is not None
    assert log.actions is not None
    encoder = task.features or as_they_are(log.states)
    trainer, taken = Trainer(regressor, encoder, log.states), log.actions.numbers[log.action_codes]
    found = _iterated(task, trainer, taken, chosen, most_rounds)
    if not np.abs(found.values).max() <= divergence_limit(task, 0):
        raise diverged(method, True)

    function, values = trainer.trained(log.state_codes, found.values[: log.steps], 0)
    firsts, visits = found.values[log.start_steps], np.bincount(log.state_codes, minlength=len(values))
    start, support = float(firsts.sum() / max(len(firsts), 1)), _support(log, taken, chosen[: log.steps])
    fit = Fit.without_intervals(
        task.counts, values, start, visits, function=function, covers_unvisited=True, support=support
    )
    if found.has_settled:
        return fit
    return fit.noting(f"The values were still moving after {plural(found.rounds, 'round')}. Give Fitted more rounds.")


def _iterated(task: Task, trainer: Trainer, taken: Floats, chosen: Floats, most_rounds: int) -> _Iterated:
    log, horizon, cut = task.log, task.question.horizon, ~task.log.ended
    states, lasts = log.deciding_states(), log.last_steps
    following, discounts = np.arange(1, log.steps + 1), np.full(log.steps, task.question.gamma)
    following[lasts], discounts[lasts] = 0, discounts[lasts] * cut
    following[lasts[cut]] = log.steps + np.arange(cut.sum())

    # Each round looks one step further ahead, so starting from what an average step leads to saves many.
    ending = max(1 - float(discounts.mean()), 1 / log.steps)
    values = np.full(len(states), 0.0 if horizon else log.rewards.mean() / ending)
    least_rounds = min(int(log.lengths.max()), 1 / ending)
    for done in range(1, (horizon or most_rounds) + 1):
        q = trainer.trained_with_actions(log.state_codes, taken, log.rewards + discounts * values[following])
        before, values = values, q(states, chosen)
        to_come = abs(float((values - before).mean())) * (horizon - done if horizon else 1 / ending - 1)
        if done == horizon or (done >= least_rounds and to_come <= _SETTLED * np.sqrt(np.mean(values**2))):
            return _Iterated(values, done, True)
    return _Iterated(values, done, False)


def _support(log: Episodes, taken: Floats, chosen: Floats) -> Support:
    """How far the target's actions lie from the behaviour's mean action in the same states, in its own spreads."""
    with one_blas_thread():
        trainer = RidgeTrainer(as_they_are(log.states), log.states)
        usual = np.column_stack([trainer.trained(log.state_codes, part, 0)[1][log.state_codes] for part in taken.T])
    spreads = np.maximum((taken - usual).std(axis=0), 1e-9 * np.maximum(np.abs(taken).max(axis=0), 1e-9))
    distance = np.sqrt(np.mean(((chosen - usual) / spreads) ** 2))
    is_outside = ((chosen < taken.min(axis=0)) | (chosen > taken.max(axis=0))).any(axis=1)
    return Support(np.nan, np.nan, np.nan, float(is_outside.mean()), distance=float(distance))
