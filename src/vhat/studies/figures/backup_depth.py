"""On the 19-state walk, expected backups only gain from depth, while sampled ones pay for it in noise."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers(runs: int = 100) -> pl.DataFrame:
    walk, rows = vhat.problems.random_walk(19), []
    truth = vhat.evaluate(walk, method=vhat.DP()).values
    for depth in (2**power for power in range(10)):
        methods = [vhat.NStepTD(depth, alpha) for alpha in np.geomspace(0.005, 1, 24)]
        sampled = vhat.compare(walk, methods, episodes=10, runs=runs, seed=0).table()["rmse"].min()
        rows.append({"backup": "sampled, 10 episodes, best α", "depth": depth, "error": sampled})
        expected = vhat.evaluate(walk, method=vhat.DP(), horizon=depth).values
        rows.append({"backup": "expected, once", "depth": depth, "error": np.sqrt(np.mean((expected - truth) ** 2))})
    return pl.DataFrame(rows)


def draw(table: pl.DataFrame) -> Figure:
    words = {"xlabel": "depth of the backup, in steps", "ylabel": "root mean square error"}
    return lines(table, "depth", "error", "backup", xscale="log", ylim=(0, 0.55), **words)
