"""From reweighted returns to a `Fit`, for the methods that need no Markov assumption but at cuts."""

from dataclasses import replace

import numpy as np

from vhat.inference import units
from vhat.inference.fit import Fit
from vhat.inference.intervals import Noise, Spread
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.fitted_q import fitted_q
from vhat.inference.off_policy.gaps import allowing_for_gaps
from vhat.inference.off_policy.weights import Weighted
from vhat.inference.passes import groups_for
from vhat.inference.sums import Moments
from vhat.runtime.kernels import Floats


def reweighted(
    model: FittedModel, moments: Moments, weights: Weighted, start_influence: Floats, needs_weight: bool = False
) -> Fit:
    """The fit whose values are these means. `start_influence` has each starting episode's part in the start's error.

    With `needs_weight`, a cell whose episodes all have the weight 0 has no value.
    """
    policies, values = model.policies, moments.means()
    log, counts = policies.log, policies.counts
    noise = Noise.of_table(Spread(values, moments, counts, units.count(log)), None, counts)
    groups = groups_for(units.count(log), len(values))
    by_group = np.bincount(units.of_episodes(log)[log.starters] % groups, start_influence, groups).astype(np.float64)
    fit = Fit.with_noise(counts, values, weights.visits, noise, influence=by_group)
    fit = replace(fit, values=np.where((weights.sample_size if needs_weight else moments.weight) > 0, values, np.nan))
    return _with_doubt_about_cuts(fit, model, weights.shortfall())


def _with_doubt_about_cuts(fit: Fit, model: FittedModel, unseen: Floats) -> Fit:
    """The fitted model completes cut episodes, so that part is as uncertain as the model is where they stopped."""
    policies = model.policies
    if not policies.counts.cut:
        return allowing_for_gaps(fit, model, unseen)
    of_states = model
    if policies.question.of == "actions":
        of_states = FittedModel(replace(policies, question=replace(policies.question, of="states")), model.counts)

    def carried(by_state: Floats) -> Floats:
        return Weighted(policies, by_state[None], "whole", weighted=True, counts_rewards=False).moments.means()

    fit = fit.with_doubt(carried(2 * np.sqrt(fitted_q(of_states).variance[:-1])))
    return allowing_for_gaps(fit, model, np.maximum(unseen, carried(model.exposure(model.missing))))
