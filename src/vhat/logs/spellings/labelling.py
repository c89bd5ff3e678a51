"""Labels become integer codes. Only the distinct ones are tidied and sorted, so each row costs one lookup."""

from collections.abc import Collection

import numpy as np
import polars as pl

from vhat.data.labels import Labels
from vhat.errors import InputError
from vhat.numerics.arrays import gathered
from vhat.numerics.hashing import KeyIndex
from vhat.runtime.kernels import Codes

BLANK = np.uint32(0xFFFFFFFF)
"""The code of a row whose label, or a part of it, is missing."""

MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "null", "NULL", "\\N")
"""How R, pandas, databases and spreadsheets write a blank. Among words, these are words too: NA is North America."""

_BATCH = 1 << 17
_NUMBER = r"^-?[0-9]+(\.[0-9]*)?([eE][+-][0-9]+)?$"
_PADDED = r"^-?0\d"
_FLOAT_DIGITS = 15
"""Numbers of up to this many digits stay distinct as floats."""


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


def labelled(
    numbers: Codes, raw: pl.DataFrame, in_order: bool = True, as_text: Collection[str] = ()
) -> tuple[Codes, pl.DataFrame]:
    """From `distinct`, the code of each row, or `BLANK`, and the tidy labels: sorted, or else as they came."""
    codes, labels = tidied(raw, in_order, as_text=as_text)
    return numbers if codes is None else gathered(codes, numbers), labels


def tidied(
    raw: pl.DataFrame, in_order: bool, repeats: bool = False, as_text: Collection[str] = ()
) -> tuple[Codes | None, pl.DataFrame]:
    """The code of each raw label, or None if that is its position, and the tidy labels.

    Text in the columns `as_text` stays text, even if it looks like numbers.
    """
    columns = []
    for column in raw:
        tidy = stripped(column)
        repeats |= tidy.has_nulls() or not tidy.equals(column)
        if tidy.dtype == pl.String and column.name in as_text:
            columns.append(tidy)
        elif (integers := _plain_integers(tidy)) is not None:
            columns.append(integers)
        else:
            columns.append(typed(tidy))
            repeats |= tidy.dtype == pl.String and columns[-1] is not tidy
    codes, labels = None, pl.DataFrame(columns)
    if repeats:
        whole = labels.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        codes = np.full(raw.height, BLANK)
        codes[whole.to_numpy()], labels = distinct(labels.filter(whole))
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


def union(some: Labels | None, others: Labels | None) -> Labels | None:
    """The labels of two pieces of a log, in their sorted order."""
    if some is None or others is None:
        return others if some is None else some
    if some.frame.equals(others.frame):
        return some
    both = pl.concat([some.frame, others.frame], how="vertical_relaxed")
    _, frame = tidied(both, in_order=True, repeats=True, as_text=both.columns)
    return Labels(frame.columns, frame)


def alike(columns: list[pl.Series]) -> list[pl.Series]:
    """Columns of labels, in types that can be joined without changing a label.

    Widening would turn a Float32's 0.1 into 0.100000001, and round a long integer. Their text does neither.
    """
    if differ_in_precision([column.dtype for column in columns]):
        return [column.cast(pl.String) for column in columns]
    return columns


def differ_in_precision(types: Collection[pl.DataType]) -> bool:
    """Whether some of these types are floats, and others are numbers of another kind."""
    numeric = {dtype for dtype in types if dtype.is_numeric()}
    return len(numeric) > 1 and any(dtype.is_float() for dtype in numeric)


def typed(labels: pl.Series) -> pl.Series:
    """Labels as integers, floats or Booleans, if all of them are. Then 1 and 1.0 are one label, and NA is a blank."""
    if labels.dtype.is_numeric():
        whole = labels.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == labels.null_count() and (whole == labels).all() else labels
    if labels.dtype != pl.String:
        return labels
    some = labels.head(len(MISSING_WORDS) + 2)
    if not (some.str.contains(r"^(-?\d[\d.,eE+-]*|(?i:true|false))$") | some.is_in(MISSING_WORDS)).all():
        return labels
    filled = labels.set(labels.is_in(MISSING_WORDS).fill_null(False), None)
    if filled.null_count() == len(filled):
        return labels
    if filled.str.contains("^(?i:true|false)$").all():
        return filled.str.to_lowercase() == "true"
    if filled.str.contains(r"^-?\d+(,0)?$").all() and filled.str.contains(r"^-?\d+$").any():
        filled = filled.str.strip_suffix(",0")  # Alone, 1,0 might be a place on a grid.
    return _as_numbers(filled) if filled.str.contains(_NUMBER).all() else labels


def _plain_integers(labels: pl.Series) -> pl.Series | None:
    """The quick way, for text that is all integers as Python would write them."""
    if labels.dtype != pl.String or labels.head(1).str.to_integer(strict=False).has_nulls():
        return None
    whole = labels.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(labels) else None


def _as_numbers(text: pl.Series) -> pl.Series:
    """Codes such as 007 stay text, as do ids with more digits than a number can hold."""
    text = text.str.replace(r"\.0*$", "")
    if text.str.contains(_PADDED).any():
        return text
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    long = text.filter(text.str.len_bytes() > _FLOAT_DIGITS).unique()
    if long.str.contains(r"^-?\d+$").any() or long.cast(pl.Float64).n_unique() < len(long):
        return text
    return typed(text.cast(pl.Float64))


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
