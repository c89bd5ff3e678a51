"""Other libraries' tables, and dicts of columns, as Polars frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from vhat.core.errors import InputError, listing


def as_frame(source: Any) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source
    if type(source).__module__.startswith("pandas") and hasattr(source, "columns"):
        if any(name is not None and name not in source.columns for name in source.index.names):
            source = source.reset_index()
        source = {name: _from_pandas(column) for name, column in source.items()}
    if isinstance(source, Mapping):
        # D4RL files also hold groups of other things, such as the weights of the policy.
        columns = [
            _as_series(str(name), values)
            for name, values in source.items()
            if not ("observations" in source and str(name).startswith(("metadata", "infos")))
        ]
        if len({len(column) for column in columns}) > 1:
            lengths = listing((f"{column.name}: {len(column)}" for column in columns), 40)
            raise InputError(f"The columns differ in length ({lengths}). Give each a value for every step.")
        return pl.DataFrame(columns)
    if hasattr(source, "__arrow_c_stream__"):
        return pl.DataFrame(source)
    raise InputError(
        f"Cannot read a log from a {type(source).__name__}. Give a path, a data frame or a dict of columns."
    )


def _from_pandas(column: Any) -> Any:
    """Polars converts most columns through PyArrow, which pandas does not need and so may lack."""
    try:
        return pl.from_pandas(column)
    except (ImportError, TypeError, ValueError):
        return column.astype(object).where(column.notna(), None).tolist()


def _as_series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise InputError(f"The column {name!r} is {values!r}. Give it a value for every step.")
    if hasattr(values, "__array__"):
        values = np.asarray(values)
        if values.dtype != object:
            return pl.Series(name, values.reshape(len(values), -1) if values.ndim > 2 else values)
    values = list(values)
    if len(kinds := set(map(type, values)) - {type(None)}) > 1:
        numeric = all(issubclass(kind, int | float | np.number) for kind in kinds)
        return pl.Series(name, [v if v is None else float(v) if numeric else str(v) for v in values])
    return pl.Series(name, values, strict=False)
