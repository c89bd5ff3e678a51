"""Answers about another policy hold whatever the states hide, or say why there is none."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import vhat
from benchmarks import other_policy_trials as trials
from benchmarks.calibration import tried
from tests.truth import random_model
from vhat import DP, Auto, BatchTD, DoublyRobust, ImportanceSampling, InputError
from vhat.inference.off_policy import per_decision
from vhat.logs.large import pieces, streaming

WEIGHING = [Auto(), DoublyRobust(), ImportanceSampling(), ImportanceSampling(per_decision=True)]


@pytest.mark.parametrize("trial", trials.WIDEST, ids=lambda trial: trial.__name__)
def test_the_default_interval_holds_on_logs_like_peoples_own(trial):
    covers, width, _ = tried(trial, repeats=40)
    assert covers >= 0.85
    assert width <= trials.WIDEST[trial]


def test_a_thin_log_makes_up_no_traps():
    assert abs(tried(trials.a_thin_log_of_a_large_problem, repeats=20)[2]) < 0.03


def test_a_loop_that_was_seen_often_is_believed():
    rows = {"episode": np.arange(100).repeat(2), "state": ["wall"] * 200, "action": ["push", "leave"] * 100}
    log = vhat.read(rows | {"reward": [0, 1] * 100})
    assert vhat.evaluate(log, {"wall": "push"}, method=BatchTD(), gamma=0.9)["wall"] == 0


def test_the_markov_interval_stands_beside_the_one_that_needs_no_assumption():
    estimate = vhat.evaluate(*trials.messages(np.random.default_rng(0), 5, users=20_000))
    markov = sum(1 - 0.15 * day / 2 for day in range(5))  # The model sees each day's average fatigue.
    assert estimate.if_markov.low < markov < estimate.if_markov.high
    assert estimate.start.low < trials.earned(5) < estimate.start.high < markov
    assert "contradict the Markov assumption" in estimate.verdict


def test_fewer_usable_weights_never_give_a_narrower_interval():
    found = [vhat.evaluate(*trials.messages(np.random.default_rng(0), days)).start for days in (3, 5, 7, 10, 14)]
    widths = [each.high - each.low for each in found]
    assert widths == sorted(widths)


@pytest.mark.parametrize("outcomes", [(0, 1), (-1, 1), (1, 2, 3, 4, 5), (0, 250.5, 990)])
def test_an_outcome_bounds_the_interval(outcomes):
    rng = np.random.default_rng(0)
    rows = {
        "episode": np.arange(300).repeat(20),
        "state": np.tile(np.arange(20), 300),
        "action": rng.integers(2, size=6000),
    }
    log = vhat.read(rows | {"result": rng.choice(outcomes, 300).repeat(20)}, outcome="result")
    start = vhat.evaluate(log, dict.fromkeys(range(20), 1)).start
    assert (start.low, start.high) == (min(outcomes), max(outcomes))


@pytest.mark.parametrize("method", WEIGHING, ids=str)
@pytest.mark.parametrize("longest", [3, 700])
@pytest.mark.parametrize("is_logged", [False, True])
def test_an_arm_on_every_row_is_an_error_that_points_to_by(method, longest, is_logged):
    rng = np.random.default_rng(0)
    episode = np.arange(200).repeat(rng.integers(1, longest + 1, 200))
    rows = {
        "episode": episode,
        "state": 0 * episode,
        "arm": rng.choice(["A", "B"], 200)[episode],
        "reward": 1 + 0 * episode,
    }
    log = vhat.read(rows | ({"propensity": np.full(len(episode), 0.5)} if is_logged else {}), action="arm")
    with pytest.raises(InputError, match=r"cannot be right.*by='arm'"):
        vhat.evaluate(log, {0: "B"}, method=method)


def test_drift_in_a_log_with_no_dates_is_asked_about():
    rows = trials.rollout(np.random.default_rng(0), lambda time: 0.1 + 0.8 * time)
    del rows["date"]
    with pytest.raises(InputError, match=r"behaviour changes.*propensity"):
        vhat.evaluate(vhat.read(rows, terminated="true"), dict.fromkeys(range(4), "B"))


def test_a_steady_behaviour_is_seldom_taken_for_drift():
    logs = (trials.rollout(np.random.default_rng(seed), lambda time: 0.3, 2000) for seed in range(60))
    assert not any("stretches" in " ".join(trials.gain_of_the_new_arm(rows).policy.notes) for rows in logs)


def test_drift_in_opposite_directions_in_two_states_is_found():
    rng = np.random.default_rng(0)
    rows = trials.rollout(rng, lambda time: 0.5, 40_000)
    is_late = rows["date"] > np.datetime64("2026-02-20")
    rows["action"] = np.where(rng.random(40_000) < np.where(is_late == (rows["state"] < 2), 0.9, 0.1), "B", "A")
    rows["reward"] = rng.normal(1.0 * (is_late == (rows["state"] < 2)))
    found = trials.gain_of_the_new_arm(rows)
    assert -0.1 < found.low < 0 < found.high < 0.1


def soft(target, share):
    return share * target + (1 - share) / 2


@pytest.mark.parametrize("method", [*WEIGHING, BatchTD(), vhat.TD()], ids=str)
def test_a_large_log_streams_and_gives_what_it_would_in_memory(method, tmp_path, monkeypatch):
    model, target = random_model(1)
    rows = vhat.sample(model, episodes=6000, max_steps=12, seed=0).table()
    rows.write_parquet(tmp_path / "log.parquet")
    whole = vhat.evaluate(rows, soft(target, 0.5), method=method, gamma=0.9)
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 5000)
    log = vhat.read(tmp_path / "log.parquet")
    monkeypatch.setattr(type(log), "load", None)
    with ThreadPoolExecutor(2) as executor:
        found = vhat.evaluate(
            log, soft(target, 0.5), method=method, gamma=0.9, executor=executor if method.is_batch else None
        )
    for name in ("values", "low", "high"):
        assert getattr(found, name) == pytest.approx(getattr(whole, name), nan_ok=True, rel=1e-6)
    assert found.support.effective_sample_size == pytest.approx(whole.support.effective_sample_size)


def test_cells_in_several_blocks_give_the_same(monkeypatch):
    model, target = random_model(1)
    log = vhat.sample(model, episodes=500, seed=0)
    whole = vhat.evaluate(log, target, method=DoublyRobust(), gamma=0.9, of="actions")
    monkeypatch.setattr(per_decision, "_MOST_LAGS", 40)
    found = vhat.evaluate(log, target, method=DoublyRobust(), gamma=0.9, of="actions")
    assert np.array([found.values, found.high]) == pytest.approx(np.array([whole.values, whole.high]), nan_ok=True)
    assert found.start.high == pytest.approx(whole.start.high)


@pytest.mark.parametrize("are_markov", [False, True])
def test_rank_gives_each_policys_own_estimate_from_the_best_down(are_markov):
    model, target = random_model(2)
    policies = {share: soft(target, share) for share in (0.2, -0.6, 0.9)}
    log = replace(vhat.sample(model, episodes=20_000, seed=0), are_markov=are_markov)
    exact = {name: vhat.evaluate(model, each, method=DP(), gamma=0.8).start.value for name, each in policies.items()}
    ranking = vhat.rank(log, policies, gamma=0.8)
    table = ranking.table()
    assert table.columns == ["policy", "value", "low", "high", "may_be_best"]
    assert table["policy"].to_list() == sorted(exact, key=exact.get, reverse=True)
    assert table["may_be_best"].to_list() == [True, False, False]
    for name, each in policies.items():
        own, alone = ranking[name], vhat.evaluate(log, each, gamma=0.8).start
        assert own.value == pytest.approx(alone.value)
        assert own.high - own.low == pytest.approx(alone.high - alone.low, rel=0.2 if are_markov else 1e-9)


def test_rank_covers_where_the_states_are_known_to_be_markov():
    model, target = random_model(3)
    exact = vhat.evaluate(model, target, method=DP(), gamma=0.8).start.value
    found = [vhat.rank(vhat.sample(model, episodes=3000, seed=seed), {0: target}, gamma=0.8)[0] for seed in range(100)]
    assert np.mean([each.low <= exact <= each.high for each in found]) >= 0.9
    assert np.median([each.high - each.low for each in found]) < 1.3 * 3.92 * np.std([each.value for each in found])


def test_rank_allows_for_the_number_of_candidates():
    def kept(seed):
        rng = np.random.default_rng(seed)
        rows = {"state": np.zeros(4000, int), "action": rng.integers(20, size=4000), "reward": rng.normal(size=4000)}
        return 0 in vhat.rank(vhat.read(rows, terminated="true"), {arm: {0: arm} for arm in range(20)}).may_be_best

    assert np.mean([kept(seed) for seed in range(60)]) >= 0.93


def test_rank_takes_the_logs_own_policy():
    log = vhat.sample("random-walk", episodes=3000, seed=0)
    ranking = vhat.rank(log, {"old": None, "new": {state: {"left": 0.3, "right": 0.7} for state in "ABCDE"}})
    assert (ranking.may_be_best, ranking["old"].value) == (["new"], pytest.approx(log.rewards.sum() / 3000))
    assert "better than each of the others" in ranking.page().lead[0]
    with pytest.raises(InputError, match="by name"):
        vhat.rank(log, [None])


def test_rank_in_the_shell(tmp_path, capsys):
    from vhat.cli.app import app

    vhat.sample("random-walk", episodes=3000, seed=0).write(tmp_path / "log.csv")
    vhat.tabulate(lambda state: "right", "random-walk").write(tmp_path / "right.csv")
    files = [str(tmp_path / name) for name in ("log.csv", "right.csv", "out.csv", "page.html")]
    app(
        ["rank", files[0], "--policy", files[1], "--policy", "old=logged", "--out", files[2], "--report", files[3]],
        standalone_mode=False,
    )
    assert pl.read_csv(files[2]).select("policy", "may_be_best").rows() == [("right", True), ("old", False)]
