"""What must be known of an XES file before its events can be trusted.

r4pm is forgiving: it stops without a word where a file is cut short, reads a malformed number as 0, takes all
text for UTF-8, and does not say where a trace with no name begins. A strict pass over the XML settles those.
"""

import codecs
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from xopen import xopen

from vhat.core.errors import InputError

_WELL_FORMED = {
    "int": re.compile(r"[+-]?\d+", re.ASCII),
    "float": re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.ASCII | re.IGNORECASE),
    "boolean": re.compile(r"true|false|0|1", re.IGNORECASE),
}
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


@dataclass
class Outline:
    """The number of events in each trace, and the XES types, such as ``int``, that each column's values have."""

    trace_lengths: list[int] = field(default_factory=list)
    types: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def mixed_keys(self) -> list[str]:
        """The columns whose values have several types."""
        return [key for key, types in self.types.items() if len(types) > 1]


def as_utf8(path: Path, encoding: str | None) -> bytes:
    """The file's content, decompressed, and converted from the encoding that is given or that it declares."""
    with xopen(path, "rb", threads=0) as file:
        content = file.read()
    if encoding is None and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    if encoding is None and (declared := _DECLARED_ENCODING.match(content)):
        encoding = declared[1].decode()
    return content.decode(encoding or "utf-8").removeprefix("\ufeff").lstrip().encode()


def outline_of(path: Path, content: bytes) -> Outline:
    """Go through XML in UTF-8, and refuse it if it is not whole or if a value does not have its stated type."""
    outline, parser = Outline(), expat.ParserCreate("utf-8")
    within = [""]

    def enter(tag: str, attributes: dict[str, str]) -> None:
        parent = within[-1]
        within.append(tag)
        if tag == "trace":
            outline.trace_lengths.append(0)
        elif tag == "event" and parent == "trace":
            outline.trace_lengths[-1] += 1
        elif parent in ("event", "trace"):
            key, value = attributes.get("key", ""), attributes.get("value", "")
            outline.types[key if parent == "event" else f"case:{key}"].add(tag)
            if tag in _WELL_FORMED and not _WELL_FORMED[tag].fullmatch(value):
                raise InputError(
                    f'{path}, line {parser.CurrentLineNumber}: the attribute "{key}" has the type {tag}, and '
                    f"{value[:80]!r} is not one. Correct the value, or make its type string."
                )

    parser.StartElementHandler = enter
    parser.EndElementHandler = lambda _: within.pop()
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise InputError(
            f"Cannot read {path}, line {error.lineno}: it is not XML there ({expat.ErrorString(error.code)}). "
            "Check that the file is whole, or export it again."
        ) from None
    return outline
