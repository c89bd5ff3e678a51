"""Figure 5.4: ordinary importance sampling never settles where its variance is infinite."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import draw_lines, reference_line
from vhat.display.style import canvas


def numbers(runs: int = 10) -> pl.DataFrame:
    rows = []
    for run in range(runs):
        log = vhat.sample("infinite-variance", "uniform", episodes=1_000_000, seed=run)
        for size in np.unique(np.geomspace(1, len(log), 25).astype(int)):
            for weighted in (False, True):
                found = vhat.evaluate(
                    log[:size], {"s": "left"}, behavior="uniform", method=vhat.ImportanceSampling(weighted)
                )
                rows.append({"run": run, "weighted": weighted, "episodes": size, "estimate of 1": found.start.value})
    return pl.DataFrame(rows)


def draw(table: pl.DataFrame) -> Figure:
    figure, (axes,) = canvas(size=(7.5, 4.2))
    words = {"xlabel": "episodes (a line for each run)", "ylabel": "estimate of the start's value"}
    draw_lines(
        axes, table.filter(weighted=False), "episodes", "estimate of 1", "run", xscale="log", ylim=(0, 3), **words
    )
    reference_line(axes, 1, "true value: 1")
    return figure
