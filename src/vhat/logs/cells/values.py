"""Numbers and flags, as people and spreadsheets write them."""

import numpy as np
import polars as pl

from vhat.errors import InputError
from vhat.logs.cells.columns import Parsed, Raw
from vhat.logs.cells.rows import Rows
from vhat.logs.formats.python_values import EXACT
from vhat.logs.spellings.labelling import MISSING_WORDS, distinct
from vhat.numerics.arrays import gathered
from vhat.runtime.kernels import Flags, Floats

_TRUE = ("true", "t", "yes", "y", "1", "1.0", "1,0", "x", "wahr", "ja", "vrai", "oui", "verdadero", "sí")
_FALSE = ("false", "f", "no", "n", "0", "0.0", "0,0", "falsch", "nein", "faux", "non", "falso")
_WORDS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0)
_WORDS |= dict.fromkeys(["", *(word.lower() for word in MISSING_WORDS)], np.nan)
_THOUSANDS = {".": ",", ",": "."}
_CURRENCY = r"\p{Sc}|EUR|USD|GBP|CHF|[ŁЈ｣Ђ]"
"""The letters are what £ and € become in another code page. A file with no other accents cannot show which it uses."""


def point_is_plain(rows: Rows, decimal: str | None) -> bool:
    """Whether a point is taken for the decimal mark, as it is unless the user or the file's separator casts doubt."""
    return decimal == "." or (decimal is None and rows.tables[0].separator in (",", None))


def numbers(rows: Rows, column: str, decimal: str | None) -> Floats:
    """A column as numbers, with NaN for whatever is not one. The caller knows which rows need one."""
    held = rows.columns[column]
    decimal = decimal or rows.tables[0].decimals.get(column)
    is_plain = point_is_plain(rows, decimal)
    if isinstance(held, Parsed) and held.plain and is_plain:
        return held.numbers
    values = rows[column]
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        return values.cast(pl.Float64).to_numpy()
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise InputError(f'The column "{column}" of {rows.tables[0].name} holds {values.dtype}, not numbers.')
    text, sees_all = values.cast(pl.String), not rows.tables[0].is_piece
    is_plain &= sees_all or decimal is not None
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() and (is_plain or not text.str.contains(r"\.\d{3}$").any()):
        return plain.to_numpy()
    codes, spellings = distinct(text.to_frame())
    bare = _bare(spellings.to_series())
    is_exact = spellings.to_series().str.ends_with(EXACT).fill_null(False).to_numpy()
    exact = bare.cast(pl.Float64, strict=False).to_numpy()
    readings = {mark: np.where(is_exact, exact, _read(bare, mark)) for mark in decimal or ".,"}
    best = min(readings.values(), key=lambda reading: int(np.isnan(reading).sum()))
    for other in readings.values():
        differs = np.abs(other - best) > 0
        if differs.any() and np.isnan(other).sum() == np.isnan(best).sum():
            mark = "." if "." in bare[int(differs.argmax())] else ","
            if mark == "." and is_plain:
                break
            if sees_all and _only_thousands(bare, differs):
                return readings[_THOUSANDS[mark]][codes]
            remedy = 'Give decimal="," or decimal=".".'
            rows.refuse(differs[codes], "number", column, f'may have "{mark}" for decimals or for thousands', remedy)
    return best[codes]


def truths(rows: Rows, column: str) -> Floats:
    """1 or 0 for each flag, NaN for a blank or a word such as NA, and −1 for anything else."""
    codes, spellings = rows.distinct([column])
    values = spellings.to_series()
    if spellings.width > 1 or values.dtype.is_temporal() or values.dtype == pl.Binary:
        return np.full(len(rows), -1.0)
    words = (values.cast(pl.Float64).fill_nan(None) if values.dtype.is_numeric() else values).cast(pl.String)
    words = words.fill_null("")
    meanings = words.str.strip_chars().str.to_lowercase().replace_strict(_WORDS, default=-1.0)
    return gathered(meanings.to_numpy(), codes)


def flags(rows: Rows, column: str, role: str, needed: Flags | None = None) -> Flags:
    """A column of flags. A blank is "no" where only the yeses are marked, and is missing otherwise."""
    held = rows.columns[column]
    if isinstance(held, Raw) and held.values.dtype == pl.Boolean and not held.values.has_nulls():
        return held.values.to_numpy()
    found = truths(rows, column)
    bad = (found < 0) | (np.isnan(found) & (found == 0).any())
    remedy = f'Write true or false, or give {role} a condition such as "{column} = 3".'
    bad = bad if needed is None else bad & needed
    rows.refuse(bad, f"{role} flag", column, "is neither true nor false", remedy)
    return found == 1


def _bare(text: pl.Series) -> pl.Series:
    """Without currency signs and the spaces or apostrophes between thousands, and with a plain minus."""
    return (
        text.str.replace_all(_CURRENCY, "")
        .str.strip_chars()
        .str.replace_all(r"[−–]", "-")
        .str.replace(r"^\((.*)\)$|^(.*\d)\s*-$", "-${1}${2}")
        .str.replace(r"^([+-])\s+", "${1}")
        .str.replace_all(r"[\s'’](\d{3})", "${1}")
        .fill_null("")
    )


def _read(text: pl.Series, mark: str) -> Floats:
    """The numbers, if `mark` is the decimal mark."""
    point, comma = f"[{mark}]", f"[{_THOUSANDS[mark]}]"
    whole = rf"[1-9]\d{{0,2}}({comma}\d{{3}})+|[1-9]\d?({comma}\d\d)+{comma}\d{{3}}|\d*"
    fits = text.str.contains(rf"^[+-]?({whole})({point}\d*)?([eE][+-]?\d+)?(\s*%)?$")
    digits = text.str.replace_all(rf"{comma}|\s*%", "").str.replace(point, ".")
    scale = np.where(text.str.ends_with("%").to_numpy(), 100, 1)
    return digits.cast(pl.Float64, strict=False).set(~fits, None).to_numpy() / scale


def _only_thousands(text: pl.Series, marked: Flags) -> bool:
    """Beside a bare 950, the zeros of 1,200 are not decimals: those would be on every number or on none."""
    return bool(text.filter(marked).str.ends_with("0").any() and text.str.contains(r"^[+-]?[1-9]\d{0,2}$").any())
