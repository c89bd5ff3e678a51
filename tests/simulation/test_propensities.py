from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import vhat
from vhat import Model, Policy
from vhat.data.policy import TablePolicy
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs.sample import gather

TABLE = np.array([[0.2, 0.3, 0.5], [0.0, 1.0, 0.0], [0.6, 0.0, 0.4], [0.1, 0.8, 0.1]])


class Wander(gym.Env):
    """Jumps among four states, and ends at random."""

    def __init__(self, is_continuous=False, actions=None):
        self.is_continuous = is_continuous
        self.observation_space = spaces.Box(0, 4, (1,), np.float64) if is_continuous else spaces.Discrete(4)
        self.action_space = spaces.Discrete(3, start=5) if actions is None else actions

    def observe(self):
        place = 4 * self.np_random.random()
        return np.array([place]) if self.is_continuous else int(place)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), 1.0, self.np_random.random() < 0.2, False, {}


def from_table(batched=False):
    return Policy.from_function(lambda seen: TABLE[np.ravel(seen).astype(int)], probabilities=True, batched=batched)


def assert_follows_table(log):
    rows = log.observations[:, 0].astype(int)
    np.testing.assert_allclose(log.propensities, TABLE[rows, log.action_codes])


def menus(observe=None):
    """The states offer three actions, two and one."""
    moves = [(0.3, "three", 1.0), (0.3, "two", 2.0), (0.3, "one", 3.0), (0.1, None, 0.0)]
    offered = {"three": "abc", "two": "ab", "one": "c"}
    outcomes = {state: dict.fromkeys(actions, moves) for state, actions in offered.items()}
    return Model.from_outcomes(outcomes, start="three", observe=observe)


def test_the_uniform_policy_shares_among_the_available_actions():
    log = vhat.sample(menus(), episodes=100, seed=0)
    np.testing.assert_allclose(log.propensities, np.array([1 / 3, 1 / 2, 1])[log.state_codes])


@pytest.mark.parametrize("budget", [{"episodes": 100}, {"steps": 700_001}])
def test_hidden_states_that_look_alike_keep_their_own_propensities(budget):
    log = vhat.sample(menus(observe=lambda state: "fog"), **budget, seed=0)
    expected = np.append(1, log.rewards[:-1])  # A reward names the next state.
    expected[log.offsets[:-1]] = 1
    np.testing.assert_allclose(log.propensities, 1 / (4 - expected))


@pytest.mark.parametrize("form", ["table", "own", "function"])
def test_a_models_propensities_are_the_policys_and_1_where_the_action_is_forced(form):
    model, rows = menus(), np.array([[0.2, 0.3, 0.5], [0.9, 0.1, 0.0], [0.5, 0.25, 0.25]])
    policy = TablePolicy(model.states, model.actions, rows)
    if form == "own":
        model, policy = replace(model, policy=policy), None
    elif form == "function":
        policy = Policy.from_function(lambda state: rows[model.states.find(state)], probabilities=True)
    log = vhat.sample(model, policy, episodes=100, seed=0)
    expected = np.where(log.state_codes == 2, 1, rows[log.state_codes, log.action_codes])
    np.testing.assert_allclose(log.propensities, expected)


@pytest.mark.parametrize("budget", [{"episodes": 60, "max_steps": 7}, {"steps": 301}])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(
    ("policy", "is_continuous"),
    [(TABLE, False), *((from_table(batched), kind) for batched in (False, True) for kind in (False, True))],
)
def test_an_environments_propensities_are_the_policys(policy, is_continuous, mode, budget):
    env = SyncVectorEnv([lambda: Wander(is_continuous)] * 3, autoreset_mode=mode) if mode else Wander(is_continuous)
    assert_follows_table(vhat.sample(env, policy, **budget, seed=0))


@pytest.mark.parametrize("is_continuous", [False, True])
def test_an_executor_gives_the_same_propensities(is_continuous):
    world = Simulator.of_env(Wander(is_continuous))
    settings = from_table(), Budget(100, None, None), 0
    with ThreadPoolExecutor(2) as executor:
        log = gather(world.run(*settings, with_actions=True, executor=executor))
    assert_follows_table(log)
    assert log == gather(world.run(*settings, with_actions=True))


def test_a_function_is_called_once_a_step_and_what_it_gave_is_kept():
    rng, given = np.random.default_rng(0), []

    def fickle(state):
        given.append(rng.dirichlet([1, 1, 1]))
        return given[-1]

    log = vhat.sample(Wander(), Policy.from_function(fickle, probabilities=True), steps=20_000, seed=0)
    assert len(given) == log.steps
    np.testing.assert_allclose(log.propensities, np.array(given)[np.arange(log.steps), log.action_codes])


@pytest.mark.parametrize(
    ("actions", "count"),
    [
        (spaces.Discrete(3, start=5), 3),
        (spaces.MultiDiscrete([2, 3]), 6),
        (spaces.Box(-1, 1, (2,), np.int64), 9),
        (spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]), 12),
    ],
)
def test_the_uniform_policy_shares_among_the_members_of_a_space(actions, count):
    log = vhat.sample(Wander(actions=actions), steps=500, seed=0)
    assert len(log.actions) == count
    assert (log.propensities == 1 / count).all()


@pytest.mark.parametrize(
    ("source", "policy"),
    [
        (Wander(), lambda state: 5),
        (menus(), lambda state: "a"),
        (Wander(actions=spaces.Box(0, 1, (1,))), None),
        (Wander(actions=spaces.Discrete(1)), None),
        (Wander(actions=spaces.Discrete(1)), np.ones((4, 1))),
        (Wander(actions=spaces.Discrete(1)), Policy.from_function(lambda state: [1.0], probabilities=True)),
        (Model.from_outcomes({0: {"go": [(1.0, None)]}}, start=0), None),
    ],
)
def test_none_are_recorded_without_probabilities_or_without_a_choice(source, policy):
    assert vhat.sample(source, policy, episodes=5, seed=0).propensities is None


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(("source", "policy"), [(menus(), None), (Wander(), TABLE), (Wander(True), from_table())])
def test_a_written_log_reads_back_with_its_propensities(source, policy, suffix, tmp_path):
    log = vhat.sample(source, policy, episodes=50, seed=0)
    log.write(tmp_path / f"log.{suffix}")
    read = vhat.read(tmp_path / f"log.{suffix}")
    assert read == log
    assert np.array_equal(read.propensities, log.propensities)
