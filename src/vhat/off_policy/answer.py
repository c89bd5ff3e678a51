"""An off-policy method's numbers, their widening for what the log cannot know, and the `Estimate` made of them."""

from dataclasses import dataclass, replace

import numpy as np

from vhat.inference.intervals import possible
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.results.estimate import Estimate, Interval, Support
from vhat.runtime.kernels import Floats

_UNDETERMINED = 0.25
"""With this chance of meeting what the log happened to miss, the values that it did show are no guide."""
_UNDETERMINED_IF_RULED_OUT = 0.02
"""The same for actions that the behaviour avoids, which it may do because they are unlike the rest."""


@dataclass(frozen=True, eq=False)
class Answer:
    """Arrays over the cells that the question asks for, with the start last.

    `by_group` is how much of the start's error comes from each group of episodes.
    """

    values: Floats
    low: Floats
    high: Floats
    variance: Floats
    visits: Floats
    by_group: Floats

    @property
    def start(self) -> Interval:
        return Interval(float(self.values[-1]), float(self.low[-1]), float(self.high[-1]))

    def widened(self, fitted: FittedModel, unseen: Floats) -> "Answer":
        """Allow for an `unseen` share of each value that might be anything in the range that is known."""
        study = fitted.study
        avoided = fitted.exposure_by_cell(study.ruled_out)
        unseen = np.maximum(unseen, avoided)
        undetermined = (unseen >= _UNDETERMINED) | (avoided >= _UNDETERMINED_IF_RULED_OUT)
        shown = np.concatenate([fitted.action_values.ravel(), [study.log.rewards.min(), study.log.rewards.max()]])
        ends = []
        for end, seen, sure, further in zip(
            (self.low, self.high),
            (shown.min(), shown.max()),
            _sure_range(fitted),
            (np.minimum, np.maximum),
            strict=True,
        ):
            finite = np.where(np.isfinite(end), end, seen)
            moved = further(end, finite + unseen * (seen - finite))
            bound = finite + np.minimum(2 * unseen, 1) * (sure - finite) if np.isfinite(sure) else sure
            ends.append(np.where(undetermined, further(moved, bound), moved))
        least, most = _sure_range(fitted)
        low, high = (np.where(np.isnan(self.values), sure, end) for end, sure in zip(ends, (least, most), strict=True))
        return replace(
            self, low=np.fmin(np.maximum(low, least), self.values), high=np.fmax(np.minimum(high, most), self.values)
        )

    def estimate(self, method: object, fitted: FittedModel, support: Support) -> Estimate:
        study = fitted.study
        undefined = np.repeat(study.undefined, (len(self.values) - 1) // len(study.undefined))
        values, low, high = (np.where(undefined, np.nan, each[:-1]) for each in (self.values, self.low, self.high))
        estimate = study.census.estimate(
            method, values, low, high, self.visits[:-1].round().astype(np.int64), self.start
        )
        return study.described(estimate, support)


def _sure_range(fitted: FittedModel) -> tuple[float, float]:
    """What a model's rewards say about any value. A log says nothing about what it has not shown."""
    model, gamma = fitted.study.model, fitted.study.question.gamma
    if model is None or model.noise is not None or gamma == 1:
        return possible(model)
    return min(model.reward.min(), 0) / (1 - gamma), max(model.reward.max(), 0) / (1 - gamma)
