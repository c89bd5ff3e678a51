"""The page itself, for a file or a notebook."""

import html
from collections.abc import Mapping, Sequence
from importlib.resources import files

from jinja2 import Environment

from vhat.display.player.film import Film
from vhat.display.player.reel import Truth
from vhat.output.files import PathLike, file_format, replacing
from vhat.results.trace import Trace

FORMATS = ("html", "htm")


class Player:
    """A page that plays methods side by side. A notebook shows it, and `write` saves it.

    Attributes:
        traces: each method's `Trace`, by its name on the page.
        html: the whole page, which needs no network.
        notes: what the page says at its foot.
    """

    def __init__(
        self, traces: Mapping[str, Trace], truth: Truth | None, title: str, lead: str, notes: Sequence[str]
    ) -> None:
        film, folder = Film(traces, truth), files("vhat.display.player")
        template, style, script = (folder.joinpath(f"player.{end}").read_text("utf-8") for end in ("html", "css", "js"))
        self.traces, self.notes, self._lead = dict(traces), (*notes, *film.notes), lead
        self.html = (
            Environment(autoescape=True, trim_blocks=True)
            .from_string(template)
            .render(
                title=title,
                lead=lead,
                notes=self.notes,
                unit=film.unit,
                error_title=f"Root-mean-square error, against {truth.basis}" if truth else "",
                film=film.json,
                style=style,
                script=script,
            )
        )

    def write(self, path: PathLike) -> None:
        """Save the page as an ``.html`` file."""
        file_format(path, FORMATS)
        with replacing(path) as draft:
            draft.write_text(self.html, "utf-8")

    def __repr__(self) -> str:
        return f"A player of {', '.join(self.traces)}. {self._lead} Show it in a notebook, or write it to a file."

    def _repr_html_(self) -> str:
        """In a frame, the page keeps its keys and styles to itself. The box around it can be dragged taller."""
        page = html.escape(self.html, quote=False).replace("'", "&#39;")
        return (
            '<div style="height: 900px; resize: vertical; overflow: hidden">'
            '<iframe title="vhat player" sandbox="allow-scripts" style="width: 100%; height: 98%; border: 0" '
            f"srcdoc='{page}'></iframe></div>"
        )
