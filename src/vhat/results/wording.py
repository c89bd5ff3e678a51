"""The words and digits in which an estimate is told: a log's own, or the field's for a simulator."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from vhat.data.question import Question
from vhat.errors import plural
from vhat.output import printing
from vhat.results.intervals import Interval

Kind = Literal["time", "chance", "amount", "return"]

# In the singular, the word often names an argument of `read`.
_QUOTES_AND_EPISODES = re.compile(
    r"""(?<!\w)('[^']*'|"[^"]*")|\b[Ee]pisodes\b|((?<=open )|(?<=\d )|(?<=No ))episode\b|\bepisode(?='s)"""
)


def quantile_name(share: float) -> str:
    """The column of a quantile, such as p50 or p97.5."""
    return f"p{100 * share:.12g}"


def reworded(text: str, noun: str) -> str:
    """A text with "episodes" called by another noun. What it quotes stays as it is."""
    names = {"episode": noun, "episodes": _plural_of(noun), "Episodes": _plural_of(noun).capitalize()}
    return _QUOTES_AND_EPISODES.sub(lambda found: names.get(found[0], found[0]), text)


def _plural_of(noun: str) -> str:
    if noun.endswith("y") and noun[-2] not in "aeiou":
        return f"{noun[:-1]}ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def _joined(names: Sequence[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _first(span: str) -> str:
    return f"the first {span.removeprefix('1 ')}"


@dataclass(frozen=True)
class Wording:
    """What an estimate's values are called, and how they are written.

    Attributes:
        is_log: whether the source is a log. Simulators keep the field's terms.
        kind: what the values are: a "time", a "chance", an "amount" of some other reward, or a simulator's "return".
        unit: such as "hours", or the name of the column of rewards. None if the log names none.
        noun: what one episode is, such as "ticket".
        state_columns, episode_columns: the log's names for them.
        ends: the terminal states that episodes reached.
        ending: the terminal state whose chance the values are, if any.
        question: how far ahead the values look, and the level of their intervals.
    """

    is_log: bool
    kind: Kind
    unit: str | None
    noun: str
    state_columns: tuple[str, ...]
    episode_columns: tuple[str, ...]
    ends: tuple[Any, ...]
    ending: Any
    question: Question

    @property
    def is_plain(self) -> bool:
        """Whether the log has words of its own. One that has only episodes and rewards is a student's or an agent's."""
        return self.is_log and (self.noun != "episode" or self.unit is not None)

    @property
    def nouns(self) -> str:
        """The plural of `noun`."""
        return _plural_of(self.noun)

    def counted(self, count: int) -> str:
        """Such as "400 tickets"."""
        return f"{count:,} {self.noun if count == 1 else self.nouns}"

    def reworded(self, note: str) -> str:
        """A note with "episodes" called by the log's word. What it quotes stays as it is."""
        return reworded(note, self.noun)

    @property
    def state_name(self) -> str:
        """What the log calls a state, such as "status" or "bases and outs"."""
        return _joined(self.state_columns, "and") if len(self.state_columns) <= 4 else "state"

    @property
    def finish(self) -> str:
        """What an episode does as it ends, such as "reach Closed"."""
        return f"reach {self.goal}" if self.goal else "end"

    @property
    def goal(self) -> str:
        """Where episodes end, such as "Won or Lost". It is empty if the ends have no names, or too many."""
        names = [printing.label(end) for end in self.ends]
        if not 0 < len(names) <= 3:
            return ""
        goal = _joined(names, "or")
        are_words = all(isinstance(end, str | tuple) for end in self.ends)
        return goal if are_words else f"{self.state_name} {goal}"

    @property
    def span(self) -> str:
        """The horizon, such as "12 months", or nothing."""
        if self.question.horizon:
            return plural(self.question.horizon, "step")
        timing = self.question.timing
        if timing is None or timing.horizon is None:
            return ""
        return timing.words.partition(", discounted")[0].removeprefix("over the next ")

    @property
    def discount(self) -> str:
        """Such as "discounted at 10%/year", or nothing."""
        timing, gamma = self.question.timing, self.question.gamma
        if timing and timing.rate:
            return "".join(timing.words.partition("discounted at")[1:])
        return f"discounted by a factor of {gamma:g} a step" if gamma < 1 else ""

    @property
    def what(self) -> str:
        """What a state's value is, such as "hours to reach Closed" or "chance of ending in Won within 30 days"."""
        if not self.is_log and self.ending is None:
            return "differential value" if self.question.average else "expected return"
        words = self._quantity
        if self.span:
            words += (
                f" within {self.span}" if self.kind == "chance" else f" over the next {self.span.removeprefix('1 ')}"
            )
        return f"{words}, {self.discount}" if self.discount else words

    @property
    def axis(self) -> str:
        """A short label for an axis of values."""
        if not self.is_log and self.ending is None:
            return "value"
        return self._quantity

    @property
    def event(self) -> str:
        """What a chance is the chance of."""
        if self.ending is not None:
            return f"ending in {printing.label(self.ending)}"
        return f'"{self.unit}"' if self.unit else "ending with an outcome of 1"

    @property
    def _quantity(self) -> str:
        if self.kind == "chance":
            return f"chance of {self.event}"
        name = self.unit or "reward"
        if self.question.average:
            return f"{name} to come, above the long-run average"
        if self.kind == "time" and self.question.needs_an_end:
            return f"{name} to reach {self.goal}" if self.goal else f"{name} to the end"
        if self.kind == "time":
            return f"{name} spent on the way to {self.goal}" if self.goal else f"{name} lasted"
        return f"total {name} to come"

    def finding(self, start: Interval, is_partial: bool = False) -> str:
        """What a new episode comes to, as a clause. If it `is_partial`, the caller says over what stretch."""
        subject, span = f"a new {self.noun}", "" if is_partial else self.span
        figure, limits = self.number(start.value, start), self.limits(start)
        discount = f", {self.discount}," if self.discount else ""
        if math.isnan(start.value):
            return f"the log cannot tell the {self.what} for {subject}"
        if self.question.average:
            return f"in the long run, the average {self.unit or 'reward'} per step is {figure}{limits}"
        if self.kind == "chance":
            within = f" within {span}" if span else ""
            return f"{subject}'s chance of {self.event}{within}{discount} is {figure}{limits}"
        if self.kind != "time":
            over = f" over {_first(span)}" if span else ""
            return f"{subject}'s total {self.unit or 'reward'}{over}{discount} is {figure}, on average{limits}"
        time = self.amount(start) + (f" of {_first(span)}" if span else "")
        if not self.goal:
            deed = f"lasts {time}"
        elif span or is_partial:
            deed = f"spends {time} on the way to {self.goal}"
        else:
            deed = f"takes {time} to reach {self.goal}"
        return f"{subject} {deed}{discount or ','} on average{limits}"

    def number(self, value: float, interval: Interval | None = None) -> str:
        """One figure, with the digits that an interval justifies, and without its unit. A chance is a percentage."""
        scale = 100 if self.kind == "chance" else 1
        shown = interval or Interval(value)
        places = printing.justified(shown.value * scale, shown.low * scale, shown.high * scale)
        text = printing.number(value * scale, places)
        return f"{text}%" if scale > 1 and math.isfinite(value) else text

    def amount(self, interval: Interval) -> str:
        """An interval's value with its unit, such as "92 hours", "31%" or "1,240 in revenue"."""
        text = self.number(interval.value, interval)
        if self.kind == "time" and self.unit:
            return f"{text} {self.unit.removesuffix('s' * (text == '1'))}"
        return f"{text} in {self.unit}" if self.kind == "amount" and self.unit else text

    def limits(self, interval: Interval) -> str:
        """Such as " (95% interval 79 to 103)", with its space, or nothing where there is no interval."""
        low, high = (self.number(end, interval) for end in (interval.low, interval.high))
        return interval.limits(self.question.level, low, high)

    def gap(self, gap: Interval) -> str:
        """A difference, such as "61 days (95% interval 23 to 99)". Chances differ by percentage points."""
        if self.kind == "chance":
            points = Interval(100 * gap.value, 100 * gap.low, 100 * gap.high)
            return replace(self, kind="time", unit="percentage points").gap(points)
        if math.isnan(gap.value) or not self.is_log:
            return self.interval(gap)
        places = printing.justified(gap.value, gap.low, gap.high)
        low, high = (printing.signed(end, places) for end in (gap.low, gap.high))
        return self.amount(gap) + gap.limits(self.question.level, low, high)

    def interval(self, interval: Interval) -> str:
        """Such as "92 hours (95% interval 79 to 103)"."""
        if math.isnan(interval.value):
            return "unknown"
        if not self.is_log and self.kind != "chance":
            return interval.describe(self.question.level)
        return self.amount(interval) + self.limits(interval)
