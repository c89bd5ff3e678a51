"""Labels become integer codes. Only the distinct ones are tidied and sorted, so each row costs one lookup."""

import numpy as np
import polars as pl

from vhat.core.arrays import gathered
from vhat.core.errors import InputError
from vhat.core.hashing import KeyIndex
from vhat.core.kernels import Codes

BLANK = np.uint32(0xFFFFFFFF)
"""The code of a row whose label, or a part of it, is missing."""

_BATCH = 1 << 17


def distinct(frame: pl.DataFrame) -> tuple[Codes, pl.DataFrame]:
    """A number for each row, in order of first sight, and the rows that the numbers stand for."""
    index, numbers, firsts = KeyIndex(), np.empty(frame.height, np.uint32), [np.zeros(0, np.int64)]
    for first in range(0, frame.height, _BATCH):
        columns = frame.slice(first, _BATCH).get_columns()
        keys = columns[0].hash().to_numpy()
        for seed, column in enumerate(columns[1:], 1):
            keys = keys * np.uint64(0x9E3779B97F4A7C15) + column.hash(seed).to_numpy()
        firsts.append(first + index.number(keys, out=numbers[first : first + _BATCH])[1])
    return numbers, frame[np.concatenate(firsts)]


def labelled(numbers: Codes, raw: pl.DataFrame, in_order: bool = True) -> tuple[Codes, pl.DataFrame]:
    """From `distinct`, the code of each row, or `BLANK`, and the tidy labels: sorted, or else as they came."""
    codes, labels = tidied(raw, in_order)
    return numbers if codes is None else gathered(codes, numbers), labels


def tidied(raw: pl.DataFrame, in_order: bool, repeats: bool = False) -> tuple[Codes | None, pl.DataFrame]:
    """The code of each raw label, or None if that is its position, and the tidy labels."""
    codes, labels = None, pl.DataFrame([stripped(column) for column in raw])
    if repeats or not labels.equals(raw) or any(column.has_nulls() for column in labels):
        whole = labels.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        codes = np.full(raw.height, BLANK)
        codes[whole.to_numpy()], labels = distinct(labels.filter(whole))
    labels = pl.DataFrame([typed(column) for column in labels])
    if not in_order or (labels.width == 1 and labels.to_series().is_sorted()):
        return codes, labels
    order = labels.select(pl.arg_sort_by([pl.nth(i).alias(str(i)) for i in range(labels.width)])).to_series().to_numpy()
    rank = np.full(len(order) + 1, BLANK)
    rank[order] = np.arange(len(order), dtype=np.uint32)
    return rank[:-1] if codes is None else rank[np.minimum(codes, len(order))], labels[order]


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


def stripped(labels: pl.Series) -> pl.Series:
    """Labels without what does not tell them apart, and null for a blank."""
    if labels.dtype.is_float():
        return labels.fill_nan(None)
    if labels.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return labels
    text = labels.cast(pl.String).str.strip_chars()
    if text.str.len_bytes().sum() != text.str.len_chars().sum():
        text = text.str.normalize("NFC")  # é is one letter on Windows, and may be two on a Mac.
    return text.set(text == "", None)
