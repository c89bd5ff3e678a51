"""SQL on a log's rows: conditions such as ``outs_after = 3``, and formulas such as ``COALESCE(paid, 0)``."""

import re

import numpy as np
import polars as pl

from vhat.core.errors import InputError
from vhat.core.kernels import Flags, Floats
from vhat.logs import times, values
from vhat.logs.columns import Raw
from vhat.logs.labelling import BLANK, labelled
from vhat.logs.rows import Rows
from vhat.logs.spelling import Spelling

_ROW_BY_ROW = {
    "and",
    "or",
    "not",
    "in",
    "between",
    "when",
    "then",
    "else",
    "cast",
    "coalesce",
    "nullif",
    "if",
    "ifnull",
}
_ROW_BY_ROW |= {"abs", "round", "floor", "ceil", "exp", "ln", "log", "pow", "sqrt", "least", "greatest"}
_ROW_BY_ROW |= {
    "lower",
    "upper",
    "trim",
    "length",
    "left",
    "right",
    "substr",
    "starts_with",
    "ends_with",
    "date",
    "extract",
}


def is_one(text: str) -> bool:
    """Whether a text is more than a column's name."""
    return bool(re.search(r"[=<>]|\b(true|false|is|not|in|like|between|or|and)\b", text, re.IGNORECASE))


def is_formula(text: str) -> bool:
    """A hyphen alone may well be part of a misspelled name."""
    return is_one(text) or bool(re.search(r"^\w+\(.*\)|[+*/]|^-|\s-\s|^[\d.]+$", text))


def columns(condition: str) -> list[str]:
    """The columns that a condition refers to."""
    if padded := re.search(r"[=(,]\s*(0\d+)\b", re.sub(r"'[^']*'", "", condition)):
        raise InputError(f"In the condition {condition!r}, {padded[1]} would lose its zeros. Write '{padded[1]}'.")
    try:
        return pl.sql_expr(condition).meta.root_names()
    except pl.exceptions.PolarsError as error:
        raise _refused(condition, error) from None


def looks_at_one_row(sql: str) -> bool:
    """Unlike an aggregate or a window, which a piece of a log cannot work out."""
    before_brackets = re.findall(r"\b([a-z_]\w*)\s*\(", re.sub(r"'[^']*'|\"[^\"]*\"", "", sql.lower()))
    return set(before_brackets) <= _ROW_BY_ROW


def met(rows: Rows, condition: str, spelling: Spelling) -> tuple[Flags, Flags]:
    """Which rows meet a condition, and which have a blank that leaves it undecided."""
    result = _evaluated(rows, condition, spelling)
    if result.dtype != pl.Boolean:
        raise InputError(f'The condition {condition!r} is not true or false. Compare it, as in "{condition} > 0".')
    holds, undecided = (np.broadcast_to(x.to_numpy(), len(rows)) for x in (result.fill_null(False), result.is_null()))
    return holds, undecided


def computed(rows: Rows, formula: str, spelling: Spelling) -> Floats:
    """A number for each row, with 1 for true, and NaN where a blank leaves it open."""
    result = _evaluated(rows, formula, spelling)
    if not (result.dtype.is_numeric() or result.dtype == pl.Boolean):
        raise InputError(f"The formula {formula!r} does not give numbers. Check that its columns hold only those.")
    return np.broadcast_to(result.cast(pl.Float64).to_numpy(), len(rows))


def _evaluated(rows: Rows, sql: str, spelling: Spelling) -> pl.Series:
    typed = pl.DataFrame([_typed(rows, name, spelling) for name in dict.fromkeys(columns(sql))] or {"any": [0]})
    try:
        return typed.sql(f"SELECT ({sql}) AS found FROM self").to_series()
    except pl.exceptions.PolarsError as error:
        raise _refused(sql, error) from None


def _typed(rows: Rows, name: str, spelling: Spelling) -> pl.Series:
    """Text as what it spells, so that 9 is below 10, and 9/2/2016 before 1/3/2016."""
    if isinstance(held := rows.columns[name], Raw) and held.values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return rows[name]
    codes, labels = labelled(*rows.distinct([name]), in_order=False)
    distinct = labels.to_series()
    if distinct.is_empty():  # Blanks alone have no type, and so suit any use.
        return pl.Series(name, [None]).new_from_index(0, len(rows))
    if distinct.dtype == pl.String:
        if times.are_dates(distinct):
            found = times.times(rows[name], spelling.day_first, rows.refuser("time", name))
            return pl.Series(name, found.micros + (found.offset or 0)).cast(pl.Int64, strict=False).cast(pl.Datetime)
        if distinct.str.contains(r"\d").all() and not distinct.str.contains(r"^0\d").any():
            numbers = values.numbers(rows, name, spelling.decimal)
            if not np.isnan(numbers[codes != BLANK]).any():
                return pl.Series(name, numbers).fill_nan(None)
        if distinct.str.to_lowercase().is_in(["true", "false"]).all():
            distinct = distinct.str.to_lowercase() == "true"
    return distinct.extend_constant(None, 1).gather(np.minimum(codes, len(distinct))).alias(name)


def _refused(condition: str, error: Exception) -> InputError:
    cause = str(error).split("\n")[0].rstrip(".")
    return InputError(
        f"Cannot use the condition or formula {condition!r}: {cause}. Write it in SQL, with text in single quotes and "
        "numbers without, such as \"side = 'home' AND inning <= 8\"."
    )
