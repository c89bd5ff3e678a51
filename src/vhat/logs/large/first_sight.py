"""Which rows of an interleaved log make each piece. Only the id columns are read.

A piece has all the rows of some ids that are first seen one after another. So episodes keep the order that they have
in memory. In a log that is sorted by time, a piece is most of one block of rows, and a few rows of later blocks.

There may be too many ids to hold. So each block lists its own in a temporary file, in buckets by their hash, and the
lists are matched one bucket at a time. An *entry* is an id in a block's list. Entries are numbered through the whole
log in order of first sight, and an id's *home* is its first entry.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.logs.formats.table import Table, common_schema
from vhat.logs.large import pieces
from vhat.logs.large.pieces import collected, each_of
from vhat.logs.large.scratch import KeptArray, keep_arrays
from vhat.logs.spellings.labelling import distinct, stripped
from vhat.numerics.arrays import counted, gathered, grouped
from vhat.numerics.hashing import KeyIndex
from vhat.runtime.kernels import Codes, Integers, Words

_WITH_DECIMALS = r"^-?(0|[1-9]\d*)(,0|\.\d*|(\.\d*)?[eE][+-]\d+)$"


class Share(NamedTuple):
    """The `size` rows of a block that belong to one piece. They lie from row `first` of the block up to `stop`."""

    piece: int
    size: int
    first: int
    stop: int
    rows: KeptArray


class _Listing(NamedTuple):
    """A block's ids.

    Attributes:
        size: the number of entries.
        codes: for each row, its entry, counted from the block's first.
        order: the entries, sorted by bucket.
        keys, counts: in that order, the hash and the number of rows of each entry.
        bounds: where in that order each bucket begins.
    """

    size: int
    codes: KeptArray
    order: KeptArray
    keys: KeptArray
    counts: KeptArray
    bounds: Integers


def shares_of(
    blocks: Sequence[Sequence[Table]], ids: list[str], executor: Executor | None, folder: Path
) -> list[list[Share]]:
    """For each block, its shares of the pieces. Their rows are saved in `folder`."""
    schema = common_schema([table for block in blocks for table in block], ids)
    jobs = [partial(_listed, block, i, schema, len(blocks), folder / f"{i}.ids") for i, block in enumerate(blocks)]
    listings = list(each_of(jobs, executor, "Finding the episodes"))
    starts = list(accumulate((listing.size for listing in listings), initial=0))

    rounds = min(math.ceil(starts[-1] / pieces.PIECE_ROWS), len(blocks))
    buckets = pairwise(len(blocks) * i // rounds for i in range(rounds + 1))
    matches = [partial(_matched, listings, starts, *some, folder / f"{some[0]}.homes") for some in buckets]
    homes, totals = zip(*each_of(matches, executor, "Matching the episodes"), strict=True)

    cuts = np.fromiter(_cuts(listings, starts, totals), np.int64)
    dividers = [
        partial(_divided, listing, [each[i] for each in homes], cuts, folder / f"{i}.rows")
        for i, listing in enumerate(listings)
    ]
    shares = list(each_of(dividers, executor, "Dividing the log"))
    for path in [*folder.glob("*.ids"), *folder.glob("*.homes")]:
        path.unlink()
    return shares


def _listed(block: Sequence[Table], number: int, schema: dict[str, pl.DataType], buckets: int, path: Path) -> _Listing:
    codes, ids = distinct(collected(block, schema))
    keys = _keys(ids, number)
    bucket = ((keys >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)).astype(np.uint32)
    order, bounds = _sorted_by(bucket, buckets)
    counts = counted(codes, len(ids)).astype(np.uint32)
    saved = keep_arrays([codes, order, gathered(keys, order), gathered(counts, order)], path)
    return _Listing(len(ids), saved[0], saved[1], saved[2], saved[3], bounds)


def _keys(ids: pl.DataFrame, block: int) -> Words:
    """A hash that is the same for an id however it is spelled. Rows with no id need not meet those of other blocks."""
    keys = np.zeros(len(ids), np.uint64)
    for seed, column in enumerate(map(_respelled, ids)):
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + column.hash(seed).to_numpy()
        if column.has_nulls():
            keys[column.is_null().to_numpy()] += np.uint64(block << 32)
    return keys


def _respelled(ids: pl.Series) -> pl.Series:
    """Ids without spaces around them, and with 7 for the text 7.0."""
    ids = stripped(ids)
    if ids.dtype != pl.String or not len(places := ids.str.contains(_WITH_DECIMALS).arg_true()):
        return ids
    text = ids[places].str.replace(r"[.,]0*$", "")
    shortest = text.cast(pl.Float64).cast(pl.String).str.strip_suffix(".0")
    return ids.scatter(places, text.zip_with(text.str.contains(r"^-?\d+$"), shortest))


def _matched(
    listings: Sequence[_Listing], starts: Sequence[int], first: int, stop: int, path: Path
) -> tuple[list[KeptArray], list[KeptArray]]:
    """For each block's entries in some buckets: their homes, and the rows in the whole log of those that are homes."""
    index, numbers, fresh, entries, counts = KeyIndex(), [], [], [], []
    for listing, start in zip(listings, starts, strict=False):
        some = listing.bounds[first], listing.bounds[stop]
        own, new = index.number(listing.keys.load(*some))
        numbers.append(own)
        fresh.append(new.copy())
        entries.append(listing.order.load(*some)[new].astype(np.int64) + start)
        counts.append(listing.counts.load(*some))
    homes, rows = np.concatenate(entries), np.bincount(np.concatenate(numbers), np.concatenate(counts))

    def totals(own: Codes, new: Integers) -> Integers:
        found = np.zeros(len(own), np.int64)
        found[new] = rows[own[new]]
        return found

    saved = keep_arrays([*(gathered(homes, own) for own in numbers), *map(totals, numbers, fresh)], path)
    return saved[: len(listings)], saved[len(listings) :]


def _cuts(listings: Sequence[_Listing], starts: Sequence[int], totals: Sequence[Sequence[KeptArray]]) -> Iterator[int]:
    """The entries at which pieces begin. Where sizes allow, that is where blocks begin, so that few rows must move."""
    waiting = 0
    for i, listing in enumerate(listings):
        stops = waiting + _by_entry(listing, [each[i] for each in totals]).cumsum()
        waiting = int(stops[-1])
        if count := round(waiting / pieces.PIECE_ROWS):
            lasts = stops.searchsorted(waiting * np.arange(1, count + 1) // count)
            yield from starts[i] + np.unique(lasts) + 1
            waiting = 0


def _divided(listing: _Listing, homes: Sequence[KeptArray], cuts: Integers, path: Path) -> list[Share]:
    piece = cuts.searchsorted(_by_entry(listing, homes), "right").astype(np.uint32)
    order, bounds = _sorted_by(gathered(piece, listing.codes.load()), len(cuts) + 1)
    rows = {i: order[first:stop] for i, (first, stop) in enumerate(pairwise(bounds)) if first < stop}
    saved = zip(rows.items(), keep_arrays(rows.values(), path), strict=True)
    return [Share(i, len(own), int(own[0]), int(own[-1]) + 1, kept) for (i, own), kept in saved]


def _by_entry(listing: _Listing, by_bucket: Sequence[KeptArray]) -> NDArray[Any]:
    found = np.empty(listing.size, np.int64)
    found[listing.order.load()] = np.concatenate([each.load() for each in by_bucket])
    return found


def _sorted_by(codes: Codes, count: int) -> tuple[Codes, Integers]:
    """The stable order that sorts some codes, and where in it each code begins."""
    order = grouped(codes, count)
    bounds = np.append(0, counted(codes, count).cumsum())
    return np.arange(len(codes), dtype=np.uint32) if order is None else order, bounds
