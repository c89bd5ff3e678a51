"""The built-in features of one point at a time, for kernels that meet their states as they go."""

from typing import NamedTuple

import numpy as np

from vhat.features.rows import Rows
from vhat.runtime.kernels import Codes, Floats, Index, Places, inlined, kernel, span


class Tiling(NamedTuple):
    """Shifted grids of tiles.

    Attributes:
        tiles: the number of tiles over each part's range.
        across: the number along each part of a grid, which has one more if it is shifted.
        each: the number of features in one grid.
        hashed: whether a grid has more tiles than features, so that several tiles share one.
        shifts: each grid's offset, with shape (parts, tilings).
    """

    tiles: int
    across: int
    each: int
    hashed: bool
    shifts: Floats


NO_TILING = Tiling(0, 0, 0, False, np.empty((0, 0)))


class Coder(NamedTuple):
    """Built-in features, as kernels take them: tiles if `tiling` has any, and else a Fourier basis of this `order`.

    `low` and `high` bound each part. If they are empty, a point's own numbers are its features.
    Of the `size` features, at most `width` are active at a point.
    """

    low: Floats
    high: Floats
    tiling: Tiling
    order: int
    size: int
    width: int

    @classmethod
    def unchanged(cls, size: int) -> "Coder":
        return cls(np.empty(0), np.empty(0), NO_TILING, 0, size, size)


class Encoding(NamedTuple):
    """Fill `point`, and `encode` writes its features into one of the `rows`."""

    coder: Coder
    point: Floats
    rows: Rows
    unit: Floats
    sines: Floats

    @classmethod
    def of(cls, coder: Coder, count: int) -> "Encoding":
        """With room for `count` points, in the even rows."""
        parts = len(coder.low) or coder.size
        return cls(coder, np.zeros(parts), Rows.blank(count, coder.width), np.zeros(parts), np.zeros(coder.width))


@inlined
def encode(encoding: Encoding, row: Index) -> bool:
    """Write the features of `encoding.point` into a row. Returns False if the point is not finite."""
    coder, point, rows, unit, sines = encoding
    first, stop = span(rows.offsets, row)
    is_finite = True
    for number in point:
        is_finite &= abs(number) < np.inf
    if not len(coder.low):
        for feature in range(len(point)):
            rows.features[first], rows.amounts[first] = feature, point[feature]
            first += point[feature] != 0
        rows.offsets[row + 1] = first
        return is_finite
    _scale_one(point, coder.low, coder.high, unit)
    if coder.tiling.tiles:
        _find_tiles_of_one(coder.tiling, unit, rows.features[first:stop])
    else:
        _cosines(unit, coder.order, rows.amounts[first:stop], sines)
    return is_finite


@kernel
def scale(points: Floats, low: Floats, high: Floats, unit: Floats) -> None:
    """Map points into the unit cube. A point out of bounds moves to the nearest face."""
    for point in range(len(points)):
        _scale_one(points[point], low, high, unit[point])


@kernel
def find_tiles(tiling: Tiling, unit: Floats, active: Places) -> None:
    """Write each point's tile in each tiling into `active`."""
    numbers = active.view(np.uint32)
    for point in range(len(unit)):
        _find_tiles_of_one(tiling, unit[point], numbers[point])


@inlined
def _scale_one(point: Floats, low: Floats, high: Floats, unit: Floats) -> None:
    for part in range(len(low)):
        share = (point[part] - low[part]) / (high[part] - low[part] if high[part] > low[part] else 1)
        unit[part] = min(share, 1 - 1e-12) if share > 0 else 0.0


@inlined
def _find_tiles_of_one(tiling: Tiling, unit: Floats, numbers: Codes) -> None:
    factor = np.uint32(0x9E3779B1 if tiling.hashed else tiling.across)
    for grid in range(len(numbers)):
        numbers[grid] = 0
    for part in range(len(unit)):
        along = unit[part] * tiling.tiles
        for grid in range(len(numbers)):
            numbers[grid] = numbers[grid] * factor + np.int32(along + tiling.shifts[part, grid])
    for grid in range(len(numbers)):
        number = numbers[grid]
        numbers[grid] = grid * tiling.each + ((number * factor >> 7) % tiling.each if tiling.hashed else number)


@inlined
def _cosines(unit: Floats, order: int, cosines: Floats, sines: Floats) -> None:
    """cos(π c · unit) for every c, by the formulas for a sum of angles, which need only one cosine for each part."""
    cosines[0], sines[0], done = 1 / np.sqrt(len(cosines)), 0.0, 1
    for part in range(len(unit) - 1, -1, -1):
        cosine, sine = np.cos(np.pi * unit[part]), np.sin(np.pi * unit[part])
        for k in range(done * order):
            later = np.uint64(k + done)
            cosines[later], sines[later] = cosines[k] * cosine - sines[k] * sine, sines[k] * cosine + cosines[k] * sine
        done *= order + 1
