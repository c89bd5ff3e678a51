"""What a log's state lacks."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from vhat.errors import listing
from vhat.output import printing
from vhat.results.result import Result
from vhat.results.wording import reworded

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["text", "number", "date", "previous state", "age", "wait"]
_ABOUT_THE_PAST = {
    "previous state": "the previous state",
    "age": "the episode's age",
    "wait": "the time already spent in the state",
}
_WORTH_ADDING = 0.005


@dataclass(frozen=True)
class Candidate:
    """Something that the state could include, and the share of the squared error that it would remove.

    Attributes:
        helps: whether the gain is above 0, allowing for the number of candidates.
        values: how many different values it has.
        needs_groups: whether those are too many to add to the state as they are.
        doubt: why it may tell the future, if it may. It is then never advised.
    """

    name: str
    kind: Kind
    gain: float
    low: float
    high: float
    helps: bool = False
    values: int = 0
    needs_groups: bool = False
    doubt: str | None = None

    @property
    def is_column(self) -> bool:
        return self.kind not in _ABOUT_THE_PAST

    @property
    def words(self) -> str:
        return _ABOUT_THE_PAST.get(self.kind, f'the column "{self.name}"')


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Result):
    """What `diagnose` gives.

    Attributes:
        candidates: what the state could include, best first.
        state: the log's columns that make up the state now.
        left_out: the columns that were not ranked, each with the reason.
        basis: what was predicted, and from how many episodes, in a sentence.
        noun: what the log calls an episode.
    """

    candidates: Sequence[Candidate]
    state: Sequence[str]
    level: float
    basis: str
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    noun: str = "episode"

    @property
    def helpful(self) -> list[Candidate]:
        """The candidates that surely remove some of the error, and at least 0.5% of it by estimate."""
        return [each for each in self.candidates if each.helps and each.gain >= _WORTH_ADDING and not each.doubt]

    @property
    def suggested_state(self) -> list[str] | None:
        """The `state` with the best of the helpful columns that can be added as they are, if there is one."""
        ready = (each.name for each in self.helpful if each.is_column and not each.needs_groups)
        return next(([*self.state, name] for name in ready), None)

    def table(self) -> pl.DataFrame:
        """A row for each candidate, best first: `candidate`, `gain`, `low`, `high`, `helps`, `may_leak`, `kind`."""
        import polars as pl

        numbers = dict.fromkeys(("gain", "low", "high"), pl.Float64)
        schema = {"candidate": pl.String, **numbers, "helps": pl.Boolean, "may_leak": pl.Boolean, "kind": pl.String}
        rows = [
            (each.name, each.gain, each.low, each.high, each.helps, bool(each.doubt), each.kind)
            for each in self.candidates
        ]
        return pl.DataFrame(rows, schema=schema, orient="row")

    def facts(self) -> dict[str, Any]:
        states = {"state": list(self.state), "suggested_state": self.suggested_state}
        return {"level": self.level, **states, "left_out": dict(self.left_out), "notes": self.notes}

    def page(self) -> printing.Page:
        reasons = dict.fromkeys(self.left_out.values())
        left_out = [
            f"Left out {listing([name for name, own in self.left_out.items() if own == reason], 10)}: {reason}."
            for reason in reasons
        ]
        doubts = [
            f'"{each.name}" may tell the future: {each.doubt}. Add it only if it is known as the state begins.'
            for each in self.candidates
            if each.doubt
        ]
        lead = [reworded(line, self.noun) for line in (self._finding(), *self._advice(), self.basis)]
        notes = [*doubts, *left_out, *(reworded(note, self.noun) for note in self.notes)]
        shares = ("gain", "low", "high")
        return printing.Page(lead, self.table(), notes, figures=shares, percentages=shares)

    def _finding(self) -> str:
        trusted = [each for each in self.candidates if not each.doubt]
        if not trusted:
            return "This log has nothing that could safely be added to the state."
        if not self.helpful:
            most = max(0.0, *(each.high for each in trusted))
            return f"Nothing tried clearly improves on the state. The data leave room for a gain of {most:.1%}."
        best, *others = self.helpful
        finding = (
            f"What the state lacks most is {best.words}. Knowing it removes {best.gain:.1%} of the error "
            f"({100 * self.level:g}% interval {best.low:.1%} to {best.high:.1%})."
        )
        next_best = ", ".join(f"{each.words} ({each.gain:.1%})" for each in others[:3])
        return f"{finding} Next best, each on its own: {next_best}." if others else finding

    def _advice(self) -> list[str]:
        advice = [_how_to_add(best) for best in self.helpful[:1] if best.needs_groups or not best.is_column]
        if state := self.suggested_state:
            flag = shlex.quote(",".join(state))
            advice.append(f'To add "{state[-1]}", read the log with state={state!r}, or --state {flag}.')
        return advice


def _how_to_add(best: Candidate) -> str:
    if best.kind == "previous state":
        return "Give the log a column with the state of each episode's row before, and add that to the state."
    if not best.is_column:
        return "No column holds it. For open episodes, forecast goes by both the wait and the age."
    if best.kind == "date":
        return "So outcomes change with the calendar. Keep a recent period with where, or add the month to the state."
    return f'"{best.name}" has {best.values:,} values. Group them into a few in a new column, and add that one.'
