"""What the off-policy methods share."""

from abc import ABC, abstractmethod

import numpy as np

from vhat.inference.batch.averages import groups_for
from vhat.inference.intervals import Spread, intervals
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.policies import Study
from vhat.inference.sums import Moments
from vhat.methods.method import Method
from vhat.off_policy.answer import Answer
from vhat.runtime.kernels import Floats


class Reweighting(Method, ABC):
    """A method that corrects for the behaviour with importance ratios, and so does not assume Markov states."""

    @abstractmethod
    def answer(self, fitted: FittedModel) -> Answer:
        """The estimate for the fitted model's study, with intervals that allow for what the log lacks."""


def averaged(study: Study, moments: Moments, visits: Floats, start_influence: Floats) -> Answer:
    """The answer whose values are these means, with the intervals that chance alone calls for."""
    values, episodes = moments.means(), len(study.log)
    spread = Spread(values, moments, study.census, episodes)
    low, high = intervals(values, spread, None, study.census)
    groups = groups_for(episodes, len(values))
    by_group = np.bincount(np.arange(episodes)[study.log.starters] % groups, start_influence, groups).astype(np.float64)
    return Answer(np.where(moments.weight > 0, values, np.nan), low, high, spread.own, visits, by_group)
