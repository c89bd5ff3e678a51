"""Is the new policy better? Two fits on the same episodes share much of their error."""

import math
from collections.abc import Sequence

import numpy as np

from vhat.inference import periods
from vhat.inference.fit import Fit
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Floats


def may_be_best(fits: Sequence[Fit]) -> list[bool]:
    """For each start, whether no other is shown to be higher (Gupta's subset selection, with Bonferroni's bound)."""
    rivals = max(len(fits) - 1, 1)
    return [
        not any(paired_difference(other, fit, rivals).low > 0 for other in fits if other.start.value > fit.start.value)
        for fit in fits
    ]


def paired_difference(new: Fit, old: Fit, among: int = 1) -> Interval:
    """One start less another, with an interval that holds together with others if it is one `among` several.

    Days that are good for both policies cancel, so the difference has its own test of whether days are alike.
    """
    if not (new.alternatives and old.alternatives):
        return _paired(new, old, among)
    by_episodes, by_periods = zip(new.alternatives, old.alternatives, strict=True)
    gap, wider = _paired(*by_episodes, among), _paired(*by_periods, among)
    (within, _), (between, freedom) = _variance(*by_episodes), _variance(*by_periods)
    test = between / within if within else 0.0, freedom, new.counts.starts
    if not periods.differ(*(np.full(1, each) for each in test)):
        return gap
    return Interval(gap.value, min(gap.low, wider.low), max(gap.high, wider.high))


def _influences(new: Fit, old: Fit) -> tuple[Floats, Floats, Floats] | None:
    """Each group's influence on the difference, on the new start and on the old. None if the groups do not match."""
    if new.influence is None or old.influence is None or not len(new.influence) == len(old.influence) > 1:
        return None
    return new.influence - old.influence, new.influence, old.influence


def _variance(new: Fit, old: Fit) -> tuple[float, int]:
    """The variance of the difference between two starts, and its degrees of freedom."""
    if (influences := _influences(new, old)) is None:
        return 0.0, 0
    groups = len(influences[0])
    return float((influences[0] ** 2).sum()) * groups / (groups - 1), groups - 1


def _paired(new: Fit, old: Fit, among: int) -> Interval:
    """Sampling noise cancels, group by group. Any further room in either interval, as for bias, adds up in full."""
    from scipy.special import stdtrit

    of_both = of_new = of_old = math.inf
    tail, freedom = (1 - new.counts.question.level) / 2, math.inf
    if influences := _influences(new, old):
        freedom = len(influences[0]) - 1
        scale = stdtrit(freedom, 1 - tail) * math.sqrt(1 + 1 / freedom)
        of_both, of_new, of_old = (scale * float(np.linalg.norm(each)) for each in influences)

    def beyond(start: Interval, end: float, by_chance: float) -> float:
        return max(abs(end - start.value) - by_chance, 0) if math.isfinite(end + start.value) else math.inf

    own, others = new.centred_start, old.centred_start
    value = own.value - others.value
    below = of_both + beyond(own, own.low, of_new) + beyond(others, others.high, of_old)
    above = of_both + beyond(own, own.high, of_new) + beyond(others, others.low, of_old)
    # Whatever the pairing, the two intervals bound the difference.
    low, high = np.fmax(value - below, own.low - others.high), np.fmin(value + above, own.high - others.low)
    stretch = stdtrit(freedom, 1 - tail / among) / stdtrit(freedom, 1 - tail)
    if among > 1 and math.isfinite(value):
        low, high = value - stretch * (value - low), value + stretch * (high - value)
    value = new.start.value - old.start.value
    return Interval(value, float(np.fmin(low, value)), float(np.fmax(high, value)))
