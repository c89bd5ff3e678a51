"""Forecasts for open tickets: how often their quantiles hold, and their time beside `evaluate`'s.

Run as ``python -m benchmarks.forecast [ROWS]``.
"""

import sys

import numpy as np

import vhat
from benchmarks.measure import figure, header, ratio, row, seconds
from benchmarks.open_trials import HOURS, SKEWED, STATES, log_normal, ticket_rows, tickets

ROWS_OF_A_TICKET, ROWS_FOR_EACH_OPEN = 3.68, 50


def calibration(sigma, export):
    ticket, state, at = ticket_rows(np.random.default_rng(1), 60 * export, log_normal(sigma), export, np.inf)
    known = at <= export
    rows = {"episode": ticket[known], "state": STATES[state[known]], "at": at[known]}
    found = vhat.forecast(vhat.read(rows, order="at", elapsed="hours", terminal="Closed", as_of=export))
    actual = (np.bincount(ticket, at * (state == 3)) - export)[found.table()["episode"].to_numpy()]
    cells = [f"{len(found):,}", f"{found.values.mean():.0f}", f"{actual.mean():.0f}"]
    for quantile in found.quantiles.values():
        shown = ~np.isnan(quantile)
        cells += [f"{(actual <= quantile)[shown].mean():.1%}" if shown.any() else "–", f"{1 - shown.mean():.0%}"]
    return cells


def speed(rows):
    export = HOURS * ROWS_FOR_EACH_OPEN / ROWS_OF_A_TICKET
    log = tickets(np.random.default_rng(0), int(rows / ROWS_OF_A_TICKET), SKEWED, export)
    print(f"\n{log.steps + log.ended.sum():,} rows, {(~log.ended).sum():,} open tickets")
    header("horizon", "`evaluate`, seconds", "`forecast`, seconds", "ratio")
    for horizon in (None, "100 hours"):
        jobs = [lambda verb=verb, h=horizon: verb(log, horizon=h) for verb in (vhat.evaluate, vhat.forecast)]
        plain, own = seconds(*jobs, repeats=3)
        row(horizon or "none", figure(plain), figure(own), ratio(own / plain))


if __name__ == "__main__":
    speed(float(sys.argv[1]) if len(sys.argv) > 1 else 5e6)
    header("σ", "hours of log", "open", "mean value", "mean actual", "under p50", "hidden", "under p90", "hidden")
    for sigma in (0.5, 1, 1.5, 2):
        for export in (300, 1000, 3000):
            row(sigma, f"{export:,}", *calibration(sigma, export))
