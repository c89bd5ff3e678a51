import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import vhat
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs.sample import gather


class Stroll(gym.Env):
    """Each step ends it with a chance that the action sets. All copies show their place in one shared buffer."""

    observation_space, action_space = spaces.Box(0, 99, (1,), np.int64), spaces.Discrete(2)
    buffer, open = np.zeros(1, np.int64), 0

    def __init__(self):
        Stroll.open += 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.buffer[0] = self.place = self.np_random.integers(50)
        return self.buffer, {}

    def step(self, action):
        self.buffer[0] = self.place = (self.place + 1) % 100
        return self.buffer, self.np_random.random(), self.np_random.random() < (0.1, 0.3)[action], False, {}

    def close(self):
        Stroll.open -= 1


def parity(sizes, **settings):
    def act(places):
        sizes.append(len(places))
        return places[:, 0] % 2

    return vhat.Policy.from_function(act, batched=True, **settings)


def paired(function, **size):
    policy = vhat.Policy.from_function(function)
    return gather(Simulator.of_env(Stroll()).run(policy, Budget(**size, is_paired=True), 0, with_actions=True))


@pytest.mark.parametrize("size", [{"episodes": 300}, {"episodes": 90, "max_steps": 3}, {"steps": 999, "max_steps": 9}])
def test_batches_give_the_episodes_of_one_copy_with_a_seed_for_each(size):
    sizes, open_before = [], Stroll.open
    log = vhat.sample(Stroll, parity(sizes), seed=0, **size)
    assert Stroll.open == open_before
    assert max(sizes) == 32
    assert log == paired(lambda place: place[0] % 2, **size)


def test_paired_episodes_meet_the_same_luck_whatever_the_policy_did_before():
    slow, quick = (paired(lambda place, action=action: action, episodes=200) for action in (0, 1))
    assert (slow.rewards[slow.offsets[:-1]] == quick.rewards[quick.offsets[:-1]]).all()
    assert len(set(slow.rewards[slow.offsets[:-1]])) == 200
    assert (slow.lengths >= quick.lengths).all()


def test_each_copys_propensities_stay_with_its_steps():
    def chances(places):
        return np.column_stack([places / 200 + 0.2, 0.8 - places / 200])

    log = vhat.sample(Stroll, vhat.Policy.from_function(chances, True, True), episodes=100, seed=0)
    expected = chances(np.array(list(log.states))[log.state_codes])[np.arange(log.steps), log.action_codes]
    assert np.allclose(log.propensities, expected)


def test_there_is_one_copy_where_more_would_be_wrong():
    env, sizes = Stroll(), []
    vhat.sample(env, parity(sizes), episodes=20)
    vhat.sample(lambda: env, parity(sizes), episodes=20)
    vhat.sample(Stroll, parity(sizes, reset=lambda: None), episodes=20)
    assert set(sizes) == {1}


@pytest.mark.parametrize("output", [0, np.array(0), [0]])
def test_a_batched_policy_must_give_a_row_for_each_copy(output):
    with pytest.raises(vhat.InputError, match="for 5 observations"):
        vhat.sample(Stroll, vhat.Policy.from_function(lambda places: output, batched=True), episodes=5)
