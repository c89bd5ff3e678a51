"""Which states the argument `terminal` names.

It may name whole states or, where a state has several columns, the values of one column.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from vhat.data.labels import Labels
from vhat.errors import InputError, hint, listing
from vhat.logs.formats import names
from vhat.runtime.kernels import Flags


def terminal_mask(given: Any, states: Labels, column: str | None) -> Flags:
    """Which of the states are terminal. `column` is the one whose values are named, if any."""
    mask = np.zeros(len(states), bool)
    mask[[code for state in _listed(given, states) if (code := states.find(state)) is not None]] = True
    if column is not None:
        part = _part(states, column)
        found = [code for value in _values(given, states) if (code := part.find(value)) is not None]
        mask |= states.frame[column].is_in(part.frame[column].gather(found).implode()).to_numpy()
    return mask


def named_column(given: Any, states: Labels | None) -> str | None:
    """The state column whose values are named, or None if whole states are."""
    if states is None:
        return None
    if _names_a_column(given, states):
        return states.names[names.require(str(next(iter(given))), states.names, "The state")]
    values = _values(given, states) if len(states.names) > 1 else []
    columns = [name for name in states.names if values and _holds_any(_part(states, name), values)]
    if len(columns) > 1:
        raise InputError(
            f"terminal names {listing(values)}, and each of the state columns {listing(columns)} has such a value. "
            f"Say which is meant, as in terminal={ {columns[0]: values}!r}, or name whole states."
        )
    return columns[0] if columns else None


def check_spelling(given: Any, states: Labels) -> None:
    """A terminal state that never turns up is fine, unless none does, or one differs from a state only in case."""
    column = named_column(given, states)
    among = states if column is None else _part(states, column)
    named = _listed(given, states) if column is None else _values(given, states)
    absent = [state for state in named if among.find(state) is None]
    texts = (part for part in among.frame if absent and not part.dtype.is_numeric())
    words = [word for part in texts for word in part.unique(maintain_order=True) if isinstance(word, str)]
    for state in absent:
        if len(absent) == len(named) or str(state).casefold() in map(str.casefold, words):
            raise InputError(
                f"The terminal state {state!r} is not in the log.{hint(state, words[:1000])} "
                f"Its states are {listing(states, 12)}."
            )


def _names_a_column(given: Any, states: Labels) -> bool:
    return isinstance(given, Mapping) and len(given) == 1 and len(states.names) > 1


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _listed(given: Any, states: Labels) -> list[Any]:
    """The whole states that may be meant. With several columns, a list may be one state."""
    if len(states.names) > 1 and (isinstance(given, Mapping) or states.find(given) is not None):
        return [given]
    return _as_list(given)


def _values(given: Any, states: Labels) -> list[Any]:
    """The single values that name no whole state. The shell passes several as one text, with commas."""
    if _names_a_column(given, states):
        return _as_list(next(iter(given.values())))
    listed = _listed(given, states)
    unmatched = [each for each in listed if states.find(each) is None]
    values = [each for each in unmatched if isinstance(each, str) or not isinstance(each, Iterable)]
    if len(unmatched) < len(listed):
        return values
    return values + [word.strip() for each in values if "," in str(each) for word in str(each).split(",")]


def _part(states: Labels, column: str) -> Labels:
    return Labels([column], states.frame.select(column).unique(maintain_order=True))


def _holds_any(labels: Labels, values: list[Any]) -> bool:
    return any(labels.find(value) is not None for value in values)
