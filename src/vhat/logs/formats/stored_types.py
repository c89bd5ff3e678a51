"""The types in which files and frames store a column, and the plain types that stand for them."""

import json
from collections.abc import Mapping
from functools import partial
from importlib import import_module

import polars as pl

from vhat.errors import InputError
from vhat.logs.spellings.zones import fixed_offset

_UNREADABLE = "vhat.unreadable"
_INTERVALS = {"right": "({}, {}]", "left": "[{}, {})", "both": "[{}, {}]", "neither": "({}, {})"}


def unreadable(length: int, content: str) -> pl.Series:
    """Stands in for a column that Polars cannot hold, and is an error only if it is used."""
    return (
        pl.Series(dtype=pl.Boolean).extend_constant(None, length).ext.to(pl.Extension(_UNREADABLE, pl.Boolean, content))
    )


def plain(column: pl.Expr, dtype: pl.DataType, place: str) -> pl.Expr:
    """A column in a type that the rest of the reading knows. `place` names the column in an error."""
    if isinstance(dtype, pl.Extension):
        return _from_extension(column.ext.storage(), dtype, place)
    if isinstance(dtype, pl.Array) and dtype.size == 1:
        return plain(column.arr.first(), dtype.inner, place)  # type: ignore[arg-type]
    if isinstance(dtype, pl.Datetime) and (zone := dtype.time_zone or "").startswith(("+", "-")):
        wall = column.to_physical().cast(pl.Datetime(dtype.time_unit)) + pl.duration(seconds=int(fixed_offset(zone)))
        return wall.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}")
    if dtype == pl.Object:
        raise _refused(place, "Python objects")
    return column


def common_type(name: str, types: Mapping[str, pl.DataType]) -> pl.DataType:
    """The type that holds a column of several files, given its type in each."""
    distinct = list(dict.fromkeys(dtype for dtype in types.values() if dtype != pl.Null)) or [pl.Null()]
    if len(distinct) == 1:
        return distinct[0]
    if any(dtype.is_temporal() for dtype in distinct):
        _require_one_kind(name, types)
        if pl.String in distinct:
            return pl.String()
        if precise := [dtype for dtype in distinct if isinstance(dtype, pl.Datetime | pl.Duration)]:
            return min(precise, key=lambda dtype: ("ns", "us", "ms").index(dtype.time_unit))
    empty = [pl.LazyFrame(schema={name: dtype}) for dtype in distinct]
    return pl.concat(empty, how="vertical_relaxed").collect_schema()[name]


def _require_one_kind(name: str, types: Mapping[str, pl.DataType]) -> None:
    """Casting would otherwise take a number of seconds for microseconds, or a local time for UTC."""
    files = {_kind(dtype): file for file, dtype in types.items() if dtype != pl.Null}
    if "durations" not in files:
        files.pop("text", None)  # Any other time can be written as text, and then read with it.
    if len(files) > 1:
        (kind, file), (other_kind, other_file), *_ = files.items()
        raise InputError(
            f'The column "{name}" holds {kind} in {file}, but {other_kind} in {other_file}. '
            "Save it in the same way in every file."
        )


def _kind(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return "dates with a time zone"
    kinds = {pl.Datetime: "dates", pl.Date: "dates", pl.Duration: "durations", pl.Time: "times of day"}
    kinds |= dict.fromkeys((pl.String, pl.Categorical, pl.Enum), "text")
    return "numbers" if dtype.is_numeric() else kinds.get(type(dtype), str(dtype))


def _from_extension(storage: pl.Expr, dtype: pl.Extension, place: str) -> pl.Expr:
    name, details = dtype.ext_name(), dtype.ext_metadata() or ""
    if name == _UNREADABLE:
        raise _refused(place, details)
    if name == "pandas.interval":
        layout = _INTERVALS[json.loads(details)["closed"]]
        return pl.format(layout, storage.struct.field("left"), storage.struct.field("right"))
    if name == "pandas.period":
        starts = partial(_period_starts, json.loads(details)["freq"], place)
        return storage.map_batches(starts, pl.Datetime("us"), is_elementwise=True)
    return plain(storage, dtype.ext_storage(), place)  # type: ignore[arg-type]


def _period_starts(frequency: str, place: str, ordinals: pl.Series) -> pl.Series:
    """When each period begins. Only pandas knows how it numbers them."""
    try:
        pandas = import_module("pandas")
    except ImportError:
        raise InputError(f"{place} holds pandas periods. Install pandas, or save them as dates.") from None
    periods = pandas.PeriodIndex.from_ordinals(ordinals.fill_null(pandas.NaT.value).to_numpy(), freq=frequency)
    return pl.Series(periods.start_time.to_numpy().astype("datetime64[us]"))


def _refused(place: str, content: str) -> InputError:
    return InputError(f"{place} holds {content}. Convert them to text, numbers or dates.")
