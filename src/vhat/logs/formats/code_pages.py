"""A file's code page is only a guess. A wrong one changes letters, so that the user's own words match nothing."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from vhat.errors import InputError
from vhat.logs.formats.table import Table, explained

_GUESSED = "is not UTF-8, and by a guess was read as"


def note_on_a_guess(path: Path, codec: str) -> str:
    return f"{path} {_GUESSED} {codec}. If letters look wrong, give its encoding, or save it as UTF-8."


def guess_of(table: Table) -> str | None:
    """The note on the table's code page, if that was guessed."""
    return next((note for note in table.notes if _GUESSED in note), None)


def require_letters(tables: Sequence[Table], arguments: Any) -> None:
    """Refuse a guess under which the files lack a letter that the arguments use, such as the è of a terminal state."""
    guess = next(filter(None, map(guess_of, tables)), None)
    if guess is None:
        return
    for letter in dict.fromkeys(unicodedata.normalize("NFC", str(arguments))):
        if letter.isalpha() and not letter.isascii() and not any(_holds(table, letter) for table in tables):
            raise InputError(
                f"{guess.partition('. If letters')[0]}. Read that way, it has no {letter!r}, which the arguments use. "
                'Give its encoding, such as encoding="cp1252" for Windows in western Europe, or save it as UTF-8.'
            )


def _holds(table: Table, letter: str) -> bool:
    if letter.casefold() in "".join(table.header).casefold():  # Names of columns match in any case.
        return True
    found = pl.col(pl.String).str.contains(f"(?i){letter}").any()
    with explained(table.name):
        return any(any(row) for row in table.frame.select(found).collect().rows())
