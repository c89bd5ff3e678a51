"""Minari datasets on this machine, by their ids. Looking for one does not import Minari, and nothing is downloaded."""

import os
import re
from pathlib import Path
from typing import Any

from vhat.errors import InputError

_ID = re.compile(r"([\w-]+/)*[\w-]+-v\d+")


def could_be_an_id(name: str) -> bool:
    """Whether a name has the form of an id, such as ``D4RL/door/human-v2``."""
    return _ID.fullmatch(name) is not None


def folder_of(name: str) -> Path | None:
    """The folder of the dataset that has this id or this path, or None. A file of that name comes before an id."""
    folder = Path(os.path.expanduser(name))
    if could_be_an_id(name) and not os.path.exists(folder):
        folder = _root() / name
    return folder if could_be_an_id(folder.name) and os.path.isfile(folder / "data" / "metadata.json") else None


def absence(name: str) -> str:
    """What to add to an error about a source that was not found, if its name could be a Minari id."""
    if not could_be_an_id(name):
        return ""
    return f" Nor is there a Minari dataset with that id in {_root()}. To fetch one, run: minari download {name}"


def load(folder: Path) -> Any:
    try:
        import minari

        return minari.MinariDataset(folder / "data")
    except ImportError:
        raise InputError(
            f'Reading the Minari dataset {folder} needs the extra "minari". In a clone of vhat, run: '
            'pip install ".[minari]"'
        ) from None


def _root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or os.path.expanduser("~/.minari/datasets"))
