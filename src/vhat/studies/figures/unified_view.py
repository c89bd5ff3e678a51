"""Figure 8.11: methods differ in the width and the depth of their backups. The errors are on the 19-state walk."""

import polars as pl
from matplotlib.figure import Figure

from vhat.display.backup_trees import backup_tree, tree_key
from vhat.display.style import COLOURS, GREY, canvas
from vhat.studies.figures import backup_depth

CORNERS = {
    "Temporal difference": (True, False, COLOURS[2]),
    "Dynamic programming": (False, False, COLOURS[0]),
    "Monte Carlo": (True, True, COLOURS[1]),
    "Exhaustive search": (False, True, COLOURS[3]),
}


def numbers(runs: int = 100) -> pl.DataFrame:
    return backup_depth.numbers(runs)


def draw(table: pl.DataFrame) -> Figure:
    figure, (axes,) = canvas(size=(9, 8))
    axes.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0], color=GREY, clip_on=False)
    for name, (is_sampled, is_deep, colour) in CORNERS.items():
        x = 0.2 if is_sampled else 0.74
        top, height = (0.55, 0.31) if is_deep else (0.14, 0.14)
        tree = axes.inset_axes((x - 0.22, 1 - top - height, 0.44, height))
        backup_tree(tree, is_sampled, is_deep, colour, shows_rest=False)
        errors = table.filter(pl.col("backup").str.starts_with("sampled") == is_sampled).sort("depth")["error"]
        effort = "10 episodes" if is_sampled else "one backup of each state"
        y = 0.92 if is_deep else 0.06
        axes.text(x, y, name, ha="center", fontsize=15, weight="bold", color=colour)
        axes.text(x, y + 0.04, f"error {errors[-1 if is_deep else 0]:.2f} after {effort}", ha="center", color=GREY)
    best = table.filter(pl.col("backup").str.starts_with("sampled")).sort("error").row(0, named=True)
    axes.text(0.2, 0.41, "n-step TD and TD(λ)", ha="center", fontsize=13)
    axes.text(0.2, 0.45, f"error {best['error']:.2f} at n = {best['depth']}", ha="center", color=GREY)
    axes.set(xlim=(0, 1), ylim=(1, 0))
    axes.set_xticks([0.2, 0.74], ["one sample", "every outcome"], fontsize=12)
    axes.set_yticks([0.2, 0.72], ["one step\n(bootstraps)", "to the end"], fontsize=12)
    axes.set_xlabel("width of the backup →", fontsize=14)
    axes.set_ylabel("← depth of the backup", fontsize=14)
    axes.xaxis.set(ticks_position="top", label_position="top")
    axes.tick_params(length=0)
    tree_key(figure)
    return figure
