import pickle
import sys

import gymnasium as gym
import pytest

import vhat
from tests.conftest import ROOT


def tickets():
    columns = {"episode": "ticket", "state": "status", "order": "at", "elapsed": "hours", "terminal": "Closed"}
    return vhat.read(ROOT / "examples/tickets.csv", **columns)


RESULTS = {
    "log": tickets,
    "sample": lambda: vhat.sample("CartPole-v1", episodes=2),
    "estimate": lambda: vhat.evaluate(tickets()),
    "groups": lambda: vhat.evaluate(tickets(), by="priority"),
    "off-policy": lambda: vhat.evaluate("blackjack", behavior="uniform", episodes=500),
    "difference": lambda: vhat.difference("random-walk", dict.fromkeys("ABCDE", "left"), episodes=500),
    "tiles": lambda: vhat.evaluate("CartPole-v1", features=vhat.Tiles(2, 2), episodes=9),
    "regressor": lambda: vhat.evaluate("CartPole-v1", method=vhat.Fitted(rounds=1), episodes=9),
    "learned": lambda: vhat.optimize("FrozenLake-v1", method=vhat.QLearning(), episodes=9),
    "timed": lambda: vhat.optimize("FrozenLake-v1", method=vhat.DP(), horizon=9),
    "greedy": lambda: vhat.optimize(
        "CartPole-v1", method=vhat.Sarsa(), features=vhat.Tiles(low=-3, high=3), episodes=2
    ),
    "comparison": lambda: vhat.compare("random-walk", [vhat.TD(), vhat.MC()], runs=2),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_results_pickle(kind):
    result = RESULTS[kind]()
    copy = pickle.loads(pickle.dumps(result))
    assert (str(copy), copy.table().equals(result.table()), copy.call) == (str(result), True, result.call)


def test_a_pickled_log_still_has_its_other_columns_and_a_pickled_learner_goes_on():
    log, learner = pickle.loads(pickle.dumps(tickets())), vhat.Learner(vhat.TD(0.5))
    assert vhat.evaluate(log, by="priority").table().equals(vhat.evaluate(tickets(), by="priority").table())
    learner.update("A", 1, None, True)
    learner.estimate()
    learner = pickle.loads(pickle.dumps(learner))
    learner.update("A", 1, None, True)
    assert learner.estimate()["A"] == 0.75


class Failing(gym.Env):
    observation_space, action_space, closed = gym.spaces.Discrete(2), gym.spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        if self.np_random.random() < 0.01:
            raise ZeroDivisionError("its own fault")
        return 1, 1.0, bool(action), False, {}

    def close(self):
        Failing.closed += 1


gym.register("Failing-v0", Failing)


@pytest.mark.parametrize(
    "line", ["evaluate", "sample", "optimize --method sarsa", "compare --method td", "evaluate --features tiles"]
)
def test_an_environment_that_raises_keeps_its_own_error_and_is_closed(shell, tmp_path, line):
    before = Failing.closed
    with pytest.raises(ZeroDivisionError, match="its own fault"):
        shell(f"vhat {line} Failing-v0 --seed 0 --out v.csv")
    assert (Failing.closed, list(tmp_path.iterdir())) == (before + 1, [])


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [("distributed", "--scheduler 127.0.0.1:1", "dask"), ("sklearn.ensemble", "--method fitted --episodes 9", "trees")],
)
def test_a_missing_extra_names_its_install_command(shell, monkeypatch, module, line, extra):
    monkeypatch.setitem(sys.modules, module, None)
    done = shell(f"vhat evaluate long-walk {line}")
    assert (done.status, f'pip install ".[{extra}]"' in done.err) == (2, True)
