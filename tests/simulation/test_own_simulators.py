"""Simulators made of two plain functions, and Gymnasium's classic control as such."""

import _thread
import math
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numba
import numpy as np
import pytest

import vhat
from vhat.runtime.threads import on_one_thread
from vhat.simulation.functions import run
from vhat.simulation.functions.classic_control import simulation_of

function = vhat.Policy.from_function
PRIZES = np.array([1.0, 2.0])


def bet(capital, bold, rng):
    capital += 1 if rng.random() < 0.5 + 0.1 * bold else -1
    return capital, float(capital == 10), capital == 0 or capital == 10


def chances(capital):
    return 1 - capital / 10, capital / 10


def balance(cart):
    return int(cart[2] * 10 + cart[3] * 2 + cart[0] * 0.3 + cart[1] * 0.8 > 0)


RUIN = vhat.Simulation(lambda rng: 5, bet, actions=2)
TIMID, BOLD = np.zeros(11, int), np.ones(11, int)
BOLD_VALUE = (1 - (2 / 3) ** 5) / (1 - (2 / 3) ** 10)


@pytest.mark.parametrize("method", [vhat.Auto(), vhat.MC(), vhat.BatchTD(), vhat.TD(alpha=0.0005)], ids=str)
def test_the_gamblers_values_are_his_shares_of_the_goal(method):
    estimate = vhat.evaluate(RUIN, TIMID, method=method, episodes=100_000, seed=0)
    assert [estimate[capital] for capital in range(1, 10)] == pytest.approx(np.arange(1, 10) / 10, abs=0.03)
    assert not any("Python" in note for note in estimate.notes)


@pytest.mark.parametrize("size", [{"episodes": 5000}, {"steps": 30_001}, {"episodes": 50, "max_steps": 7}], ids=str)
def test_every_form_of_a_policy_gives_the_same_episodes_and_propensities(size):
    table = vhat.sample(RUIN, np.transpose(chances(np.arange(11))), seed=1, **size)
    shares = table.observations[:, 0] / 10
    assert table.propensities == pytest.approx(np.where(table.action_codes, shares, 1 - shares))
    batched = function(lambda capitals: np.transpose(chances(capitals)), probabilities=True, batched=True)
    for policy in (function(chances, probabilities=True), function(chances, True, compiled=True), batched):
        assert vhat.sample(RUIN, policy, seed=1, **size) == table


def test_results_depend_neither_on_threads_nor_on_what_stays_in_memory(monkeypatch):
    def values(policy=TIMID, **settings):
        return vhat.evaluate(RUIN, policy, episodes=40_000, seed=2, **settings).values

    batched = function(np.zeros_like, batched=True)
    usual, usual_batched = values(), values(batched)
    np.testing.assert_array_equal(on_one_thread(values), usual)
    monkeypatch.setattr(run, "_STEPS_IN_MEMORY", 1000)
    np.testing.assert_array_equal(values(), usual)
    np.testing.assert_array_equal(values(batched), usual_batched)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_allclose(values(executor=pool), usual)
        np.testing.assert_allclose(values(batched, executor=pool), usual)


def test_other_verbs_take_a_simulation():
    gain = vhat.difference(RUIN, BOLD, TIMID, episodes=20_000, seed=0)
    assert gain.value == pytest.approx(BOLD_VALUE - 0.5, abs=0.015)
    same = vhat.difference(RUIN, TIMID, function(lambda capital: 0), episodes=200, seed=0)
    assert same.value == pytest.approx(0, abs=1e-9)
    judged = vhat.evaluate(RUIN, BOLD, behavior="uniform", episodes=20_000, seed=0)
    assert judged.start.value == pytest.approx(BOLD_VALUE, abs=0.02)
    assert vhat.evaluate(RUIN, TIMID, start={1: 0.5, 3: 0.5}, seed=0).start.value == pytest.approx(0.2, abs=0.015)
    assert vhat.tabulate(lambda capital: int(capital > 6), RUIN)(7) == 1
    assert "BatchTD" in str(vhat.compare(RUIN, [vhat.TD(), vhat.BatchTD()], policy=TIMID, runs=5, seed=0))
    with pytest.raises(vhat.InputError, match="needs a model"):
        vhat.evaluate(RUIN, method=vhat.DP())


def test_what_numba_cannot_compile_runs_as_python_with_the_same_numbers():
    odds = {0: 0.5, 1: 0.6}

    def step(capital, bold, rng):
        capital += 1 if rng.random() < odds[bold] else -1
        return capital, float(capital == 10), capital == 0 or capital == 10

    slow = vhat.Simulation(RUIN.reset, step, actions=2)
    assert vhat.sample(slow, BOLD, episodes=100, seed=0) == vhat.sample(RUIN, BOLD, episodes=100, seed=0)
    assert any("odds[bold]" in note for note in vhat.evaluate(slow, episodes=100, seed=0).notes)


def test_choice_and_clip_compile_and_draw_as_python_does():
    def step(place, action, rng):
        place += rng.choice([-1, 1]) + rng.choice(3, p=[0.5, 0.2, 0.3]) - rng.choice((0, 2), p=(0.6, 0.4))
        return np.clip(place, -3, 3), float(place > 0) + rng.normal() + rng.choice(PRIZES), rng.choice(9) == 0

    world = vhat.Simulation(lambda rng: 0, step)
    compiled = vhat.sample(world, episodes=200, seed=0)
    assert not compiled.notes
    assert compiled == vhat.sample(world, lambda place: 0, episodes=200, seed=0)


def test_random_numbers_from_elsewhere_are_left_to_python():
    world = vhat.Simulation(lambda rng: 0, lambda state, action, rng: (0, np.random.rand(), True))  # noqa: NPY002
    assert any("do not come from rng" in note for note in vhat.evaluate(world, episodes=10, seed=0).notes)


def test_a_changed_value_or_helper_never_runs_stale(monkeypatch):
    @numba.njit
    def prize():
        return PRIZES[0]

    world = vhat.Simulation(lambda rng: 0, lambda state, action, rng: (0, prize(), True))
    monkeypatch.setitem(globals(), "PRIZES", PRIZES.copy())
    assert vhat.evaluate(world, episodes=5).start.value == 1
    PRIZES[0] = 7
    estimate = vhat.evaluate(world, episodes=5)
    assert estimate.start.value == 7
    assert not any("Python" in note for note in estimate.notes)


def test_an_index_out_of_range_names_its_line():
    def step(place, action, rng):
        return place + 1, PRIZES[place], False

    for policy in (None, function(np.zeros_like, batched=True), lambda place: 0):
        with pytest.raises(vhat.InputError, match=r"PRIZES\[place\].*IndexError"):
            vhat.evaluate(vhat.Simulation(lambda rng: 0, step), policy, episodes=3)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({5: 0}, "no entry for the state"),
        (function(lambda capital: 2, compiled=True), "chose 2"),
        (function(lambda capitals: capitals, batched=True), "chose 5"),
        (function(lambda capitals: [0], batched=True), "1 rows for 10"),
        (function(lambda capitals: np.ones((10, 2)), probabilities=True, batched=True), "sum to 2"),
        (np.zeros((11, 3)), "shape"),
    ],
)
def test_a_wrong_policy_is_explained(policy, message):
    with pytest.raises(vhat.InputError, match=message):
        vhat.evaluate(RUIN, policy, episodes=10, seed=0)


@pytest.mark.parametrize(
    ("reset", "step", "message"),
    [
        (lambda: 0, bet, r"reset\(rng\)"),
        (lambda rng: "a", bet, "a number or a tuple"),
        (lambda rng: 0, lambda state, action, rng: (0, 1.0), "must return"),
        (lambda rng: 0, lambda state, action, rng: ((0, 1), 1.0, True), "same parts"),
    ],
)
def test_wrong_functions_are_explained(reset, step, message):
    with pytest.raises(vhat.InputError, match=message):
        vhat.evaluate(vhat.Simulation(reset, step), episodes=10)


def test_tuples_of_whole_numbers_are_found_as_they_turn_up():
    def step(state, action, rng):
        place, time = state
        return (place - rng.integers(0, 2) * 10**12, time + 1), 1, time == 2

    estimate = vhat.evaluate(vhat.Simulation(lambda rng: (0, 0), step), episodes=500, seed=0)
    assert len(estimate.values) == 10
    assert estimate[-(10**12), 1] == pytest.approx(2)


def test_continuous_states_and_actions_get_a_score_or_features():
    def step(state, push, rng):
        place, time = state
        return (place + push[0] - push[1], time + 1), place, time == 3

    world = vhat.Simulation(lambda rng: (0, 0), step, actions=gym.spaces.Box(0.0, 1.0, (2,)))
    for policy in (function(lambda s: (1, 0.5), compiled=True), function(lambda s: s * 0 + (1, 0.5), batched=True)):
        assert vhat.evaluate(world, policy, episodes=10).measured.value == 3
    log = vhat.sample(world, steps=4001, seed=0)
    assert (len(log.actions), len(log.states)) == (4001, 4001 + 1001)
    assert log.actions.numbers.mean(axis=0) == pytest.approx(0.5, abs=0.02)
    assert vhat.evaluate(log, features=vhat.Tiles()).start.value == pytest.approx(0, abs=0.2)


def test_a_batched_policy_hears_which_copies_start_anew():
    ages = np.zeros(run.COPIES, int)

    def by_age(states):
        ages[:] += 1
        return (ages[: len(states)] == 1).astype(int)

    def forget(mask):
        ages[: len(mask)][mask] = 0

    log = vhat.sample(RUIN, function(by_age, batched=True, reset=forget), episodes=10_000, seed=0)
    assert np.array_equal(np.flatnonzero(log.action_codes), log.offsets[:-1])


@pytest.fixture
def interruptible():
    """A background job inherits the absence of a handler for Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_stops_slow_compiled_steps():
    def step(state, effort, rng):
        total = 0.0
        for _ in range(effort * 10**6):
            total += rng.random()
        return 0, total, False

    world = vhat.Simulation(lambda rng: 0, step, actions=2, max_steps=10**5)
    vhat.sample(world, [0], steps=1)
    threading.Timer(0.3, _thread.interrupt_main).start()
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        vhat.sample(world, [1], episodes=100)
    assert time.monotonic() - began < 5


def test_a_compiled_policy_is_a_table_on_a_model():
    policy = function(lambda cell: 1 + cell % 2, compiled=True)
    exact = [vhat.evaluate("FrozenLake-v1", each, method=vhat.DP()) for each in (policy, 1 + np.arange(16) % 2)]
    assert exact[0].start.value == exact[1].start.value > 0


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "Pendulum-v1"])
def test_our_classic_control_steps_as_gymnasiums_does(name):
    env = gym.make(name)
    own, ends = simulation_of(env), 0
    env.action_space.seed(0)
    for seed in range(30):
        seen, _ = env.reset(seed=seed)
        assert own.observe(own.reset(np.random.default_rng(seed))) == pytest.approx(seen, abs=1e-6)
        terminated = truncated = False
        while not (terminated or truncated):
            action, state = env.action_space.sample(), tuple(map(float, env.unwrapped.state))
            action = 2 * int(state[1] >= 0) if name == "MountainCar-v0" and seed % 2 else action
            action = 1.5 * action.astype(float) if name == "Pendulum-v1" else action
            state, own_reward, has_ended = own.step(state, np.asarray(action).item(), None)
            seen, reward, terminated, truncated, _ = env.step(action)
            assert np.allclose(state, env.unwrapped.state, rtol=0, atol=1e-12)
            assert np.allclose(own.observe(state), seen, rtol=0, atol=1e-6)
            assert math.isclose(own_reward, reward, abs_tol=1e-12)
            assert has_ended == terminated
        ends += terminated
    assert ends or name == "Pendulum-v1"


def test_a_changed_environment_is_stepped_live():
    longer = gym.make("CartPole-v1")
    longer.unwrapped.length = 1.0
    changed = [longer, gym.make("CartPole-v1", sutton_barto_reward=True), gym.make("Pendulum-v1", g=1.6)]
    doubled = gym.wrappers.TransformReward(gym.make("CartPole-v1", max_episode_steps=9), lambda reward: 2 * reward)
    assert [simulation_of(env) for env in (*changed, doubled)] == [None] * 4
    assert vhat.evaluate(doubled, function(balance, compiled=True), episodes=3, seed=0).measured.value == 18
    assert simulation_of(gym.make("CartPole-v1", max_episode_steps=9)).max_steps == 9


def test_cartpoles_policies_see_float32_arrays_and_play_the_same_episodes():
    def plain(cart):
        assert (cart.dtype, cart.shape) == (np.float32, (4,))
        return int(cart[2] > 0)

    def batched(carts):
        assert (carts.dtype, carts.shape) == (np.float32, (20, 4))
        return carts[:, 2] > 0

    policies = plain, function(batched, batched=True), function(lambda cart: cart[2] > 0, compiled=True)
    first, *others = (vhat.sample("CartPole-v1", policy, episodes=20, seed=0) for policy in policies)
    assert others == [first, first]
    assert not others[1].notes
