"""What all pictures share: colours that survive colour blindness, and labels that stay text."""

import textwrap
from typing import Any

from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from vhat.output.files import PathLike, file_format, replacing

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
"""Okabe and Ito's."""
FORMATS = ("png", "svg", "pdf")
GREY = "#6B7480"
WIDE, NARROW = 7.5, 3.9
"""The width of a picture in inches, for a page and for a phone."""


def canvas(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **shared: Any
) -> tuple[Figure, Any]:
    """A figure and a flat list of its axes. It needs no display, and leaves pyplot alone."""
    figure = Figure(size or (3 + 3.6 * columns, 0.8 + 3.4 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    for axes in panels:
        styled(axes)
    return figure, panels


def styled(axes: Any) -> Any:
    axes.set_prop_cycle(cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def text(label: Any, most: int = 40) -> str:
    """A label that Matplotlib will not read as mathematics."""
    parts = label if isinstance(label, tuple) else (label,)
    shown = ", ".join(f"{part:.4g}" if isinstance(part, float) and abs(part) < 1000 else str(part) for part in parts)
    shown = "".join(letter if letter.isprintable() else " " for letter in shown)
    if len(shown) > most:  # Long labels often differ only at the end.
        tail = most // 3
        shown = f"{shown[: most - tail - 1]}…{shown[-tail:]}"
    return shown.replace("$", r"\$")


def folded(words: str, letters: float, lines: int = 3) -> str:
    """A long label as `text` on several lines of about so many letters."""
    parts = textwrap.wrap(words, int(letters))
    parts[lines - 1 :] = [" ".join(parts[lines - 1 :])] * (len(parts) >= lines)
    return "\n".join(text(part, int(letters)) for part in parts)


def figure_of(value: float, is_share: bool = False) -> str:
    """A number to three digits, as it is written beside a mark."""
    if is_share and 0 < value < 0.0005:
        return "<0.1%"
    if is_share:
        return f"{value:.1%}" if 0 < value < 0.095 or 0.995 < value < 1 else f"{value:z.0%}"
    return f"{value:,.0f}" if 99.5 <= abs(value) < 1e12 else f"{value:z.3g}"


def numbered(axis: Any, inches: float, is_share: bool = False) -> None:
    """As many ticks as fit, written in full where that is short."""
    axis.set_major_locator(MaxNLocator(max(int(1.5 * inches), 4), steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda x, _: f"{100 * x:z.9g}%" if is_share else f"{x:z,.9g}"))


def save(figure: Figure, path: PathLike) -> None:
    name = file_format(path, FORMATS)
    with replacing(path) as draft:
        figure.savefig(draft, format=name, dpi=110)
