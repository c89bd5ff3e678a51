"""A list of episodes, each a list of ``(state, reward)`` or ``(state, action, reward)``, as columns."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

from vhat.data.labels import plain
from vhat.errors import InputError, listing

_ROLES = {2: ("state", "reward"), 3: ("state", "action", "reward")}
_LAYOUT = (
    "Give a list of episodes, each a list of (state, reward) or of (state, action, reward), "
    'such as [[("A", 0), ("B", 1)], [("B", 0)]].'
)


def is_one(source: Any) -> bool:
    """Some tables, such as Arrow's readers, are iterators too."""
    return isinstance(source, list | tuple | Iterator) and not hasattr(source, "__arrow_c_stream__")


def columns(episodes: Iterable[Any]) -> dict[str, list[Any]]:
    """A row for each step. Episodes and steps are numbered from 0."""
    found: dict[str, list[Any]] = {}
    for number, episode in enumerate(episodes):
        for position, step in enumerate(_steps(episode, number)):
            place = f"Episode {number}, step {position}"
            row = {"episode": number} | _row(step, place)
            found = found or {name: [] for name in row}
            if row.keys() != found.keys():
                raise InputError(
                    f"{place}: {listing([step])} has other parts than the first step. Give every step an action "
                    "or none, and give every state, and every action, the same parts."
                )
            for name, value in row.items():
                found[name].append(value)
    if not found:
        raise InputError(f"The list has no episodes. {_LAYOUT}")
    return found


def _steps(episode: Any, number: int) -> list[Any]:
    steps = _items(episode)
    if steps is None:
        raise InputError(f"Episode {number} is {listing([episode])}, which is not a list of steps. {_LAYOUT}")
    if not steps:
        raise InputError(f"Episode {number} has no steps, and so no state to value. Remove it from the list.")
    return steps


def _items(value: Any) -> list[Any] | None:
    """The items of a list, a tuple, an array or an iterator, and None for anything else."""
    value = value.tolist() if hasattr(value, "tolist") else value
    is_ordered = isinstance(value, Sequence | Iterator) and not isinstance(value, str | bytes)
    return list(value) if is_ordered else None


def _row(step: Any, place: str) -> dict[str, Any]:
    items = _items(step)
    if items is None or len(items) not in _ROLES:
        raise InputError(f"{place}: {listing([step])} is not a step. {_LAYOUT}")
    *labels, reward = items
    row: dict[str, Any] = {}
    for role, label in zip(_ROLES[len(items)], labels, strict=False):
        parts = _parts(label, role)
        if not parts or not all(map(_can_be_a_label, parts.values())):
            raise InputError(
                f"{place}: the {role} {listing([label])} is missing or cannot be a label. "
                "Give text, a number, or a tuple of those."
            )
        row |= parts if list(parts) == [role] else {f"{role}.{name}": part for name, part in parts.items()}
    return row | {"reward": _reward(plain(reward), place)}


def _parts(label: Any, name: str) -> dict[str, Any]:
    """The parts of a label by name: a dict's keys, a named tuple's fields, or else `name` with a number."""
    label = label._asdict() if hasattr(label, "_asdict") else label
    if isinstance(label, Mapping):
        found = [item for key, value in label.items() for item in _parts(value, str(key)).items()]
        if len(dict(found)) == len(found):
            return dict(found)
    flat = plain(label)
    return {f"{name}_{i}": part for i, part in enumerate(flat)} if isinstance(flat, tuple) else {name: flat}


def _can_be_a_label(part: Any) -> bool:
    if isinstance(part, str):
        return bool(part.strip())
    return isinstance(part, int | float | date) and part == part


def _reward(reward: Any, place: str) -> float:
    try:
        if isinstance(reward, Real | Decimal) and math.isfinite(reward):
            return float(reward)
    except OverflowError:
        pass
    raise InputError(
        f"{place}: the reward {listing([reward])} is not a finite number. A step's reward comes last, "
        "as in (state, reward) or (state, action, reward)."
    )
