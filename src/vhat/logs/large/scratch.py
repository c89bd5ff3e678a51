"""The temporary files of a large log. Most only spare it from being read again, and are left out for lack of room."""

import pickle
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vhat.errors import InputError
from vhat.output.files import replacing
from vhat.runtime.temporary import TemporaryFolder, needing_room

_ROOM_FOR_A_ROW = 100
"""The free bytes for each row of a log, several times what is used, below which its episodes are not kept."""


class Scratch(TemporaryFolder):
    """A folder for the temporary files of a large log."""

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
        with needing_room(self.path.parent), self.path.open("rb") as file:
            file.seek(self.offset)
            return pickle.load(file)


class KeptArray(NamedTuple):
    """Where an array was saved, in such a way that a part of it can be read."""

    path: Path
    offset: int
    dtype: str
    size: int

    def load(self, first: int = 0, stop: int | None = None) -> NDArray[Any]:
        """The items from `first` up to `stop`."""
        items = np.empty((self.size if stop is None else stop) - first, self.dtype)
        with needing_room(self.path.parent), self.path.open("rb") as file:
            file.seek(self.offset + first * items.itemsize)
            file.readinto(items.data)
        return items


def keep_arrays(arrays: Iterable[NDArray[Any]], path: Path) -> list[KeptArray]:
    """Save arrays that cannot be done without, one after another in one file, and say where each is."""
    places = []
    with drafted(path) as draft, draft.open("wb") as file:
        for each in arrays:
            places.append(KeptArray(path, file.tell(), each.dtype.str, len(each)))
            file.write(each.data)
    return places


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Where to write a temporary file. It gets its name once it is whole, since an executor may run a job twice."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    with needing_room(path.parent):
        yield draft
        draft.replace(path)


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
