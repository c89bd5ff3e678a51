"""Where the rows and fields of a CSV file begin and end.

Polars reads strict CSV fast, but a quotation mark in an odd place makes it join rows, and it cannot tell an empty
field from an absent one. So the bytes are checked first. The few files that fail go through the standard library's
slow and lenient reader, which mends what is harmless and shows the row of what is not.
"""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import islice, pairwise, tee
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vhat.errors import InputError
from vhat.numerics import bits
from vhat.numerics.bits import BLOCK
from vhat.runtime.kernels import inlined, kernel
from vhat.runtime.threads import Result, together

if TYPE_CHECKING:
    from _csv import Reader

_QUOTE, _RETURN, _SPACE = b'"\r '
_PART = 4 << 20
"""The bytes that are looked at in one go."""


class Form(Enum):
    """What a look at the bytes says about the rows of a file."""

    FITTING = auto()
    """Strict CSV, and no row has more fields than the header."""
    STRICT = auto()
    """Strict CSV. If a row has a field too many, Polars will see a value in it."""
    DOUBTFUL = auto()


@dataclass(frozen=True)
class Layout:
    """A text file whose header has `width` fields, and follows `title_lines` lines that fill `title_rows` rows."""

    name: str
    separator: str
    line_end: str
    width: int
    title_lines: int
    title_rows: int

    def too_many_fields(self, row: int) -> InputError:
        return too_many_fields(f"{self.name}, row {row}", self.width, self.separator)


def too_many_fields(place: str, width: int, separator: str) -> InputError:
    """The error for a row that is longer than the header."""
    return InputError(
        f"{place}: there are more fields than the header's {width}. "
        f"Put quotes around values that contain {separator!r}."
    )


def form(content: bytes | mmap.mmap, start: int, layout: Layout) -> Form:
    """How far Polars can be trusted with the rows from byte `start` on."""
    text, line_end = np.frombuffer(content, np.uint8), layout.line_end.encode()

    def in_parts(look: Callable[..., Result], bounds: Iterable[int], *more: int) -> list[Result]:
        def in_part(first: int, stop: int) -> Result:
            found = look(text[first:stop], np.uint8(ord(layout.separator)), np.uint8(ord(line_end)), *more)
            release(content, first, stop)
            return found

        return together([partial(in_part, *each) for each in pairwise(bounds)])

    bounds = list(_part_bounds(content, start, line_end, heeds_quotes=False))
    if not any(in_parts(_has_quote_or_empty_field, bounds)):
        return Form.STRICT
    counts = in_parts(_field_counts, bounds, layout.width)
    if len(counts) > 1 and min(counts)[0] < 0:  # A part may have begun within a value of several lines.
        counts = in_parts(_field_counts, _part_bounds(content, start, line_end, heeds_quotes=True), layout.width)
    fewest, most = min(counts)[0], max(most for _, most in counts)
    if fewest >= 0 and most <= layout.width:
        return Form.FITTING
    return Form.STRICT if fewest == most == layout.width + 1 else Form.DOUBTFUL


def release(content: bytes | mmap.mmap, first: int, stop: int) -> None:
    """Give back the memory of some bytes of a mapped file, which would else count as the process's own."""
    if isinstance(content, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and first < stop:
        first -= first % mmap.PAGESIZE
        content.madvise(mmap.MADV_DONTNEED, first, stop - first)


def as_strict(file: IO[bytes], layout: Layout) -> Iterator[bytes]:
    """The rows after the header, as strict CSV with line feeds, some at a time."""
    strict = io.StringIO()
    writer = csv.writer(strict, delimiter=layout.separator, lineterminator="\n")
    lengths = _RowLengths(layout)
    if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        file.seek(0)
    with io.TextIOWrapper(file, "latin-1") as lines:  # Latin-1 leaves each byte as it is.
        for row, cells in islice(_rows(lines, layout), 1, None):
            lengths.add(row, cells)
            writer.writerow(cells[: layout.width])
            if strict.tell() > _PART:
                yield strict.getvalue().encode("latin-1")
                strict.seek(0)
                strict.truncate()
    lengths.check()
    yield strict.getvalue().encode("latin-1")


def reader(lines: Iterable[str], separator: str, strict: bool = False) -> "Reader":
    """The standard library's reader, which takes an inch mark as a letter and allows spaces before a quote."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def _rows(text: Iterable[str], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each row, from the header on."""
    lines, again = tee(islice(text, layout.title_lines, None))
    rows, first, row = reader(lines, layout.separator), 0, layout.title_rows + 1
    try:
        for cells in rows:
            own = list(islice(again, rows.line_num - first))
            if len(own) > 1 or len(cells) < layout.width:
                _check_quotes(own, layout)
            yield row, cells
            first, row = rows.line_num, row + 1
    except csv.Error:
        raise InputError(
            f"{layout.name}, row {row}: a quotation mark opens a value that seems to run on into other fields or rows. "
            'Remove the stray quote, or put the whole value in quotes and write each quote inside it twice (""). '
            "If the value is meant to hold lines that look like rows, save the log as Parquet."
        ) from None


def _check_quotes(lines: Sequence[str], layout: Layout) -> None:
    """Raise `csv.Error` unless the quotes of one row pair up, around a value that holds no other rows."""
    list(reader([re.sub(r'" +(?=[,;|\t]|$)', '"', line) for line in lines], layout.separator, strict=True))
    first, last = lines[0].split(layout.separator), lines[-1].split(layout.separator)
    if len(lines) > 1 and len(first) >= len(last) >= layout.width and _are_alike(first, last):
        raise csv.Error


def _are_alike(first: Sequence[str], last: Sequence[str]) -> bool:
    """Whether two lines have digits in mostly the same fields, as rows do, and lines of prose do not."""
    pairs = [pair for pair in zip(first, last, strict=False) if all(map(_is_bare, pair))]
    alike = sum(_has_digit(one) == _has_digit(other) for one, other in pairs)
    return 2 * alike > len(pairs) or not pairs


def _is_bare(cell: str) -> bool:
    return bool(cell.strip()) and '"' not in cell


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


class _RowLengths:
    """Finds a row with a field too many. If that field is empty, the row's last values may each have moved one on."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._first_rows: dict[int, int] = {}
        """The first row of each length. Shorter rows count as long as the header."""
        self._may_have_moved = False

    def add(self, row: int, cells: list[str]) -> None:
        width = self._layout.width
        if not "".join(cells).strip(" \t\x1a"):
            return
        if "".join(cells[width:]).strip():
            raise self._layout.too_many_fields(row)
        self._first_rows.setdefault(max(len(cells), width), row)
        has_blank_end = len(cells) < width or not cells[width - 1].strip()
        has_split_number = len(cells) > width and any(a[-1:].isdigit() and b[:1].isdigit() for a, b in pairwise(cells))
        self._may_have_moved |= has_blank_end or has_split_number

    def check(self) -> None:
        """Empty fields at the end are harmless if all rows have as many, or if nothing suggests that values moved."""
        longer = [self._first_rows[length] for length in sorted(self._first_rows)[1:]]
        if longer and self._may_have_moved:
            raise self._layout.too_many_fields(min(longer))


def _part_bounds(content: bytes | mmap.mmap, start: int, line_end: bytes, heeds_quotes: bool) -> Iterator[int]:
    """Divide the text at line ends. With `heeds_quotes`, those are outside quotes, unless a value seems endless."""

    def end_of_line(place: int) -> int:
        return content.find(line_end, place) + 1 or len(content)

    yield start
    while (stop := end_of_line(start + _PART)) < len(content):
        quotes = content[start:stop].count(b'"') if heeds_quotes else 0
        while quotes % 2 and stop < min(start + 2 * _PART, len(content)):
            line, stop = stop, end_of_line(stop)
            quotes += content[line:stop].count(b'"')
        release(content, start, stop)
        if (start := stop) < len(content):
            yield start
    yield len(content)


@kernel
def _has_quote_or_empty_field(text: NDArray[np.uint8], separator: np.uint8, line_end: np.uint8) -> bool:
    """A glance that clears most large files. A field that begins with a space may be empty too."""
    if len(text) <= BLOCK or text[-1] == separator or text[-1] == _QUOTE:
        return True
    for block in range(0, len(text) - 1, BLOCK):
        first = min(block, len(text) - 1 - BLOCK)
        blank_next = _marks(text, first + 1, separator, line_end)[3] | bits.places_of(text, first + 1, _SPACE)
        if bits.places_of(text, first, _QUOTE) | bits.places_of(text, first, separator) & blank_next:
            return True
    return False


@kernel
def _field_counts(text: NDArray[np.uint8], separator: np.uint8, line_end: np.uint8, width: int) -> tuple[int, int]:
    """The fewest and the most fields in a row, or −1 for both if a quotation mark is out of place.

    A block of bytes becomes a word for each kind of mark, as in Langdale and Lemire's parser of JSON (2019).
    """
    zero, one, top = np.uint64(0), np.uint64(1), np.uint64(BLOCK - 1)
    whole = len(text) - len(text) % BLOCK
    tail = np.full(BLOCK, line_end, np.uint8)
    for i in range(whole, len(text)):
        tail[i - whole] = text[i]
    fewest, most, fields, fields_in_line = 1 << 62, 0, 1, 1
    was_quoted, was_edge, had_closed, stray, has_lines = zero, one, zero, zero, False
    for first in range(0, whole + 1, BLOCK):
        marks = _marks(text, first, separator, line_end) if first < whole else _marks(tail, 0, separator, line_end)
        quotes, separators, line_ends, edges = marks
        quoted = bits.odd_so_far(quotes) ^ (zero - was_quoted)
        opening, closing = quotes & quoted, quotes & ~quoted
        stray |= opening & ~(edges << one | was_edge) | (closing << one | had_closed) & ~edges
        was_quoted, was_edge, had_closed = quoted >> top, edges >> top, closing >> top
        while line_ends:
            line = line_ends ^ (line_ends - one)  # The bits up to the first line end.
            fields += bits.count(separators & line & ~quoted)
            fields_in_line += bits.count(separators & line)
            is_quoted = bool(line_ends & line & quoted)
            if not is_quoted:
                stray |= np.uint64(has_lines and fields_in_line >= width)  # The last line may be a row of its own.
                if fields > 1:
                    fewest, most = min(fewest, fields), max(most, fields)
                fields = 1
            fields_in_line, has_lines = 1, is_quoted
            separators, line_ends = separators & ~line, line_ends & ~line
        fields += bits.count(separators & ~quoted)
        fields_in_line += bits.count(separators)
    return (-1, -1) if stray or was_quoted else (fewest, most)


@inlined
def _marks(text: NDArray[np.uint8], first: int, separator: np.uint8, line_end: np.uint8) -> tuple[Any, Any, Any, Any]:
    """In one block: the quotes, the separators, the line ends, and all that may stand beside a quote."""
    quotes, separators = bits.places_of(text, first, _QUOTE), bits.places_of(text, first, separator)
    line_ends = bits.places_of(text, first, line_end)
    return quotes, separators, line_ends, quotes | separators | line_ends | bits.places_of(text, first, _RETURN)
