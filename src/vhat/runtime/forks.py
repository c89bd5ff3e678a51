"""Polars waits for ever in a process that was forked after its threads began. This turns that into an error."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from vhat.errors import InputError

_polars_had_threads = _is_stranded = False


def is_stranded() -> bool:
    return _is_stranded


def require_polars() -> None:
    if _is_stranded:
        raise InputError(
            "This process was forked from one that had used Polars, which cannot work after that. Read logs, and make "
            'tables of results, in the parent; or start processes with multiprocessing.get_context("spawn").'
        )


def _before() -> None:
    global _polars_had_threads
    _polars_had_threads = "polars" in sys.modules
    with suppress(OSError):  # Only Linux names a process's threads.
        names = (
            [(task / "comm").read_text() for task in Path("/proc/self/task").iterdir()] if _polars_had_threads else []
        )
        _polars_had_threads = any(name.startswith(("polars", "async-executor")) for name in names)


def _in_child() -> None:
    global _is_stranded
    _is_stranded |= _polars_had_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)
