import pytest

import vhat
from vhat import DP, MC, TD, InputError

LOG = {"episode": [1], "state": ["A"], "reward": [1]}


@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        ("blackjak", {}, "Did you mean 'blackjack'"),
        ("FrozenLak-v1", {}, "FrozenLake-v1"),
        ("FrozenLake-v9", {}, "v9"),
        ("missing.csv", {}, "no log file at missing.csv"),
        (3, {}, "Cannot read a log"),
        ("random-walk", {"gamma": 1.01}, "gamma"),
        ("random-walk", {"gamma": float("nan")}, "gamma"),
        ("random-walk", {"episodes": 0}, "episodes"),
        ("random-walk", {"steps": 1.5}, "steps"),
        ("random-walk", {"max_steps": 10**9}, "limit"),
        ("random-walk", {"horizon": -1}, "horizon"),
        ("random-walk", {"of": "q"}, "'actions'"),
        ("random-walk", {"level": 95}, "level"),
        ("random-walk", {"seed": -1}, "seed"),
        ("random-walk", {"start": "Z"}, "'Z'"),
        ("random-walk", {"method": MC}, "method"),
        ("random-walk", {"method": TD(), "horizon": 3}, "horizon"),
        ("random-walk", {"method": TD(init=[1, 2])}, "shape"),
        ("random-walk", {"method": TD(init={"a": 1})}, "init names 'a'"),
        ("random-walk", {"method": DP(), "policy": lambda state: 0}, "tabulate"),
        ("gridworld", {"gamma": 1}, "never reaches an end"),
        ("CartPole-v1", {"method": TD()}, "not discrete"),
        (LOG, {"method": DP()}, "model"),
        (LOG, {"episodes": 5}, "simulator"),
        (LOG, {"of": "actions"}, "action"),
    ],
)
def test_a_bad_argument_gets_an_error_that_names_it(source, arguments, words):
    with pytest.raises(InputError, match=words):
        vhat.evaluate(source, **arguments)


@pytest.mark.parametrize(
    "make",
    [lambda: MC("last"), lambda: TD(0), lambda: TD(1.5), lambda: MC(burn_in=-1), lambda: DP(alpha=0.5)],
)
def test_a_bad_setting_is_refused_when_the_method_is_made(make):
    with pytest.raises(InputError):
        make()
