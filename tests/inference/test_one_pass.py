"""A few cut episodes among many need no second pass, and change the answer no more than they should."""

import gymnasium as gym
import numpy as np
import pytest

import vhat
from vhat.inference import episode_counts
from vhat.simulation.lanes import Sampler

METHODS = [vhat.MC(), vhat.MC("every"), vhat.MC("path"), vhat.Auto()]


def on_the_lake(method, **settings):
    """About 1 episode in 2,000 meets the time limit, and a budget of steps cuts another."""
    env = gym.make("FrozenLake-v1", max_episode_steps=45)
    return vhat.evaluate(env, method=method, gamma=0.97, seed=1, **settings)


@pytest.mark.parametrize("of", ["states", "actions"])
@pytest.mark.parametrize("method", METHODS, ids=str)
def test_one_pass_gives_the_values_of_two_and_intervals_that_are_hardly_wider(monkeypatch, method, of):
    once = on_the_lake(method, steps=600_001, of=of)
    monkeypatch.setattr(episode_counts, "_MANY_EPISODES", np.inf)
    twice = on_the_lake(method, steps=600_001, of=of)

    assert np.allclose(once.values, twice.values, rtol=1e-12, atol=0, equal_nan=True)
    varies = twice.high > twice.low
    ratios = (once.high - once.low)[varies] / (twice.high - twice.low)[varies]
    assert 0.995 < ratios.min() <= ratios.max() < 1.02


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_each_episode_is_drawn_once(monkeypatch, method):
    firsts, draw = [], Sampler.draw
    monkeypatch.setattr(Sampler, "draw", lambda self, first, *rest: firsts.append(first) or draw(self, first, *rest))
    on_the_lake(method, steps=1_500_001)
    assert len(firsts) == len(set(firsts)) > 3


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
