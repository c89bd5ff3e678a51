"""One group's start less another's, with the margins recovered from their own intervals (Zou and Donner 2008)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vhat.inference.follow_up.influence import Influences
from vhat.results.estimate import Estimate
from vhat.results.findings import Gap
from vhat.results.intervals import Interval
from vhat.results.late import Late


@dataclass(frozen=True)
class GroupGaps:
    """Gives the `Gap` between two groups, by their codes.

    Attributes:
        influences: for each group, those on its start, where clusters or days call for them.
        share_clusters: whether a cluster may have episodes in several groups.
        can_pair: whether the influences show how the errors of such groups go together.
    """

    estimates: Sequence[Estimate]
    influences: Sequence[Late[Influences | None]]
    share_clusters: bool
    can_pair: bool

    def __call__(self, first: int, second: int) -> Gap:
        a, b = self.estimates[first], self.estimates[second]
        if first == second:
            return Gap(Interval(0.0, 0.0, 0.0), math.inf)
        of_a, of_b = self.influences[first].get(), self.influences[second].get()
        correlation, least = -1.0 if self.share_clusters else 0.0, 0.0
        freedom = _welch([a, b], [of_a, of_b])
        if of_a and of_b:
            if self.share_clusters and self.can_pair:
                correlation = of_a.units.correlation(of_b.units)
            correlation, least, freedom = _with_days(of_a, of_b, correlation, freedom, a.question.level)
        return Gap(_combined(a, b, correlation, least), freedom)


def _with_days(a: Influences, b: Influences, correlation: float, freedom: float, level: float) -> tuple[float, ...]:
    """The correlation, the least margin and the degrees of freedom, once days that are good for both have cancelled."""
    from scipy.special import stdtrit

    own, others = a.units.variance, b.units.variance
    if not (a.periods and b.periods and math.isfinite(own + others)):
        return correlation, 0.0, freedom
    within, between = max(own + others - 2 * correlation * math.sqrt(own * others), 0), a.periods.less(b.periods)
    least, vary = 0.0, [a.periods.exceeds(own), b.periods.exceeds(others)]
    if all(vary):
        correlation, least = a.periods.correlation(b.periods), stdtrit(freedom, (1 + level) / 2) * math.sqrt(within)
    if between.exceeds(within):
        least = max(least, stdtrit(between.freedom, (1 + level) / 2) * math.sqrt(between.variance))
    if any(vary) or between.exceeds(within):
        freedom = min(freedom, max(between.freedom, 1))
    return correlation, least, freedom


def _welch(estimates: Sequence[Estimate], influences: Sequence[Influences | None]) -> float:
    """The degrees of freedom. Those of clusters that both groups may share do not add up."""
    freedoms = [max(each.episode_count - 1, 1) for each in estimates]
    if clustered := [each.clusters.freedom for each in influences if each and each.clusters]:
        return max(min(clustered), 1)
    squares = [(each.start.high - each.start.low) ** 2 for each in estimates]
    if not 0 < sum(squares) < math.inf:
        return min(freedoms)
    return 1 / sum((square / sum(squares)) ** 2 / freedom for square, freedom in zip(squares, freedoms, strict=True))


def _combined(a: Estimate, b: Estimate, correlation: float, least: float) -> Interval:
    """The difference of two starts. Their sampling margins combine by their `correlation`, to no less than `least`.

    The room for what lies beyond the follow-up is not sampling noise, and adds up in full.
    """
    value = a.start.value - b.start.value
    seen_a, seen_b = a.followed or a.start, b.followed or b.start
    widest = a.start.low - b.start.high, a.start.high - b.start.low
    if not math.isfinite(seen_a.high - seen_a.low + seen_b.high - seen_b.low):
        return Interval(value, *widest)

    def margin(own: float, others: float) -> float:
        return max(math.sqrt(max(own**2 + others**2 - 2 * correlation * own * others, 0)), least)

    middle = seen_a.value - seen_b.value
    low = middle - margin(seen_a.value - seen_a.low, seen_b.high - seen_b.value)
    high = middle + margin(seen_a.high - seen_a.value, seen_b.value - seen_b.low)
    low -= max(seen_a.low - seen_b.high - widest[0], 0)
    high += max(widest[1] - seen_a.high + seen_b.low, 0)
    return Interval(value, min(float(low), value), max(float(high), value))
