"""An XES file as an XML document: its text, whether it is whole, and where its traces begin.

r4pm tells none of that. It takes all text for UTF-8, stops without a word where a file is cut short, and runs
traces together if they have the same name or none.
"""

import codecs
import re
from pathlib import Path
from xml.parsers import expat

from xopen import xopen

from vhat.errors import InputError

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def as_utf8(path: Path, encoding: str | None) -> bytes:
    """The file's content, decompressed, and converted from the encoding that is given or that it declares."""
    with xopen(path, "rb", threads=0) as file:
        content = file.read()
    if encoding is None and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    if encoding is None and (declared := _DECLARED_ENCODING.match(content)):
        encoding = declared[1].decode()
    return content.decode(encoding or "utf-8").removeprefix("\ufeff").lstrip().encode()


def trace_lengths(path: Path, content: bytes) -> list[int]:
    """The number of events in each trace of a document in UTF-8, which must be well formed."""
    parser = expat.ParserCreate("utf-8")
    lengths: list[int] = []
    within = [""]

    def enter(tag: str, _: dict[str, str]) -> None:
        if tag == "trace":
            lengths.append(0)
        elif tag == "event" and within[-1] == "trace":
            lengths[-1] += 1
        within.append(tag)

    parser.StartElementHandler = enter
    parser.EndElementHandler = lambda _: within.pop()
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise InputError(
            f"Cannot read {path}, line {error.lineno}: it is not XML there ({expat.ErrorString(error.code)}). "
            "Check that the file is whole, or export it again."
        ) from None
    return lengths
