"""Temporary files that spare a large log from being read again. Without room for them, it is read again."""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from vhat.errors import InputError
from vhat.output.files import replacing

_ROOM_FOR_A_ROW = 100
"""The free bytes for each row of a log, several times what is used, below which its episodes are not kept."""


class Scratch:
    """A temporary folder, which is removed when nothing refers to this object any more."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="vhat-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def paths(self, pieces: int, rows: int) -> list[Path | None]:
        """A path for each piece's episodes, or None for each if there is no room for this many rows in all."""
        has_room = shutil.disk_usage(self.folder).free > _ROOM_FOR_A_ROW * rows
        return [self.folder / f"{i}.episodes" if has_room else None for i in range(pieces)]


class Kept(NamedTuple):
    """Where an object was saved. A machine that does not share the folder will not find it."""

    path: Path
    offset: int

    def exists(self) -> bool:
        return self.path.exists()

    def load(self) -> Any:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return pickle.load(file)


def keep(objects: Iterable[object], path: Path | None) -> list[Kept] | None:
    """Save objects one after another in one file, and say where each is. None if they could not be saved."""
    if path is None:
        return None
    places = []
    path.unlink(missing_ok=True)
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            for each in objects:
                places.append(Kept(path, file.tell()))
                pickle.dump(each, file, protocol=5)
    except InputError:
        return None
    return places
