"""Sort each id's rows by `order`. Ties keep the order of the file, which is read upwards if it runs newest first."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.logs.cells.clock import Clock
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.findings import Findings, Trend
from vhat.logs.episodes.runs import Runs
from vhat.logs.spellings.settings import Spelling
from vhat.numerics.arrays import gathered
from vhat.numerics.hashing import KeyIndex
from vhat.runtime.kernels import Codes, Integers


def clocks_of(rows: Rows, columns: Sequence[str], unit: str | None, spelling: Spelling) -> list[Clock]:
    """The keys in the columns of `order`. A date and then a time of day make one clock."""
    clocks = [Clock.read(rows, name, None if i else unit, spelling) for i, name in enumerate(columns)]
    if len(clocks) > 1 and (joined := clocks[0].with_time_of_day(clocks[1])):
        return [joined, *clocks[2:]]
    return clocks


def sorted_runs(rows: Rows, ids: Codes | None, keys: Sequence[NDArray[Any]], own: Findings, whole: Findings) -> Runs:
    """A run for each id, sorted by the keys. `own` gets the evidence in these rows, and `whole` has the log's."""
    runs = Runs.by_id(ids, len(rows))
    if not keys:
        return runs
    changes = runs.changes(keys)
    files, file_stops = rows.files()
    _count_directions(runs, changes, keys, files, file_stops, own)
    newest_first = whole.newest_first()
    if changes.min() >= 0 and newest_first.isdisjoint(files):
        return runs

    reading_order = None
    if not newest_first.isdisjoint(files):
        ranges = [np.arange(first, stop, dtype=np.uint32) for first, stop in pairwise([0, *file_stops])]
        ranges = [each[::-1] if name in newest_first else each for name, each in zip(files, ranges, strict=True)]
        reading_order = np.concatenate(ranges[::-1] if whole.files_run_backwards() else ranges)
        keys = [gathered(key, reading_order) for key in keys]
        ids = None if ids is None else _by_first_sight(ids, reading_order)
    frame = pl.DataFrame({str(number): key for number, key in enumerate(keys)})
    by_keys = frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy()
    return Runs.by_id(ids, len(rows), by_keys if reading_order is None else gathered(reading_order, by_keys))


def _by_first_sight(ids: Codes, reading_order: Codes) -> Codes:
    """The ids, numbered anew in the order in which they are met."""
    index, renumbered = KeyIndex(direct=int(ids.max()) + 1), np.empty_like(ids)
    renumbered[reading_order] = index.number(gathered(ids, reading_order).astype(np.uint64))[0]
    return renumbered


def _count_directions(
    runs: Runs,
    changes: NDArray[np.int8],
    keys: Sequence[NDArray[Any]],
    files: list[str],
    file_stops: Integers,
    found: Findings,
) -> None:
    if len(files) == 1:
        found.order_in_episodes.add(files[0], Trend.of(changes))
    else:
        file = runs.in_order(np.arange(len(files), dtype=np.int32).repeat(np.diff(file_stops, prepend=0)))
        kinds = 6 * file[1:] + 3 * (file[1:] != file[:-1]) + changes[:-1] + 1
        counts = np.bincount(kinds, minlength=6 * len(files)).reshape(-1, 2, 3).tolist()
        for name, (within, between) in zip(files, counts, strict=True):
            found.order_in_episodes.add(name, Trend(within[2], within[0]))
            found.order_between_files.add(name, Trend(between[2], between[0]))
    if found.order_in_episodes.total().is_flat:
        changes = Runs(runs.rows, None, np.maximum(file_stops - 1, 0)).changes(keys)
        for name, own in zip(files, np.split(changes, file_stops[:-1]), strict=True):
            found.order_in_files.add(name, Trend.of(own))
