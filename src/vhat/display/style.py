"""What all pictures share: colours that survive colour blindness, and labels that stay text."""

from typing import Any

from cycler import cycler
from matplotlib.figure import Figure

from vhat.output.files import PathLike, file_format, replacing

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
"""Okabe and Ito's."""
FORMATS = ("png", "svg", "pdf")


def canvas(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **shared: Any
) -> tuple[Figure, Any]:
    """A figure and a flat list of its axes. It needs no display, and leaves pyplot alone."""
    figure = Figure(size or (3 + 3.6 * columns, 0.8 + 3.4 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    for axes in panels:
        axes.set_prop_cycle(cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS))
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def text(label: Any, most: int = 40) -> str:
    """A label that Matplotlib will not read as mathematics."""
    parts = label if isinstance(label, tuple) else (label,)
    shown = ", ".join(f"{part:.4g}" if isinstance(part, float) and abs(part) < 1000 else str(part) for part in parts)
    shown = "".join(letter if letter.isprintable() else " " for letter in shown)
    return (shown if len(shown) <= most else f"{shown[: most - 1]}…").replace("$", r"\$")


def save(figure: Figure, path: PathLike) -> None:
    name = file_format(path, FORMATS)
    with replacing(path) as draft:
        figure.savefig(draft, format=name, dpi=110)
