"""`Auto` for another policy, in a table.

The interval is the doubly robust one, unless the states are known to be Markov. The value is that of fitted Q
evaluation, which has far less noise, unless the data speak against its model. The interval stretches to contain it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vhat.inference.fit import Fit
from vhat.inference.off_policy.doubly_robust import Robust, doubly_robust
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.fitted_q import fitted_qs, fitted_values
from vhat.inference.off_policy.fitted_start import fitted_starts
from vhat.inference.off_policy.gaps import allowing_for_gaps, shown_range
from vhat.inference.off_policy.history import HistoryTest
from vhat.inference.possible import CONTRADICTED
from vhat.results.diagnostics import MarkovTest
from vhat.runtime.kernels import Flags, Floats

_NEGLIGIBLE = 0.002
"""A chance of meeting a guess that is too small to bias the fitted model."""


def chosen(models: Sequence[FittedModel]) -> list[Fit]:
    """The fit for each target policy, with a verdict on what was done and why."""
    logged = models[0].logged
    if logged.is_markov:
        return _for_markov_states(models)
    has_history = logged.stops.steps > logged.stops.episodes
    tests = [HistoryTest.of(model) for model in models] if has_history else []
    found, scores = doubly_robust(models, also=tests)
    histories = [each.z for each in scores] or [0.0] * len(models)
    fits = [_for_any_states(*each) for each in zip(models, found, histories, strict=True)]
    if models[0].policies.is_start_only:
        return fits
    return [replace(fit, if_markov=plain.start) for fit, plain in zip(fits, fitted_q_with_gaps(models), strict=True)]


def fitted_q_with_gaps(models: Sequence[FittedModel]) -> list[Fit]:
    """Fitted Q evaluation, with room for what the log never showed."""
    quick = fitted_starts(models) if models[0].policies.is_start_only else [None] * len(models)
    others = [model for model, fit in zip(models, quick, strict=True) if fit is None]
    whole = iter(fitted_qs(others) if others else ())
    return [allowing_for_gaps(fit or next(whole), model) for fit, model in zip(quick, models, strict=True)]


def _for_markov_states(models: Sequence[FittedModel]) -> list[Fit]:
    """Fitted Q evaluation, with doubly robust estimates in the cells where the model rests on too many guesses."""
    verdict = "The states are known to be Markov, so Auto used fitted Q evaluation"
    fits = [replace(fit, verdict=f"{verdict}, which needs no weights.") for fit in fitted_q_with_gaps(models)]
    guessing = [i for i, model in enumerate(models) if model.exposure_by_cell(model.missing)[-1] > _NEGLIGIBLE]
    if guessing and not models[0].logged.counts_propensities:
        for i, robust in zip(guessing, doubly_robust([models[i] for i in guessing])[0], strict=True):
            fit, is_better = fits[i], _beats_the_guesses(robust, models[i])
            values = np.where(is_better, robust.fit.values, fit.values)
            is_narrower = robust.usable & (robust.fit.high - robust.fit.low < fit.high - fit.low)
            fits[i] = fit.with_intervals_of(robust.fit, is_narrower).moved_to(values)
            if is_better[-1] or is_narrower[-1]:
                fits[i] = replace(fits[i], verdict=f"{verdict}, and doubly robust estimates where the log is thin.")
    return [replace(fit, if_markov=fit.start) for fit in fits]


def _for_any_states(model: FittedModel, robust: Robust, history: float) -> Fit:
    """The doubly robust interval, around the model's value unless the data contradict it. `history` is a z-score."""
    from scipy.special import ndtr

    plain = fitted_values(model)
    p_values = 2 * ndtr(-_distances(plain, robust))
    p_value = min(2 * min(p_values[-1], 2 * float(ndtr(-history))), 1.0)
    is_contradicted = (p_value < CONTRADICTED) | (p_values < CONTRADICTED / len(p_values))
    is_confounded = robust.usable & model.logged.went_by_more_than_the_state
    takes_robust = is_contradicted | is_confounded | _beats_the_guesses(robust, model)
    values = np.where(takes_robust & ~np.isnan(robust.fit.values), robust.fit.values, plain)

    if is_contradicted[-1]:
        verdict = "The data contradict the Markov assumption, so Auto used the doubly robust estimate."
    elif is_confounded[-1]:
        verdict = "The behaviour went by more than the state, so Auto used the doubly robust estimate."
    elif takes_robust[-1]:
        verdict = "The log is too thin for a model of every action, so Auto used the doubly robust estimate."
    else:
        verdict = "Auto used fitted Q evaluation, with the doubly robust interval, which needs no Markov assumption."
    fit = robust.fit.moved_to(values)
    test = MarkovTest(p_value, float(takes_robust[-1]), (), 1)
    return replace(fit, verdict=verdict + on_weights(robust), markov=test, is_model_free=True)


def on_weights(robust: Robust) -> str:
    """A sentence for a verdict, if the start's weights are not usable."""
    return "" if robust.usable[-1] else " Few logged episodes are like the policy's own, so that interval is wide."


def _distances(plain: Floats, robust: Robust) -> Floats:
    """How many standard errors the model's values lie from the doubly robust ones, where the weights can tell."""
    from scipy.special import ndtri

    fit = robust.fit
    gaps = np.nan_to_num(plain - fit.values)
    margins = np.where(gaps > 0, fit.high - fit.values, fit.values - fit.low)
    by_chance = np.where(gaps > 0, robust.by_chance.high - fit.values, fit.values - robust.by_chance.low)
    errors = np.fmax(margins, by_chance) / ndtri((1 + fit.counts.question.level) / 2) + fit.counts.rounding(plain)
    return np.where(robust.usable & (errors > 0), np.abs(gaps) / np.where(errors > 0, errors, 1), 0)


def _beats_the_guesses(robust: Robust, model: FittedModel) -> Flags:
    """The cells in which the model's guesses leave more open than the whole doubly robust interval does."""
    least, most = shown_range(robust.fit, model)
    left_open = model.exposure_by_cell(model.missing) * (most - least)
    return robust.usable & (left_open > robust.fit.high - robust.fit.low)
