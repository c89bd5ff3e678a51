"""The example that an error gives for a log whose columns have to be named."""

import csv
import io
import re
import shlex
from contextlib import suppress

from vhat.errors import InputError
from vhat.logs.episodes.glance import glance
from vhat.logs.episodes.guesses import Guess, guessed
from vhat.logs.formats.table import Table

_BLANK_FORM = dict.fromkeys(("episode", "state", "reward"), "COLUMN")
_OF_EVALUATE = ("horizon", "gamma")
_TAKE_LISTS = ("episode", "state", "action", "next_state", "order", "terminal")


def example(table: Table) -> tuple[str, str]:
    """A command for a file or a call for a table in memory, and a warning if that is a guess."""
    guess = None
    with suppress(InputError):  # The user is first to hear what is missing, and only then what cannot be read.
        guess = guessed(glance(table))
    arguments = guess or _BLANK_FORM
    written = _command(table.source or table.name, arguments) if table.first_row else _call(arguments)
    if not guess:
        return written, ""
    unit = ", above all the unit of time" if "duration" in guess else ""
    return written, f" The example is a guess from the first rows, so check it{unit}."


def _command(path: str, guess: Guess) -> str:
    words = ["vhat", "evaluate", f"./{path}" if path.startswith("-") else path]
    for name, value in guess.items():
        text = _with_commas(value if isinstance(value, list) else [value]) if name in _TAKE_LISTS else str(value)
        words += [f"--{name.replace('_', '-')}", text]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Double quotes are easier to read around SQL's single ones, and as safe where nothing in them expands."""
    return f'"{word}"' if "'" in word and not re.search(r'[$`"\\!]', word) else shlex.quote(word)


def _with_commas(names: list[str]) -> str:
    """As the command line takes several names: one with a comma or a quote of its own is in double quotes."""
    line = io.StringIO()
    csv.writer(line).writerow(names)
    return line.getvalue().removesuffix("\r\n")


def _call(guess: Guess) -> str:
    reading = "".join(f", {name}={value!r}" for name, value in guess.items() if name not in _OF_EVALUATE)
    asking = "".join(f", {name}={value!r}" for name, value in guess.items() if name in _OF_EVALUATE)
    return f"vhat.evaluate(vhat.read(table{reading}){asking})" if asking else f"vhat.read(table{reading})"
