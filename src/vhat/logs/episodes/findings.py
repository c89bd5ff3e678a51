"""What a log's rows show about how to read it.

Some matters can be settled only from the whole log, such as whether it runs newest first. Each piece of a large log
gathers its own findings. If their sum leads to other conclusions than the pieces went by, the pieces are read again.
"""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vhat.data.labels import Labels
from vhat.logs.episodes.clusters import Tally
from vhat.logs.episodes.counted_notes import CountedNotes
from vhat.logs.spellings.labelling import union

_MOSTLY = 3
"""A file runs newest first if its times fall this many times as often as they rise. Shuffled rows do both alike."""
_ENOUGH_CHANGES = 20
"""With fewer rises and falls than this, shuffled rows may seem to run newest first."""


class Trend(NamedTuple):
    """How often a value rose, and how often it fell, from one row to the next."""

    rises: int = 0
    falls: int = 0

    @classmethod
    def of(cls, changes: NDArray[np.int8]) -> "Trend":
        return cls(int(np.count_nonzero(changes > 0)), int(np.count_nonzero(changes < 0)))

    @property
    def is_flat(self) -> bool:
        return not self.rises and not self.falls

    @property
    def only_rises(self) -> bool:
        return self.rises > 0 and not self.falls

    @property
    def mostly_falls(self) -> bool:
        return self.falls > 0 and self.falls >= _MOSTLY * self.rises

    @property
    def is_short(self) -> bool:
        return self.rises + self.falls < _ENOUGH_CHANGES

    @property
    def is_shuffled(self) -> bool:
        return not self.is_short and max(self) < _MOSTLY * min(self)


class Trends(dict[str, Trend]):
    """A trend for each of some names."""

    def __missing__(self, name: str) -> Trend:
        return Trend()

    def add(self, name: str, trend: Trend) -> None:
        self[name] = Trend(self[name].rises + trend.rises, self[name].falls + trend.falls)

    def total(self) -> Trend:
        return Trend(sum(each.rises for each in self.values()), sum(each.falls for each in self.values()))


@dataclass
class Findings:
    """The evidence in some rows.

    Attributes:
        order_in_episodes: for each file, how `order` moves from one row of an episode to its next.
        order_in_files: the same from any row to the next. It is counted only where the first says nothing.
        order_between_files: the same where an episode goes on in the file that has this name.
        compared: how each expression that `where` compares moves within episodes.
        unnamed_times: the same for each time column, if no `order` is given.
        latest, latest_of_all: the latest time in the window of `where`, and in all rows. See `Clock.exact`.
        beginnings: the earliest and the latest time at which episodes begin, for each piece.
        counts: how many episodes, ids or rows there are of some kinds.
        tallies: how the episodes of each id went, where the ids are few.
        states: the states in all rows, if some states are terminal.
        label_types: for each column of labels that is stored as text, whether it stayed text.
    """

    notes: CountedNotes = field(default_factory=CountedNotes)
    order_in_episodes: Trends = field(default_factory=Trends)
    order_in_files: Trends = field(default_factory=Trends)
    order_between_files: Trends = field(default_factory=Trends)
    compared: Trends = field(default_factory=Trends)
    unnamed_times: Trends = field(default_factory=Trends)
    latest: Fraction | None = None
    latest_of_all: Fraction | None = None
    beginnings: set[Fraction] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)
    tallies: Counter[Tally] = field(default_factory=Counter)
    states: Labels | None = None
    label_types: Counter[tuple[str, bool]] = field(default_factory=Counter)

    def add(self, other: "Findings") -> None:
        """Take in the findings of another piece."""
        for name, own in vars(self).items():
            if isinstance(own, Trends):
                for key, trend in getattr(other, name).items():
                    own.add(key, trend)
            elif isinstance(own, Counter | set):
                own.update(getattr(other, name))
        self.latest = _later(self.latest, other.latest)
        self.latest_of_all = _later(self.latest_of_all, other.latest_of_all)
        self.states = union(self.states, other.states)

    def clear(self) -> None:
        """Forget everything, so as to read the rows anew."""
        vars(self).update(vars(Findings()))

    def newest_first(self) -> frozenset[str]:
        """The files that run newest first.

        A file that shows no direction goes with the rest. So does a short one, if another file is shuffled.
        """
        trends = self.order_in_files if self.order_in_episodes.total().is_flat else self.order_in_episodes
        overall, has_shuffled = trends.total(), any(each.is_shuffled for each in trends.values())
        return frozenset(
            name
            for name, own in trends.items()
            if (overall if own.is_flat or (has_shuffled and own.is_short) else own).mostly_falls
        )

    def files_run_backwards(self) -> bool:
        """Whether later files hold earlier rows, as the pages of a newest-first export do."""
        return bool(self.newest_first()) and self.order_between_files.total().mostly_falls

    def backward_time(self) -> str | None:
        """A time column that falls within episodes, unless another one confirms the order of the rows."""
        if any(trend.only_rises for trend in self.unnamed_times.values()):
            return None
        return next((name for name, trend in self.unnamed_times.items() if trend.falls), None)

    def window_ends_early(self) -> bool:
        """Whether the log has rows that are later than all those in the window of `where`."""
        return self.latest is not None and self.latest_of_all is not None and self.latest < self.latest_of_all

    def mixes_dates_and_numbers(self) -> bool:
        """Whether `order` has numbers that look like dates in some pieces only. They are then no clock."""
        return bool(self.counts["with_clock"] and self.counts["without_clock"])

    def are_lone_transitions(self) -> bool:
        """Whether most rows that end no episode are not continued by the next row."""
        return self.counts["not_continued"] > self.counts["continued"]

    def mixed_labels(self) -> frozenset[str]:
        """The label columns that hold only numbers in one piece, and words in another."""
        return frozenset(name for name, is_text in self.label_types if is_text and self.label_types[name, False])


def _later(*times: Fraction | None) -> Fraction | None:
    return max((each for each in times if each is not None), default=None)
