"""Columns of labels become integer codes.

Only the distinct labels are tidied and sorted, so the cost for each row is one hash and one lookup. Rows
are told apart by a 64-bit hash: two of a million labels would share one once in 30 million logs.
"""

import numpy as np
import polars as pl

from vhat.core.errors import InputError
from vhat.core.hashing import KeyIndex
from vhat.core.kernels import Codes, Integers, frozen, kernel

BLANK = np.uint32(0xFFFFFFFF)
"""The code of a row whose label, or a part of it, is missing."""

_BATCH = 1 << 17


def distinct(frame: pl.DataFrame) -> tuple[Codes, pl.DataFrame]:
    """A number for each row, in order of first sight, and the rows that the numbers stand for."""
    index, numbers = KeyIndex(), np.empty(frame.height, np.uint32)
    for first in range(0, frame.height, _BATCH):
        columns = frame.slice(first, _BATCH).get_columns()
        keys = columns[0].hash().to_numpy()
        for seed, column in enumerate(columns[1:], 1):
            keys = keys * np.uint64(0x9E3779B97F4A7C15) + column.hash(seed).to_numpy()
        index.number(keys, out=numbers[first : first + _BATCH])
    return numbers, frame[index.firsts]


def labelled(frame: pl.DataFrame, in_order: bool = True) -> tuple[Codes, pl.DataFrame]:
    """The code of each row, or `BLANK`, and the tidy labels: sorted, or else in order of first sight."""
    numbers, raw = distinct(frame)
    labels = pl.DataFrame([_stripped(column) for column in raw])
    codes = np.arange(raw.height, dtype=np.uint32)
    if not labels.equals(raw) or any(column.has_nulls() for column in labels):
        whole = labels.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        codes[:] = BLANK
        codes[whole.to_numpy()], labels = distinct(labels.filter(whole))
    elif not in_order:
        return numbers, pl.DataFrame([typed(column) for column in labels])
    labels = pl.DataFrame([typed(column) for column in labels])
    if in_order:
        order = (
            labels.select(pl.arg_sort_by([pl.nth(i).alias(str(i)) for i in range(labels.width)])).to_series().to_numpy()
        )
        rank = np.full(len(order) + 1, BLANK)
        rank[order] = np.arange(len(order))
        codes, labels = rank[np.minimum(codes, len(order))], labels[order]
    _recode(numbers, codes)
    return numbers, labels


def parts(column: pl.Series) -> list[pl.Series]:
    """A column of vectors or records as a column for each part."""
    if column.dtype == pl.List:
        if len(widths := column.list.len().drop_nulls().unique()) != 1:
            raise InputError(f'The lists in column "{column.name}" differ in length. Give each the same parts.')
        column = column.list.to_array(widths[0])
    if isinstance(column.dtype, pl.Array):
        size = column.dtype.size
        found = [column.arr.get(i).alias(f"{column.name}_{i}" if size > 1 else column.name) for i in range(size)]
    elif column.dtype == pl.Struct:
        found = column.struct.unnest().get_columns()
    elif column.dtype == pl.Object:
        raise InputError(f'The column "{column.name}" holds Python objects. Convert them to text or numbers.')
    else:
        return [column]
    return [part for each in found for part in parts(each)]


def typed(labels: pl.Series) -> pl.Series:
    """Integers, if every label is a whole number or plainly written as one."""
    if labels.dtype == pl.String:
        whole = labels.head(1).str.to_integer(strict=False)
        if not whole.has_nulls():
            whole = labels.cast(pl.Int64, strict=False)
            if whole.cast(pl.String).equals(labels):
                return whole
    elif labels.dtype.is_numeric():
        whole = labels.cast(pl.Int64, strict=False)
        if whole.null_count() == labels.null_count() and (whole == labels).all():
            return whole
    return labels


def _stripped(labels: pl.Series) -> pl.Series:
    if labels.dtype.is_float():
        return labels.fill_nan(None)
    if labels.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return labels
    text = labels.cast(pl.String).str.strip_chars()
    return text.set(text == "", None)


def grouped(codes: Codes, count: int) -> Integers | None:
    """The stable order that brings equal codes together, or None if they already are."""
    codes = frozen(codes, np.uint32)
    if (codes[1:] >= codes[:-1]).all():
        return None
    order = np.empty(len(codes), np.int64)
    _counting_sort(codes, np.zeros(count + 1, np.uint32), order)
    return order


@kernel
def _recode(numbers: Codes, codes: Codes) -> None:
    for i in range(len(numbers)):
        numbers[i] = codes[numbers[i]]


@kernel
def _counting_sort(codes: Codes, places: Codes, order: Integers) -> None:
    for code in codes:
        places[code + 1] += 1
    for code in range(1, len(places)):
        places[code] += places[code - 1]
    for row in range(len(codes)):
        order[places[codes[row]]] = row
        places[codes[row]] += 1
