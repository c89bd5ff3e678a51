"""The example that an error gives for a log whose columns have to be named."""

import csv
import io
import shlex
from contextlib import suppress

from vhat.errors import InputError
from vhat.logs.episodes.glance import glance
from vhat.logs.episodes.guesses import Guess, guessed
from vhat.logs.formats.table import Table

_BLANK_FORM = dict.fromkeys(("episode", "state", "reward"), "COLUMN")
_OF_EVALUATE = ("horizon", "gamma")
_TAKE_LISTS = ("episode", "state", "action", "next_state", "order", "terminal")


def example(table: Table) -> str:
    """It ends in a command for a file, or in a call for a table in memory, with nothing after that."""
    guess = None
    with suppress(InputError):  # The user is first to hear what is missing, and only then what cannot be read.
        guess = guessed(glance(table))
    written = _command(table.name, guess or _BLANK_FORM) if table.first_row else _call(guess or _BLANK_FORM)
    if not guess:
        return f"For example: {written}"
    unit = ", above all the unit of time" if "duration" in guess else ""
    return f"What follows is a guess from the first rows, so check it{unit}. For example: {written}"


def _command(path: str, guess: Guess) -> str:
    words = ["vhat", "evaluate", f"./{path}" if path.startswith("-") else path]
    for name, value in guess.items():
        text = _with_commas(value if isinstance(value, list) else [value]) if name in _TAKE_LISTS else str(value)
        words += [f"--{name.replace('_', '-')}", text]
    return shlex.join(words)


def _with_commas(names: list[str]) -> str:
    """As the command line takes several names: one with a comma or a quote of its own is in double quotes."""
    line = io.StringIO()
    csv.writer(line).writerow(names)
    return line.getvalue().removesuffix("\r\n")


def _call(guess: Guess) -> str:
    reading = "".join(f", {name}={value!r}" for name, value in guess.items() if name not in _OF_EVALUATE)
    asking = "".join(f", {name}={value!r}" for name, value in guess.items() if name in _OF_EVALUATE)
    return f"vhat.evaluate(vhat.read(table{reading}){asking})" if asking else f"vhat.read(table{reading})"
