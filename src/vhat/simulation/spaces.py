"""Gymnasium's spaces as labels, and the numbering of labels as they turn up."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.data.numbering import Numbering
from vhat.errors import InputError, listing
from vhat.runtime.forks import require_polars
from vhat.runtime.kernels import Codes

if TYPE_CHECKING:
    from gymnasium import Space

_UNCHANGING = (int, float, str, np.generic)


def is_vector(env: Any) -> bool:
    return hasattr(env, "single_action_space")


def listed(space: Space[Any], noun: str) -> Labels | None:
    """Every member of a `Discrete` space, in order. Other spaces are known by the members that turn up."""
    from gymnasium.spaces import Discrete

    if not isinstance(space, Discrete):
        return None
    return Labels([noun], range(int(space.start), int(space.start + space.n)))


def part_names(space: Space[Any], noun: str) -> list[str] | None:
    """A name for each discrete part of a space's members, or None if they are not all discrete."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete | spaces.Text):
        return [noun]
    if isinstance(space, spaces.Dict):
        parts = [part_names(part, str(key)) for key, part in space.items()]
    elif isinstance(space, spaces.Tuple):
        parts = [part_names(part, f"{noun}_{i}") for i, part in enumerate(space)]
    elif space.shape is not None and space.dtype is not None and space.dtype.kind in "iub":
        size = int(np.prod(space.shape))
        return [noun] if size == 1 else [f"{noun}_{i}" for i in range(size)]
    else:
        return None
    names = [name for part in parts for name in part or ()]
    if len(set(names)) < len(names):
        names = [f"{noun}_{i}" for i in range(len(names))]
    return names if all(parts) else None


def member_count(space: Space[Any] | None) -> int | None:
    """How many members a space has, if its `sample` makes them all equally likely."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return int(prod(space.nvec.ravel().tolist()))
    if isinstance(space, spaces.MultiBinary):
        return 1 << prod(space.shape)
    if isinstance(space, spaces.Box) and space.low.dtype.kind in "iub" and space.is_bounded():
        return prod(int(high) - int(low) + 1 for low, high in zip(space.low.flat, space.high.flat, strict=True))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return prod(member_count(part) or 0 for part in parts) or None
    return None


def label_of(member: Any, space: Space[Any] | None) -> Any:
    """A member as a label. A dict's parts come in the space's order, whatever their own."""
    parts = getattr(space, "spaces", None)
    if isinstance(parts, dict):
        return plain([label_of(member[key], part) for key, part in parts.items()])
    if isinstance(parts, tuple):
        return plain([label_of(*pair) for pair in zip(member, parts, strict=True)])
    return plain(member)


class Members(Numbering):
    """Numbers the members of a space, or the labels that are `known`, as they turn up."""

    def __init__(self, names: Sequence[str], known: Labels | None, space: Space[Any] | None = None) -> None:
        super().__init__(names)
        self.known, self.space = known, space

    def __missing__(self, member: Any) -> int:
        if self.known and self.known.find(member) is None:
            expected = self.space or listing(self.known)
            raise InputError(f"{member!r} lies outside its space, {expected}. Correct the one or the other.")
        return super().__missing__(member)

    def encoder(self, example: Any) -> Callable[[Any], int]:
        """The fastest function that numbers members like `example`."""
        # A box without axes may show a number at one step and an array at the next.
        if can_be_a_key(example) and not hasattr(self.space, "low"):
            return self.__getitem__
        return lambda member: self[label_of(member, self.space)]

    def label(self, number: int) -> Any:
        return self.labels[number]

    def seen(self) -> Any:
        """The members so far, in the form that `numbers_of` takes."""
        return self.labels

    def numbers_of(self, seen: Any) -> Sequence[int]:
        """Number the members that a copy of this numbering has `seen`."""
        return [self[label] for label in seen]

    def ordered(self) -> Labels:
        return self.known or super().ordered()


class Vectors(Members):
    """Members of a continuous space. They hardly repeat, so each sight gets a number of its own."""

    def __init__(self, noun: str, space: Space[Any]) -> None:
        from gymnasium.spaces import flatdim

        super().__init__([f"{noun}_{i}" for i in range(flatdim(space))], None, space)
        self._bytes, self._width = bytearray(), 8 * len(self.names)

    def encoder(self, example: Any) -> Callable[[Any], int]:
        from gymnasium.spaces import Box, flatten

        space = self.space
        assert space is not None

        def encode(member: Any) -> int:
            vector = np.asarray(member if isinstance(space, Box) else flatten(space, member), np.float64)
            if vector.nbytes != self._width:
                raise InputError(f"{member!r} lies outside its space, {space}. Correct the one or the other.")
            self._bytes += vector.tobytes()
            return len(self._bytes) // self._width - 1

        return encode

    def label(self, number: int) -> Any:
        return plain(np.frombuffer(self._bytes[number * self._width : (number + 1) * self._width]))

    def seen(self) -> Any:
        return self._bytes

    def numbers_of(self, seen: Any) -> Sequence[int]:
        first = len(self._bytes) // self._width
        self._bytes += seen
        return range(first, len(self._bytes) // self._width)

    def in_order(self) -> tuple[Labels, Codes]:
        import polars as pl

        require_polars()
        points = np.frombuffer(self._bytes).reshape(-1, len(self.names))
        labels = Labels(self.names, pl.DataFrame(points, self.names, orient="row"))
        return labels, np.arange(len(points), dtype=np.uint32)


class OneState(Members):
    """Every observation as the one state "any", for a run that wants only a score. Nothing is stored.

    Give the `space` if its members are dicts, so that a table finds their parts in the space's order.
    """

    def __init__(self, space: Space[Any] | None = None) -> None:
        super().__init__(["state"], None, space)
        self.labels.append("any")

    def encoder(self, example: Any) -> Callable[[Any], int]:
        return lambda member: 0

    def numbers_of(self, seen: Any) -> Sequence[int]:
        return [0]


def detached(member: Any) -> Any:
    """A copy of an observation, an action or a reward, which is safe if its maker reuses the buffer."""
    if isinstance(member, np.ndarray):
        return member.copy()
    return member if isinstance(member, _UNCHANGING) else deepcopy(member)


def can_be_a_key(example: Any) -> bool:
    return all(map(can_be_a_key, example)) if isinstance(example, tuple) else isinstance(example, Hashable)
