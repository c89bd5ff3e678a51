"""Polars has no type for a zone such as +05:30, and cannot open a file that has one in any column.

An environment variable lifts that check. It is set only while vhat reads, so that the user's own Polars stays strict.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

_VARIABLE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"

_lock = RLock()
_readers = 0
"""How many blocks, on any thread, rely on vhat's setting. The last to finish removes it."""


@contextmanager
def allowing_offset_zones() -> Iterator[None]:
    """Within the block, Polars takes any time zone. If the user has set the variable, it is left as it is."""
    global _readers
    with _lock:
        is_ours = _readers > 0 or _VARIABLE not in os.environ
        os.environ.setdefault(_VARIABLE, "1")
        _readers += is_ours
    try:
        yield
    finally:
        with _lock:
            _readers -= is_ours
            if is_ours and not _readers:
                os.environ.pop(_VARIABLE, None)
