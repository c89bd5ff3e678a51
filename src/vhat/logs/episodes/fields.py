"""A log's columns as arrays of codes, numbers and flags, still in the order of the file."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from vhat.data.labels import Labels
from vhat.errors import InputError
from vhat.logs.cells import values
from vhat.logs.cells.lengths import lengths_of_time
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.roles import Roles
from vhat.logs.spellings.labelling import BLANK, MISSING_WORDS, alike, labelled, tidied
from vhat.logs.spellings.settings import Spelling
from vhat.logs.sql import conditions
from vhat.numerics.arrays import gathered
from vhat.runtime.kernels import Codes, Flags, Floats, Integers
from vhat.runtime.threads import together

OF_THE_OUTLINE = ("state", "episode", "outcome", "terminated", "truncated", "began")
"""The roles that tell where episodes begin and end, and how."""
SAVED_NUMBERS = ("saved_duration", "saved_accrued", "saved_outcome", "saved_start_day")
OF_STEPS = ("state", "reward", "rate", "action", "propensity", "duration", "cluster", "saved_waiting", *SAVED_NUMBERS)

ONLY_STATE = "all"
"""The state of every row in a log that has no state column."""

_WORTH_THREADS = 100_000


@dataclass
class Fields:
    """None stands for a role that no column fills. What is missing is `BLANK`, `NOWHERE` or NaN."""

    states: Labels
    state: Codes
    next_state: Integers | None = None
    ids: Labels | None = None
    episode: Codes | None = None
    actions: Labels | None = None
    action: Codes | None = None
    reward: Floats | None = None
    outcome: Floats | None = None
    blank_outcome: float = np.nan
    """What a formula pays to an episode in which its columns are blank throughout."""
    propensity: Floats | None = None
    duration: Floats | None = None
    rate: Floats | None = None
    cluster: Codes | None = None
    terminated: Flags | None = None
    truncated: Flags | None = None
    began: Flags | None = None
    saved_accrued: Floats | None = None
    saved_outcome: Floats | None = None
    saved_start_day: Floats | None = None
    saved_waiting: Flags | None = None


@dataclass(frozen=True)
class Converter:
    """Turns the columns of some rows into `Fields`.

    Attributes:
        time_unit: the unit that was named for durations.
        words: label columns that stay text, since other pieces of the log have words in them.
        terminal: the argument of that name, as text. A word such as NA in it is a state, and no blank.
        needed: the rows in which a faulty value is an error, or None for all. `where` drops the others.
        label_types: see `Findings`.
    """

    rows: Rows
    roles: Roles
    spelling: Spelling
    time_unit: str | None = None
    words: Collection[str] = ()
    terminal: str = ""
    needed: Flags | None = None
    label_types: Counter[tuple[str, bool]] = field(default_factory=Counter)

    def fields(self, wanted: Collection[str]) -> Fields:
        """Read the columns of these roles, side by side."""
        converters = {
            "state": self._states,
            "reward": self._numbers,
            "episode": self._ids,
            "action": self._actions,
            "outcome": self._outcomes,
            "propensity": self._numbers,
            "duration": self._durations,
            "rate": self._numbers,
            "cluster": self._clusters,
            "terminated": self._flags,
            "truncated": self._flags,
            "began": self._flags,
            "saved_waiting": self._flags,
            **dict.fromkeys(SAVED_NUMBERS, self._saved_numbers),
        }
        jobs = [partial(job, role) for role, job in converters.items() if role in self.roles and role in wanted]
        done = together(jobs, threaded=len(self.rows) > _WORTH_THREADS)
        if "state" not in self.roles:
            only = Labels(["state"], pl.DataFrame({"state": [ONLY_STATE]}))
            done = [*done, {"states": only, "state": np.zeros(len(self.rows), np.uint32)}]
        return Fields(**{name: value for part in done for name, value in part.items()})

    def _among_needed(self, bad: Flags) -> Flags:
        return bad if self.needed is None else bad & self.needed

    def _distinct(self, role: str, named_as: str) -> tuple[Codes, pl.DataFrame]:
        return self.rows.distinct(self.roles.columns[role], self.roles.label_names(named_as))

    def _tidied(self, raw: pl.DataFrame, in_order: bool = True, repeats: bool = False) -> tuple[Codes | None, Labels]:
        as_text = [column.name for column in raw if column.name in self.words or self._may_be_thousands(column)]
        codes, labels = tidied(raw, in_order, repeats, as_text)
        for before, after in zip(raw, labels, strict=True):
            if in_order and before.dtype in (pl.String, pl.Categorical, pl.Enum):
                self.label_types[before.name, after.dtype == pl.String] += 1
                self.label_types[before.name, False] += before.name in self.words
        return codes, Labels(labels.columns, labels)

    def _may_be_thousands(self, labels: pl.Series) -> bool:
        """Where decimals have a comma, 1.000 is not 1."""
        if values.point_is_plain(self.rows, self.spelling.decimal) or labels.dtype != pl.String:
            return False
        dotted = labels.filter(labels.str.contains(".", literal=True))
        return bool(len(dotted) and dotted.str.contains(r"^\s*[1-9]\d{0,2}(\.\d{3})+\s*$").all())

    def _labels(self, role: str) -> tuple[Codes, Labels]:
        numbers, raw = self._distinct(role, role)
        codes, labels = self._tidied(raw, in_order=role != "episode")
        return numbers if codes is None else gathered(codes, numbers), labels

    def _states(self, role: str) -> dict[str, Any]:
        if "next_state" not in self.roles:
            return dict(zip(("state", "states"), self._labels(role), strict=True))
        (here, own), (there, next_ones) = self._distinct("state", "state"), self._distinct("next_state", "state")
        if own.width != next_ones.width:
            raise InputError(f"A state has {own.width} parts, and a next_state {next_ones.width}. Make them alike.")
        both = pl.DataFrame([self._joined(*parts) for parts in zip(own, next_ones, strict=True)])
        codes, labels = self._tidied(both, repeats=True)
        assert codes is not None
        following = codes[own.height :].view(np.int32).astype(np.int64)  # `BLANK` becomes `NOWHERE`.
        return {"state": gathered(codes, here), "next_state": gathered(following, there), "states": labels}

    def _joined(self, states: pl.Series, next_states: pl.Series) -> pl.Series:
        """One after the other. A next state such as NA is a blank, unless it is also a state."""
        if next_states.dtype == pl.String and states.dtype == pl.String:
            words = (word for word in MISSING_WORDS if repr(word) not in self.terminal and word not in states)
            next_states = next_states.set(next_states.is_in(list(words)).fill_null(False), None)
        frames = [column.to_frame(states.name) for column in alike([states, next_states])]
        return pl.concat(frames, how="vertical_relaxed").to_series()

    def _ids(self, role: str) -> dict[str, Any]:
        codes, labels = self._labels(role)
        if codes.max() == BLANK:
            refuse_blank(self.rows, self.roles, role, codes == BLANK, "Give every row the id of its episode.")
        return {"ids": labels, "episode": codes}

    def _actions(self, role: str) -> dict[str, Any]:
        return dict(zip(("action", "actions"), self._labels(role), strict=True))

    def _numbers(self, role: str) -> dict[str, Any]:
        if role in self.roles.conditions:
            return {role: conditions.computed(self.rows, self.roles.conditions[role], self.spelling)}
        return {role: values.numbers(self.rows, self.roles[role], self.spelling.decimal)}

    def _durations(self, role: str) -> dict[str, Any]:
        return {role: lengths_of_time(self.rows, self.roles[role], self.time_unit, self.spelling)}

    def _clusters(self, role: str) -> dict[str, Any]:
        return {role: labelled(*self.rows.distinct(self.roles.columns[role]), in_order=False)[0]}

    def _saved_numbers(self, role: str) -> dict[str, Any]:
        found = values.numbers(self.rows, self.roles[role], self.spelling.decimal)
        remedy = "Restore it, or save the log again."
        self.rows.refuse(~np.isfinite(found), "value", self.roles[role], "is not a number", remedy)
        return {"duration" if role == "saved_duration" else role: found}

    def _outcomes(self, role: str) -> dict[str, Any]:
        """Numbers, or words such as yes and no."""
        if formula := self.roles.conditions.get(role):
            return self._computed_outcomes(formula)
        column = self.roles[role]
        found = values.truths(self.rows, column)
        if self._among_needed(found < 0).any():
            blank, found = np.isnan(found), values.numbers(self.rows, column, self.spelling.decimal)
            remedy = "Write a number, or yes or no, or leave it blank until the episode ends."
            self.rows.refuse(self._among_needed(~np.isfinite(found) & ~blank), role, column, "is not a number", remedy)
        elif (found < 0).any():
            found = np.where(found < 0, values.numbers(self.rows, column, self.spelling.decimal), found)
        return {role: found}

    def _computed_outcomes(self, formula: str) -> dict[str, Any]:
        """A blank row stays blank, or else COALESCE would put its 0 over an amount on an earlier row."""
        found = conditions.computed(self.rows, formula, self.spelling)
        blank = conditions.all_blank(self.rows, formula, self.spelling)
        default = float(found[blank.argmax()]) if blank.any() else np.nan
        return {"outcome": np.where(blank, np.nan, found), "blank_outcome": default}

    def _flags(self, role: str) -> dict[str, Any]:
        if role in self.roles.columns:
            return {role: values.flags(self.rows, self.roles[role], role, self.needed)}
        condition = self.roles.conditions[role]
        holds, undecided = conditions.met(self.rows, condition, self.spelling)
        if (bad := self._among_needed(undecided)).any() and self._among_needed(~holds & ~undecided).any():
            raise InputError(
                f"{self.rows.place(bad.argmax())}: a blank leaves the condition {condition!r} undecided. "
                f'Fill it in, or write "({condition}) IS TRUE".'
            )
        return {role: holds}


def labels_of(rows: Rows, roles: Roles, role: str) -> tuple[Codes, Labels]:
    """The codes and the labels of a role. Episodes keep the order of the file."""
    codes, labels = labelled(*rows.distinct(roles.columns[role], roles.label_names(role)), in_order=role != "episode")
    return codes, Labels(labels.columns, labels)


def refuse_blank(rows: Rows, roles: Roles, role: str, blank: Flags, remedy: str) -> None:
    """Name the first row, and the column of a role, in which a label is missing."""
    if blank.any():
        row = int(blank.argmax())
        alone = (name for name in roles.columns[role] if labelled(*rows.distinct([name]), False)[0][row] == BLANK)
        rows.refuse(blank, role, next(alone), "has a missing part", remedy)
