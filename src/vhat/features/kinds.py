"""Features of states. Each built-in kind has length about 1, so a step size means what it does in a table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, Self, TypeAlias

import numpy as np

from vhat.data.probabilities import numbers
from vhat.errors import InputError, count
from vhat.runtime.kernels import Floats, Places, frozen, kernel

MOST_FEATURES = 1 << 20

Active: TypeAlias = tuple[Places, Floats]
"""The features of one state that may not be 0, and their amounts."""


def all_active(amounts: Floats) -> Active:
    return np.arange(len(amounts), dtype=np.int32), amounts


@dataclass(frozen=True, kw_only=True)
class Features(ABC):
    """`low` and `high` bound each part of an observation. By default they are the space's or the data's."""

    low: Any = None
    high: Any = None

    @property
    def call(self) -> str:
        return f"vhat.{self!r}"

    def spanning(self, low: Floats, high: Floats) -> Self:
        """The same, with these bounds where none were given."""
        ends = [
            numbers(default if own is None else own, "low and high")
            for own, default in ((self.low, low), (self.high, high))
        ]
        if (
            any(end.shape not in ((), low.shape) for end in ends)
            or not (np.isfinite(ends[1] - ends[0]) & (ends[1] >= ends[0])).all()
        ):
            raise InputError(
                f"{type(self).__name__} needs a finite low and high for each of the {len(low)} parts. Give them."
            )
        return replace(self, low=np.full(low.shape, ends[0]), high=np.full(low.shape, ends[1]))

    def __call__(self, points: Floats) -> Any:
        """A row of features for each row of numbers. A point out of bounds counts as the nearest within."""
        return self.encode(self._unit(points))

    def active(self, point: Floats) -> Active:
        """The features of one point, without the cost of a matrix."""
        return all_active(self(point[None])[0])

    def _unit(self, points: Floats) -> Floats:
        unit = np.empty(points.shape)
        _scale(frozen(points, np.float64), self.low, self.high, unit)
        return unit

    @abstractmethod
    def encode(self, unit: Floats) -> Any:
        """The features of points in the unit cube."""


class _Tiled(Features):
    @property
    @abstractmethod
    def grids(self) -> tuple[int, int]:
        """The number of tilings, and of tiles across each part."""

    def encode(self, unit: Floats) -> Any:
        from scipy import sparse

        active, size = self._tiles(unit)
        offsets = np.arange(0, active.size + 1, active.shape[1], dtype=np.int32 if active.size < 1 << 31 else np.int64)
        amounts = np.full(active.size, active.shape[1] ** -0.5)
        return sparse.csr_array((amounts, active.ravel(), offsets), (len(unit), size))

    def active(self, point: Floats) -> Active:
        (tiles,), _ = self._tiles(self._unit(point[None]))
        return tiles, np.full(len(tiles), len(tiles) ** -0.5)

    def _tiles(self, unit: Floats) -> tuple[Places, int]:
        """Each point's tile in each tiling, and the number of tiles in all."""
        tilings, tiles = self.grids
        across = tiles + (tilings > 1)
        size = across ** unit.shape[1]
        each, active = min(size, MOST_FEATURES // tilings), np.empty((len(unit), tilings), np.int32)
        _find_tiles(unit, tiles, across, each, each < size, active)
        return active, each * tilings


@dataclass(frozen=True)
class Tiles(_Tiled):
    """Tile coding (Sutton & Barto, section 9.5.4): `tilings` shifted grids, with `tiles` across each part."""

    tilings: int = 8
    tiles: int = 8

    def __post_init__(self) -> None:
        count("tilings", self.tilings, most=1024)
        count("tiles", self.tiles, most=MOST_FEATURES)

    @property
    def grids(self) -> tuple[int, int]:
        return int(self.tilings), int(self.tiles)


@dataclass(frozen=True)
class Aggregate(_Tiled):
    """State aggregation (Example 9.1): each part's range falls into equal `groups`."""

    groups: int = 10

    def __post_init__(self) -> None:
        count("groups", self.groups, most=MOST_FEATURES)

    @property
    def grids(self) -> tuple[int, int]:
        return 1, int(self.groups)


@dataclass(frozen=True)
class Fourier(Features):
    """The Fourier cosine basis (eq. 9.18), with frequencies up to `order` in each part."""

    order: int = 5

    def __post_init__(self) -> None:
        count("order", self.order, least=0, most=4095)

    def encode(self, unit: Floats) -> Any:
        if (size := (int(self.order) + 1) ** unit.shape[1]) > 4096:
            raise InputError(f"This Fourier basis has {size:,} features, above the limit of 4,096. Lower its order.")
        angles = unit @ _frequencies(int(self.order), unit.shape[1])
        return np.divide(np.cos(angles, out=angles), np.sqrt(size), out=angles)


@cache
def _frequencies(order: int, parts: int) -> Floats:
    return np.pi * np.array(list(product(range(order + 1), repeat=parts))).T


@kernel
def _scale(points: Floats, low: Floats, high: Floats, unit: Floats) -> None:
    for point in range(len(points)):
        for part in range(len(low)):
            share = (points[point, part] - low[part]) / (high[part] - low[part] if high[part] > low[part] else 1)
            unit[point, part] = min(share, 1 - 1e-12) if share > 0 else 0.0


@kernel
def _find_tiles(unit: Floats, tiles: int, across: int, each: int, hashed: bool, active: Places) -> None:
    """Tilings are shifted by odd multiples along the parts. Where tiles are too many, they share places by a hash."""
    tilings, parts = active.shape[1], unit.shape[1]
    shifts, numbers = np.empty((parts, tilings)), np.empty(tilings, np.uint32)
    for part in range(parts):
        for tiling in range(tilings):
            shifts[part, tiling] = tiling * (2 * part + 1) % tilings / tilings
    factor = np.uint32(0x9E3779B1 if hashed else across)
    for point in range(len(unit)):
        for tiling in range(tilings):
            numbers[tiling] = 0
        for part in range(parts):
            for tiling in range(tilings):
                numbers[tiling] = numbers[tiling] * factor + np.int32(unit[point, part] * tiles + shifts[part, tiling])
        for tiling in range(tilings):
            active[point, tiling] = tiling * each + (
                (numbers[tiling] * factor >> 7) % each if hashed else numbers[tiling]
            )


@dataclass(frozen=True)
class Unchanged(Features):
    """An observation's own numbers."""

    def __call__(self, points: Floats) -> Any:
        return points

    def encode(self, unit: Floats) -> Any:
        return unit
