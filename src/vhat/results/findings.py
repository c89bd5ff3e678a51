"""Which groups differ, allowing for the number of comparisons (Holm 1979)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from vhat.errors import plural
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval

_MOST_IN_PAIRS = 12
"""More groups than this are each compared with one typical group."""
_MOST_SHOWN = 5


class Gap(NamedTuple):
    """One start less another, and the degrees of freedom of its interval."""

    interval: Interval
    freedom: float

    def p_value(self, level: float) -> float:
        """That of no difference, going by the interval's end on the side of 0."""
        from scipy.special import stdtr, stdtrit

        value, low, high = self.interval.value, self.interval.low, self.interval.high
        margin = value - low if value > 0 else high - value
        if not (value and margin < math.inf):
            return 1.0
        if not margin:
            return 0.0
        return float(2 * stdtr(self.freedom, -stdtrit(self.freedom, (1 + level) / 2) * abs(value) / margin))


@dataclass(frozen=True)
class Finding:
    """Two groups that differ. The `gap` has the interval that this pair would have alone."""

    higher: Any
    lower: Any
    gap: Interval


@dataclass(frozen=True)
class Findings:
    """The pairs that differ, clearest first.

    Attributes:
        compared, left_out: how many groups have an interval, and how many have none.
        typical: if the groups are many, holds the one with which all others were compared.
        only: the one pair that was compared, if there were only two groups.
    """

    pairs: list[Finding]
    compared: int
    left_out: int
    typical: tuple[Any, ...] = ()
    only: Finding | None = None

    @classmethod
    def of(
        cls, groups: Sequence[Any], estimates: Sequence[Estimate], gap_of: Callable[[int, int], Gap], families: int = 1
    ) -> "Findings":
        """The chance of a false finding is shared among this many `families` of comparisons."""
        starts, level = [each.start for each in estimates], estimates[0].question.level
        known = [code for code, start in enumerate(starts) if math.isfinite(start.value) and start.low <= start.high]
        known.sort(key=lambda code: -starts[code].value)
        pairs, typical = list(combinations(known[:_MOST_IN_PAIRS], 2)), []
        if len(known) > _MOST_IN_PAIRS:
            middle = known[len(known) // 3 : -len(known) // 3]
            typical = [min(middle, key=lambda code: starts[code].high - starts[code].low)]
            place = known.index(typical[0])
            pairs = [(code, typical[0]) for code in known[:place]] + [(typical[0], code) for code in known[place + 1 :]]
        gaps = [gap_of(*pair) for pair in pairs]
        tested = [Finding(groups[a], groups[b], gap.interval) for (a, b), gap in zip(pairs, gaps, strict=True)]
        found = []
        for rank, (p_value, place) in enumerate(sorted((gap.p_value(level), i) for i, gap in enumerate(gaps))):
            if p_value * families * (len(gaps) - rank) >= 1 - level:
                break
            found.append(tested[place])
        only = tested[0] if len(tested) == 1 else None
        return cls(found, len(known), len(starts) - len(known), tuple(groups[code] for code in typical), only)

    def sentences(self, describe: Callable[[Interval], str]) -> list[str]:
        if self.compared < 2:
            return []
        lines = self._on_pairs(describe)
        if self.left_out:
            lines.append(f"{plural(self.left_out, 'group')} had no interval, and could not be compared.")
        return lines

    def _on_pairs(self, describe: Callable[[Interval], str]) -> list[str]:
        if only := self.only:
            if self.pairs:
                return [f"{only.higher!r} is higher than {only.lower!r} by {describe(only.gap)}, beyond chance."]
            return [f"{only.higher!r} cannot be told from {only.lower!r}: the difference is {describe(only.gap)}."]
        allowing = f"allowing for there being {self.compared:,} groups"
        against = f"a typical one, {self.typical[0]!r}," if self.typical else "another"
        if not self.pairs:
            return [f"No group differs from {against} by more than chance, {allowing}. Smaller differences may exist."]
        verb = "differs" if len(self.pairs) == 1 else "differ"
        which = f"{plural(len(self.pairs), 'pair')} of groups {verb}"
        if self.typical:
            which = f"{plural(len(self.pairs), 'group')} {verb} from {against}"
        lines = [f"{which} by more than chance, {allowing}:"]
        for each in self.pairs[:_MOST_SHOWN]:
            lines.append(f"  {each.higher!r} is higher than {each.lower!r} by {describe(each.gap)}")
        return lines + ([f"  and {len(self.pairs) - _MOST_SHOWN:,} more"] if len(self.pairs) > _MOST_SHOWN else [])
