"""The log that an estimate came from: what it calls things, and a handle on it."""

from __future__ import annotations

import re
import weakref
from dataclasses import dataclass
from typing import Any

from vhat.data.episodes import Episodes
from vhat.data.large_log import Stream

_ID = re.compile(r"[\s_.:-]+(id|no|nr|num|number|key|code|uuid|name|ref)$", re.IGNORECASE)
_NO_NOUNS = frozenset(["id", "uid", "uuid", "guid", "key", "name", "number", "num", "index", "idx", "code", "ref"])


@dataclass(frozen=True)
class LogTerms:
    """What a log calls things.

    Attributes:
        episode_columns: the names of the columns with the episode's id.
        time_unit: the unit of its clock, if it has one.
    """

    episode_columns: tuple[str, ...] = ()
    time_unit: str | None = None

    @classmethod
    def of(cls, log: Episodes | Stream) -> LogTerms:
        ids = log.ids if isinstance(log, Episodes) else None
        return cls(ids.names if ids else (), log.time_unit)

    @property
    def noun(self) -> str:
        """What one episode is: a "ticket" if its column is ticket_id, and an "episode" if the name does not say."""
        if len(self.episode_columns) != 1:
            return "episode"
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.episode_columns[0].partition(":")[0])
        word = _ID.sub("", spaced).lower().replace("_", " ").strip()
        is_word = re.fullmatch(r"([a-z]+ )?[a-z]{3,}", word) and re.search("[aeiouy]", word)
        is_singular = not re.search(r"[^su]s$", word)
        return word if is_word and is_singular and word not in _NO_NOUNS and not word.endswith("id") else "episode"


class LogHandle:
    """A log, without keeping its episodes or its temporary files alive. A pickle leaves it out."""

    def __init__(self, log: Episodes | Stream | None = None) -> None:
        self._log = None if log is None else weakref.ref(log)

    def get(self) -> Episodes | Stream | None:
        """The log, or None if it is gone."""
        return self._log() if self._log else None

    def __reduce__(self) -> tuple[Any, ...]:
        return LogHandle, ()
