"""Files that are written whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from vhat.errors import InputError, listing

PathLike: TypeAlias = str | os.PathLike[str]


def file_format(path: PathLike, formats: tuple[str, ...]) -> str:
    """The format that a file's name asks for."""
    for name in formats:
        if Path(path).name.lower().endswith(f".{name}"):
            return name
    endings = listing(f".{name}" for name in formats)
    raise InputError(f"Cannot tell the format of {path} from its name. End it with one of {endings}.")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path, which takes the place of `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        try:
            draft.touch()
            if target.is_file():
                shutil.copymode(target, draft)
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except Exception as error:
        if not isinstance(error, OSError) and "os error" not in str(error):  # Polars wraps some in errors of its own.
            raise
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot write {path}: {reason}. Choose another place for it.") from None
