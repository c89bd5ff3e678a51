"""The columns of a log that could join its state."""

from typing import NamedTuple

import polars as pl

from vhat.errors import InputError
from vhat.logs.episodes.contents import Contents
from vhat.logs.episodes.origin import LogOrigin
from vhat.logs.episodes.roles import Roles
from vhat.logs.formats import names
from vhat.logs.formats.table import common_schema
from vhat.logs.sql import conditions
from vhat.runtime.kernels import Codes

_KNOWN_IN_TIME = ("order", "unnamed_times", "where", "rate")
_IDS = ("episode", "cluster")
_LATER = {
    ("reward", "outcome"): "the reward's own source tells the future",
    ("terminated", "truncated", "as_of", "duration", "next_state"): "how a step or an episode ends tells the future",
    ("action", "propensity"): "an action is chosen after the state is seen",
}


class OtherColumns(NamedTuple):
    """In some rows: the `state`'s cells, and those of each other column with its `contents`."""

    state: list[pl.Series]
    cells: list[pl.Series]
    contents: list[Contents]
    left_out: dict[str, str]

    @classmethod
    def of(cls, origin: LogOrigin, rows: Codes) -> "OtherColumns":
        assert origin.settings is not None
        roles, table = origin.settings.roles, origin.tables[0]
        state, (free, left_out) = roles.of("state"), _free(roles, origin)
        cells = origin.cells([*state, *free], rows) if state or free else []
        found = cls(cells[: len(state)], [], [], left_out)
        for column in cells[len(state) :]:
            try:
                found.contents.append(Contents.of(column, table, origin.settings.spelling))
                found.cells.append(column)
            except InputError as error:
                left_out[column.name] = str(error).rstrip(".")
        return found


def _free(roles: Roles, origin: LogOrigin) -> tuple[list[str], dict[str, str]]:
    """The columns that can be read and whose role allows it, and the reason for each that deserves one."""
    taken: dict[str, str | None] = {}
    for role in (*roles.columns, *roles.conditions):
        used = roles.of(role) or conditions.columns(roles.conditions.get(role, "true"))
        is_part_of_an_id = role in _IDS and len(used) > 1
        if role not in _KNOWN_IN_TIME and not is_part_of_an_id:
            reason = next((reason for some, reason in _LATER.items() if role in some), None)
            taken |= {name: None if name == role else reason for name in map(names.folded, used)}
    taken |= dict.fromkeys(map(names.folded, roles.of("state")))

    free, left_out = [], {}
    for name in dict.fromkeys(filter(None, origin.tables[0].header)):
        if reason := taken.get(names.folded(name)):
            left_out[name] = reason
        elif names.folded(name) not in taken and not name.startswith("vhat_"):
            try:
                common_schema(origin.tables, [name])
                free.append(name)
            except InputError as error:
                left_out[name] = str(error).rstrip(".")
    return free, left_out
