import os
import signal
import subprocess
import sys
import time
import tracemalloc

import numba
import numpy as np
import pytest
from scipy import stats

import vhat
from tests.truth import random_arrays, random_model
from vhat import MC, TD, InputError


def test_steps_are_drawn_with_the_models_probabilities():
    transitions, _, policy = random_arrays(3, states=6, actions=3)
    log = vhat.sample(random_model(3, states=6, actions=3)[0], policy, steps=2_000_000, seed=0)
    counts = np.zeros((6, 3, 7))
    np.add.at(counts, (log.state_codes, log.action_codes, log.next_codes()), 1)
    expected = counts.sum(axis=(1, 2), keepdims=True) * (policy[:, :, None] * transitions.swapaxes(0, 1))[:6]
    assert stats.chisquare(counts.ravel(), expected.ravel(), ddof=5).pvalue > 0.001
    assert stats.chisquare(np.bincount(log.state_codes[log.offsets[:-1]])).pvalue > 0.001
    assert abs(np.corrcoef(log.lengths[1:], log.lengths[:-1])[0, 1]) < 4 / np.sqrt(len(log))


@pytest.mark.parametrize("method", [MC(), TD()], ids=str)
def test_a_seed_gives_the_same_bits_on_any_number_of_threads(monkeypatch, method):
    results = []
    for threads in (1, 2, 5):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        np.random.seed(threads)  # noqa: NPY002
        results.append(vhat.evaluate("FrozenLake8x8-v1", method=method, gamma=0.9, steps=2_000_003, seed=7).table())
    assert results[0].equals(results[1])
    assert results[0].equals(results[2])


def test_an_episode_depends_on_the_seed_and_its_number_alone():
    many = vhat.sample("random-walk", episodes=90_000, seed=1)
    for count in (1, 5, 1000, 70_000):
        assert vhat.sample("random-walk", episodes=count, seed=1) == many[:count]
    assert vhat.sample("random-walk", episodes=100, seed=2) != many[:100]
    streamed = vhat.evaluate("random-walk", method=TD(), episodes=90_000, seed=1)
    assert vhat.evaluate(many, method=TD()).values.tolist() == streamed.values.tolist()


@pytest.mark.parametrize("steps", [1, 17, 262_144, 700_001])
@pytest.mark.parametrize("source", ["gridworld", "Taxi-v4", "driving-home"])
def test_a_budget_of_steps_is_met_exactly(source, steps):
    assert vhat.sample(source, steps=steps, seed=0).steps == steps


def test_a_time_limit_cuts_but_an_end_on_the_last_step_is_an_end():
    cut, whole = (vhat.sample("driving-home", episodes=9, max_steps=limit) for limit in (4, 5))
    assert (cut.ended.any(), whole.ended.all(), cut.states[cut.final[0]]) == (False, True, "home_street")


def test_the_note_on_a_time_limit_gives_the_horizon_of_the_usual_score():
    assert "horizon=200" in vhat.evaluate("Taxi-v4", gamma=0.99, episodes=300, seed=0).notes[-1]
    log = vhat.sample("Taxi-v4", episodes=300, seed=0)
    assert vhat.evaluate(log, method=MC(), horizon=200).start.value == pytest.approx(log.rewards.sum() / 300)


def test_an_end_too_rare_to_wait_for_is_an_error():
    model = vhat.Model.from_arrays([[[1 - 1e-13, 1e-13], [0, 1]]], [[1], [0]], terminal=[1])
    with pytest.raises(InputError, match="max_steps"):
        vhat.evaluate(model)


def test_memory_does_not_grow_with_the_number_of_episodes(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    vhat.evaluate("random-walk", method=MC())
    tracemalloc.start()
    vhat.evaluate("random-walk", method=MC(), steps=30_000_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 60e6  # The steps alone would take 360 MB.


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_a_run_that_would_take_hours():
    run = "vhat.evaluate('Taxi-v4', method=vhat.TD(), gamma=0.9, steps=%s)"
    code = "import signal, vhat; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code += f"; {run % 1e6}; print(flush=True); {run % 1e13}"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()


def test_actions_that_turn_out_alike_keep_their_shares():
    """Both may pay 1, so an action's chance given that reward follows from Bayes' rule."""
    either = {"a": [vhat.Outcome(0.5, reward=1), vhat.Outcome(0.5)], "b": [vhat.Outcome(1, reward=1)]}
    model = vhat.Model.from_outcomes({"s": either}, start="s")
    log = vhat.sample(model, {"s": {"a": 0.8, "b": 0.2}}, episodes=200_000, seed=0)
    assert np.bincount(2 * log.action_codes + (log.rewards == 1)) / len(log) == pytest.approx(
        [0.4, 0.4, 0, 0.2], abs=0.005
    )
