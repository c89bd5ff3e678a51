"""Features of states. Each built-in kind has length about 1, so a step size means what it does in a table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, Self

import numpy as np

from vhat.data.probabilities import numbers
from vhat.errors import InputError, count
from vhat.features.coding import NO_TILING, Coder, Tiling, find_tiles, scale
from vhat.runtime.kernels import Floats, Places, frozen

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
        least = numbers(low if self.low is None else self.low, "low and high")
        most = numbers(high if self.high is None else self.high, "low and high")
        fits = all(end.shape in ((), low.shape) for end in (least, most))
        if not fits or not (np.isfinite(most - least) & (most >= least)).all():
            raise InputError(
                f"{type(self).__name__} needs a finite low and high for each of the {len(low)} parts. Give them."
            )
        return replace(self, low=np.full(low.shape, least), high=np.full(low.shape, most))

    def __call__(self, points: Floats) -> Any:
        """A row of features for each row of numbers. A point out of bounds counts as the nearest within."""
        return self.encode(self._unit(points))

    def coder(self) -> Coder | None:
        """The same features as kernels take them, if there is such a form. The bounds must be known."""
        return None

    def _unit(self, points: Floats) -> Floats:
        unit = np.empty(points.shape)
        scale(frozen(points, np.float64), self.low, self.high, unit)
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

    def coder(self) -> Coder:
        tiling, tilings = self._tiling(len(self.low)), self.grids[0]
        return Coder(self.low, self.high, tiling, 0, tiling.each * tilings, tilings)

    def _tiles(self, unit: Floats) -> tuple[Places, int]:
        """Each point's tile in each tiling, and the number of tiles in all."""
        tiling, active = self._tiling(unit.shape[1]), np.empty((len(unit), self.grids[0]), np.int32)
        find_tiles(tiling, unit, active)
        return active, tiling.each * self.grids[0]

    def _tiling(self, parts: int) -> Tiling:
        """Tilings are shifted by odd multiples along the parts. Where tiles are too many, a hash merges some."""
        tilings, tiles = self.grids
        across = tiles + (tilings > 1)
        each = min(across**parts, MOST_FEATURES // tilings)
        shifts = np.outer(2 * np.arange(parts) + 1, np.arange(tilings)) % tilings / tilings
        return Tiling(tiles, across, each, each < across**parts, shifts)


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
        size = self._size(unit.shape[1])
        angles = unit @ _frequencies(int(self.order), unit.shape[1])
        return np.divide(np.cos(angles, out=angles), np.sqrt(size), out=angles)

    def coder(self) -> Coder:
        size = self._size(len(self.low))
        return Coder(self.low, self.high, NO_TILING, int(self.order), size, size)

    def _size(self, parts: int) -> int:
        if (size := (int(self.order) + 1) ** parts) > 4096:
            raise InputError(f"This Fourier basis has {size:,} features, above the limit of 4,096. Lower its order.")
        return size


@cache
def _frequencies(order: int, parts: int) -> Floats:
    return np.pi * np.array(list(product(range(order + 1), repeat=parts))).T


@dataclass(frozen=True)
class Unchanged(Features):
    """An observation's own numbers."""

    def __call__(self, points: Floats) -> Any:
        return points

    def encode(self, unit: Floats) -> Any:
        return unit
