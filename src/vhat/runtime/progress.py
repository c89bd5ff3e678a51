"""A progress bar that appears on a terminal once a run has proved long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

PATIENCE = 1.0
"""Seconds that a run may take without a bar."""


def _is_watched() -> bool:
    """A run on another thread is a part of some larger job, which has a bar of its own."""
    return sys.stderr is not None and sys.stderr.isatty() and threading.current_thread() is threading.main_thread()


@contextmanager
def progress(activity: str, total: int) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the amount of work just done."""
    due = time.monotonic() + PATIENCE
    done = 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal done, bar
        done += amount
        if bar is None and time.monotonic() > due and _is_watched():
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bar.add_task(activity, total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield advance
