"""The backups of DP, MC and TD as trees, and what each does to the random walk from values of 0.5."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.backup_trees import backup_tree, tree_key
from vhat.display.maps import EMPTY
from vhat.display.style import COLOURS, canvas


def numbers() -> pl.DataFrame:
    path = {"episode": [1] * 5, "state": list("CBCDE"), "reward": [0, 0, 0, 0, 1]}
    estimates = {
        "DP, one sweep": vhat.evaluate("random-walk", method=vhat.DP(sweeps=1, init=0.5)),
        "MC, on C B C D E": vhat.evaluate(path, method=vhat.MC(alpha=0.4, init=0.5)),
        "TD, on C B C D E": vhat.evaluate(path, method=vhat.TD(alpha=0.4, init=0.5)),
        "true value": vhat.evaluate("random-walk", method=vhat.DP()),
    }
    return pl.DataFrame(
        {"backup": name, "state": state, "value": each[state] if state in each else 0.5}  # noqa: SIM401
        for name, each in estimates.items()
        for state in "ABCDE"
    )


def draw(table: pl.DataFrame) -> Figure:
    figure, panels = canvas(2, 3, (12, 6), height_ratios=[6, 1])
    backups = {
        "DP, one sweep": ("Dynamic programming\nevery branch, one step", r"E[R + \gamma V(S')]", False, False),
        "MC, on C B C D E": ("Monte Carlo\none branch, to the end", r"V(S) + \alpha [G - V(S)]", True, True),
        "TD, on C B C D E": (
            "Temporal difference\none branch, one step",
            r"V(S) + \alpha [R + \gamma V(S') - V(S)]",
            True,
            False,
        ),
    }
    for i, (name, (title, update, is_sampled, is_deep)) in enumerate(backups.items()):
        backup_tree(panels[i], is_sampled, is_deep, COLOURS[i])
        panels[i].set_title(f"{title}\n$V(S) \\leftarrow {update}$", fontsize=13, color=COLOURS[i])
        walk = panels[3 + i]
        for place, (state, value) in enumerate(table.filter(backup=name).select("state", "value").rows()):
            fill, ink = (EMPTY, "black") if value == 0.5 else (COLOURS[i], "white")
            box = {"boxstyle": "round", "facecolor": fill, "edgecolor": "none"}
            walk.text(place, 0.5, f"{state}\n{value:.2f}", ha="center", va="center", color=ink, fontsize=12, bbox=box)
        walk.set_title(f"The walk after {name}", fontsize=10)
        walk.set_xlim(-1, 5)
        walk.set_axis_off()
    tree_key(figure)
    return figure
