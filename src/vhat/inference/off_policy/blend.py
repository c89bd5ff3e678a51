"""`Auto` with a target policy: the fitted model as far as it holds, and else the doubly robust estimate."""

from dataclasses import replace

import numpy as np

from vhat.inference.fit import Fit
from vhat.inference.off_policy.doubly_robust import doubly_robust
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.fitted_q import fitted_q
from vhat.inference.off_policy.gaps import allowing_for_gaps
from vhat.inference.off_policy.weights import Weighted
from vhat.results.estimate import MarkovTest
from vhat.runtime.kernels import Flags, Floats

_LEAST_SAMPLE, _MOST_SHORTFALL = 30, 0.1
"""What the weights of a cell must show for the doubly robust interval to be trusted."""
_NEGLIGIBLE = 0.002
"""A chance of meeting a guess that is too small to bias the fitted model."""


def blended(fitted: FittedModel) -> Fit:
    """The fit, with a verdict on what was done and why."""
    from scipy.special import chdtrc

    known_markov, plain = fitted.policies.experience.known_markov, fitted_q(fitted)
    unseen = fitted.exposure_by_cell(fitted.missing)
    model, safe = allowing_for_gaps(plain, fitted, unseen), known_markov & (unseen < _NEGLIGIBLE)
    if safe[plain.visits > 0].all():
        verdict = "The model hides nothing and the log covers the policy, so Auto used fitted Q evaluation."
        return replace(model, verdict=verdict)

    weights = Weighted.of_rewards(fitted.policies)
    usable = weights.sample_size >= np.clip(weights.visits / 2, 5, _LEAST_SAMPLE)
    usable &= (weights.shortfall() < _MOST_SHORTFALL) & ~safe
    robust = doubly_robust(fitted, weights, usable)
    # The weighted errors cannot reveal an action that is too rare to have turned up.
    robust = allowing_for_gaps(robust, fitted, np.minimum(unseen, 1 / np.maximum(weights.sample_size, 1)))
    # Where the model makes no error at all on other episodes, the errors have no spread to give an interval.
    robust = robust.with_intervals_of(
        replace(model, influence=robust.influence), usable & ~np.isfinite(robust.high - robust.low)
    )

    squared_z, toward = _shares(plain, robust, weights, unseen, usable)
    values = np.where(toward > 0, (1 - toward) * np.nan_to_num(plain.values) + toward * robust.values, plain.values)
    trusted = (toward > 0) | usable
    stretched = robust.moved_to(values, 2 * np.sqrt(plain.variance) * (1 - toward))
    free = None if known_markov else robust.start
    fit = replace(model.with_intervals_of(stretched, trusted), values=values, model_free=free)

    if not trusted[-1]:
        reason = "add nothing" if safe[-1] else "are too uneven to be of use"
        verdict = f"The importance weights {reason}, so Auto used fitted Q evaluation."
        if free:
            verdict += (
                " That rests on the Markov assumption, which these data cannot check; "
                f"without it, the start is {free.describe(fitted.question.level)}."
            )
        return replace(fit, verdict=verdict)
    p_value = float(chdtrc(1, squared_z[-1]))
    finding = "agree" if p_value >= 0.05 else "disagree"
    verdict = (
        f"The fitted model and the importance weights {finding} (p = {p_value:.2g}), so Auto used "
        f"{toward[-1]:.0%} doubly robust and {1 - toward[-1]:.0%} fitted Q evaluation."
    )
    if free:
        verdict += " The start's interval does not rest on the Markov assumption."
    return replace(fit, verdict=verdict, markov=MarkovTest(p_value, float(toward[-1]), (), 1) if free else None)


def _shares(plain: Fit, robust: Fit, weights: Weighted, unseen: Floats, usable: Flags) -> tuple[Floats, Floats]:
    """Each cell's squared gap between the two estimates over its variance, and the doubly robust one's share."""
    gap = np.where(usable | (np.arange(len(usable)) == len(usable) - 1), robust.values - plain.values, 0)
    returns = weights.moments
    spread = returns.squared_residuals(returns.means()) / np.maximum(returns.squared_weights, 1e-300)
    # A gap far below the noise in an average of returns is of no account.
    rounding = 1e-3 * spread / np.maximum(weights.visits, 1) + plain.counts.rounding(plain.values) ** 2
    rounding += 1e-300
    noise = np.maximum(np.abs(robust.variance - plain.variance), robust.variance / 4) + rounding
    # Errors that are rare and large leave the variance too small, which the interval has allowed for.
    margin = np.where(gap > 0, robust.values - robust.low, robust.high - robust.values)
    noise = np.where(usable, np.fmax(noise, np.minimum(margin, 1e100) ** 2 / 4 - robust.variance), noise)
    squared_z = np.nan_to_num(gap) ** 2 / noise

    # Moving costs more, the noisier the doubly robust estimate is. Uneven weights also understate that noise.
    hurdle = 2 + 2 * np.log(np.clip(robust.variance / (plain.variance + rounding), 1, 100))
    shown = 1 - hurdle / np.maximum(squared_z, hurdle)
    beyond_doubt = (squared_z > 16) & ((plain.values < robust.low) | (plain.values > robust.high))
    shown = np.where(usable, shown, beyond_doubt)
    # Where the model rests on guesses, some bias is to be expected even before it shows.
    bias = (unseen / 8) ** 2 * spread * usable * (unseen > _NEGLIGIBLE)
    return squared_z, np.where(usable & np.isnan(plain.values), 1, np.maximum(shown, bias / (bias + noise)))
