from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformReward
from gymnasium.wrappers.vector import DictInfoToList

import vhat
from vhat import DP, MC, TD, InputError


class Countdown(gym.Env):
    """Starts at 1 or 9 and pays 1 a step down to 0, so a state's value is its count."""

    action_space = spaces.Discrete(2, start=3)

    def __init__(self, space=None, show=lambda count: count + 5):
        self.observation_space, self.show = space or spaces.Discrete(10, start=5), show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 1 if self.np_random.random() < 0.5 else 9
        return self.show(self.count), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.count -= 1
        return self.show(self.count), 1, self.count == 0, False, {}


def in_place(count, buffer=np.zeros(2, np.int64)):  # noqa: B008
    buffer[:] = divmod(count, 3)
    return buffer


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (spaces.Discrete(10, start=5), lambda count: np.int64(count + 5)),
        (spaces.Discrete(10), np.array),
        (spaces.Tuple([spaces.Discrete(4), spaces.Discrete(3)]), lambda count: divmod(count, 3)),
        (spaces.MultiDiscrete([4, 3]), in_place),
        (spaces.Box(0, 9, (1,), np.int64), lambda count: np.array([count])),
        (
            spaces.Dict(a=spaces.Discrete(4), b=spaces.Discrete(3)),
            lambda count: {"b": count % 3, "a": count // 3},
        ),
    ],
)
@pytest.mark.parametrize("copies", [0, 3])
def test_any_discrete_space_gives_states(space, show, copies):
    env = (
        SyncVectorEnv([lambda: Countdown(space, lambda c: np.copy(show(c)) if show is in_place else show(c))] * copies)
        if copies
        else Countdown(space, show)
    )
    estimate = vhat.evaluate(env, method=MC(), episodes=30, seed=0)
    assert [estimate[show(count)] for count in range(10)] == estimate.values.tolist() == list(range(10))


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("limits", [{}, {"max_steps": 4}, {"steps": 501}])
def test_a_vector_environments_resets_are_not_transitions(mode, limits):
    env = SyncVectorEnv([lambda: TimeLimit(Countdown(), 6)] * 4, autoreset_mode=mode)
    log = vhat.sample(env, dict.fromkeys(range(6, 15), 4), **({"episodes": 300} | limits), seed=0)
    assert log.steps == 501 if "steps" in limits else len(log) == 300
    assert (log.next_codes() == log.state_codes - 1).all()
    assert (log.ended == (log.final == 0)).all()
    assert set(log.state_codes[log.offsets[:-1]]) == {1, 9}
    assert log.lengths.max() == limits.get("max_steps", 6)


def test_a_vector_environment_does_not_favour_short_episodes():
    assert 3.5 < vhat.sample(SyncVectorEnv([Countdown] * 100), episodes=100, seed=0).lengths.mean() < 6.5


class Generous(FrozenLakeEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 1, *rest


@pytest.mark.parametrize(
    "make",
    [
        lambda: TransformReward(gym.make("FrozenLake-v1"), lambda reward: reward + 1),
        Generous,
        lambda: gym.make("Taxi-v4", fickle_passenger=True),
    ],
)
def test_an_environment_whose_table_is_untrue_is_stepped(make):
    assert vhat.sample(make(), episodes=2, seed=0).rewards.all()
    for needs_a_model in ({"method": DP()}, {"start": 1}):
        with pytest.raises(InputError, match="needs a model"):
            vhat.evaluate(make(), gamma=0.9, **needs_a_model)


def test_the_model_comes_from_the_instance_and_the_smallest_time_limit_holds():
    env = TimeLimit(TimeLimit(gym.make("FrozenLake-v1", desc=["SFG"], is_slippery=False), 3), 50)
    assert vhat.evaluate(env, [2, 2, 2], method=DP(), gamma=0.5).values.tolist() == [0.5, 1, 0]
    assert vhat.sample(env, [0, 0, 0], episodes=4).lengths.tolist() == [3] * 4


@pytest.mark.parametrize(
    ("name", "options", "episodes"),
    [
        ("FrozenLake-v1", {}, 3000),
        ("Taxi-v4", {"is_rainy": True}, 60),
        ("Blackjack-v1", {"sab": False, "natural": True}, 8000),
    ],
)
def test_stepping_agrees_with_the_compiled_model(name, options, episodes):
    exact = vhat.evaluate(gym.make(name, **options), method=DP(), horizon=50).start.value
    log = vhat.sample(gym.Wrapper(gym.make(name, **options)), episodes=episodes, max_steps=50, seed=0)
    returns = np.add.reduceat(log.rewards, log.offsets[:-1])
    assert abs(returns.mean() - exact) < 4 * returns.std() / np.sqrt(episodes)


def test_sticking_ends_the_hand_although_it_looks_the_same():
    estimate = vhat.evaluate("Blackjack-v1", lambda hand: 0, method=TD(alpha=1, init=100), episodes=300, seed=0)
    assert set(estimate.values) <= {-1, 0, 1}


def test_the_policy_and_the_environment_draw_from_separate_streams():
    class Coin(Countdown):
        def step(self, action):
            return 5, float((action == 3) == (self.count == 1)), True, False, {}

    policy = {state: {3: 0.5, 4: 0.5} for state in (6, 14)}
    assert vhat.evaluate(Coin(), policy, episodes=2000, seed=0).start.value == pytest.approx(0.5, abs=0.05)
    assert vhat.sample(Coin(), policy, episodes=50, seed=0) == vhat.sample(Coin(), policy, episodes=50, seed=0)


def test_continuous_actions_are_fine_for_state_values():
    env = Countdown()
    env.action_space = spaces.Box(-1, 1, (2,))
    assert vhat.evaluate(env, episodes=20, seed=0)[14] == 9


def test_an_environment_that_never_ends_is_an_error_and_not_a_hang():
    class Endless(Countdown):
        def step(self, action):
            return 5, 1, False, False, {}

    with pytest.raises(InputError, match="max_steps"):
        vhat.evaluate(Endless())


def test_an_observation_outside_its_space_is_an_error():
    with pytest.raises(InputError, match="outside its space"):
        vhat.evaluate(Countdown(spaces.Discrete(3)), episodes=1)


def counts_down(log):
    return (log.next_codes() == log.state_codes - 1).all() and (log.rewards == 1).all()


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize(("limit", "length"), [(300, 300), (50, 50), (None, 200), (-1, 400)])
def test_a_vector_environment_keeps_its_own_time_limit(mode, limit, length):
    env = gym.make_vec("MountainCar-v0", 2, mode, max_episode_steps=limit)
    assert vhat.sample(env, lambda car: 1, episodes=2, max_steps=400, seed=0).lengths.tolist() == [length] * 2
    env.close()


def test_the_autoreset_mode_is_that_of_the_instance():
    env = SyncVectorEnv([Countdown] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    env.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP  # As another vector does, through a shared dict.
    assert counts_down(vhat.sample(env, episodes=30, seed=0))


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_infos_may_come_as_a_list(mode):
    env = DictInfoToList(SyncVectorEnv([Countdown] * 2, autoreset_mode=mode))
    assert counts_down(vhat.sample(env, episodes=30, seed=0))


@pytest.mark.parametrize("limit", [1, 9])
def test_a_reused_asynchronous_environment_adds_no_false_steps(limit):
    env = AsyncVectorEnv([lambda: TimeLimit(Countdown(), limit)] * 2, shared_memory=False)
    assert all(counts_down(vhat.sample(env, episodes=episodes, seed=0)) for episodes in (1, 2, 5, 6))
    env.close()


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
@pytest.mark.parametrize("copies", [0, 2])
@pytest.mark.parametrize("policy", [None, lambda seen: np.array(1), vhat.Policy.from_function(np.sign, batched=True)])
def test_boxes_may_have_no_axes(dtype, copies, policy):
    class Scalar(Countdown):
        action_space = spaces.Box(0, 1, (), dtype)

        def step(self, action):
            self.count -= 1
            return np.array(self.count, dtype), 1, self.count == 0, False, {}

    def make():
        return Scalar(spaces.Box(0, 9, (), dtype), dtype)

    log = vhat.sample(SyncVectorEnv([make] * copies) if copies else make, policy, episodes=9, seed=0)
    steps = log.table()
    assert (steps[:, 1].to_numpy() == np.concatenate([np.arange(length, 0, -1) for length in log.lengths])).all()


@pytest.mark.parametrize("copies", ["one", "vector", "made"])
def test_actions_and_rewards_in_reused_buffers_are_copied(copies):
    actions, reward = np.zeros((32, 1)), np.zeros(())

    class Reusing(Countdown):
        action_space = spaces.Box(0, 99, (1,), np.float64)

        def step(self, action):
            reward[()], action[:] = action[0], 0
            observation, _, *rest = super().step(action)
            return observation, reward, *rest

    def act(states):
        actions[: len(states), 0] = states
        return actions[: len(states)]

    source = {"one": Reusing(), "vector": SyncVectorEnv([Reusing] * 3), "made": Reusing}[copies]
    log = vhat.sample(source, vhat.Policy.from_function(act, batched=True), episodes=9, seed=0)
    assert np.ravel([log.actions[code] for code in log.action_codes]).tolist() == (log.state_codes + 5).tolist()
    assert (log.rewards == log.state_codes + 5).all()


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_reset_does_not_overwrite_the_final_observation(mode):
    def make():
        return Countdown(spaces.Box(0, 9, (), np.int64), partial(show, np.zeros((), np.int64)))

    def show(buffer, count):
        buffer[()] = count
        return buffer

    env = SyncVectorEnv([make] * 2, copy=False, autoreset_mode=mode)
    assert counts_down(vhat.sample(env, episodes=30, seed=0))
    assert all(type(copy) is Countdown for copy in env.envs)
