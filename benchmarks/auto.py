"""What Auto and its intervals cost, and what one update of a Learner does."""

import gymnasium as gym
import numpy as np
from scipy import sparse

import vhat
from benchmarks.measure import alone, figure, header, ratio, row, seconds


def random_chain(states, successors=10, ending=0.05, seed=0):
    rng = np.random.default_rng(seed)
    to = np.column_stack([rng.integers(states, size=(states + 1, successors)), np.full(states + 1, states)])
    chances = np.tile([*[(1 - ending) / successors] * successors, ending], states + 1)
    transitions = sparse.csr_array((chances, to.ravel(), np.arange(states + 2) * (successors + 1)))
    return vhat.Model.from_arrays([transitions], rng.normal(size=(states + 1, 1)), terminal=[states])


def beside_mc(name, source, **budget):
    auto, mc = seconds(*(lambda m=m: vhat.evaluate(source, method=m, **budget) for m in (vhat.Auto(), vhat.MC())))
    row(name, figure(1000 * auto), figure(1000 * mc), ratio(auto / mc))


def learner():
    env, steps = gym.make("FrozenLake-v1"), 40_000
    transitions = []

    def play():
        transitions.clear()
        state, _ = env.reset(seed=0)
        for action in np.random.default_rng(1).integers(4, size=steps).tolist():
            to, reward, terminated, truncated, _ = env.step(action)
            transitions.append((state, reward, to, terminated, truncated))
            state = env.reset()[0] if terminated or truncated else to

    def stepping():
        for _ in range(steps):
            env.step(0)

    def learn(method):
        own = vhat.Learner(method, gamma=0.99)
        for transition in transitions:
            own.update(*transition)
        own.estimate()

    play()
    methods = vhat.TD(), vhat.TDLambda(0.9), vhat.Auto()
    step, *updates = seconds(stepping, *(lambda method=method: learn(method) for method in methods))
    header("`Learner.update`", "µs", "over FrozenLake's `env.step`")
    for method, update in zip(methods, updates, strict=True):
        row(f"`{method}`", figure(update / steps * 1e6), ratio(update / step))


if __name__ == "__main__":
    header("10 M steps, 1,000 states", "`Auto()`, ms", "`MC()`, ms", "ratio")
    for successors in (10, 1000):
        for ending, budget in (("last episode cut", {"steps": 10**7}), ("none cut", {"episodes": 500_000})):
            log = vhat.sample(random_chain(1000, successors), seed=0, **budget)
            beside_mc(f"log, {successors:,} successors a state, {ending}", log)
    beside_mc("simulator", random_chain(1000), episodes=500_000, seed=0)
    header("`Auto()`, 10 M steps, 1 M states", "seconds", "peak MB")
    sample = "from benchmarks.auto import *; log = vhat.sample(random_chain(10**6), episodes=500_000, seed=0)"
    row("sampling the log alone", *map(figure, alone(sample)))
    row("sampling and evaluating it", *map(figure, alone(f"{sample}; vhat.evaluate(log)")))
    learner()
