"""The weighted doubly robust estimate, with cross-fitting (Thomas and Brunskill 2016)."""

import numpy as np

from vhat.data.episodes import Episodes
from vhat.inference.fit import Fit
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.pair_counts import folds_of
from vhat.inference.off_policy.per_decision import Guesses, per_decision
from vhat.inference.off_policy.reweighting import reweighted
from vhat.inference.off_policy.weights import FirstVisits, Weighted, at_stops
from vhat.runtime.kernels import Codes, Flags, Floats


def doubly_robust(model: FittedModel, weights: Weighted | None = None, wanted: Flags | None = None) -> Fit:
    """The estimate for the `wanted` cells and the start. Each half of the episodes gets the other half's model."""
    policies, size = model.policies, len(model.visits)
    halves = [FittedModel(policies, counts) for counts in reversed(policies.folds)]
    levels = max(len(each.by_steps_left) for each in (model, *halves))
    q = np.array([[_action_values(half, left) for half in halves] for left in range(levels)])
    v = (q * policies.target).sum(axis=3)  # Like q, with the steps left after its own step.
    after = np.concatenate([0 * v[:1], v[:-1]]) if policies.question.horizon else v
    stops = at_stops(policies, model.by_steps_left)[np.minimum(np.arange(levels), len(model.by_steps_left) - 1)]

    def places(chunk: Episodes) -> tuple[Codes, Codes]:
        folds = folds_of(chunk)
        following = np.roll(chunk.state_codes + folds * np.uint32(size), -1)
        following[chunk.offsets[1:] - 1] = 2 * size + np.where(chunk.ended, stops.shape[1] - 1, chunk.stops)
        return chunk.pair_codes() + folds * np.uint32(q[0, 0].size), following

    def baseline(chunk: Episodes, visits: FirstVisits) -> Floats:
        folds, first = folds_of(chunk).take(visits.steps), min((policies.question.horizon or 1) - 1, levels - 1)
        if visits.from_own:
            return v[first, folds, chunk.state_codes.take(visits.steps)]
        return q[first].reshape(2, -1)[folds, visits.cells]

    guesses = Guesses(q.reshape(levels, -1), np.hstack([after.reshape(levels, -1), stops]), places)
    moments, parts = per_decision(policies, guesses, baseline, wanted)
    weights = weights or Weighted.of_rewards(policies)
    return reweighted(model, moments, weights, (parts - moments.means()[-1]) / max(len(parts), 1))


def _action_values(model: FittedModel, left: int) -> Floats:
    """With some steps left after the action's own."""
    values, most = model.by_steps_left, len(model.by_steps_left) - 1
    return model.backed_up(values[min(left, most)], values[min(left + 1, most)])
