import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils import EzPickle
from gymnasium.wrappers import TimeAwareObservation, TimeLimit, TransformReward

import vhat
from vhat import InputError


class Ruin(gym.Env, EzPickle):
    """A fair walk from 0 to 10 that pays 1 at the top. It has a generator of its own, and pickles as a new one."""

    observation_space, action_space = gym.spaces.Discrete(11), gym.spaces.Discrete(2)

    def __init__(self):
        EzPickle.__init__(self)
        self.place, self.rng = 5, np.random.RandomState(0)

    def reset(self, *, seed=None, options=None):
        return self.place, {}

    def step(self, action):
        self.place += 1 if self.rng.rand() < 0.5 else -1
        return self.place, float(self.place == 10), self.place in (0, 10), False, {}


def at(place, wrap=lambda env: env):
    env = Ruin()
    env.place = place
    return vhat.snapshot(wrap(env), place)


def test_each_snapshot_gets_its_own_value_and_interval():
    estimate = vhat.evaluate(Ruin, start=[at(8), at(2), at(5)], episodes=1500, seed=0)
    for found, truth in zip((*estimate.starts, estimate.start), (0.8, 0.2, 0.5, 0.5), strict=True):
        assert abs(found.value - truth) < found.high - found.low < 0.1
    assert estimate[8] == estimate.starts[0].value
    assert estimate.episode_count == 1500


def test_a_method_is_fitted_to_all_the_steps_of_the_rollouts():
    estimate = vhat.evaluate(Ruin, start=at(8), method=vhat.MC(), episodes=400, seed=0)
    assert estimate[4] == pytest.approx(0.4, abs=0.12)
    assert estimate.start.value == pytest.approx(estimate.starts[0].value)


def test_a_seed_gives_the_same_rollouts_in_batches_and_on_workers():
    saved, batched = [at(8), at(3)], vhat.Policy.from_function(lambda places: 0 * places, batched=True)
    plain = vhat.evaluate(Ruin, lambda place: 0, start=saved, episodes=70, seed=1).starts
    assert vhat.evaluate(Ruin, batched, start=saved, episodes=70, seed=1, workers=2).starts == plain
    assert vhat.evaluate(Ruin, batched, start=saved, episodes=70, seed=2).starts != plain


def test_the_live_environment_is_left_untouched():
    env, twin = gym.make("FrozenLake8x8-v1"), gym.make("FrozenLake8x8-v1")
    twin.reset(seed=3)
    vhat.evaluate(env, np.ones(64, int), start=[vhat.snapshot(env, env.reset(seed=3)[0])], episodes=20)
    assert [env.step(3)[:4] for _ in range(200)] == [twin.step(3)[:4] for _ in range(200)]


def test_rollouts_from_a_car_near_the_flag():
    saved = []
    for place in (0.45, 0.3):
        env = gym.make("MountainCar-v0")
        env.reset(seed=0)
        env.unwrapped.state = np.array([place, 0.07])
        saved.append(vhat.snapshot(env, np.array([place, 0.07], np.float32)))
    for settings, expected in (({}, [-1, -3]), ({"gamma": 0.5}, [-1, -1.75]), ({"horizon": 2}, [-1, -2])):
        estimate = vhat.evaluate("MountainCar-v0", lambda car: 2, start=saved, episodes=10, seed=0, **settings)
        assert [each.value for each in estimate.starts] == expected
        assert "snapshot 1" in str(estimate)


@pytest.mark.parametrize(("wrap", "steps"), [(lambda env: env, 7), (TimeAwareObservation, 4)])
def test_wrappers_come_along_and_the_clock_restarts_unless_it_is_observed(wrap, steps):
    env = wrap(TransformReward(gym.make("MountainCar-v0", max_episode_steps=7), lambda reward: 2))
    env.reset(seed=0)
    seen = [env.step(0)[0] for _ in range(3)][-1]
    estimate = vhat.evaluate(env, start=[vhat.snapshot(env, seen)], episodes=3)
    assert (estimate.starts[0].value, estimate.measured.horizon) == (2 * steps, steps)
    assert any("time limit" in note for note in estimate.notes)


def test_what_cannot_be_saved_is_refused():
    locked = TimeLimit(Ruin(), 5)
    locked.env.lock = threading.Lock()
    for env, observation, cause in (
        (locked, 5, "cannot be copied"),
        (gym.make("CartPole-v1"), None, "reset"),
        (gym.make_vec("CartPole-v1", 2), None, "single"),
        (Ruin(), Ruin().reset(), "only the observation"),
    ):
        with pytest.raises(InputError, match=cause):
            vhat.snapshot(env, observation)


@pytest.mark.parametrize(
    ("source", "settings", "cause"),
    [
        (Ruin, {"start": [at(1), 3]}, "mixes"),
        (Ruin, {"episodes": 1}, "leaves some with none"),
        (Ruin, {"steps": 100}, "number of episodes"),
        (Ruin, {"behavior": "uniform"}, "Leave out behavior"),
        ("FrozenLake-v1", {}, "observation_space"),
        ("gambler", {}, "their environment"),
    ],
)
def test_what_does_not_suit_snapshots_is_refused(source, settings, cause):
    with pytest.raises(InputError, match=cause):
        vhat.evaluate(source, **{"start": [at(1), at(2)]} | settings)


def test_values_look_beyond_a_time_limit_and_one_rollout_gives_no_interval():
    env = gym.make("MountainCar-v0", max_episode_steps=3)
    saved = [vhat.snapshot(env, env.reset(seed=seed)[0]) for seed in (0, 1)]
    estimate = vhat.evaluate(env, start=saved, gamma=0.5, episodes=20)
    assert (estimate.starts[0].value, estimate.measured.value) == pytest.approx((-2, -1.75))
    single = vhat.evaluate(Ruin, start=[at(2), at(5), at(8)], episodes=3, seed=0)
    assert not any(each.high - each.low < 0.9 for each in single.starts)
