"""Features of states. Each built-in kind has length about 1, so a step size means what it does in a table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from vhat.core.errors import InputError, count
from vhat.core.kernels import Floats, Places, frozen, kernel
from vhat.core.probabilities import numbers

MOST_FEATURES = 1 << 20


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
        return replace(self, low=np.broadcast_to(ends[0], low.shape), high=np.broadcast_to(ends[1], low.shape))

    def __call__(self, points: Floats) -> Any:
        """A row of features for each row of numbers. A point out of bounds counts as the nearest within."""
        scaled = points - self.low
        scaled /= np.where(self.high > self.low, self.high - self.low, 1)
        return self.encode(frozen(np.clip(scaled, 0, 1 - 1e-12, out=scaled), np.float64))

    @abstractmethod
    def encode(self, unit: Floats) -> Any:
        """The features of points in the unit cube."""


@dataclass(frozen=True)
class Tiles(Features):
    """Tile coding (Sutton & Barto, section 9.5.4): `tilings` shifted grids, with `tiles` across each part."""

    tilings: int = 8
    tiles: int = 8

    def __post_init__(self) -> None:
        count("tilings", self.tilings, most=1024)
        count("tiles", self.tiles, most=MOST_FEATURES)

    def encode(self, unit: Floats) -> Any:
        return _tiled(unit, int(self.tilings), int(self.tiles))


@dataclass(frozen=True)
class Aggregate(Features):
    """State aggregation (Example 9.1): each part's range falls into equal `groups`."""

    groups: int = 10

    def __post_init__(self) -> None:
        count("groups", self.groups, most=MOST_FEATURES)

    def encode(self, unit: Floats) -> Any:
        return _tiled(unit, 1, int(self.groups))


@dataclass(frozen=True)
class Fourier(Features):
    """The Fourier cosine basis (eq. 9.18), with frequencies up to `order` in each part."""

    order: int = 5

    def __post_init__(self) -> None:
        count("order", self.order, least=0, most=4095)

    def encode(self, unit: Floats) -> Any:
        if (size := (int(self.order) + 1) ** unit.shape[1]) > 4096:
            raise InputError(f"This Fourier basis has {size:,} features, above the limit of 4,096. Lower its order.")
        frequencies = np.array(list(product(range(int(self.order) + 1), repeat=unit.shape[1])))
        angles = unit @ (np.pi * frequencies.T)
        return np.divide(np.cos(angles, out=angles), np.sqrt(size), out=angles)


def _tiled(unit: Floats, tilings: int, tiles: int) -> Any:
    from scipy import sparse

    across = tiles + (tilings > 1)
    size = across ** unit.shape[1]
    each = min(size, MOST_FEATURES // tilings)
    active = np.empty((len(unit), tilings), np.int32)
    _find_tiles(unit, tiles, across, each, each < size, active)
    offsets = np.arange(0, active.size + 1, tilings, dtype=np.int32 if active.size < 1 << 31 else np.int64)
    return sparse.csr_array((np.full(active.size, tilings**-0.5), active.ravel(), offsets), (len(unit), each * tilings))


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
