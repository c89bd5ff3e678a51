import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import vhat
from vhat import MC, InputError
from vhat.simulation import live
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.simulation.workers import local_workers
from vhat.verbs.sample import gather

WEIGHTS = np.zeros(1)


def weighted(state):
    return int(WEIGHTS[0])


class Echo(gym.Env):
    """Pays the action, plus some noise, in one step."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(1000)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, action + self.np_random.random() / 2, True, False, {}


def start(source, policy=None, workers=None, episodes=100):
    return vhat.evaluate(source, policy, method=MC(), episodes=episodes, seed=0, workers=workers).start


@pytest.mark.parametrize("batched", [False, True])
def test_workers_change_no_result(batched):
    row = np.arange(1000) / 499500
    chances = (lambda states: np.tile(row, (len(states), 1))) if batched else lambda state: row
    policy = vhat.Policy.from_function(chances, probabilities=True, batched=batched)
    assert start(Echo, policy, 2) == start(Echo, policy)


def test_workers_make_an_environment_that_cannot_be_sent():
    def make():
        env = Echo()
        env.lock = threading.Lock()
        return env

    assert start(make, workers=2) == start(make)
    with pytest.raises(InputError, match="Give a function that makes"):
        start(make(), workers=2)


def test_workers_see_the_present_weights_of_an_imported_policy(monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", np.array([7]))
    assert 7 < start(Echo, weighted, 2).value < 7.5


def test_a_policys_own_generator_is_not_replayed_in_each_block():
    rng = np.random.default_rng(0)
    policy = vhat.Policy.from_function(lambda state: int(rng.integers(1000)))
    with ThreadPoolExecutor(1) as executor:
        log = gather(Simulator.of_env(Echo()).run(policy, Budget(32), 0, with_actions=True, executor=executor))
    assert (log.action_codes[:16] == log.action_codes[16:]).sum() < 3


def test_workers_are_kept_until_a_module_is_edited(tmp_path, monkeypatch):
    (path := tmp_path / "edited_module.py").write_text("def answer(): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    from edited_module import answer

    def ask(question):
        with local_workers(1) as executor:
            return executor.submit(question).result()

    assert ask(answer) == 1
    assert ask(os.getpid) == ask(os.getpid) != os.getpid()
    path.write_text("def answer(): return 22")
    assert ask(answer) == 22


@pytest.mark.parametrize("workers", [0, -1, 1.5, "two", 10**6])
def test_a_number_of_workers_must_make_sense(workers):
    with pytest.raises(InputError, match="workers"), local_workers(workers):
        pass


SCRIPT = """
import os, signal, time
import gymnasium as gym, polars as pl, vhat

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits its absence.
pl.DataFrame({"a": [1, 2]}).group_by("a").len()

class Own(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 1, pl.DataFrame({"a": [1, 2]}).select(pl.sum("a")).item(), True, False, {}

gym.register("Own-v0", Own)
policy = vhat.Policy.from_function(lambda states: 0 * states, batched=True)
print(vhat.evaluate("Own-v0", policy, method=vhat.MC(), episodes=20, workers=2).start.value, flush=True)
vhat.evaluate("Own-v0", lambda state: print(os.getpid(), flush=True) or time.sleep(60), episodes=5, workers=2)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_a_script_needs_no_guard_and_ctrl_c_stops_its_workers(tmp_path):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, path], start_new_session=True, **pipes) as script:
        assert script.stdout.readline() == "3.0\n", script.stderr.read()
        worker, began = int(script.stdout.readline()), time.monotonic()
        os.killpg(script.pid, signal.SIGINT)
        assert script.communicate()[1].count("KeyboardInterrupt") == 1
    assert time.monotonic() - began < 20
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_a_slow_run_suggests_workers_where_they_would_help(monkeypatch):
    def suggests(**size):
        return any("workers=4" in note for note in vhat.evaluate(Echo, seed=0, **size).notes)

    monkeypatch.setattr(live, "cores", lambda: 4)
    assert not suggests(episodes=50)
    monkeypatch.setattr(live, "_SLOW_SECONDS", 1e-9)
    assert suggests(episodes=50)
    assert not suggests(steps=50)
