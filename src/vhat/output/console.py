"""Text that the console can print, whatever its encoding."""

import sys

_SPELLED = {"γ": "gamma", "λ": "lambda", "α": "alpha", "ε": "epsilon", "σ": "sigma", "π": "pi", "∞": "inf"}
_SPELLED |= {"–": "-", "—": "-", "−": "-", "…": "...", "×": "x", "≤": "<=", "≥": ">=", "±": "+/-", "→": "->"}


def printable(text: str) -> str:
    """A character that standard output lacks is spelled out, or else escaped, so that labels stay distinct."""
    if text.isascii():
        return text
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return "".join(_character(each, encoding) for each in text)


def _character(character: str, encoding: str) -> str:
    try:
        character.encode(encoding)
    except UnicodeEncodeError:
        return _SPELLED.get(character) or character.encode("ascii", "backslashreplace").decode()
    return character
