"""Other libraries' tables, and dicts of columns, as Polars frames.

Each column is converted by itself, so that one of an odd type matters only if it is used.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.errors import InputError, listing
from vhat.logs.formats.python_values import CONVERSION_ERRORS, from_cells
from vhat.logs.formats.stored_types import unreadable
from vhat.logs.formats.table import explained

_SECONDS_IN = {"Y": 31_557_600, "M": 2_629_800}
"""A year of 365.25 days, and a twelfth of that."""


def as_frame(source: Any) -> pl.DataFrame | pl.LazyFrame:
    """A Polars frame with the columns of a data frame, an Arrow table or a dict."""
    if isinstance(source, pl.LazyFrame) or (isinstance(source, pl.DataFrame) and pl.Object not in source.dtypes):
        return source
    with explained("the table"):
        if hasattr(source, "read_all"):
            source = source.read_all()
        if (named := _named_columns(source)) is not None:
            return _joined([(str(name), _as_series(str(name), values)) for name, values in named])
        if hasattr(source, "__arrow_c_stream__"):
            return pl.DataFrame(source)
    raise InputError(
        f"Cannot read a log from a {type(source).__name__}. Give a path, a data frame or a dict of columns."
    )


def _named_columns(source: Any) -> Sequence[tuple[Any, Any]] | None:
    if isinstance(source, pl.DataFrame):
        return list(source.to_dict().items())
    if _library(source) == "pandas" and hasattr(source, "columns"):
        levels = enumerate(source.index.names)
        index = [(name, source.index.get_level_values(i)) for i, name in levels if name not in (None, *source.columns)]
        return [*index, *source.items()]
    if _library(source) == "pyarrow" and hasattr(source, "column_names"):
        return list(zip(source.column_names, source.columns, strict=True))
    if isinstance(source, Mapping):
        # D4RL files also hold groups of other things, such as the weights of the policy.
        skipped = ("metadata", "infos") if "observations" in source else ()
        return [(name, values) for name, values in source.items() if not str(name).startswith(skipped)]
    return None


def _joined(columns: Sequence[tuple[str, pl.Series]]) -> pl.DataFrame:
    """Polars needs names that differ, so namesakes get trailing spaces. To a log they are still the same name."""
    if len({len(values) for _, values in columns}) > 1:
        lengths = listing((f"{name}: {len(values)}" for name, values in columns), 40)
        raise InputError(f"The columns differ in length ({lengths}). Give each a value for every step.")
    counts = Counter(name for name, _ in columns)
    taken, renamed = set(counts), []
    for name, values in columns:
        if counts[name] > 1:
            while name in taken:
                name += " "
            taken.add(name)
        renamed.append(values.alias(name))
    return pl.DataFrame(renamed)


def _as_series(name: str, values: Any) -> pl.Series:
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        raise InputError(f"The column {name!r} is {values!r}. Give it a value for every step.")
    try:
        if isinstance(values, pl.Series):
            return from_cells(values.to_list()) if values.dtype == pl.Object else values
        if _library(values) == "pandas" and values.ndim == 1:
            return _from_pandas(values)
        if _library(values) == "pyarrow":
            return _from_arrow(values)
        if isinstance(values, np.ma.MaskedArray):
            return from_cells(values.tolist())
        if hasattr(values, "__array__"):
            return _from_numpy(np.asarray(values))
        return from_cells(list(values))
    except CONVERSION_ERRORS:
        return unreadable(len(values), f"values of the type {getattr(values, 'dtype', None) or 'object'}")


def _from_pandas(column: Any) -> pl.Series:
    """Polars converts most columns through PyArrow, which pandas does not need and so may lack."""
    values = getattr(column, "array", column)
    if hasattr(values, "categories") and values.categories.dtype.name.startswith(("interval", "period", "object")):
        codes = pl.Series(values.codes)
        return _from_pandas(values.categories).gather(codes.set(codes < 0, None))
    if hasattr(values, "start_time"):
        return _from_numpy(np.asarray(values.start_time))
    if not _has_mixed_dates(values):
        with suppress(*CONVERSION_ERRORS):
            return pl.Series(pl.from_pandas(column))
    return from_cells([None if is_blank else cell for cell, is_blank in zip(values, values.isna(), strict=True)])


def _has_mixed_dates(values: Any) -> bool:
    """PyArrow would force each date in a column of objects into the type and the zone of the first."""
    if values.dtype.name != "object":
        return False
    cells = np.asarray(values)
    first = next((cell for cell in cells if cell is not None and not isinstance(cell, float)), None)
    return isinstance(first, date) and not set(map(type, cells)) <= {date, type(None), float}


def _from_arrow(column: Any) -> pl.Series:
    if not str(column.type).startswith("decimal256"):  # Polars would panic, and print that it did.
        with suppress(*CONVERSION_ERRORS):
            return pl.Series(column)
    return from_cells(column.to_pylist())


def _from_numpy(values: NDArray[Any]) -> pl.Series:
    if values.dtype == object:
        return from_cells(values.tolist())
    if values.dtype.kind in "mM":
        values = _in_polars_unit(values)
    return pl.Series(values.reshape(len(values), -1) if values.ndim > 2 else values)


def _in_polars_unit(values: NDArray[Any]) -> NDArray[Any]:
    """Dates or durations in one of the few units that Polars has."""
    kind, (unit, _) = values.dtype.kind, np.datetime_data(values.dtype)
    if kind == "m" and unit in _SECONDS_IN:
        return values / np.ones(1, f"m8[{unit}]") * np.timedelta64(_SECONDS_IN[unit] * 1000, "ms")
    if kind == "M" and unit in ("Y", "M", "W", "D"):
        return values.astype("datetime64[D]", copy=False)
    return values.astype(f"{kind}8[{'ns' if unit in ('ns', 'ps', 'fs', 'as') else 'us'}]", copy=False)


def _library(value: Any) -> str:
    """The package that defines a value's type or, as for a GeoDataFrame, the type that it extends."""
    packages = [kind.__module__.partition(".")[0] for kind in type(value).__mro__]
    return next((package for package in packages if package in ("pandas", "pyarrow")), packages[0])
