"""Example 6.6: Sarsa earns more than Q-learning while both still explore beside the cliff."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers(runs: int = 300) -> pl.DataFrame:
    methods = {"Sarsa": vhat.Sarsa(alpha=0.5), "Q-learning": vhat.QLearning(alpha=0.5)}
    return vhat.compare("cliff-walking", methods, episodes=500, runs=runs, seed=0).curves().rename({"mean": "return"})


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "episodes", "return", "method", ylim=(-100, -15))
