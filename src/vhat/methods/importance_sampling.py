"""Importance sampling (Sutton & Barto, sections 5.5 to 5.9)."""

from dataclasses import dataclass, replace

import numpy as np

from vhat.data.episodes import Episodes
from vhat.errors import InputError, flag
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.fitted_q import at_cuts, with_cut_doubt
from vhat.inference.off_policy.per_decision import per_decision
from vhat.inference.off_policy.weights import Form, Weighted
from vhat.off_policy.answer import Answer
from vhat.off_policy.method import Reweighting, averaged
from vhat.runtime.kernels import Floats


@dataclass(frozen=True)
class ImportanceSampling(Reweighting):
    """First-visit returns, each counted by how much likelier the target policy was to take its actions.

    Args:
        weighted: divide by the sum of the weights (eq. 5.6), and not by the number of visits (eq. 5.5).
        per_decision: weight each reward only by the actions before it (eq. 5.15).
        discounting_aware: treat discounting as a chance of ending, after which actions do not count (eq. 5.10).
    """

    weighted: bool = True
    per_decision: bool = False
    discounting_aware: bool = False

    def __post_init__(self) -> None:
        for name, setting in vars(self).items():
            flag(name, setting)
        if self.per_decision and self.discounting_aware:
            raise InputError("Per-decision weights already leave out later actions. Drop discounting_aware.")

    def answer(self, fitted: FittedModel) -> Answer:
        study = fitted.study
        at_stops = study.log.with_onward(fitted.values)

        def rewards(chunk: Episodes) -> Floats:
            return chunk.rewards if chunk.ended.all() else chunk.rewards + at_cuts(chunk, at_stops, study)

        form: Form = "per-decision" if self.per_decision else "discounting-aware" if self.discounting_aware else "whole"
        weights = Weighted(study, rewards, form, self.weighted)
        moments, returns, shares = weights.moments, weights.start_returns, np.full(1, 1 / max(study.census.starts, 1))
        if self.weighted and self.per_decision:
            moments, returns = per_decision(study, rewards)
        elif self.weighted:
            shares = np.exp(weights.start_logs - np.nan_to_num(weights.start_logs.max(initial=-np.inf)))
            shares /= max(shares.sum(), 1e-300)
        if not np.abs(moments.total).max() < 1e150:
            raise InputError("The importance weights are too large for floating point. Use weighted=True.")
        answer = averaged(study, moments, weights.visits, shares * (returns - moments.means()[-1]))
        if self.weighted:
            answer = replace(answer, values=np.where(weights.sample_size > 0, answer.values, np.nan))
        return with_cut_doubt(answer, fitted, weights.shortfall())
