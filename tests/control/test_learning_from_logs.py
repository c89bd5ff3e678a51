import math
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import polars as pl
import pytest

import vhat
from benchmarks.learning_from_logs import SHAPES, WIDEST, figures, offers, random_mdp, trial_figures
from vhat import DP, BatchTD, InputError, QLearning
from vhat.data import episodes
from vhat.data.fingerprint import fingerprint
from vhat.logs.large import streaming
from vhat.verbs.policies import as_policy

METHODS = [BatchTD(), QLearning(alpha=None)]
RATES = np.array([[0.2, 0.6], [0.5, 0.5], [0.7, 0.1]])


def chances(solution, state):
    table = solution.policy.table().filter(pl.col("state") == state)
    return dict(table.select("action", "probability").rows())


@pytest.mark.parametrize("name", ["uniform behaviour", "good behaviour", "horizon"])
def test_a_thin_log_does_no_harm_and_a_large_one_gains_most(name):
    assert figures(SHAPES[name], 50, 20)["worse"] <= 0.1
    assert figures(SHAPES[name], 5000, 3)["gain"] >= 0.8


@pytest.mark.parametrize("trial", WIDEST, ids=lambda trial: trial.__name__)
def test_the_value_holds(trial):
    covered, width = trial_figures(trial, 60)
    assert (covered >= 0.88, width <= WIDEST[trial]) == (True, True)


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_only_clear_evidence_changes_the_behaviour(method):
    solution = vhat.optimize(offers(np.random.default_rng(0), RATES), method=method, seed=0)
    assert [chances(solution, state) for state in range(3)] == [{1: 1}, {0: 0.5, 1: 0.5}, {0: 1}]
    assert solution.value.low < 0.6 < solution.value.high
    assert str(solution).startswith(f"The policy earns {solution.value.describe(0.95)}")
    assert solution.facts()["value"]["low"] == solution.value.low


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_one_lucky_step_changes_nothing(method):
    log = vhat.read([[("A", "usual", k % 2)] for k in range(99)] + [[("A", "rare", 50)]])
    assert chances(vhat.optimize(log, method=method), "A") == pytest.approx({"usual": 0.99, "rare": 0.01})


def test_noise_in_later_states_counts_against_an_earlier_choice():
    def changes(rng):
        log = [[("A", way, 0), (way, "go", rng.normal())] for way in ("left", "right") * 50]
        return len(chances(vhat.optimize(vhat.read(log), method=BatchTD()), "A")) == 1

    assert np.mean([changes(np.random.default_rng(run)) for run in range(60)]) <= 0.12


def test_a_cluster_counts_once():
    def changes(rng):
        user = np.arange(600) // 50
        rows = {"state": 0 * user, "action": user % 2, "reward": rng.normal(size=12)[user], "user": user}
        return len(chances(vhat.optimize(vhat.read(rows, terminated="true", cluster="user"), method=BatchTD()), 0)) == 1

    assert np.mean([changes(np.random.default_rng(run)) for run in range(60)]) <= 0.12


def test_an_action_that_was_favoured_in_good_times_gets_no_credit_for_them():
    rng, late = np.random.default_rng(0), np.arange(20_000) >= 10_000
    new = rng.random(20_000) < np.where(late, 0.9, 0.1)
    rows = {"state": 0 * new, "action": 1 * new, "reward": rng.normal(late - 0.2 * new)}
    log = vhat.read(rows | {"propensity": np.where(new == late, 0.9, 0.1)}, terminated="true")
    assert chances(vhat.optimize(log, method=BatchTD()), 0) == {0: 1}


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_an_action_that_was_only_seen_to_stay_put_does_not_gain_for_ever(method):
    log = vhat.read([[("A", "stay", 1), ("A", "leave", 0)]] * 3)
    solution = vhat.optimize(log, method=method)
    assert (chances(solution, "A"), "loop" in str(solution)) == ({"stay": 0.5, "leave": 0.5}, True)


def test_a_state_that_was_only_seen_to_stay_put_is_no_trap():
    steps = [(k, "A", "safe", "end", 1, True) for k in range(4)]
    steps += [(4, "A", "risk", "B", 0, False), (4, "B", "wait", "B", 0, False), (5, "A", "risk", "B", 0, False)]
    rows = pl.DataFrame(steps, ["episode", "state", "action", "next_state", "reward", "terminated"], orient="row")
    assert vhat.optimize(rows, method=BatchTD()).estimate["A", "risk"] > 0.5


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_a_state_that_the_log_never_left_has_an_entry(method):
    log = vhat.sample("Taxi-v4", episodes=3, seed=0)
    mask = gym.make("Taxi-v4").unwrapped.action_mask if method == BatchTD() else None
    table = vhat.optimize(log, method=method, gamma=0.9, mask=mask).policy.probabilities
    assert table.sum(axis=1) == pytest.approx(1)
    assert mask is None or not any(table[state][mask(state) == 0].any() for state in range(500))


@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
@pytest.mark.parametrize("horizon", [None, 3])
def test_a_random_policy_loads_back(tmp_path, ending, horizon):
    question, path = {"gamma": 0.9, "horizon": horizon}, tmp_path / f"policy.{ending}"
    solution = vhat.optimize(vhat.sample("cliff-walking", steps=900, seed=0), method=BatchTD(), **question)
    expected = vhat.evaluate("cliff-walking", solution, method=DP(), **question).start.value
    for saved in (solution, solution.policy):
        saved.write(path)
        assert vhat.evaluate("cliff-walking", path, method=DP(), **question).start.value == pytest.approx(expected)


@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
def test_a_policy_is_refused_on_its_own_log_and_on_no_other(shell, ending):
    log, other = (offers(np.random.default_rng(seed), RATES).table() for seed in (0, 1))
    log.write_csv("log.csv")
    log.reverse().write_parquet("reversed.parquet")
    other.write_csv("other.csv")
    assert shell(f"vhat optimize log.csv --method batch-td --out p.{ending}").status == 0
    assert shell(f"vhat difference other.csv --policy p.{ending}").status == 0
    assert "solution.value" in shell(f"vhat difference log.csv --policy p.{ending}").err
    with pytest.raises(InputError, match="held-out"):
        vhat.evaluate("reversed.parquet", f"p.{ending}")


def test_a_fingerprint_does_not_depend_on_the_chunks(monkeypatch):
    log = vhat.sample("blackjack", episodes=500, seed=0)
    whole = fingerprint(log)
    monkeypatch.setattr(episodes, "CHUNK_STEPS", 50)
    assert fingerprint(log) == whole != fingerprint(replace(log, rewards=log.rewards[::-1]))


def test_a_log_that_cannot_score_its_policy_still_gives_one():
    solution = vhat.optimize(vhat.read([[("A", "go", 1)]]), method=BatchTD())
    assert (solution.policy("A"), solution.value.high, "too few" in str(solution)) == ("go", math.inf, True)


def test_a_model_gives_the_exact_value():
    solution = vhat.optimize("FrozenLake-v1", method=QLearning(), gamma=0.9, episodes=3000, seed=0)
    exact = vhat.evaluate("FrozenLake-v1", solution, method=DP(), gamma=0.9).start.value
    assert (solution.value.low, solution.value.high) == pytest.approx((exact, exact))


def test_a_live_environment_is_played_again_under_its_time_limit():
    def lake():
        return gym.wrappers.TransformReward(gym.make("FrozenLake-v1", max_episode_steps=20), float)

    solution = vhat.optimize(lake, method=QLearning(epsilon=0.5), gamma=0.95, episodes=2000, seed=0)
    exact = vhat.evaluate("FrozenLake-v1", solution, method=DP(), gamma=0.95, horizon=20).start.value
    assert solution.value.low < exact < solution.value.high
    assert "under that time limit" in " ".join(solution.notes)
    assert pickle.loads(pickle.dumps(solution)).value == solution.value


def test_a_mask_takes_away_an_action_that_the_log_took():
    solution = vhat.optimize(offers(np.random.default_rng(0), RATES), method=BatchTD(), mask=lambda state: [1, 0])
    assert solution.policy.probabilities[:, 0] == pytest.approx(1)
    assert solution.value.low < RATES[:, 0].mean() < solution.value.high


def test_a_plot_marks_no_action_where_the_policy_draws_one():
    solution = vhat.optimize(vhat.sample("cliff-walking", steps=3, seed=0), method=BatchTD(), gamma=0.9)
    solution = replace(
        solution, policy=replace(solution.policy, probabilities=0.25 + 0 * solution.policy.probabilities)
    )
    assert not set("↑↓←→") & set("".join(each.get_text() for each in vhat.plot(solution).axes[0].texts))


def test_a_mask_that_leaves_no_way_out_is_noted():
    log = vhat.read([[("A", "stay", 1), ("A", "leave", 0)]] * 3)
    mask = [[action == "stay" for action in log.actions]]
    assert "No episode showed a way" in str(vhat.optimize(log, method=BatchTD(), mask=mask))


def test_a_policy_is_refused_on_a_stream_of_its_own_log(tmp_path, monkeypatch):
    log = vhat.sample("blackjack", "uniform", episodes=3000, seed=0)
    log.write(tmp_path / "log.parquet")
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 100)
    with pytest.raises(InputError, match="held-out"):
        as_policy(vhat.optimize(log, method=BatchTD()), vhat.read(tmp_path / "log.parquet").stream())


def test_long_episodes_bound_the_value_if_the_states_are_markov():
    model = random_mdp(np.random.default_rng(0), SHAPES["uniform behaviour"])
    log = vhat.sample(model, episodes=2000, seed=0)
    solution = vhat.optimize(log, method=BatchTD())
    truth, value = vhat.evaluate(model, solution, method=DP()).start.value, solution.value
    assert truth - 3 < value.low < truth < value.high < truth + 3

    unknown = vhat.optimize(replace(log, are_markov=False), method=BatchTD())
    assert unknown.value.high == math.inf
    assert f"the policy earns {value.low:.4g} to {value.high:.4g}" in " ".join(str(unknown).split())
