"""States and actions with several parts, addressed by the parts' names and not by their order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from vhat.data.labels import Labels


def arranged(labels: Labels, names: Sequence[str]) -> Labels:
    """The labels with their parts in the order of `names`, if those are their own names in another order."""
    order = [_position(name, labels.names) for name in names]
    in_order = list(range(len(labels.names)))
    if order == in_order or len(order) != len(in_order) or set(order) != set(in_order):
        return labels
    positions = [position for position in order if position is not None]
    return Labels(names, [tuple(label[position] for position in positions) for label in labels])


def _position(name: str, names: Sequence[str]) -> int | None:
    """Where `name` is among `names`. A nested part may bear its path, as ``goal_x``, or only its key, as ``x``."""
    if name in names:
        return names.index(name)
    wanted, folded = _folded(name), list(map(_folded, names))
    same = [i for i, each in enumerate(folded) if each == wanted]
    nested = [i for i, each in enumerate(folded) if each.endswith(f"_{wanted}") or wanted.endswith(f"_{each}")]
    found = same or nested
    return found[0] if len(found) == 1 else None


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.casefold())


class NamedParts(tuple[Any, ...]):
    """A state as a tuple that also answers to its parts' names, like the dict that an environment would give.

    With the names ``fuel``, ``goal_x`` and ``goal_y``, ``state["fuel"]`` is ``state[0]``, and
    ``state["goal"]["y"]`` is ``state[2]``. The parts ``at_0`` and ``at_1`` make the array ``state["at"]``.
    """

    names: Sequence[str] = ()

    @classmethod
    def of(cls, parts: Sequence[Any], names: Sequence[str]) -> NamedParts:
        state = cls(parts)
        state.names = names
        return state

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        by_name = dict(zip(self.names, self, strict=True))
        if key in by_name:
            return by_name[key]
        within = {name.removeprefix(f"{key}_"): part for name, part in by_name.items() if name.startswith(f"{key}_")}
        if not within:
            raise KeyError(f"The state has no part {key!r}. Its parts are {', '.join(self.names)}.")
        parts = list(within.values())
        return np.array(parts) if all(map(str.isdigit, within)) else NamedParts.of(parts, list(within))
