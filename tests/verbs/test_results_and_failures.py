import math
import multiprocessing
import pickle
import sys
import tracemalloc
from contextlib import nullcontext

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


AFTER_A_FORK = {
    "vhat.evaluate(log)": True,
    "str(vhat.evaluate(log))": True,
    "vhat.evaluate('blackjack', of='actions')": True,
    "vhat.optimize('gridworld', method=vhat.DP())": True,
    "vhat.compare('random-walk', [vhat.TD()])": True,
    "tickets()": False,
    "vhat.evaluate(log, by='priority')": False,
    "vhat.evaluate(log).steps(log)": False,
    "vhat.evaluate(log).write('never.csv')": False,
    "vhat.sample('blackjack').table()": False,
    "vhat.evaluate('CartPole-v1', features=vhat.Tiles(), episodes=9)": False,
}
_inherited = {}


def forked(code):
    return eval(code, globals() | _inherited)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_polars_and_a_fork_a_call_works_or_says_what_to_do(monkeypatch):
    monkeypatch.setitem(_inherited, "log", tickets())
    str(vhat.evaluate("blackjack"))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for code, works in AFTER_A_FORK.items():
            with nullcontext() if works else pytest.raises(vhat.InputError, match="spawn"):
                assert str(pool.apply_async(forked, [code]).get(60))


def test_a_huge_space_of_which_little_is_seen_costs_only_its_result():
    class Sparse(Failing):
        observation_space = gym.spaces.Discrete(10**6, start=-5)

        def step(self, action):
            return 900_000, 2.0, True, False, {}

    vhat.evaluate(Sparse(), episodes=20)
    tracemalloc.start()
    found = vhat.evaluate(Sparse(), episodes=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found[0], found[900_000], math.isnan(found[1]), found.visits[5]) == (2, 0, True, 20)
    assert peak < 50 * 10**6
