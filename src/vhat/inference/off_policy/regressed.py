"""The doubly robust estimate for any observation: a regressor's action values take the place of the counts.

A poor model would add noise, so its guesses are scaled by the share that leaves the least, as for any control variate.
At a share of 0, the estimate is weighted per-decision importance sampling.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vhat.errors import InputError
from vhat.features.columns import as_they_are
from vhat.features.regression import Trainer
from vhat.features.ridge import RidgeTrainer
from vhat.inference.fit import Fit
from vhat.inference.off_policy.doubly_robust import Robust, doubly_robust, guesses_of
from vhat.inference.off_policy.gaps import sure_range
from vhat.inference.off_policy.pair_counts import folds_of
from vhat.inference.off_policy.per_decision import Guesses, per_decision
from vhat.inference.rounds import Rounds, Trains
from vhat.inference.task import Task
from vhat.runtime.kernels import Flags, Floats
from vhat.runtime.threads import one_blas_thread

_LAM, _MOST_ROUNDS = 0.95, 50
_MOST_GUESSES = 20_000_000
"""Within a horizon, the guesses for many steps to go share one table beyond this size."""
_MOST_BEYOND = 0.01
"""If more of the value lies beyond the longest follow-up, the model is needed at its full scale."""


class Regressed(NamedTuple):
    """The doubly robust estimate, and the regressor's own value of the start if no episode keeps any weight."""

    robust: Robust
    direct: float | None


def regressed(tasks: Sequence[Task], regressor: Any = None) -> list[Regressed]:
    """For several target policies on one log. With no `regressor`, it is kernel ridge regression."""
    first, log = tasks[0], tasks[0].log
    halves = folds_of(log).astype(bool)
    if halves.all() or not halves.any():
        raise InputError("One half of the episodes must be scored by the other, and there are too few. Give more.")
    encoder, models = first.features or as_they_are(log.states), [task.fitted_model for task in tasks]
    with one_blas_thread():
        trainer = RidgeTrainer(encoder, log.states) if regressor is None else Trainer(regressor, encoder, log.states)
        q = [_cross_fitted(task, trainer, halves) for task in tasks]
    guesses = [guesses_of(model.policies, own) for model, own in zip(models, q, strict=True)]
    scaled, have_weight = zip(*_scaled(tasks, guesses), strict=True)
    found, _ = doubly_robust(models, scaled)
    answers = []
    for task, robust, own, has_weight in zip(tasks, found, q, have_weight, strict=True):
        policies = task.fitted_model.policies
        v = (own[-1] * policies.target).sum(axis=2)
        direct = np.clip(v.mean(axis=0) @ policies.logged.start_shares, *sure_range(policies))
        if not policies.is_start_only:
            with one_blas_thread():
                values = own[-1].reshape(2, -1) if task.cells.width else v
                robust = robust._replace(fit=_with_function(robust.fit, task, trainer, values.mean(axis=0)))
        answers.append(Regressed(robust, None if has_weight else float(direct)))
    return answers


def _cross_fitted(task: Task, trainer: Trains, halves: Flags) -> Floats:
    """Action values as [steps left, half, state, action], where each half's were learned from the other."""
    task, horizon = task.asking(replace(task.question, of="actions")), task.question.horizon
    pairs, rewards, found = task.cells.learned, task.fitted_model.logged.rewards, []
    looks_ahead = task.question.gamma > 0 and (task.counts.cut or task.counts.steps > task.counts.episodes)
    for held in (~halves, halves):
        rounds, levels = Rounds(task, trainer, _bounds(task)), list[Floats]()
        if horizon or not looks_ahead:
            for left, values in enumerate(rounds.backwards(horizon if horizon and looks_ahead else 1, ~held), 1):
                values.clip(left * min(rewards.least, 0), left * max(rewards.most, 0), out=values)
                del levels[max(_MOST_GUESSES // (2 * pairs) - 1, 0) :]  # The last level serves for all later ones.
                levels.append(values[:pairs])
        else:
            rounds.until_settled(_LAM, _MOST_ROUNDS, held)
            levels.append(rounds.values[:pairs])
        found.append(levels)
    q = [[each[min(left, len(each) - 1)] for each in found] for left in range(max(map(len, found)))]
    return np.reshape(q, (len(q), 2, task.cells.states, -1))


def _bounds(task: Task) -> tuple[float, float]:
    """Bootstrapping can feed errors back without limit, so values are held to what an episode can earn."""
    gamma, rewards = task.question.gamma, task.fitted_model.logged.rewards
    longest = task.question.horizon or (np.inf if task.counts.cut else int(task.log.lengths.max()))
    steps = min(longest, 1 / (1 - gamma)) if gamma < 1 else longest
    return steps * rewards.least if rewards.least < 0 else 0, steps * rewards.most if rewards.most > 0 else 0


def _scaled(tasks: Sequence[Task], guesses: Sequence[Guesses]) -> list[tuple[Guesses, bool]]:
    """For each target, its guesses at their best share, and whether any episode keeps weight to its end."""
    candidates = [replace(task.fitted_model.policies, is_start_only=True) for task in tasks]
    nothing = Guesses(*(0 * table[:1] for table in guesses[0]))
    found, _ = per_decision([*candidates, *candidates], [*guesses, *[nothing] * len(tasks)], follows_up=True)
    scaled = []
    for own, whole, plain in zip(guesses, found, found[len(tasks) :], strict=False):
        noise = plain.sums.start_influence
        removed = noise - whole.sums.start_influence
        share = np.clip(noise @ removed / (removed @ removed), 0, 1) if removed.any() else 1
        has_weight = bool(whole.sums.sample_size[-1] > 0)
        share = share if has_weight and whole.beyond[-1] <= _MOST_BEYOND else 1
        scaled.append((Guesses(*(share * table for table in own)), has_weight))
    return scaled


def _with_function(fit: Fit, task: Task, trainer: Trains, values: Floats) -> Fit:
    """The fit with a function for new observations. For continuous states, that function also gives the values."""
    log, width = task.log, task.cells.width
    cells = log.pair_codes() if width else log.state_codes
    if not task.fitted_model.logged.is_continuous:
        known = np.where(np.isnan(fit.values[:-1]), values, fit.values[:-1])
        return replace(fit, function=trainer.trained(cells, known[cells], width)[0])
    function, values = trainer.trained(cells, values[cells], width)
    visits = np.bincount(cells, minlength=len(values))
    plain = Fit.without_intervals(fit.counts, values, np.nan, visits, function=function, covers_unvisited=True)
    return replace(plain.with_start_of(fit), completes_cuts=fit.completes_cuts)
