"""How long a command takes before it does any work, and what a small job costs in a warm process."""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym

import vhat
from benchmarks.measure import figure, header, ratio, row, seconds

BARE = """
import numba, numpy, polars
@numba.njit(cache=True)
def first(values): return values[0]
first(numpy.zeros(1))
"""
TICKETS = "evaluate examples/tickets.csv --episode ticket --state status --order at --elapsed hours --terminal Closed"


def run(*words, **env):
    subprocess.run([sys.executable, *words], check=True, capture_output=True, env=os.environ | env)


def first_run(line):
    with tempfile.TemporaryDirectory() as empty:
        run("-m", "vhat", *line.split(), NUMBA_CACHE_DIR=empty)


def plain_loop(name):
    env, values = gym.make(name), {}
    env.reset(seed=0)
    for _ in range(100):
        (state, _), over = env.reset(), False
        while not over:
            to, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            own = values.get(state, 0)
            values[state] = own + 0.1 * (reward + 0.9 * values.get(to, 0) * (not terminated) - own)
            state, over = to, terminated or truncated


if __name__ == "__main__":
    compileall.compile_dir(Path(vhat.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "bare.py")).write_text(BARE)
        jobs = {
            "a script that imports Numba and Polars, and calls one cached kernel": partial(run, script),
            "`vhat --help`": partial(run, "-m", "vhat", "--help"),
            "a small log": partial(run, "-m", "vhat", *TICKETS.split()),
            "a small log, the very first run": partial(first_run, TICKETS),
            "blackjack off-policy, the very first run": partial(first_run, "evaluate blackjack --behavior uniform"),
        }
        times = seconds(*jobs.values(), repeats=3)
    header("process", "seconds", "÷ the script")
    for name, time in zip(jobs, times, strict=True):
        row(name, figure(time), ratio(time / times[0]))

    header("100 episodes, warm", "`evaluate`, ms", "Gymnasium loop, ms")
    for name in ("FrozenLake-v1", "Blackjack-v1", "Taxi-v4"):
        own, peer = seconds(partial(vhat.evaluate, name, episodes=100, gamma=0.9), partial(plain_loop, name))
        row(name, figure(1000 * own), f"{figure(1000 * peer)} ({ratio(peer / own)})")
