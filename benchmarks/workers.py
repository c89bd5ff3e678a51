"""A small network's score on an environment that is stepped from Python, against the usual evaluation loop.

The target is for a batched policy on two workers: at least 2× the loop. Run it as ``python -m benchmarks.workers``.
"""

import sys
import time
from functools import partial

import gymnasium as gym
import numpy as np

import vhat
from benchmarks.measure import figure, header, ratio, row, seconds

HIDDEN = 64
RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.normal(0, 0.1, (4, HIDDEN)), np.linalg.qr(RNG.normal(size=(HIDDEN, HIDDEN)))[0]
# The last layer undoes the others as far as they are linear, and then balances the pole.
LAST = np.linalg.pinv(FIRST @ SECOND) @ np.outer([0.3, 0.8, 10, 2], [-1, 1])


def make():
    """A wrapper keeps CartPole off the compiled path."""
    return gym.Wrapper(gym.make("CartPole-v1"))


def network(observations):
    return (np.tanh(np.tanh(observations @ FIRST) @ SECOND) @ LAST).argmax(axis=-1)


def loop(episodes):
    env, total = make(), 0.0
    env.reset(seed=0)
    for _ in range(episodes):
        (observation, _), done = env.reset(), False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(int(network(observation)))
            total, done = total + reward, terminated or truncated
    return total / episodes


def score(episodes, batched, workers):
    policy = vhat.Policy.from_function(network, batched=batched)
    return vhat.evaluate(make, policy, episodes=episodes, seed=0, workers=workers).measured.value


def main(episodes=300):
    score(20, True, None)
    began = time.perf_counter()
    score(20, True, 2)
    print(f"Starting two workers, and 20 episodes: {time.perf_counter() - began:.2f} s")
    jobs = {
        "the usual loop": partial(loop, episodes),
        "vhat": partial(score, episodes, False, None),
        "vhat, workers=2": partial(score, episodes, False, 2),
        "vhat, batched": partial(score, episodes, True, None),
        "vhat, batched, workers=2": partial(score, episodes, True, 2),
    }
    scores = [job() for job in jobs.values()]
    times = seconds(*jobs.values(), repeats=2, warm=False)
    header(f"{episodes:,} episodes of CartPole, stepped", "score", "thousand steps/s", "against the loop")
    for name, found, taken in zip(jobs, scores, times, strict=True):
        row(name, figure(found), figure(found * episodes / taken / 1e3), ratio(times[0] / taken))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
