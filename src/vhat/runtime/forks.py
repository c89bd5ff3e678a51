"""Polars waits for ever in a process that was forked after its threads began. This turns that into an error."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Thread

from vhat.errors import InputError

_FORKED_WITHOUT_EXEC = 0x40
"""Linux's PF_FORKNOEXEC, among the flags in /proc/self/stat."""
_PROBE_SECONDS = 10
"""Far longer than Polars takes to read one cell, if it can."""

_first_user: int | None = None
"""The process in which vhat first used Polars. A fork inherits this."""


def is_stranded() -> bool:
    """Whether this process is a fork that has its parent's Polars, but not the threads that Polars waits for."""
    if _first_user is not None:
        return _first_user != os.getpid()
    return "polars" in sys.modules and _has_lost_threads(os.getpid())


def require_polars() -> None:
    """Call this before using Polars."""
    global _first_user
    if is_stranded():
        raise InputError(
            "This process was forked from one that had used Polars, which cannot work after that. Read logs, and make "
            'tables of results, in the parent; or start processes with multiprocessing.get_context("spawn").'
        )
    _first_user = os.getpid()


@cache
def _has_lost_threads(pid: int) -> bool:
    """Finds a fork even where only the user's own code has used Polars. Only Linux can tell."""
    process = Path("/proc/self")
    try:
        flags = int((process / "stat").read_bytes().rpartition(b")")[2].split()[6])
    except OSError:
        return False
    if not flags & _FORKED_WITHOUT_EXEC:
        return False
    return not (_has_thread_pool(process / "task") and _can_read())


def _has_thread_pool(threads: Path) -> bool:
    import polars as pl

    before = set(threads.iterdir())
    pl.thread_pool_size()  # This starts Polars' pool, unless Polars believes that it runs already.
    for thread in threads.iterdir():
        with suppress(OSError):  # A thread may have ended by now, and a new one may not have its name yet.
            if thread not in before or (thread / "comm").read_bytes().startswith(b"polars"):
                return True
    return False


def _can_read() -> bool:
    """Polars opens files on other threads than its pool's, and a parent may have started only those."""
    import polars as pl

    probe = Thread(target=lambda: pl.scan_csv(b"a\n1").collect(), daemon=True)
    probe.start()
    probe.join(_PROBE_SECONDS)
    return not probe.is_alive()
