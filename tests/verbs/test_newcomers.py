"""What people try first either works, or says what to do instead."""

import sys

import gymnasium as gym
import pytest

import vhat


class Plain:
    """It has Gymnasium's interface, without inheriting it."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None):
        return 0, {}

    def step(self, action):
        return 1, 3.0, True, False, {}


@pytest.mark.parametrize("source", [Plain(), Plain, lambda: Plain()])
def test_an_environment_may_be_given_by_what_makes_it(source):
    assert vhat.evaluate(source, episodes=3)[0] == 3


def test_the_shell_finds_an_environment_in_its_folder(shell, file, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    file("import gymnasium\ngymnasium.register('Own-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv')", "own_lake.py")
    assert shell("vhat evaluate own_lake:Own-v0:map_name=8x8 --method dp --format csv").out.count("\n") == 65


def test_a_solution_is_a_policy():
    best = vhat.optimize("cliff-walking", method=vhat.DP())
    assert vhat.evaluate("cliff-walking", best, method=vhat.DP()).start.value == -13


def changed(**members):
    return type("Changed", (Plain,), members)()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: vhat.evaluate(changed(reset=lambda self: 0)), "must take a seed"),
        (lambda: vhat.evaluate(changed(step=lambda self, action: (0, 1, True, {}))), "old Gym"),
        (lambda: vhat.optimize(changed(step=lambda self, action: (0, 1, True, {})), method=vhat.Sarsa()), "old Gym"),
        (lambda: vhat.evaluate(changed(action_space=None)), "action_space"),
        (lambda: vhat.evaluate(lambda size: Plain()), "no argument"),
        (lambda: vhat.evaluate("random-walk", vhat.TD()), r"method=vhat.TD\(alpha=0.1\)"),
        (lambda: vhat.compare("random-walk", [vhat.TD, "mc"]), "with its settings"),
        (lambda: vhat.evaluate("Taxi-v4", episodes=5, seed=0), "horizon=200"),
        (lambda: vhat.evaluate({"episode": [1], "state": [0], "reward": [1]}, "uniform"), "actions"),
    ],
)
def test_a_common_slip_is_named(call, words):
    with pytest.raises(vhat.InputError, match=words):
        call()
