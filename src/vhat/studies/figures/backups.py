"""One backup from values of 0.5: DP moves both ends, MC a whole path, and TD its last state."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers() -> pl.DataFrame:
    path = {"episode": [1] * 5, "state": list("CBCDE"), "reward": [0, 0, 0, 0, 1]}
    estimates = {
        "DP, one sweep": vhat.evaluate("random-walk", method=vhat.DP(sweeps=1, init=0.5)),
        "MC, on C B C D E": vhat.evaluate(path, method=vhat.MC(alpha=0.4, init=0.5)),
        "TD, on C B C D E": vhat.evaluate(path, method=vhat.TD(alpha=0.4, init=0.5)),
        "true value": vhat.evaluate("random-walk", method=vhat.DP()),
    }
    return pl.DataFrame(
        {"backup": name, "state": state, "value": each[state] if state in each else 0.5}  # noqa: SIM401
        for name, each in estimates.items()
        for state in "ABCDE"
    )


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "state", "value", "backup")
