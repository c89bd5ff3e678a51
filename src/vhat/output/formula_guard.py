"""Text in a CSV file that a spreadsheet would run as a formula gets an apostrophe, which makes it text.

So that this can be undone, such text also gets one if it begins with apostrophes already:
``=x`` is saved as ``'=x``, and ``'=x`` as ``''=x``. A number such as ``-100``, and ``'tis``, stay as they are.
"""

import polars as pl

_FORMULA = r"^'*(\s*[=+@-]|[\t\r])"
_NUMBER = r"^'*[+-][\d.,]*([eE][+-]?\d+)?%?$"


def guarded(table: pl.DataFrame) -> pl.DataFrame | None:
    """The table with its text and its column names guarded, or None if nothing needs that."""
    texts = [i for i, dtype in enumerate(table.dtypes) if dtype in (pl.String, pl.Categorical, pl.Enum)]
    names = pl.DataFrame({"name": table.columns}).select(_guarded(pl.first())).to_series().to_list()
    risky = [i for i in texts if table.select(_needs_guard(pl.nth(i).cast(pl.String)).any()).item()]
    if not risky and names == table.columns:
        return None
    cells = (_guarded(pl.nth(i).cast(pl.String)) if i in risky else pl.nth(i) for i in range(table.width))
    return table.select(cell.alias(name) for cell, name in zip(cells, names, strict=True))


def unguarded(text: pl.Expr) -> pl.Expr:
    """Guarded text as it was before."""
    return pl.when(_needs_guard(text)).then(text.str.strip_prefix("'")).otherwise(text)


def unguarded_names(names: list[str]) -> list[str]:
    """`unguarded`, for a few strings."""
    return pl.Series(names, dtype=pl.String).to_frame().select(unguarded(pl.first())).to_series().to_list()


def _guarded(text: pl.Expr) -> pl.Expr:
    return pl.when(_needs_guard(text)).then("'" + text).otherwise(text)


def _needs_guard(text: pl.Expr) -> pl.Expr:
    return text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
