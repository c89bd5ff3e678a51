"""Figure 11.2: even the expected updates diverge on Baird's counterexample."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers() -> pl.DataFrame:
    tables = []
    for sweeps in range(0, 1001, 20):
        method = vhat.DP(sweeps, alpha=0.01, init=[1, 1, 1, 1, 1, 1, 10, 1])
        weights = np.asarray(vhat.evaluate("baird", method=method, features="own").weights)[[0, 6, 7]]
        tables.append(pl.DataFrame({"sweeps": sweeps, "feature": ["1 to 6", "7", "8"], "weight": weights}))
    return pl.concat(tables)


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "sweeps", "weight", "feature")
