import gymnasium as gym
import numpy as np
import polars as pl
import pytest

import vhat
from vhat import DP, MC, InputError, Policy

ACTIONS = np.array([1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0])
ACTING = [0, 1, 2, 3, 4, 6, 8, 9, 10, 13, 14]


def lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


FORMS = {
    "actions": ACTIONS,
    "list": ACTIONS.tolist(),
    "probabilities": np.eye(4)[ACTIONS],
    "rows of zeros off the path": np.eye(4)[ACTIONS] * np.isin(np.arange(16), [0, 4, 8, 9, 13, 14])[:, None],
    "dict": {state: ACTIONS[state] for state in ACTING},
    "dict of dicts": {state: {ACTIONS[state]: 1.0} for state in ACTING},
    "frame": pl.DataFrame({"state": range(16), "action": ACTIONS}),
    "function": lambda state: ACTIONS[state],
    "network": Policy.from_function(lambda states: np.eye(4)[ACTIONS[states]], probabilities=True, batched=True),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["compiled", "live"])
def test_every_form_of_a_policy_takes_the_same_path(form, wrap):
    assert vhat.evaluate(wrap(lake()), FORMS[form], method=MC(), gamma=0.9, episodes=3)[0] == pytest.approx(0.9**5)


@pytest.mark.parametrize("name", ["policy.csv", "policy.parquet"])
@pytest.mark.parametrize("source", ["blackjack", "Blackjack-v1"])
def test_a_tabulated_function_saves_to_a_file_that_loads_back(tmp_path, name, source):
    vhat.tabulate(lambda hand: int(hand[0] < 20), source).write(tmp_path / name)
    assert vhat.evaluate(source, tmp_path / name, method=DP()).start.value == pytest.approx(-0.350111146)


def test_a_policy_file_may_give_probabilities(file):
    path = file("State;Action;Probability\n" + "".join(f"{s};left;0,25\n{s};right;0,75\n" for s in "ABCDE"))
    assert vhat.evaluate("random-walk", path, method=DP())["C"] == pytest.approx((1 - 3**-3) / (1 - 3**-6))


def test_a_function_is_called_at_every_step_and_reset_at_every_episode():
    plan = []
    policy = Policy.from_function(lambda state: plan.pop(), reset=lambda: plan.extend(["left"] * 4 + ["right"]))
    table = vhat.sample("random-walk", policy, episodes=2).table()
    assert "".join(table["state"]) == "CDCBA" * 2


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (np.zeros(15, int), r"shape \(15,\)"),
        (np.ones((16, 3)) / 3, r"\(16, 4\)"),
        (np.full((16, 4), 0.3), "sum to 1.2"),
        (np.full(16, 4), "4, which is not an action"),
        (np.full(16, -1), "-1, which is not an action"),
        (np.full(16, 0.5), "0.5, which is not an action"),
        ({0: 1}, "no entry for the state 4"),
        ({}, "empty"),
        (lambda state: 7, "7, which is not an action"),
        (lambda state: [0.25] * 4, "probabilities=True"),
        (Policy.from_function(lambda state: [1, 1, 0, 0], probabilities=True), "sum to 2"),
        (pl.DataFrame({"state": [0, 0], "action": [1, 2]}), "has an entry already"),
        ("no-such-policy.csv", "no-such-policy.csv"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["compiled", "live"])
def test_a_faulty_policy_gets_an_error_that_names_the_fault(policy, words, wrap):
    with pytest.raises(InputError, match=words):
        vhat.evaluate(wrap(lake()), policy, episodes=3)


def test_an_array_may_have_an_axis_for_each_part_of_the_state():
    hits = np.broadcast_to(np.arange(32)[:, None, None] < 20, (32, 11, 2)).astype(int)
    for policy in (hits, np.eye(2)[hits]):
        assert vhat.evaluate("Blackjack-v1", policy, method=DP()).start.value == pytest.approx(-0.350111146)
