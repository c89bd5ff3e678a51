"""Results go to standard output or to a file, and notes to standard error."""

import glob
import os
import shlex
import sys
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import vhat
from vhat.errors import InputError
from vhat.output import export, printing
from vhat.output.files import file_format

_MOST_PIPED_ROWS = 10_000


def check_destinations(outputs: list[tuple[Path | None, tuple[str, ...]]], inputs: list[str | None]) -> None:
    """Before the work begins, refuse a file that could not be written, would replace another, or would be read."""
    taken: list[Path] = []
    for path, formats in outputs:
        if path is None:
            continue
        file_format(path, formats)
        named = path.expanduser()
        path = named.resolve()
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: its folder does not exist. Create it, or choose another.")
        if path in taken or (path.exists() and any(map(path.samefile, _files(inputs)))):
            raise InputError(f"Writing {path} would replace an input or another output. Choose another name.")
        for source in filter(None, inputs):
            if _takes_in(source, path) or _takes_in(source, named.parent.resolve() / named.name):
                raise InputError(
                    f"Cannot write {named} among the files that are read as {source}, where a later run could "
                    "take it for a part of the input. Choose a place outside them."
                )
        taken.append(path)


def _files(inputs: list[str | None]) -> list[Path]:
    from vhat.logs.formats import minari_store
    from vhat.logs.formats.sources import paths
    from vhat.verbs.sources import is_log

    logs = [source for source in inputs if source and is_log(source) and _is_a_path(source)]
    return [path for source in logs if not minari_store.folder_of(source) for path in paths(source)]


def _is_a_path(source: str) -> bool:
    """As opposed to a name with settings, such as ``random-walk:states=19``, or a file that is missing."""
    pattern = os.path.expanduser(source)
    return os.path.exists(pattern) or any(glob.iglob(pattern, recursive=True))


def _takes_in(source: str, path: Path) -> bool:
    """Whether a file, which need not exist yet, lies in a source that is a folder or matches one that is a glob."""
    pattern = Path(os.path.expanduser(source))
    if source in vhat.problems.BY_NAME:
        return False
    if os.path.exists(pattern):
        return path.is_relative_to(pattern.resolve())
    folders, name = (pattern, "*") if pattern.name == "**" else (pattern.parent, pattern.name)
    if not any(mark in source for mark in "*?[") or not fnmatch(path.name, name):
        return False
    matches = glob.iglob(os.path.join(os.curdir, folders, ""), recursive=True)
    return any(Path(folder).resolve() == path.parent for folder in matches)


def destinations(given: dict[str, Any]) -> list[tuple[Path | None, tuple[str, ...]]]:
    """The files that a command's flags ask for, with the formats that each may have."""
    formats = {
        "out": export.FORMATS,
        "steps_out": export.FORMATS,
        "plot": ("png", "svg", "pdf"),
        "report": ("html", "htm"),
    }
    return [(given.get(name), allowed) for name, allowed in formats.items()]


def deliver(result: Any, given: dict[str, Any]) -> None:
    """Print a result, or save it and print only its summary, as a command's flags ask."""
    page, form, out = result.page(), given["format"], given["out"]
    if given["plot"]:
        from vhat.display.style import save

        save(vhat.plot(result), given["plot"])
    if given["report"]:
        seed = [] if result.drawn_seed is None else ["--seed", str(result.drawn_seed)]
        vhat.report(result, given["report"], command=shlex.join(["vhat", *sys.argv[1:], *seed]))
    if out:
        result.write(out)
    if form == "table" and not out:
        print(replace(page, notes=()).text(printing.MOST_ROWS if sys.stdout.isatty() else _MOST_PIPED_ROWS))
    else:
        tell(*page.lead, *page.method)
        if not out:
            sys.stdout.write(_as_text(result, form))
    sys.stdout.flush()
    tell(*(f"Note: {note}" for note in page.notes))


def _as_text(result: Any, form: str) -> str:
    table = getattr(result, "saved_table", result.table)()
    if form == "json":
        return export.as_json(table, result.facts())
    return export.as_csv(table, loads_back=hasattr(result, "policy"))


def tell(*sentences: str) -> None:
    for sentence in sentences:
        print(printing.wrapped(sentence) if sys.stderr.isatty() else sentence, file=sys.stderr)
