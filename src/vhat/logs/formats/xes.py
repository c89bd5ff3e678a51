"""Event logs in XES (IEEE 1849), the format of process mining, read by r4pm.

A row is an event. Its attributes are columns, and so are those of its trace, after the prefix ``case:``.
Values are kept as text and then read like the cells of a CSV file, so that a time keeps its offset.
"""

import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from vhat.errors import InputError, listing, plural
from vhat.logs.formats.table import Table
from vhat.logs.formats.xes_document import as_utf8, trace_lengths
from vhat.runtime.kernels import Integers

CASE = "case:concept:name"
ROLES = {"episode": CASE, "state": "concept:name", "order": "time:timestamp"}
"""The columns that the standard sets aside for an event's case, activity and time."""

_LIFECYCLE = "lifecycle:transition"
_TYPED_TAG = re.compile(rb"(</?)(?:int|float|boolean|date|id)(?=[\s/>])")


def open_xes(path: Path, encoding: str | None) -> Table:
    """The events of a file, numbered from 1."""
    content = as_utf8(path, encoding)
    lengths = np.array([length for length in trace_lengths(path, content) if length])
    if not len(lengths):
        raise InputError(f"{path} has no events within a trace. Give a log that has some.")
    events = _imported(path, content)
    if events.height != lengths.sum():
        raise InputError(f"Some events of {path} are not laid out as XES requires. Export the log again.")
    cases, case_notes = _cases(path, events, lengths)
    events = events.with_columns(cases)
    standard = [name for name in ROLES.values() if name in events]
    events = events.select(*standard, *(events[name] for name in sorted(set(events.columns) - set(standard))))
    notes = (*case_notes, *_lifecycle_notes(events))
    return Table(str(path), events.lazy(), events.columns, 1, events.height, notes=notes)


def _imported(path: Path, content: bytes) -> pl.DataFrame:
    try:
        from r4pm.df import import_xes
    except ImportError:
        raise InputError(
            f'Reading {path} needs the extra "xes". In a clone of vhat, run: pip install ".[xes]"'
        ) from None

    # r4pm takes only a path. Left to convert values itself, it would read a malformed number as 0.
    with tempfile.TemporaryDirectory(prefix="vhat-") as folder:
        copy = Path(folder, "log.xes")
        copy.write_bytes(_TYPED_TAG.sub(rb"\1string", content))
        return import_xes(str(copy), print_debug=False)[0]


def _cases(path: Path, events: pl.DataFrame, lengths: Integers) -> tuple[pl.Series, list[str]]:
    """For each event, an id that only its trace has, and a note if some traces shared a name."""
    names = events[CASE].gather(lengths.cumsum() - lengths).to_list() if CASE in events else [None] * len(lengths)
    seen: Counter[str] = Counter()
    ids = []
    for number, given in enumerate(names, 1):
        name = f"{path}, trace {number}" if given in (None, "") else str(given)
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    notes = []
    if repeats := len(ids) - len(seen):
        notes.append(f"In {path}, {plural(repeats, 'trace')} had the name of an earlier one. Each is its own episode.")
    return pl.Series(CASE, ids).gather(np.arange(len(ids)).repeat(lengths)), notes


def _lifecycle_notes(events: pl.DataFrame) -> list[str]:
    """An activity that is logged both as it starts and as it completes is visited twice."""
    if _LIFECYCLE not in events or ROLES["state"] not in events:
        return []
    stages = events[_LIFECYCLE].drop_nulls().unique().sort()
    if not {"start", "complete"} <= {str(stage).lower() for stage in stages}:
        return []
    return [
        f"The log has an event for each stage of an activity ({listing(stages)}), and each event is a step. "
        f'To tell the stages apart, name both "{ROLES["state"]}" and "{_LIFECYCLE}" as the state.'
    ]
