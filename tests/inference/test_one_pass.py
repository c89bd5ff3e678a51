"""Cut episodes that are set aside need no second pass, and give the same answer as one."""

import gymnasium as gym
import numpy as np
import pytest

import vhat
from vhat.inference import episode_counts
from vhat.inference.batch import one_pass
from vhat.simulation.lanes import Sampler

METHODS = [vhat.MC(), vhat.MC("every"), vhat.MC("path"), vhat.Auto()]


def on_the_lake(method, **settings):
    """About 1 episode in 100 meets the time limit, and a budget of steps cuts another."""
    env = gym.make("FrozenLake-v1", max_episode_steps=28)
    return vhat.evaluate(env, method=method, gamma=0.97, seed=1, **settings)


@pytest.mark.parametrize(("of", "limit"), [("states", "_MOST_STEPS_OF_A_CHUNK"), ("actions", "_MOST_STEPS_ASIDE")])
@pytest.mark.parametrize("method", METHODS, ids=str)
def test_one_pass_gives_the_answer_of_two(monkeypatch, method, of, limit):
    once = on_the_lake(method, steps=600_001, of=of)
    monkeypatch.setattr(one_pass, limit, 0)
    twice = on_the_lake(method, steps=600_001, of=of)

    for name in ("values", "low", "high"):
        assert np.allclose(getattr(once, name), getattr(twice, name), rtol=1e-9, atol=1e-12, equal_nan=True)
    assert (once.start.low, once.start.high) == pytest.approx((twice.start.low, twice.start.high))


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_each_episode_is_drawn_once(monkeypatch, method):
    firsts, draw = [], Sampler.draw
    monkeypatch.setattr(Sampler, "draw", lambda self, first, *rest: firsts.append(first) or draw(self, first, *rest))
    on_the_lake(method, steps=1_500_001)
    assert len(firsts) == len(set(firsts)) > 3


@pytest.mark.parametrize("method", [vhat.MC(), vhat.Auto()], ids=str)
def test_what_a_lone_cut_borrows_hardly_affects_any_interval(monkeypatch, method):
    settings = {"method": method, "steps": 30_001, "seed": 2}
    without = vhat.evaluate("random-walk", **settings)
    monkeypatch.setattr(episode_counts, "_MANY_EPISODES", np.inf)
    in_full = vhat.evaluate("random-walk", **settings)
    assert not np.array_equal(without.high, in_full.high)
    assert np.allclose(without.high - without.low, in_full.high - in_full.low, rtol=0.002, atol=0)


@pytest.mark.parametrize("method", [vhat.MC(), vhat.Auto()], ids=str)
def test_a_lone_cut_return_is_completed_from_its_state(method):
    whole = [[("A", 1.0), ("B", 10.0)], [("A", 1.0), ("B", 30.0)]] * 600
    rows = [(i, state, reward, state == "B") for i, steps in enumerate(whole) for state, reward in steps]
    rows += [(-1, "C", 5.0, False), (-1, "B", 0.0, False)]
    episode, state, reward, _ = zip(*rows, strict=True)
    following = [*state[1:], None]
    columns = {"episode": episode, "state": state, "reward": reward, "terminated": [row[3] for row in rows]}
    log = vhat.read({name: cells[:-1] for name, cells in (columns | {"next_state": following}).items()})

    estimate = vhat.evaluate(log, method=method)
    assert [estimate[state] for state in "ABC"] == pytest.approx([21, 20, 25])
    assert estimate.high[2] - estimate.low[2] > 10


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_counting_each_move_once_gives_the_values_of_the_counted_model(gamma):
    log = vhat.sample(vhat.problems.small_gridworld(), steps=80_000, max_steps=30, seed=0)
    size, following = len(log.states), log.going_on()
    moves = np.zeros((size, size + 1))
    np.add.at(moves, (log.state_codes, following), 1)  # The last column is the end.
    visits = np.maximum(moves.sum(axis=1), 1)
    rewards = np.bincount(log.state_codes, log.rewards, size) / visits
    expected = np.linalg.solve(np.eye(size) - gamma * moves[:, :size] / visits[:, None], rewards)

    estimate = vhat.evaluate(log, method=vhat.BatchTD(), gamma=gamma)
    assert np.allclose(estimate.values, expected)
    assert estimate.start.value == pytest.approx(expected[log.state_codes[log.start_steps]].mean())


def test_a_rare_state_that_the_lone_cut_visits_gets_the_interval_in_full(monkeypatch):
    usual, detour = vhat.Outcome(0.997, reward=1), vhat.Outcome(0.003, "b")
    onward = [vhat.Outcome(0.8, "b", reward=2), vhat.Outcome(0.2, reward=20)]
    model = vhat.Model.from_outcomes({"a": {"go": [usual, detour]}, "b": {"go": onward}}, start="a")
    log = vhat.sample(model, episodes=6000, seed=0)
    steps = int(log.offsets[np.flatnonzero(log.lengths > 2)[-1]]) + 2  # This stops within a detour.

    found = vhat.evaluate(model, method=vhat.MC(), steps=steps, seed=0)
    monkeypatch.setattr(episode_counts, "_MANY_EPISODES", np.inf)
    in_full = vhat.evaluate(model, method=vhat.MC(), steps=steps, seed=0)
    assert np.allclose([found.low, found.high], [in_full.low, in_full.high], rtol=1e-9, atol=0)
