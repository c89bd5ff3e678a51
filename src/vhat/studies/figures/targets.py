"""The return is unbiased and noisy, and the TD target calm and biased. With true values it is calm and unbiased."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers() -> pl.DataFrame:
    log, truth = vhat.sample("random-walk", episodes=100_000, seed=0), vhat.evaluate("random-walk", method=vhat.DP())
    early = vhat.evaluate(log[:20], method=vhat.TD(alpha=0.1))
    exact = truth.steps(log)
    targets = {
        "return": exact["return"],
        "TD target, after 20 episodes": early.steps(log)["td_target"],
        "true TD target": exact["td_target"],
    }
    rows = []
    for name, target in targets.items():
        errors = exact.select("state", error=target - exact["value"]).group_by("state")
        sizes = errors.agg(bias=pl.col("error").mean(), variance=pl.col("error").var()).sort("state")
        rows.append(
            sizes.unpivot(index="state", variable_name="measure", value_name="size").with_columns(target=pl.lit(name))
        )
    return pl.concat(rows)


def draw(table: pl.DataFrame) -> Figure:
    figure = lines(table, "state", "size", "target", "measure")
    for axes in figure.axes:
        axes.set_ylabel(f"{axes.get_title()} of the target")
    return figure
