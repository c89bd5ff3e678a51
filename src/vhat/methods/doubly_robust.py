"""The weighted doubly robust estimate (Thomas and Brunskill 2016)."""

from dataclasses import dataclass

import numpy as np

from vhat.data.episodes import Episodes
from vhat.inference.off_policy.counts import folds_of
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.fitted_q import with_cut_doubt
from vhat.inference.off_policy.per_decision import per_decision
from vhat.inference.off_policy.weights import FirstVisits, Weighted
from vhat.numerics.arrays import gathered
from vhat.off_policy.answer import Answer
from vhat.off_policy.method import Reweighting, averaged
from vhat.runtime.kernels import Flags, Floats


@dataclass(frozen=True)
class DoublyRobust(Reweighting):
    """A fitted model's value, plus the importance-weighted sum of the errors that the model makes along the way.

    It is right if either the model or the propensities are. Each half of the episodes is scored with the model
    of the other half, since a model makes too few errors on its own data.
    """

    def answer(self, fitted: FittedModel) -> Answer:
        weights = Weighted(fitted.study, lambda chunk: chunk.rewards, "discounting-aware", weighted=True)
        return corrected(fitted, weights)


def corrected(fitted: FittedModel, weights: Weighted, wanted: Flags | None = None) -> Answer:
    """The estimate for the `wanted` cells and the start."""
    study, gamma = fitted.study, fitted.study.question.gamma
    q = np.stack([FittedModel(study, counts).action_values for counts in reversed(study.folds)])
    v = (q * study.target).sum(axis=2)
    states, pairs, at_stops = v.shape[1], q[0].size, study.log.with_onward(fitted.values)

    def errors(chunk: Episodes) -> Floats:
        folds = folds_of(chunk)
        following = np.append(gathered(v.ravel(), chunk.state_codes + folds * np.uint32(states))[1:], 0)
        following[chunk.offsets[1:] - 1] = np.where(chunk.ended, 0, at_stops[chunk.stops])
        return chunk.rewards + gamma * following - gathered(q.ravel(), chunk.pair_codes() + folds * np.uint32(pairs))

    def baseline(chunk: Episodes, visits: FirstVisits) -> Floats:
        folds = folds_of(chunk).take(visits.steps)
        return (
            v[folds, chunk.state_codes.take(visits.steps)] if visits.from_own else q.reshape(2, -1)[folds, visits.cells]
        )

    moments, parts = per_decision(study, errors, baseline, wanted)
    answer = averaged(study, moments, weights.visits, (parts - moments.means()[-1]) / max(len(parts), 1))
    return with_cut_doubt(answer, fitted, weights.shortfall())
