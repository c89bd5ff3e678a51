"""Temporary files, for what is too large for memory."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vhat.errors import InputError


class TemporaryFolder:
    """A folder that is removed when nothing refers to this object any more."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="vhat-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


@contextmanager
def needing_room(folder: Path) -> Iterator[None]:
    """Surrounds the use of temporary files that cannot be done without."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"This log is too large for memory, and its temporary files in {folder} failed: {error.strerror or error}. "
            "Set TMPDIR to a folder that has room for a copy of the log, and that any workers share."
        ) from None
