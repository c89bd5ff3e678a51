"""Column names, which people write in any letter case and with spaces or underscores."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from vhat.errors import InputError, hint, listing


def folded(name: str) -> str:
    """A name without what does not tell columns apart."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def find(name: str, columns: Sequence[str], source: str) -> int | None:
    """The position of the column that a name means, or None."""
    for same in (str, folded):
        found = [i for i, column in enumerate(columns) if same(column) == same(name)]
        if len(found) > 1:
            raise InputError(f"{source} has {len(found)} columns named {name!r}. Rename all but one.")
        if found:
            return found[0]
    return None


def require(name: str, columns: Sequence[str], source: str) -> int:
    """The position of a column that must exist."""
    position = find(name, columns, source)
    if position is None:
        named = [column for column in columns if column]
        raise InputError(f"{source} has no column {name!r}.{hint(name, named)} Its columns are {listing(named, 40)}.")
    return position


def header_score(cells: Iterable[str], wanted: Collection[str]) -> int:
    """How many of the wanted names, already folded, a row holds. ``state.outs`` counts as ``state``."""
    names = {folded(cell) for cell in cells}
    return len(names.intersection(wanted) or {name.partition(".")[0] for name in names}.intersection(wanted))
