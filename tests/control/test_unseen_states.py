"""A policy that was learned on states that cannot be listed has an action for those that training never met."""

import gymnasium as gym
import numpy as np
import pytest

import vhat


class Lottery(gym.Env):
    """One decision, in one of a million states. Each action pays its own number."""

    observation_space = gym.spaces.MultiDiscrete([1000, 1000])
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(1, 1000, 2), {}

    def step(self, action):
        return np.zeros(2, int), float(action), True, False, {}


@pytest.fixture(scope="module")
def solution():
    return vhat.optimize(Lottery, method=vhat.QLearning(), mask=lambda state: [0, 1], episodes=30, seed=0)


def test_the_policy_is_judged_by_fresh_episodes(solution):
    assert solution.value.value == 1


def test_its_sampled_actions_have_the_propensity_one(solution):
    steps = vhat.sample(Lottery, solution.policy, episodes=20, seed=1).table()
    assert set(steps.select("action", "propensity").rows()) == {(1, 1.0)}


def test_a_log_of_other_states_can_judge_it(solution):
    log = vhat.sample(Lottery, "uniform", episodes=400, seed=2)
    assert vhat.evaluate(log, solution.policy, method=vhat.ImportanceSampling()).start.value == pytest.approx(1)


def test_a_model_of_other_states_can_judge_it(solution):
    choices = {action: [vhat.Outcome(1, reward=3 * action)] for action in (0, 1)}
    model = vhat.Model.from_outcomes({(-1, -1): choices}, start=(-1, -1))
    assert vhat.evaluate(model, solution.policy, method=vhat.DP()).start.value == 3
