import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given

import vhat
from tests.truth import gammas, random_arrays, random_model, seeds, solved
from vhat import DP, InputError


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FrozenLake-v1", 0.012356),
        ("FrozenLake8x8-v1", 0.001100),
        ("CliffWalking-v1", -1072.236027),
        ("CliffWalkingSlippery-v1", -1072.236027),
        ("Taxi-v4", -384.804037),
    ],
)
def test_the_uniform_policy_has_its_known_value(name, value):
    assert vhat.evaluate(name, method=DP(), gamma=0.99).start.value == pytest.approx(value, abs=1e-6)


@given(seeds, gammas)
def test_dp_solves_the_bellman_equations(seed, gamma):
    transitions, rewards, policy = random_arrays(seed)
    v, model = solved(transitions, rewards, policy, gamma), random_model(seed)[0]
    assert vhat.evaluate(model, policy, method=DP(), gamma=gamma).values == pytest.approx(v)
    q = vhat.evaluate(model, policy, method=DP(), gamma=gamma, of="actions").values
    assert q[:-1] == pytest.approx((rewards + gamma * (transitions @ v).T)[:-1])
    assert vhat.evaluate(model, policy, method=DP(sweeps=900, alpha=0.5), gamma=gamma).values == pytest.approx(v)


def test_a_horizon_counts_only_that_many_rewards():
    assert vhat.evaluate("driving-home", method=DP(), horizon=2).values.tolist() == [20, 25, 20, 13, 3]
    q = vhat.evaluate("random-walk", method=DP(), horizon=2, of="actions")
    assert (q["D"], q["E"]) == ({"left": 0, "right": 0.5}, {"left": 0, "right": 1})


@pytest.mark.parametrize("method", [DP(), vhat.MC(), vhat.TD(alpha=1)])
def test_a_policy_that_earns_for_ever_needs_discounting(method):
    with pytest.raises(InputError, match=r"state \d+ .* gamma"):
        vhat.evaluate("Taxi-v4", np.zeros(500, int), method=method)
    estimate = vhat.evaluate("Taxi-v4", np.zeros(500, int), method=method, gamma=0.99)
    assert estimate.start.value == pytest.approx(-100, abs=1e-6)


@pytest.mark.parametrize("method", [DP(), vhat.MC(), vhat.TD(), vhat.BatchTD()])
def test_a_policy_that_never_ends_but_earns_nothing_is_worth_zero(method):
    assert vhat.evaluate("FrozenLake-v1", np.full(16, 3), method=method, episodes=50).start.value == 0


def test_states_out_of_reach_may_loop_or_lack_an_entry():
    policy = {36: 0, 35: 2, 0: 0} | dict.fromkeys(range(24, 35), 1)
    estimate = vhat.evaluate("CliffWalking-v1", policy, method=DP())
    assert (estimate[36], estimate[47]) == (-13, 0)
    assert np.isnan([estimate[0], estimate[1]]).all()


def test_the_states_after_a_drop_off_are_worth_nothing():
    assert vhat.evaluate("Taxi-v4", method=DP(), gamma=0.99)[gym.make("Taxi-v4").unwrapped.encode(0, 0, 0, 0)] == 0
