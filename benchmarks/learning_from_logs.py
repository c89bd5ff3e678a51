"""Is a policy that was learned from a log safe to use, and is its stated value honest?

`python -m benchmarks.learning_from_logs [RUNS] [WORD]` draws a new problem and log for each run. The truth is from DP.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

import vhat


@dataclass(frozen=True)
class Shape:
    """Random MDPs in which each action leads to three states, or ends. `greed` is the behaviour's bias for the best."""

    states: int = 20
    actions: int = 4
    ending: float = 0.1
    gamma: float = 1.0
    greed: float = 0.0
    horizon: int | None = None
    has_propensities: bool = True
    method: object = vhat.BatchTD()


SHAPES = {
    "uniform behaviour": Shape(),
    "discounted": Shape(gamma=0.9),
    "good behaviour": Shape(gamma=0.95, greed=0.8),
    "bandit": Shape(states=5, ending=1),
    "horizon": Shape(horizon=5),
    "counted behaviour": Shape(has_propensities=False),
    "Q-learning": Shape(gamma=0.9, method=vhat.QLearning(vhat.Decay(power=0.7))),
}
SIZES = 50, 200, 1000, 5000


def random_mdp(rng, shape):
    def outcomes():
        reward = rng.normal(0, 0.5)
        shares = (1 - shape.ending) * rng.dirichlet(np.ones(3))
        following = rng.choice(shape.states, 3, replace=False).tolist()
        moves = [vhat.Outcome(p, to, reward, noise=1) for p, to in zip(shares, following, strict=True) if p]
        return [*moves, vhat.Outcome(shape.ending, reward=reward, noise=1)]

    table = {state: {action: outcomes() for action in range(shape.actions)} for state in range(shape.states)}
    return vhat.Model.from_outcomes(table, start=dict.fromkeys(table, 1 / shape.states))


def one_run(rng, shape, episodes):
    """What the learned policy gains over the behaviour, what the best one would, its true value and its stated one."""
    model, question = random_mdp(rng, shape), {"gamma": shape.gamma, "horizon": shape.horizon}
    greedy = vhat.optimize(model, method=vhat.DP(), gamma=shape.gamma).policy.probabilities
    behavior = shape.greed * greedy + (1 - shape.greed) / shape.actions
    log = vhat.sample(model, behavior, episodes=episodes, seed=int(rng.integers(1 << 30)))
    log = replace(log, propensities=behavior[log.state_codes, log.action_codes] if shape.has_propensities else None)
    solution = vhat.optimize(log, method=shape.method, seed=0, **question)
    old, new = (vhat.evaluate(model, each, method=vhat.DP(), **question).start.value for each in (behavior, solution))
    best = vhat.optimize(model, method=vhat.DP(), **question).value.value
    return new - old, best - old, new, solution.value


def figures(shape, episodes, runs):
    """The shares of runs that did harm, of the possible gain that was made, and of intervals that held."""
    found = [one_run(np.random.default_rng([episodes, run]), shape, episodes) for run in range(runs)]
    gains, possible, truths, values = zip(*found, strict=True)
    return {
        "worse": np.mean(np.array(gains) < -1e-9),
        "gain": np.sum(gains) / np.sum(possible),
        "covered": np.mean([value.low <= truth <= value.high for truth, value in zip(truths, values, strict=True)]),
        "width": np.median([value.high - value.low for value in values]),
    }


def offers(rng, rates, count=2000):
    """Offers made at random, each of which is accepted at the rate of its state and action."""
    state, action = (rng.integers(size, size=count) for size in rates.shape)
    rows = {"state": state, "action": action, "reward": 1.0 * (rng.random(count) < rates[state, action])}
    return vhat.read(rows | {"propensity": np.full(count, 1 / rates.shape[1])}, terminated="true")


def a_policy_learned_from_noise_on_the_same_log(rng):
    log = offers(rng, np.full((20, 4), 0.2))
    solution = vhat.optimize(log, method=vhat.BatchTD())
    with suppress(vhat.InputError):
        return 0, vhat.difference(log, solution.policy)
    return 0.2, solution.value


def a_policy_learned_from_slight_differences(rng):
    rates = np.clip(np.random.default_rng(7).normal(0.2, 0.05, (20, 4)), 0.01, 1)
    solution = vhat.optimize(offers(rng, rates), method=vhat.BatchTD())
    return (solution.policy.probabilities * rates).sum(axis=1).mean(), solution.value


WIDEST = {a_policy_learned_from_noise_on_the_same_log: 0.12, a_policy_learned_from_slight_differences: 0.12}
"""Each trial, and the median width beyond which its interval would be of little use."""


def trial_figures(trial, runs):
    found = [trial(np.random.default_rng(run)) for run in range(runs)]
    covered = np.mean([value.low <= truth <= value.high for truth, value in found])
    return covered, np.median([value.high - value.low for _, value in found])


def main(runs=100, word=""):
    print("| problem | episodes | worse | share of the best gain | value covers | median width |\n" + "|---" * 6 + "|")
    for name, shape in SHAPES.items():
        for episodes in SIZES if word in name else ():
            row = "| {} | {:,} | {worse:.0%} | {gain:.0%} | {covered:.0%} | {width:.3g} |"
            print(row.format(name, episodes, **figures(shape, episodes, int(runs))), flush=True)
    for trial in WIDEST:
        if word in (name := trial.__name__.replace("_", " ")):
            print("| {} | 2,000 | | | {:.0%} | {:.3g} |".format(name, *trial_figures(trial, int(runs))))


if __name__ == "__main__":
    main(*sys.argv[1:])
