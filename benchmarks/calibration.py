"""How often the intervals cover, how close Auto comes to the better of MC and TD, and what the Markov test says.

The trials are logs like people's own: with open episodes, dependence or heavy tails. The settings are models, whose
episodes are given to vhat as a log, so Auto does not know which of them are Markov.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

import vhat
from benchmarks import dependence_trials, open_trials, other_policy_trials
from benchmarks.measure import header, row
from benchmarks.settings import SETTINGS
from vhat.data.question import Question
from vhat.inference.batch.solving import solved
from vhat.inference.visits import Rule

RARE = 30
"""A state is rare if fewer episodes than this see it, on average."""


class Group(NamedTuple):
    """Pooled over some states and all repeats. `width` is the default's over the plain interval's."""

    covers: float
    plain_covers: float
    width: float


class Result(NamedTuple):
    rare: Group | None
    rest: Group | None
    start_covers: float
    td_covers: float
    mse_auto: float
    mse_mc: float
    mse_td: float
    rejects: float


def study(setting, size, repeats):
    truth, records, starts, verdicts = setting.exact.values, [], [], []
    for seed in range(repeats):
        log = setting.log(size, seed)
        auto, td = (vhat.evaluate(log, method=method, gamma=setting.gamma) for method in (vhat.Auto(), vhat.BatchTD()))
        (mc,) = solved(log, Question(setting.gamma), [Rule(lam=1.0, visit="every")])
        plain = 1.96 * np.sqrt(mc.spread.variance(mc.coupling))  # Cluster-robust, with no other correction.
        columns = [auto.visits > 0, mc.moments.units, auto.values, mc.values, td.values, auto.low, auto.high]
        records.append([column[: len(truth)] for column in (*columns, plain, td.low, td.high)])
        starts.append(auto.start.low <= setting.exact.start.value <= auto.start.high)
        verdicts.append(auto.markov is not None and auto.markov.p_value < 0.05)
    seen, episodes, auto, mc, td, low, high, plain, td_low, td_high = np.array(records).swapaxes(0, 1)
    seen, rare = seen > 0, episodes.mean(axis=0) < RARE

    def covers(low, high, chosen):
        return ((low - 1e-9 <= truth) & (truth <= high + 1e-9))[chosen].mean()

    def group(chosen):
        if not chosen.any():
            return None
        bounded = chosen & np.isfinite(high - low)
        width = (high - low)[bounded].mean() / (2 * plain[bounded].mean())
        return Group(covers(low, high, chosen), covers(mc - plain, mc + plain, chosen), width)

    errors = [((values - truth)[seen] ** 2).mean() for values in (auto, mc, td)]
    groups = group(seen & rare), group(seen & ~rare)
    return Result(*groups, np.mean(starts), covers(td_low, td_high, seen), *errors, np.mean(verdicts))


def tried(trial, repeats):
    """How often a trial's interval covers the truth, its median width, and the value's mean error."""
    runs = [trial(np.random.default_rng(seed)) for seed in range(repeats)]
    truth, value, low, high = np.array([(truth, found.value, found.low, found.high) for truth, found in runs]).T
    return np.mean((low <= truth) & (truth <= high)), np.median(high - low), np.mean(value - truth)


def _print_trials(repeats):
    trials = [*open_trials.WIDEST, *dependence_trials.TRIALS, *other_policy_trials.WIDEST]
    header("log", "covers", "median width", "bias")
    with ProcessPoolExecutor() as pool:
        for trial, (covers, width, bias) in zip(trials, pool.map(partial(tried, repeats=repeats), trials), strict=True):
            row(trial.__name__.replace("_", " "), f"{covers:.0%}", f"{width:.3g}".replace("inf", "∞"), f"{bias:+.2g}")


def _run(job):
    return study(SETTINGS[job[0]], *job[1:])


def _cell(group):
    if group is None:
        return "–"
    return f"{group.covers:.1%} ({group.plain_covers:.0%}" + (
        f", {group.width:.2f}×)" if group.plain_covers >= 0.93 else ")"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[100, 1000, 10_000])
    parser.add_argument("--trials", type=int, default=300, help="repeats of each trial; 0 leaves them out")
    options = parser.parse_args()
    if options.trials:
        _print_trials(options.trials)
    if not options.sizes:
        raise SystemExit
    jobs = [
        (i, size, int(np.clip(2 * 10**6 // size, 500, 2000))) for i in range(len(SETTINGS)) for size in options.sizes
    ]
    columns = (
        "rare states",
        "other states",
        "start",
        "`BatchTD`",
        "MSE, Auto ÷ better",
        "Auto ÷ MC",
        "TD ÷ MC",
        "rejects",
    )
    header("setting", "episodes", *columns)
    excesses = []
    with ProcessPoolExecutor() as pool:
        for (i, size, _), found in zip(jobs, pool.map(_run, jobs), strict=True):
            excesses.append(found.mse_auto / min(found.mse_mc, found.mse_td))
            shares = (f"{share:.1%}" for share in (found.start_covers, found.td_covers))
            ratios = (f"{x:,.2f}" for x in (excesses[-1], found.mse_auto / found.mse_mc, found.mse_td / found.mse_mc))
            row(
                SETTINGS[i].name,
                f"{size:,}",
                _cell(found.rare),
                _cell(found.rest),
                *shares,
                *ratios,
                f"{found.rejects:.1%}",
            )
    print(f"\nAuto's MSE over the better method's: {np.mean(excesses):.2f} on average, {max(excesses):.2f} at worst.")
