"""Figure 6.1: how MC and TD change the guesses on one drive home."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines

GUESSES = {"office": 30, "car": 35, "highway_exit": 15, "behind_truck": 10, "home_street": 3}
ELAPSED = np.array([0, 5, 20, 30, 40])


def numbers() -> pl.DataFrame:
    to_go = {"before": np.array(list(GUESSES.values()), float)}
    for name, method in {
        "after MC": vhat.MC(alpha=1, init=GUESSES),
        "after TD": vhat.TD(alpha=1, init=GUESSES),
    }.items():
        to_go[name] = vhat.evaluate("driving-home", method=method, episodes=1).values
    return pl.concat(
        pl.DataFrame({"guess": name, "place": list(GUESSES), "predicted total minutes": ELAPSED + values})
        for name, values in to_go.items()
    )


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "place", "predicted total minutes", "guess")
