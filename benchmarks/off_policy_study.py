"""Off-policy estimates of the start against exact DP: how often the default's interval covers, and its error.

Each repeat is given to vhat as a log with the behaviour policy, so Auto does not know which are Markov.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import vhat
from benchmarks.measure import header, row
from vhat import Model, Outcome

SINGLES = {
    "IS": vhat.ImportanceSampling(weighted=False),
    "WIS": vhat.ImportanceSampling(),
    "WPDIS": vhat.ImportanceSampling(per_decision=True),
    "DR": vhat.DoublyRobust(),
    "FQE": vhat.BatchTD(),
}


def training(stages=8):
    """Work builds a skill that is never seen, and that sets the pay at each stage."""
    outcomes = {}
    for stage, skill in np.ndindex(stages, stages):
        pay = skill / 4

        def outcome(gain, cost, stage=stage, skill=skill, pay=pay):
            return [
                Outcome(
                    1, (stage + 1, min(skill + gain, stages - 1)) if stage + 1 < stages else None, pay - cost, noise=1
                )
            ]

        outcomes[stage, skill] = {0: outcome(0, 0), 1: outcome(1, 0.3)}
    return Model.from_outcomes(outcomes, start=(0, 0), observe=lambda state: state[0])


@dataclass
class Setting:
    """The target takes a good action but for 10% noise. The behaviour has `noise`."""

    name: str
    source: object
    noise: float
    gamma: float = 0.95

    def soft(self, noise):
        return (1 - noise) * self.greedy + noise / self.greedy.shape[1]

    @cached_property
    def greedy(self):
        if isinstance(self.source, Model):
            return np.eye(2)[np.ones(len(self.source.states), int)]
        table = self.source.unwrapped.P
        q = np.zeros((len(table), len(table[0])))
        for _ in range(200):
            v = q.max(axis=1)
            q = np.array(
                [
                    [
                        sum(p * (r + self.gamma * v[to] * (not end)) for p, to, r, end in each)
                        for each in table[s].values()
                    ]
                    for s in table
                ]
            )
        return np.eye(q.shape[1])[q.argmax(axis=1)]

    @cached_property
    def truth(self):
        return vhat.evaluate(self.source, self.soft(0.1), method=vhat.DP(), gamma=self.gamma).start.value

    def log(self, episodes, seed):
        log = vhat.sample(self.source, self.soft(self.noise), episodes=episodes, max_steps=200, seed=seed)
        return replace(log, are_markov=False)

    def estimate(self, log, method):
        return vhat.evaluate(log, self.soft(0.1), behavior=self.soft(self.noise), method=method, gamma=self.gamma)


SETTINGS = [
    Setting(f"{name}, {distance}", source, noise, gamma)
    for name, source, gamma in [
        ("Taxi", gym.make("Taxi-v4"), 0.95),
        ("FrozenLake", gym.make("FrozenLake-v1"), 0.99),
        ("cliff", gym.make("CliffWalking-v1"), 0.95),
        ("hidden state", training(), 1.0),
    ]
    for distance, noise in (("near", 0.2), ("far", 0.7 if name != "hidden state" else 1.0))
]


class Result(NamedTuple):
    covers: float
    if_markov_covers: float
    bounded: float
    rmse: dict


def study(setting, episodes, repeats):
    errors, covered = [], []
    for seed in range(repeats):
        log = setting.log(episodes, seed)
        auto = setting.estimate(log, vhat.Auto())
        starts = [auto.start, *(setting.estimate(log, method).start for method in SINGLES.values())]
        errors.append([start.value - setting.truth for start in starts])
        intervals = auto.start, auto.if_markov
        covered.append(
            [
                *(each.low <= setting.truth <= each.high for each in intervals),
                np.isfinite(auto.start.high - auto.start.low),
            ]
        )
    rmse = np.sqrt(np.mean(np.nan_to_num(errors, nan=setting.truth) ** 2, axis=0))
    return Result(*np.mean(covered, axis=0), dict(zip(["Auto", *SINGLES], rmse, strict=True)))


def _run(job):
    return study(SETTINGS[job[0]], *job[1:])


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [100, 1000]
    jobs = [(i, size, 200) for i in range(len(SETTINGS)) for size in sizes]
    header(
        "setting", "episodes", "repeats", "covers", "`if_markov` covers", "bounded", "RMSE", "÷ best single", "÷ WIS"
    )
    with ProcessPoolExecutor() as pool:
        for (i, episodes, repeats), found in zip(jobs, pool.map(_run, jobs), strict=True):
            own, best = found.rmse["Auto"], min(SINGLES, key=found.rmse.get)
            shares = (f"{share:.0%}" for share in found[:3])
            ratios = f"{own / found.rmse[best]:.2f} ({best})", f"{own / found.rmse['WIS']:.2f}"
            row(SETTINGS[i].name, f"{episodes:,}", repeats, *shares, f"{own:.2g}", *ratios)
