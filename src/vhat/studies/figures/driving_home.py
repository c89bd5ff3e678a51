"""Figure 6.1: how MC and TD change the guesses on one drive home."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.style import COLOURS, GREY, canvas

GUESSES = {"office": 30, "car": 35, "highway_exit": 15, "behind_truck": 10, "home_street": 3}
ELAPSED = np.array([0, 5, 20, 30, 40])
PLACES = ["leaving\noffice", "reaching\ncar", "exiting\nhighway", "behind\ntruck", "home\nstreet", "arriving\nhome"]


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
    figure, panels = canvas(columns=2, size=(12, 4.8), sharey=True)
    before = table.filter(guess="before")["predicted total minutes"].to_list()
    outcome = table.filter(guess="after MC")["predicted total minutes"][0]
    titles = {"after MC": "Monte Carlo: toward the actual outcome", "after TD": "TD: toward the next guess"}
    for axes, (name, title), colour in zip(panels, titles.items(), COLOURS[1:3], strict=True):
        axes.plot(PLACES, [*before, outcome], "o-", color="black", linewidth=2)
        axes.axhline(outcome, color=GREY, linestyle="--", linewidth=1)
        axes.text(0, outcome + 0.3, f"actual outcome: {outcome:g} minutes", color=GREY)
        for place, after in enumerate(table.filter(guess=name)["predicted total minutes"]):
            if after != before[place]:
                arrow = {"arrowstyle": "-|>", "color": colour, "linewidth": 2.5, "mutation_scale": 18, "shrinkB": 0}
                axes.annotate("", (place, after), (place, before[place]), arrowprops=arrow)
            if name == "after TD":
                axes.hlines(after, place, place + 1, color=colour, linestyle=":")
        axes.set(xlabel="situation", ylim=(28, 45), yticks=[30, 35, 40, 45])
        axes.set_title(title, fontsize=13, color=colour)
    panels[0].set_ylabel("predicted total travel time, in minutes")
    return figure
