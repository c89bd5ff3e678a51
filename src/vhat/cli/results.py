"""Results go to standard output or to a file, and notes to standard error."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import vhat
from vhat.core import export, printing
from vhat.core.errors import InputError
from vhat.core.output import file_format

_MOST_PIPED_ROWS = 10_000


def check_destinations(outputs: list[tuple[Path | None, tuple[str, ...]]], inputs: list[str | None]) -> None:
    """Before the work begins, refuse a file that could not be written, or that would replace another."""
    taken: list[Path] = []
    for path, formats in outputs:
        if path is None:
            continue
        file_format(path, formats)
        path = path.expanduser().resolve()
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: its folder does not exist. Create it, or choose another.")
        if path in taken or (path.exists() and any(map(path.samefile, _files(inputs)))):
            raise InputError(f"Writing {path} would replace an input or another output. Choose another name.")
        taken.append(path)


def _files(inputs: list[str | None]) -> list[Path]:
    from vhat.logs.sources import paths
    from vhat.verbs.sources import is_log

    return [path for source in inputs if source and is_log(source) for path in paths(source)]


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
        tell(*page.lead)
        if not out:
            table = result.table()
            sys.stdout.write(export.as_csv(table) if form == "csv" else export.as_json(table, result.facts()))
    sys.stdout.flush()
    tell(*(f"Note: {note}" for note in page.notes))


def tell(*sentences: str) -> None:
    for sentence in sentences:
        print(printing.wrapped(sentence) if sys.stderr.isatty() else sentence, file=sys.stderr)
