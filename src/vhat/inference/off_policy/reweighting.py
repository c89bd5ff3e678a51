"""From reweighted returns to a `Fit`, for the methods that need no Markov assumption."""

from dataclasses import replace

import numpy as np

from vhat.inference.fit import Fit
from vhat.inference.intervals import Noise, Spread
from vhat.inference.off_policy.first_visits import WeightedSums
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.fitted_q import fitted_q
from vhat.inference.off_policy.policies import Policies
from vhat.inference.off_policy.weights import weighted_returns
from vhat.inference.sums import Moments
from vhat.runtime.kernels import Floats


def reweighted(policies: Policies, sums: WeightedSums, needs_weight: bool = False) -> Fit:
    """The fit whose values are these means. Its intervals cover chance alone.

    With `needs_weight`, a cell whose episodes all have the weight 0 has no value.
    """

    def averaged(moments: Moments, cells: slice) -> Fit:
        values, counts = moments.means(), policies.counts
        noise = Noise.of_table(Spread(values, moments, counts, policies.logged.units), None, counts)
        # Uneven weights leave the variance fewer degrees of freedom than there are visits.
        sample = np.maximum(sums.sample_size[cells], 2)
        is_fewer = sample < noise.freedom - 1
        variance = noise.variance * np.where(is_fewer, sample / (sample - 1), 1)
        noise = noise._replace(variance=variance, freedom=np.where(is_fewer, sample - 1, noise.freedom))
        return Fit.with_noise(counts, values, sums.visits[cells], noise, influence=sums.start_influence)

    start = averaged(sums.of_start, slice(-1, None))
    fit = averaged(sums.moments, slice(None)).with_start_of(start) if sums.moments else start.after(policies.cells)
    return replace(fit, values=np.where((sums.sample_size if needs_weight else sums.visits) > 0, fit.values, np.nan))


def with_doubt_about_cuts(fit: Fit, model: FittedModel) -> tuple[Fit, Floats | float]:
    """Where the fitted model completes cut episodes, that part is as uncertain as the model is where they stopped.

    Returns the fit, and the share of each value that comes from the model's guesses in this way.
    """
    policies = model.policies
    if not policies.counts.cut:
        return fit, 0.0

    def carried(by_state: Floats) -> Floats:
        sums = weighted_returns(policies, by_state[None], "whole", weighted=True, counts_rewards=False)
        return sums.moments.means() if sums.moments else np.append(np.zeros(policies.cells), sums.of_start.means())

    if policies.logged.is_continuous:  # No state repeats, so the model knows nothing of where an episode stopped.
        return fit, carried(np.ones(len(model.visits)))
    of_states = model
    if policies.question.of == "actions":
        of_states = FittedModel(replace(policies, question=replace(policies.question, of="states")), model.counts)
    fit = fit.with_doubt(carried(2 * np.sqrt(fitted_q(of_states).variance[:-1])))
    return fit, carried(model.exposure(model.missing))
