"""One part of a report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from vhat.display.style import NARROW, WIDE
from vhat.display.svg import inline
from vhat.display.tables import Table


@dataclass(frozen=True)
class Section:
    """A heading, what was found, a picture or a table, and a `key` that says how to read it.

    A picture is drawn twice, `wide` and `narrow`, so that its letters stay legible on a phone.
    """

    title: str
    findings: Sequence[str] = ()
    key: str = ""
    table: Table | None = None
    wide: str = ""
    narrow: str = ""

    @classmethod
    def drawn(cls, title: str, draw: Callable[[float], Figure], findings: Sequence[str] = (), key: str = "") -> Section:
        """`draw` takes a width in inches."""
        wide, narrow = (inline(draw(width), f"{title} {width}") for width in (WIDE, NARROW))
        return cls(title, findings, key, wide=wide, narrow=narrow)
