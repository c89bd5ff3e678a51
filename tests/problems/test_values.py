import gymnasium as gym
import numpy as np
import pytest

import vhat
from tests.truth import book
from vhat import DP, MC


def test_blackjack_has_the_exact_values():
    estimate = vhat.evaluate("blackjack", method=DP())
    assert estimate.start.value == pytest.approx(-0.350111146, abs=1e-8)
    for *hand, value, _, _ in book("blackjack_stick20").rows():
        assert estimate[hand] == pytest.approx(value, abs=1e-8)


def test_ten_million_hands_agree_with_the_exact_values():
    estimate, exact = vhat.evaluate("blackjack", episodes=10_000_000, seed=0), book("blackjack_stick20")
    found = exact.join(estimate.table(), on=exact.columns[:3])
    z = (found["value_right"] - found["value"]) * found["visits"].sqrt()  # A return's deviation is below 1.
    assert (len(z), z.abs().max() < 4) == (200, True)


@pytest.mark.parametrize(
    ("rules", "start", "column"),
    [
        ({}, -0.350111, "value_gymnasium_sab"),
        ({"natural": True}, -0.350111, "value_gymnasium_sab"),
        ({"sab": False}, -0.353554, "value"),
        ({"sab": False, "natural": True}, -0.332727, None),
    ],
)
def test_gymnasium_blackjack_has_the_exact_values_under_each_rule(rules, start, column):
    env = gym.make("Blackjack-v1", **rules)
    estimate = vhat.evaluate(env, vhat.tabulate(lambda hand: int(hand[0] < 20), env), method=DP())
    assert estimate.start.value == pytest.approx(start, abs=1e-6)
    for table, name in [("blackjack_stick20", column), ("blackjack_stick20_low_sums", "value")] * bool(column):
        for *hand, value in book(table).select("player_sum", "dealer_card", "usable_ace", name).rows():
            assert estimate[hand] == pytest.approx(value, abs=1e-8)


def test_rollouts_start_from_a_chosen_state():
    assert vhat.evaluate("blackjack", start=(13, 2, 1), method=DP()).start.value == pytest.approx(-0.277204192)
    estimate = vhat.evaluate("blackjack", start=(13, 2, 1), method=MC(), episodes=200_000, seed=0)
    assert estimate.start.value == estimate[13, 2, 1] == pytest.approx(-0.2772, abs=0.009)
    assert np.isnan(estimate[13, 3, 1])


def test_the_gridworld_has_the_books_values():
    exact = book("gridworld_5x5")["random_exact"]
    np.testing.assert_allclose(vhat.evaluate("gridworld", method=DP()).values, exact, atol=1e-8)


@pytest.mark.parametrize("sweeps", [None, 1, 2, 3, 10])
def test_the_small_gridworld_has_the_books_values_sweep_by_sweep(sweeps):
    exact = book("gridworld_4x4")[f"sweep_{sweeps}" if sweeps else "value"]
    np.testing.assert_allclose(vhat.evaluate("small-gridworld", method=DP(sweeps)).values, exact, atol=1e-8)


def test_the_random_walks_rise_in_a_line():
    assert vhat.evaluate("random-walk", method=DP()).values == pytest.approx(np.arange(1, 6) / 6)
    longer = vhat.problems.random_walk(states=19)
    assert vhat.evaluate(longer, method=DP()).values == pytest.approx(np.arange(-9, 10) / 10)


def test_the_drive_home_gives_the_books_targets():
    table = book("driving_home")
    guesses = dict(table.select("state", "predicted_to_go").rows())
    for method, column in (
        (MC(alpha=1, init=guesses), "mc_target_to_go"),
        (vhat.TD(1, guesses), "td_target_to_go"),
    ):
        assert vhat.evaluate("driving-home", method=method, episodes=1).values.tolist() == table[column].to_list()
