"""As the door that an episode came by matters more in the hall, batch TD's bias grows, and Auto turns to MC."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers(runs: int = 100) -> pl.DataFrame:
    tables, doors = [], range(10)
    for effect in np.linspace(0, 0.6, 7):
        outcomes = {(f"door {door}", door): {"go": [vhat.Outcome(1, ("hall", door))]} for door in doors}
        outcomes |= {("hall", door): {"go": [vhat.Outcome(1, reward=effect * (-1) ** door, noise=1)]} for door in doors}
        start = {(f"door {door}", door): 0.1 for door in doors}
        model = vhat.Model.from_outcomes(outcomes, start=start, observe=lambda state: state[0])
        methods = {"MC": vhat.MC(), "batch TD": vhat.BatchTD(), "Auto": vhat.Auto()}
        table = vhat.compare(model, methods, episodes=300, runs=runs, at=[300], seed=0).table()
        tables.append(table.with_columns(pl.lit(effect).alias("hidden effect")))
    return pl.concat(tables)


def draw(table: pl.DataFrame) -> Figure:
    return lines(
        table,
        "hidden effect",
        "rmse",
        "method",
        xlabel="effect of the door on the reward in the hall",
        ylabel="root mean square error",
    )
