"""CSV and its kin. Every column is read as text, since guessing types would merge ``007`` with ``7``."""

import codecs
import io
import mmap
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import chardet
import polars as pl
from xopen import xopen

from vhat.errors import InputError
from vhat.logs.formats import code_pages, records
from vhat.logs.formats.spool import Spool
from vhat.logs.formats.table import HEADER_ROWS, SURPLUS, Table, best_header

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_SEPARATORS = ",;\t|"
_HEAD = 1 << 17
"""The bytes from which the encoding and the header are told."""
LONGEST_LINE = 16 << 20
"""In bytes. A parser must hold a line whole, several times over."""


def as_utf8(
    path: Path, encoding: str | None, store: Callable[[Iterable[bytes]], Path | bytes] = b"".join
) -> tuple[Path | bytes, str, tuple[str, ...]]:
    """The content in a form that Polars reads, the text of its head, and any note on its encoding."""
    with _opened(path) as file:
        head = file.read(_HEAD)
        if not head.strip():
            raise InputError(f"{path} is empty. Give a file with a header and some rows.")
        name = encoding or chardet.detect(head, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
        if name is None:
            raise InputError(f"{path} is not text. End its name with its true format, such as .parquet or .xlsx.")
        codec = _codec(name)
        is_utf8, has_lines = codec in ("ascii", "utf-8", "utf-8-sig"), ".json" not in map(str.lower, path.suffixes)
        if is_utf8 and path.suffix.lower() not in COMPRESSED:
            if has_lines:
                _check_lines(path, _mapped(path))
            return path.absolute(), head.decode("utf-8-sig", "replace"), ()
        blocks: Iterable[bytes] = chain([head], iter(partial(file.read, LONGEST_LINE), b""))
        blocks = _with_checked_lines(path, blocks) if has_lines else blocks
        if is_utf8:
            return store(blocks), head.decode("utf-8-sig", "replace"), ()
        texts = codecs.iterdecode(blocks, codec)
        text = (next(texts, "") + next(texts, "")).removeprefix("\ufeff")
        content = store(map(str.encode, chain([text], texts)))
    guessed = not encoding and not codec.startswith("utf")
    return content, text[:_HEAD], (code_pages.note_on_a_guess(path, codec),) if guessed else ()


def open_text(path: Path, wanted: Collection[str], encoding: str | None, separator: str | None, spool: Spool) -> Table:
    """The header is the first row that holds the wanted columns, and that also tells the separator."""
    content, head, notes = as_utf8(path, encoding, spool.stored)
    candidates: list[tuple[list[str], records.Layout, int]] = []
    for option in separator or _SEPARATORS:
        candidates += _first_rows(str(path), head, option)
    cells, layout, lines = candidates[best_header([cells for cells, _, _ in candidates], wanted)]
    separator, line_end = layout.separator, layout.line_end
    form = _form(content, lines, layout)
    if form is records.Form.DOUBTFUL:
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
            content = spool.stored(records.as_strict(file, layout))
        lines, line_end = 0, "\n"
    scan = partial(
        pl.scan_csv,
        content,
        has_header=False,
        skip_lines=lines,
        separator=separator,
        eol_char=line_end,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
        glob=False,
    )
    frame = scan(schema=dict.fromkeys([*map(str, range(len(cells))), SURPLUS], pl.String))
    size = len(content) if isinstance(content, bytes) else content.stat().st_size
    expected = int(1.5 * size * len(head.splitlines()) / len(head))
    header = [cell.strip() for cell in cells]
    first_row, is_unchecked = layout.title_rows + 2, form is records.Form.STRICT
    return Table(
        str(path),
        frame,
        header,
        first_row,
        expected,
        separator,
        notes,
        scan,
        may_have_surplus=is_unchecked,
        owner=spool,
    )


def _first_rows(name: str, head: str, separator: str) -> Iterator[tuple[list[str], records.Layout, int]]:
    """Each row that may be the header: its cells, the file's layout if it is, and the lines up to its end."""
    line_end = "\r" if head.count("\r") > 2 * head.count("\n") else "\n"
    rows, lines = records.reader(io.StringIO(head, newline=None), separator), 0
    for row, cells in enumerate(islice(rows, HEADER_ROWS)):
        yield cells, records.Layout(name, separator, line_end, len(cells), lines, row), rows.line_num
        lines = rows.line_num


def _form(content: Path | bytes, skipped_lines: int, layout: records.Layout) -> records.Form:
    if skipped_lines > layout.title_lines + 1:  # A stray quote in the header may have joined rows to it.
        return records.Form.DOUBTFUL
    text = content if isinstance(content, bytes) else _mapped(content)
    start = 0
    for _ in range(skipped_lines):
        start = text.find(layout.line_end.encode(), start) + 1 or len(text)
    return records.form(text, start, layout)


def _mapped(path: Path) -> mmap.mmap:
    """A file's bytes, which are unmapped when nothing refers to them."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _with_checked_lines(path: Path, blocks: Iterable[bytes]) -> Iterator[bytes]:
    unchecked, before = b"", 0
    for block in blocks:
        unchecked += block
        checked = _check_lines(path, unchecked, before)
        unchecked, before = unchecked[checked:], before + checked
        yield block


def _check_lines(path: Path, content: mmap.mmap | bytes, before: int = 0) -> int:
    """Leap from line end to line end, as far at a time as the limit allows. Returns where to go on from.

    `before` is the number of the file's bytes that come before the content.
    """
    start = 0
    while (stop := start + LONGEST_LINE) < len(content):
        end = content.rfind(b"\n", start, stop + 1)
        end = content.rfind(b"\r", start, stop + 1) if end < 0 else end
        if end < 0:
            raise InputError(
                f"{path} has a line of over {LONGEST_LINE >> 20} MB, from byte {before + start:,}. Check that it is "
                "a table with a row on each line, or save it as Parquet."
            )
        records.release(content, start, stop)
        start = end + 1
    return start


def _opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        return xopen(path, "rb", threads=0)
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} files. Unpack it, and give the folder or one file.")
        return archive.open(members[0])


def _codec(name: str) -> str:
    try:
        return codecs.lookup(str(name)).name
    except LookupError:
        raise InputError(f'The encoding {name!r} is unknown. Use one such as "utf-8" or "cp1252".') from None
