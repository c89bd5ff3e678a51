"""From whatever the user gave as a log, the tables that it stands for."""

import glob
import os
import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from vhat.errors import InputError
from vhat.logs.formats import episode_list, minari_dataset, minari_store, own_files, xes
from vhat.logs.formats.frames import as_frame
from vhat.logs.formats.json_lines import open_json
from vhat.logs.formats.offset_zones import allowing_offset_zones
from vhat.logs.formats.spool import Spool
from vhat.logs.formats.table import Table, explained
from vhat.logs.formats.text import COMPRESSED, open_text
from vhat.runtime.forks import require_polars

_PARQUET = (".parquet", ".pq", ".parq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
_TEXT = (".csv", ".tsv", ".tab", ".psv")
_XES = ".xes"


def open_tables(source: Any, wanted: Collection[str], encoding: str | None, separator: str | None) -> list[Table]:
    """`wanted` has the folded names by which a header is known."""
    require_polars()
    if separator is not None:
        separator = "\t" if str(separator) in ("tab", "\\t") else separator
        if not isinstance(separator, str) or len(separator.encode()) != 1:
            raise InputError(f'separator must be one character, such as ";" or "tab", not {separator!r}.')
    if not isinstance(source, str | os.PathLike):
        return [_as_table("the table", _frame_of(source))]
    name = os.fspath(source)
    if folder := minari_store.folder_of(name):
        with explained(name):
            return [_as_table(name, minari_dataset.frame_of(minari_store.load(folder)))]
    spool = Spool()
    return [_open_file(path, wanted, encoding, separator, spool) for path in paths(name)]


def _frame_of(source: Any) -> pl.DataFrame | pl.LazyFrame:
    if minari_dataset.is_dataset(source):
        with explained("the Minari dataset"):
            return minari_dataset.frame_of(source)
    if episode_list.is_one(source):
        with explained("the list of episodes"):
            return as_frame(episode_list.columns(source))
    return as_frame(source)


@allowing_offset_zones()
def _as_table(name: str, frame: pl.DataFrame | pl.LazyFrame) -> Table:
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    return own_files.restored(Table(name, frame.lazy(), frame.columns, 0, frame.height))


def implied_roles(tables: Sequence[Table]) -> dict[str, str]:
    """The column for each role that the files' format settles, so that the user need not name it."""
    first = tables[0]
    if _ending(Path(first.name)) != _XES:
        return {}
    return {role: name for role, name in xes.ROLES.items() if name in first.header}


def is_encoded(table: Table) -> bool:
    """Whether a table comes from a file of text, which has an encoding."""
    return table.separator is not None or _ending(Path(table.name)) in (*_JSON, _XES)


def paths(source: str) -> list[Path]:
    """The files that a path, a folder or a glob stands for."""
    path = Path(source).expanduser()
    if os.path.isdir(path):
        hidden = (".", "_", "~")
        inside = [p for p in path.rglob("*") if not any(part.startswith(hidden) for part in p.relative_to(path).parts)]
        found = [p for p in inside if _ending(p) in (*_PARQUET, *_TEXT, *_WORKBOOKS, *_JSON[:2], _XES)]
    elif os.path.exists(path):
        return [path]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))
    if not (found := [path for path in found if path.is_file()]):
        raise InputError(f"There is no log file at {source}. Check the path.{minari_store.absence(source)}")
    return sorted(found, key=_natural_order)


def _natural_order(path: Path) -> str:
    """So that part-2 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(path))


def _ending(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def _open_file(path: Path, wanted: Collection[str], encoding: str | None, separator: str | None, spool: Spool) -> Table:
    with explained(str(path)):
        return own_files.restored(_open_by_ending(path, wanted, encoding, separator, spool))


def _open_by_ending(
    path: Path, wanted: Collection[str], encoding: str | None, separator: str | None, spool: Spool
) -> Table:
    if _ending(path) in _PARQUET:
        return _open_parquet(path)
    if _ending(path) in _WORKBOOKS:
        from vhat.logs.formats.workbook import open_workbook

        return open_workbook(path, wanted)
    if path.suffix.lower() == ".json" and (result := own_files.open_result(path)):
        return result
    if _ending(path) in _JSON:
        return open_json(path, encoding)
    if _ending(path) == _XES:
        return xes.open_xes(path, encoding)
    return open_text(path, wanted, encoding, separator, spool)


def _open_parquet(path: Path) -> Table:
    """Folders such as ``day=2016-02-13``, into which many tools partition a table, stand for columns."""
    frame = pl.scan_parquet(path.absolute(), glob=False)
    header, rows = frame.collect_schema().names(), frame.select(pl.len()).collect().item()
    folders = takewhile(lambda name: "=" in name, (folder.name for folder in path.absolute().parents))
    for name, _, value in (unquote(folder).partition("=") for folder in folders):
        if name not in header:
            text = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            frame, header = frame.with_columns(pl.lit(text, pl.String).alias(name)), [*header, name]
    return Table(str(path), frame, header, 1, rows, is_parquet=True)
