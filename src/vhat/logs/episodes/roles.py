"""Which column plays which part in a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vhat.errors import InputError, listing
from vhat.logs.formats import code_pages, names
from vhat.logs.formats.table import Table
from vhat.logs.sql import conditions

_LABELS = ("episode", "state", "action", "next_state")
_SEVERAL = (*_LABELS, "order", "cluster")
_FORMULAS = ("reward", "rate", "outcome")
_FLAGS = ("terminated", "truncated")
_ONLY_TO_OUTLINE = ("episode", "order", "as_of", "began", "unnamed_times", *_FLAGS)
_UNNAMED = {
    "episode": (),
    "state": ("observations",),
    "action": ("actions",),
    "reward": ("rewards",),
    "next_state": ("next_observations",),
    "terminated": ("terminals",),
    "truncated": ("timeouts",),
    "propensity": (),
}
"""The roles that a column takes by bearing their name, or its name in the D4RL layout."""


@dataclass(frozen=True)
class Roles:
    """The columns of each role that is filled, and the SQL of each role that is a condition or a formula."""

    columns: Mapping[str, list[str]]
    conditions: Mapping[str, str]

    def __contains__(self, role: str) -> bool:
        return role in self.columns or role in self.conditions

    def __getitem__(self, role: str) -> str:
        return self.columns[role][0]

    @property
    def used(self) -> list[str]:
        """Every column that has to be loaded."""
        return [
            name
            for some in (*self.columns.values(), *map(conditions.columns, self.conditions.values()))
            for name in some
        ]

    @property
    def used_by_steps(self) -> list[str]:
        """The columns that are still needed once the episodes have been outlined."""
        formulas = [self.conditions[role] for role in _FORMULAS if role in self.conditions]
        own = [name for role, some in self.columns.items() if role not in _ONLY_TO_OUTLINE for name in some]
        return own + [name for formula in formulas for name in conditions.columns(formula)]

    def of(self, *roles: str) -> list[str]:
        """The columns of those of these roles that are filled."""
        return [name for role in roles for name in self.columns.get(role, ())]

    def label_names(self, role: str) -> list[str]:
        """What to call the columns of a role in a result."""
        return [role if name in _UNNAMED[role] else name.removeprefix(f"{role}.") for name in self.columns[role]]


def wanted(given: Mapping[str, Any]) -> set[str]:
    """The folded names that would mark a row as the header."""
    found = [name for role, others in _UNNAMED.items() if role not in given for name in (role, *others)]
    for role, value in given.items():
        found += _listed(role, value)
    return set(map(names.folded, found))


def assign(given: Mapping[str, Any], table: Table) -> Roles:
    """Fill each role as the user said, or else with the column that bears its name."""
    columns, sql = {}, {}
    for role, value in given.items():
        listed = _listed(role, value)
        if role == "where" or _is_sql(listed[0], role, table):
            sql[role] = listed[0]
        else:
            columns[role] = [part for name in listed for part in _expanded(name, role, table)]
    taken = {names.folded(name) for some in columns.values() for name in some}
    free = [name for name in table.header if names.folded(name) not in taken]
    for role, others in _UNNAMED.items():
        if role not in given:
            whole = [[name] for name in (role, *others) if names.find(name, free, table.name) is not None]
            if found := next(iter(whole), None) or _dotted(role, free):
                columns[role] = found
    roles = Roles(columns, sql)
    if "state" not in columns and not _may_lack_states(given, roles, table):
        raise missing("which column holds the state", table)
    if "next_state" in columns and len(columns["next_state"]) != len(columns["state"]):
        raise InputError(
            f"state has the columns {listing(columns['state'])}, and next_state {listing(columns['next_state'])}. "
            "Name as many for next_state, in the same order."
        )
    return roles


def _may_lack_states(given: Mapping[str, Any], roles: Roles, table: Table) -> bool:
    """A column that is only called "episode" is not enough while another column may be the state."""
    if "next_state" in roles:
        return False
    if "episode" in given or "duration" in given:
        return True
    used = set(map(names.folded, roles.used))
    return "episode" in roles and all(names.folded(name) in used for name in table.header if name)


def missing(what: str, table: Table, remedy: str = "") -> InputError:
    """The error for a log that cannot be read until more is said about it."""
    from vhat.logs.episodes.suggestion import example

    written, warning = example(table)
    if guess := code_pages.guess_of(table):
        warning += f" {guess}"
    columns = listing(filter(None, table.header), 40)
    return InputError(f"Say {what} in {table.name}.{remedy}{warning} Its columns are {columns}. For example: {written}")


def _listed(role: str, value: Any) -> list[str]:
    listed = list(value) if isinstance(value, list | tuple) else [value]
    if not listed or not all(isinstance(name, str) for name in listed) or (len(listed) > 1 and role not in _SEVERAL):
        raise InputError(
            f"{role} must name {'one or more columns' if role in _SEVERAL else 'one column'}, not {value!r}."
        )
    if len(set(listed)) < len(listed):
        raise InputError(f"{role} names a column twice in {value!r}. Name each once.")
    return listed


def _is_sql(text: str, role: str, table: Table) -> bool:
    looks_it = conditions.is_formula(text) if role in _FORMULAS else role in _FLAGS and conditions.is_one(text)
    return looks_it and names.find(text, table.header, table.name) is None


def _expanded(name: str, role: str, table: Table) -> list[str]:
    """The column with this name, or those that `Episodes.write` makes of it."""
    if names.find(name, table.header, table.name) is None:
        dotted = _dotted(role, table.header)
        if found := dotted if name == role else [column for column in dotted if column == f"{role}.{name}"]:
            return found
    names.require(name, table.header, table.name)
    return [name]


def _dotted(role: str, header: Sequence[str]) -> list[str]:
    return [name for name in header if role in _LABELS and names.folded(name).startswith(f"{role}.")]
