"""What the user has said about a log, and what follows from that alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vhat.logs.episodes.roles import Roles
from vhat.logs.formats import names
from vhat.logs.spellings.settings import Spelling

LAST_ROW = "last"
"""As `as_of`, says that each episode was last seen at its own last row."""

_COLUMN_OR_ZERO = re.compile(r'COALESCE\(\s*(\w+|"[^"]+")\s*,\s*0\s*\)', re.IGNORECASE)
_EQUALITY = re.compile(r"""(\w+|"[^"]+")\s*=\s*'[^']*' """, re.VERBOSE)


@dataclass(frozen=True)
class Settings:
    """The arguments of `read`.

    Attributes:
        has_elapsed: whether time itself is a reward.
        time_unit: the unit that was named, by `time_unit` or by `elapsed`.
        as_of: a time, `LAST_ROW`, or None. A column is among the `roles` instead.
        saved: the attributes of `Episodes` that a file written by vhat states.
    """

    roles: Roles
    terminal: Any
    has_elapsed: bool
    time_unit: str | None
    as_of: Any
    spelling: Spelling
    saved: Mapping[str, Any] = field(default_factory=dict)

    @property
    def clock_column(self) -> str | None:
        return next(iter(self.roles.of("order")), None)

    @property
    def accrues(self) -> bool:
        """Whether reward comes while a state lasts."""
        return self.has_elapsed or "rate" in self.roles

    @property
    def has_as_of(self) -> bool:
        return self.as_of is not None or "as_of" in self.roles

    @property
    def rows_are_episodes(self) -> bool:
        """Whether each row is a whole episode, as in a table of survival times."""
        return "duration" in self.roles and "episode" not in self.roles

    @property
    def names_ends(self) -> bool:
        """Whether some argument tells the episodes that ended from those that did not."""
        return self.terminal is not None or "terminated" in self.roles or "truncated" in self.roles

    @property
    def marks_ends(self) -> bool:
        """See `Episodes`. Where there are no ids, a blank `next_state` is an end."""
        has_blank_ends = "next_state" in self.roles and "episode" not in self.roles
        return self.names_ends or self.has_elapsed or "outcome" in self.roles or has_blank_ends

    @property
    def rows_show_arrivals(self) -> bool:
        """Whether only terminal states mark the ends, so that an open episode's last row only shows where it is."""
        return self.terminal is not None and "terminated" not in self.roles

    @property
    def counts_waits(self) -> bool:
        """See `Episodes`. This holds for a log with a clock."""
        return self.saved.get("counts_waits", self.accrues or not self.rows_show_arrivals)

    @property
    def reward_unit(self) -> str | None:
        """The unit of `elapsed` or the name of a column, if that is the only source of reward."""
        paying = [role for role in ("reward", "outcome", "rate") if role in self.roles]
        if self.has_elapsed:
            return None if paying else self.time_unit
        if len(paying) != 1:
            return None
        if formula := self.roles.conditions.get(paying[0]):
            if paying == ["outcome"] and _EQUALITY.fullmatch(formula.strip()):
                return formula.strip().replace('"', "")
            if not (filled := _COLUMN_OR_ZERO.fullmatch(formula.strip())):
                return None
            name = filled[1].strip('"')
        else:
            name = self.roles[paying[0]]
        return None if names.folded(name) in ("reward", "rewards") else name
