"""A horizon in time for every state, beside survival libraries that give the start's restricted mean alone.

The peers get each ticket's duration ready-made, and vhat gets the log already read.
"""

import warnings

import numpy as np
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from sksurv.nonparametric import kaplan_meier_estimator

import vhat
from benchmarks.measure import alone, figure, header, ratio, row, seconds
from benchmarks.open_trials import SKEWED, tickets

EXPORT, HORIZON = 210, 100
"""In hours. A third of the tickets are open at the export."""


def by_lifelines(durations, ended):
    return restricted_mean_survival_time(KaplanMeierFitter().fit(durations, ended).survival_function_, t=HORIZON)


def by_scikit_survival(durations, ended):
    times, survival = kaplan_meier_estimator(ended, durations)
    return (np.diff(np.minimum(times, HORIZON), prepend=0) * np.append(1, survival[:-1])).sum()


def by_vhat(log, method):
    return vhat.evaluate(log, method=method, horizon=f"{HORIZON} hours").start.value


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Approximating RMST")  # From the curve is far quicker than from the model.
    log = tickets(np.random.default_rng(0), 1_000_000, SKEWED, EXPORT)
    durations, ended = np.add.reduceat(log.rewards, log.offsets[:-1]), log.ended.copy()
    jobs = {
        "vhat, `Auto`": lambda: by_vhat(log, vhat.Auto()),
        "vhat, `MC`": lambda: by_vhat(log, vhat.MC()),
        "lifelines": lambda: by_lifelines(durations, ended),
        "scikit-survival": lambda: by_scikit_survival(durations, ended),
    }
    times = seconds(*jobs.values(), repeats=3)
    print(f"{len(log):,} tickets, {1 - ended.mean():.0%} open, {log.steps:,} steps")
    header("", "hours", "seconds", "over `Auto`'s")
    for (name, job), taken in zip(jobs.items(), times, strict=True):
        row(name, f"{job():.3f}", figure(taken), ratio(taken / times[0]))

    header("tickets", "seconds", "peak MB, with making the log")
    for count in (1_000_000, 10_000_000):
        warm = (
            "import numpy as np, vhat; from benchmarks.open_trials import SKEWED, tickets\n"
            f"log = tickets(np.random.default_rng(0), {count}, SKEWED, {EXPORT})\n"
            f"vhat.evaluate(log[:100], horizon='{HORIZON} hours')"
        )
        row(f"{count:,}", *map(figure, alone(f"vhat.evaluate(log, horizon='{HORIZON} hours')", warm)))
