"""Backup diagrams: the part of the tree of futures that an update looks at."""

from collections.abc import Iterator
from typing import Any

from matplotlib.lines import Line2D

from vhat.display.style import COLOURS

LEVELS = 6
"""A state branches into two actions, and an action into two next states. The episode ends after three steps."""
_SAMPLED = (1, 0, 0, 1, 1, 0)
_SPREADS = (1, 0.5, 0.25, 0.125, 0.2, 0.1)
_FAINT = "#D3D7DD"
_STATE, _ACTION, _END = ("o", 12), ("o", 6), ("s", 9)
Branch = tuple[int, ...]


def backup_tree(axes: Any, is_sampled: bool, is_deep: bool, colour: str, shows_rest: bool = True) -> None:
    """One sampled branch or every branch, for one step or to the end. The rest of the tree is faint."""
    depth = LEVELS if is_deep else 2

    def is_used(branch: Branch) -> bool:
        return len(branch) <= depth and (not is_sampled or branch == _SAMPLED[: len(branch)])

    def place(branch: Branch) -> tuple[float, float]:
        across = sum((turn - 0.5) * _SPREADS[level] for level, turn in enumerate(branch))
        return 0 if is_sampled and not shows_rest else across, -len(branch)

    for branch in _branches(()):
        if not (is_used(branch) or shows_rest):
            continue
        ink, layer = (colour, 3) if is_used(branch) else (_FAINT, 1)
        if branch:
            edge = zip(place(branch[:-1]), place(branch), strict=True)
            axes.plot(*edge, "-", color=ink, linewidth=2 if is_used(branch) else 1, zorder=layer)
        marker, size = _END if _is_end(branch) else _ACTION if len(branch) % 2 else _STATE
        face = "white" if (marker, size) == _STATE else ink
        is_crowded = len(branch) > 2 and not (is_sampled and is_used(branch))
        size *= 0.6 if is_crowded else 1
        axes.plot(*place(branch), marker, ms=size, mfc=face, mec=ink, mew=1.5, zorder=layer + 1, clip_on=False)
    axes.set(xlim=(-1.05, 1.05), ylim=(-(LEVELS if shows_rest else depth) - 0.3, 0.3))
    axes.set_axis_off()


def tree_key(figure: Any) -> None:
    marks = {"state": _STATE, "action": _ACTION, "end of the episode": _END}
    ink = COLOURS[-1]
    handles = [
        Line2D([], [], ls="", marker=marker, ms=size, mec=ink, mfc="white" if name == "state" else ink, label=name)
        for name, (marker, size) in marks.items()
    ]
    figure.legend(handles=handles, ncols=3, frameon=False, fontsize=11, loc="outside lower center")


def _is_end(branch: Branch) -> bool:
    """Most branches end early, which keeps the tree legible."""
    return len(branch) == LEVELS or (len(branch) == 4 and branch[2:] != _SAMPLED[2:4])


def _branches(branch: Branch) -> Iterator[Branch]:
    yield branch
    if not _is_end(branch):
        for turn in (0, 1):
            yield from _branches((*branch, turn))
