"""Several policies, from the best down."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from vhat.errors import listing
from vhat.output import printing
from vhat.results.diagnostics import Support
from vhat.results.intervals import Interval
from vhat.results.result import Result
from vhat.results.wording import Wording

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Result):
    """What `rank` gives. ``ranking[name]`` is a policy's value from the start, with its interval.

    Attributes:
        starts: each policy's value, from the highest down.
        may_be_best: the names of the policies that no other is shown to beat, allowing for their number.
        support: each policy's diagnostics, where it was judged by importance weights.
        basis: what the values mean and rest on, in a sentence.
        wording: for a log, what it calls the values.
    """

    starts: Mapping[Any, Interval]
    may_be_best: Sequence[Any]
    support: Mapping[Any, Support]
    level: float
    basis: str
    notes: tuple[str, ...] = ()
    wording: Wording | None = None

    def __getitem__(self, name: Any) -> Interval:
        return self.starts[name]

    def table(self) -> pl.DataFrame:
        """A row for each policy: `policy`, `value`, `low`, `high` and `may_be_best`."""
        import polars as pl

        ends = {end: [float(getattr(each, end)) for each in self.starts.values()] for end in ("value", "low", "high")}
        names = pl.Series(list(self.starts), strict=False)
        return pl.DataFrame(
            {"policy": names, **ends, "may_be_best": [name in self.may_be_best for name in self.starts]}
        )

    def facts(self) -> dict[str, Any]:
        support = [{"policy": name, **asdict(each)} for name, each in self.support.items()]
        return {"level": self.level, "may_be_best": list(self.may_be_best), "support": support, "notes": self.notes}

    def page(self) -> printing.Page:
        (best, start), *others = self.starts.items()
        finding = f"{best!r} has the highest estimate: {start.describe(self.level)}."
        if words := self.wording:
            finding = f"{best!r} has the highest estimate: under it, {words.finding(start)}."
        if rivals := [name for name in self.may_be_best if name != best]:
            finding += f" These data cannot rule out that the best is {listing(rivals, 10)} instead."
        elif others:
            ahead = "higher" if words and words.is_plain else "better"
            finding += f" It is {ahead} than each of the others, allowing for their number."
        figures = ("value", "low", "high")
        if not words:
            return printing.Page([finding, self.basis], self.table(), self.notes, figures=figures)
        notes, percentages = [words.reworded(note) for note in self.notes], figures * (words.kind == "chance")
        return printing.Page(
            [finding],
            self.table(),
            notes,
            figures=figures,
            percentages=percentages,
            method=[words.reworded(self.basis)],
        )
