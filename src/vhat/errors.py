"""The one error that bad input raises, and the checks that settings share."""

import difflib
import math
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Real
from typing import Any

_NUMBERS = float, int, Real  # The abstract class is slow to test, so it comes last.


class InputError(ValueError):
    """The input is wrong or ambiguous. The message names the cause and the remedy."""


class Diverged(InputError):
    """The settings made the values grow without bound."""


class UnknownLabel(InputError, KeyError):
    """A state, an action or a group was looked up that does not exist."""

    __str__ = InputError.__str__  # KeyError would put the message in quotes.


def fraction(name: str, value: Any, *, zero: bool = True, one: bool = True) -> float:
    """Check a number between 0 and 1, where `zero` and `one` say if the ends are allowed."""
    if type(value) is float and 0 < value < 1:
        return value
    if _is_number(value) and (0 < value < 1 or (zero and value == 0) or (one and value == 1)):
        return float(value)
    interval = f"{'[' if zero else '('}0, 1{']' if one else ')'}"
    raise InputError(f"{name} must be a number in {interval}, not {value!r}.")


def positive(name: str, value: Any) -> float:
    """Check a finite number above 0."""
    if _is_number(value) and value > 0:
        return float(value)
    raise InputError(f"{name} must be a number above 0, not {value!r}.")


def count(name: str, value: Any, *, least: int = 1, most: int = 10**15) -> int:
    """Check a whole number. ``1e6`` is one."""
    if not (_is_number(value) and value == int(value) and value >= least):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if value > most:
        raise InputError(f"{name} is {int(value):,}, above the limit of {most:,}. Ask for less.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """Check a setting that is True or False."""
    if isinstance(value, bool) or type(value).__name__ == "bool":  # NumPy's has that name too.
        return bool(value)
    raise InputError(f"{name} must be True or False, not {value!r}.")


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """Check that a setting is one of its options."""
    if isinstance(value, str) and value in options:
        return value
    raise InputError(f"{name} must be one of {listing(options, most=30)}, not {value!r}.{hint(value, options)}")


def hint(word: Any, options: Iterable[str]) -> str:
    """A sentence that offers the nearest spelling, if there is a near one."""
    by_folded = {option.casefold(): option for option in options}
    near = difflib.get_close_matches(str(word).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""


def listing(items: Iterable[Any], most: int = 5) -> str:
    """The first few items, for a message."""
    shown = [text if len(text) <= 80 else f"{text[:79]}…" for text in map(repr, islice(items, most + 1))]
    return ", ".join(shown[:most] + ["…"] * (len(shown) > most))


def plural(number: int, noun: str) -> str:
    """``plural(1200, "episode")`` is ``"1,200 episodes"``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, bool) and math.isfinite(value)
