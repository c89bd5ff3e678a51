"""Example 6.2: TD's estimates on the random walk as they improve, and the errors of TD and constant-α MC."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import draw_lines
from vhat.display.style import canvas


def numbers(runs: int = 100) -> pl.DataFrame:
    methods = {f"TD, α = {alpha}": vhat.TD(alpha, init=0.5) for alpha in (0.05, 0.1, 0.15)}
    slower = {f"MC, α = {alpha}": vhat.MC("every", alpha, init=0.5) for alpha in (0.01, 0.02, 0.03, 0.04)}
    errors = vhat.compare("random-walk", {**methods, **slower}, episodes=100, runs=runs, seed=0).curves()

    log = vhat.sample("random-walk", episodes=100, seed=0)
    estimates = {"after 0 episodes": vhat.evaluate("random-walk", method=vhat.DP(sweeps=0, init=0.5))}
    for name, episodes in {"after 1 episode": 1, "after 10 episodes": 10, "after 100 episodes": 100}.items():
        estimates[name] = vhat.evaluate(log[:episodes], method=vhat.TD(alpha=0.1, init=0.5))
    estimates["true value"] = vhat.evaluate("random-walk", method=vhat.DP())
    values = [
        # A state that no episode has reached keeps its initial value.
        each.table().select("state", pl.col("value").fill_nan(0.5), estimate=pl.lit(name))
        for name, each in estimates.items()
    ]
    return pl.concat([errors.rename({"mean": "error"}), *values], how="diagonal")


def draw(table: pl.DataFrame) -> Figure:
    figure, (left, right) = canvas(columns=2, size=(12, 4.8))
    draw_lines(left, table.drop_nulls("estimate"), "state", "value", "estimate", ylabel="estimated value", ylim=(0, 1))
    left.lines[-1].set(color="black", linestyle="--")
    left.set_title("One run of TD, with α = 0.1")
    draw_lines(right, table.drop_nulls("method"), "episodes", "error", "method", ylabel="root mean square error")
    for line in right.lines:
        line.set_linestyle("--" if line.get_label().startswith("MC") else "-")
    right.set(title="The error over the five states, averaged over runs", ylim=(0, 0.25))
    left.legend(frameon=False)
    right.legend(frameon=False, ncols=2)
    return figure
