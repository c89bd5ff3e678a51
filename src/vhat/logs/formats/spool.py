"""Text that had to be unpacked, decoded or mended before Polars can read it."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from vhat.runtime.temporary import TemporaryFolder, needing_room

MOST_BYTES_HELD = 256 << 20


class Spool:
    """Holds the first of a log's text in memory, and the rest in temporary files that last as long as it does."""

    def __init__(self) -> None:
        self._held, self._files = 0, 0
        self._temporary: TemporaryFolder | None = None

    def stored(self, blocks: Iterable[bytes]) -> Path | bytes:
        """The blocks, one after another."""
        blocks, held, size = iter(blocks), [], 0
        for block in blocks:
            held.append(block)
            size += len(block)
            if self._held + size > MOST_BYTES_HELD:
                return self._written(chain(iter(held), blocks))
        self._held += size
        return b"".join(held)

    def _written(self, blocks: Iterable[bytes]) -> Path:
        self._temporary = self._temporary or TemporaryFolder()
        self._files += 1
        path = self._temporary.folder / f"{self._files}.csv"
        for block in blocks:  # An error in making a block is the log's, and not the folder's.
            with needing_room(path.parent), path.open("ab") as file:
                file.write(block)
        return path
