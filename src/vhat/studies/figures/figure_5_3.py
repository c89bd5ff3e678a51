"""Figure 5.3: ordinary and weighted importance sampling, for one blackjack state."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines

START, SIZES = (13, 2, 1), (1, 3, 10, 30, 100, 1000, 10_000)


def numbers(runs: int = 100) -> pl.DataFrame:
    truth = vhat.evaluate("blackjack", start=START, method=vhat.DP()).start.value
    target = vhat.problems.blackjack().policy
    rows = []
    for run in range(runs):
        log = vhat.sample("blackjack", "uniform", start=START, episodes=SIZES[-1], seed=run)
        for name, method in {
            "ordinary": vhat.ImportanceSampling(weighted=False),
            "weighted": vhat.ImportanceSampling(),
        }.items():
            for size in SIZES:
                value = vhat.evaluate(log[:size], target, behavior="uniform", method=method).start.value
                rows.append(
                    {"method": name, "episodes": size, "mean square error": (np.nan_to_num(value) - truth) ** 2}
                )
    return pl.DataFrame(rows).group_by("method", "episodes", maintain_order=True).mean()


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "episodes", "mean square error", "method", xscale="log", yscale="log")
