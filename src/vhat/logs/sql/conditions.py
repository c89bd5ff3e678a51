"""SQL on a log's rows: conditions such as ``outs_after = 3``, and formulas such as ``COALESCE(paid, 0)``.

A constant such as ``true`` or ``-1`` needs no parser, which takes a while to import.
"""

import re

import numpy as np
import polars as pl

from vhat.errors import InputError
from vhat.logs.cells.rows import Rows
from vhat.logs.spellings.settings import Spelling
from vhat.logs.sql.typed_columns import typed_column
from vhat.runtime.kernels import Flags, Floats


def is_one(text: str) -> bool:
    """Whether a text is more than a column's name."""
    return bool(re.search(r"[=<>]|\b(true|false|is|not|in|like|between|or|and|select)\b", text, re.IGNORECASE))


def is_formula(text: str) -> bool:
    """A hyphen alone may well be part of a misspelled name."""
    return is_one(text) or bool(re.search(r"^\w*\(.*\)|[+*/]|^-|\s-\s|^[\d.]+$", text))


def columns(text: str) -> list[str]:
    """The columns that a condition or a formula refers to."""
    if _constant(text) is not None:
        return []
    from vhat.logs.sql import trees

    return trees.columns(trees.parsed(text))


def looks_at_one_row(text: str) -> bool:
    """Whether a piece of a log can work out the SQL for itself, as it cannot an aggregate."""
    if _constant(text) is not None:
        return True
    from vhat.logs.sql import trees

    return trees.looks_at_one_row(trees.parsed(text))


def met(rows: Rows, condition: str, spelling: Spelling) -> tuple[Flags, Flags]:
    """Which rows meet a condition, and which have a blank that leaves it undecided."""
    if isinstance(constant := _constant(condition), bool):
        return np.full(len(rows), constant), np.zeros(len(rows), bool)
    from vhat.logs.sql.formulas import Evaluation

    evaluation = Evaluation(rows, condition, spelling)
    result = evaluation.truth(evaluation.tree)
    return result.fill_null(False).to_numpy(), result.is_null().to_numpy()


def computed(rows: Rows, formula: str, spelling: Spelling) -> Floats:
    """A number for each row, with 1 for true, and NaN where a blank leaves it open."""
    if (constant := _constant(formula)) is not None:
        return np.full(len(rows), float(constant))
    from vhat.logs.sql.formulas import Evaluation

    evaluation = Evaluation(rows, formula, spelling)
    result = evaluation.result(evaluation.tree)
    if not (result.dtype.is_numeric() or result.dtype in (pl.Boolean, pl.Null)):
        evaluation.refuse_text_among_numbers(evaluation.tree)
        raise InputError(f"The formula {formula!r} does not give numbers. Check that its columns hold only those.")
    return result.cast(pl.Float64).to_numpy()


def all_blank(rows: Rows, formula: str, spelling: Spelling) -> Flags:
    """The rows that are blank in every column of a formula."""
    blank = np.ones(len(rows), bool)
    for name in columns(formula):
        blank &= typed_column(rows, name, spelling)[0].is_null().to_numpy()
    return blank


def _constant(text: str) -> bool | float | None:
    word = text.strip().lower()
    if word in ("true", "false"):
        return word == "true"
    return float(word) if re.fullmatch(r"-?\d+(\.\d*)?", word) else None
