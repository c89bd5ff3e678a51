"""Intervals hold where episodes come in clusters, and where days are alike."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

import vhat
from benchmarks import dependence_trials as trials
from benchmarks.dependence_trials import ALWAYS_OFFER, FIRST_DAY, chain, lone_steps, offers
from vhat.data import episodes, shards
from vhat.inference.off_policy.pair_counts import folds_of
from vhat.logs.large import pieces, streaming

QUESTIONS = {
    "first visits": {"method": vhat.MC()},
    "paths": {"method": vhat.MC(visit="path")},
    "burn-in": {"method": vhat.MC(burn_in=70)},
    "batch TD": {"method": vhat.BatchTD()},
    "horizon": {"method": vhat.MC(), "horizon": 2},
    "TD within a horizon": {"method": vhat.BatchTD(), "horizon": 2},
    "features": {"method": vhat.MC(), "features": np.vander(np.arange(3.0), 2)},
    "features within a horizon": {"method": vhat.MC(), "features": np.vander(np.arange(3.0), 2), "horizon": 2},
    "importance sampling": {"method": vhat.ImportanceSampling(), "policy": np.tile([0.4, 0.6], (3, 1))},
    "per decision": {"method": vhat.ImportanceSampling(per_decision=True), "policy": np.tile([0.4, 0.6], (3, 1))},
    "fitted Q": {"method": vhat.BatchTD(), "policy": np.tile([0.4, 0.6], (3, 1))},
}


def width(interval):
    return interval.high - interval.low


def says(estimate, words):
    return any(words in note for note in estimate.notes)


def wandering(kind):
    """Episodes that revisit three states, alone and with the 30 clusters or days that shift their rewards."""
    rng = np.random.default_rng(0)
    group, episode = rng.integers(30, size=900), np.arange(900).repeat(4)
    rows = {"episode": episode, "state": rng.integers(3, size=3600), "action": rng.integers(2, size=3600)}
    log = vhat.read(rows | {"reward": rng.normal(size=30)[group][episode] + rng.normal(size=3600)})
    return log, replace(log, **{kind: group if kind == "clusters" else FIRST_DAY + group})


@pytest.mark.parametrize("trial", trials.DEPENDENT, ids=lambda trial: trial.__name__)
def test_intervals_cover_the_truth(trial):
    runs = [trial(np.random.default_rng(seed)) for seed in range(60)]
    assert np.mean([found.low <= truth <= found.high for truth, found in runs]) >= 0.86
    assert np.isfinite(np.median([width(found) for _, found in runs]))


def test_equal_clusters_give_students_interval_of_their_means():
    rng = np.random.default_rng(0)
    rewards = rng.normal(size=(5, 1)) + rng.normal(size=(5, 4000))
    estimate = vhat.evaluate(lone_steps(rewards.T.ravel(), clusters=np.tile(np.arange(5), 4000)))
    margin = stats.t.ppf(0.975, 4) * stats.sem(rewards.mean(axis=1))
    assert margin <= width(estimate.start) / 2 <= 2.5 * margin
    assert says(estimate, "5 clusters")


@pytest.mark.parametrize("kind", ["clusters", "start_days"])
@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
def test_dependence_widens_the_intervals_and_leaves_the_values(question, kind):
    alone, together = (vhat.evaluate(log, **question) for log in wandering(kind))
    np.testing.assert_allclose(together.values, alone.values, atol=1e-7)
    assert width(together.start) > 2 * width(alone.start)
    assert (width(together) > 2 * width(alone)).all()


@pytest.mark.parametrize("kind", ["clusters", "start_days"])
@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
def test_chunks_and_shards_do_not_change_the_intervals(question, kind, monkeypatch):
    log = wandering(kind)[1]
    whole = vhat.evaluate(log, **question)
    monkeypatch.setattr(episodes, "CHUNK_STEPS", 100)
    monkeypatch.setattr(shards, "CHUNK_STEPS", 100)
    with ThreadPoolExecutor(2) as executor:
        for parted in (vhat.evaluate(log, **question), vhat.evaluate(log, **question, executor=executor)):
            np.testing.assert_allclose(width(parted), width(whole), rtol=1e-2)
            assert width(parted.start) == pytest.approx(width(whole.start), rel=1e-2)


def test_stepwise_methods_keep_the_order_of_the_log():
    alone, together = (vhat.evaluate(log, method=vhat.TD()) for log in wandering("clusters"))
    np.testing.assert_array_equal(together.values, alone.values)


@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
def test_one_cluster_gives_an_unbounded_interval(question):
    estimate = vhat.evaluate(replace(wandering("clusters")[0], clusters=np.zeros(900)), **question)
    assert (estimate.start.low, estimate.start.high) == (-np.inf, np.inf)
    assert says(estimate, "1 cluster")


def test_clusters_that_do_not_matter_never_narrow_the_interval():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        log = lone_steps(rng.normal(size=300))
        together = vhat.evaluate(replace(log, clusters=rng.integers(8, size=300)))
        assert width(together.start) >= 0.99 * width(vhat.evaluate(log).start)


def test_a_cluster_lies_in_one_fold():
    log = wandering("clusters")[1]
    assert len(set(zip(log.clusters, folds_of(log)[log.offsets[:-1]], strict=True))) == 30


def test_the_markov_test_does_not_take_a_few_clusters_for_many_episodes():
    def rejects(seed):
        rng = np.random.default_rng(seed)
        user, first = rng.integers(20, size=1000), np.arange(1000) % 2
        # Each user's rewards in state 2 depend on the way there, but on average over users they do not.
        rewards = np.column_stack([np.zeros(1000), rng.normal(size=(20, 2))[user, first]]).ravel()
        states = np.column_stack([first, np.full(1000, 2)]).ravel()
        log = vhat.read({"episode": np.arange(1000).repeat(2), "state": states, "reward": rewards})
        return [vhat.evaluate(each).markov.p_value < 0.05 for each in (log, replace(log, clusters=user))]

    alone, together = np.mean([rejects(seed) for seed in range(40)], axis=0)
    assert alone > 0.5
    assert together <= 0.15


def test_days_that_do_not_matter_rarely_raise_an_alarm_and_then_cost_little():
    ratios = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        log = chain(rng.normal(size=(500, 3)))
        dated = vhat.evaluate(replace(log, start_days=FIRST_DAY + rng.uniform(0, 90, 500)))
        ratios.append(width(dated.start) / width(vhat.evaluate(log).start))
        assert ratios[-1] == pytest.approx(1) or says(dated, "consecutive days")
    assert np.mean(np.array(ratios) > 1.001) <= 0.1
    assert max(ratios) < 1.9


def test_the_order_of_the_file_does_not_make_the_periods():
    rng = np.random.default_rng(1)
    log = lone_steps(np.sort(rng.normal(size=2000)), start_days=FIRST_DAY + rng.integers(60, size=2000))
    assert not says(vhat.evaluate(log), "consecutive days")


def test_a_log_of_a_few_days_is_not_tested():
    day = np.arange(1000) % 3
    assert not says(vhat.evaluate(lone_steps(day, start_days=FIRST_DAY + day)), "consecutive days")


def test_days_that_are_good_for_both_policies_cancel_in_a_difference():
    rng = np.random.default_rng(0)
    day = rng.integers(45, size=4000)
    log = offers(rng, np.ones(4000), start_days=FIRST_DAY + day)
    log = replace(log, rewards=log.rewards + rng.normal(size=45)[day].repeat(2))
    found = vhat.difference(log, ALWAYS_OFFER)
    assert found.low < 1 < found.high
    assert width(found) < width(vhat.evaluate(log).start) / 2


@pytest.mark.parametrize("by", [None, "half"])
@pytest.mark.parametrize(
    ("shared", "count", "words"), [("id", 60, "clusters"), ("id", 10, "clusters"), ("day", 60, "consecutive days")]
)
def test_a_streamed_log_has_the_intervals_of_a_loaded_one(shared, count, words, by, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    group = np.sort(rng.integers(count, size=1500)) if shared == "id" else rng.integers(60, size=1500)
    rows = {"state": rng.integers(2, size=1500), "reward": rng.normal(size=60)[group] + rng.normal(size=1500)}
    rows |= {"episode": group if shared == "id" else np.arange(1500), "half": np.arange(1500) % 2}
    rows |= {"day": np.datetime64("2026-03-01") + group, "terminated": np.ones(1500, bool)}
    pl.DataFrame(rows).write_parquet(path := tmp_path / "log.parquet", row_group_size=100)

    def estimate():
        found = vhat.evaluate(vhat.read(path, order="day" if shared == "day" else "file"), by=by)
        return found[1] if by else found

    loaded = estimate()
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 300)
    monkeypatch.setattr(streaming.StreamedLog, "load", lambda _: pytest.fail("The whole log was loaded."))
    streamed = estimate()
    np.testing.assert_allclose([streamed.low, streamed.high], [loaded.low, loaded.high])
    np.testing.assert_allclose(streamed.curve.to_numpy(), loaded.curve.to_numpy())
    assert says(loaded, words)
    assert {note for note in loaded.notes if words in note} <= set(streamed.notes)


def test_open_episodes_are_not_mistaken_for_a_change_over_time():
    def alarms(seed):
        rng = np.random.default_rng(seed)
        opened, lasts = rng.uniform(0, 60, 600), rng.lognormal(2, 1, 600)
        days, is_seen = np.append(opened, opened + lasts), np.append(opened, opened + lasts) < 60
        rows = {"episode": np.tile(np.arange(600), 2), "state": np.repeat(["open", "closed"], 600)}
        rows["at"] = np.datetime64("2026-03-01", "ms") + (days * 86_400_000).astype("timedelta64[ms]")
        rows = {name: column[is_seen] for name, column in rows.items()}
        return says(vhat.evaluate(vhat.read(rows, order="at", elapsed="days", terminal="closed")), "consecutive days")

    assert np.mean([alarms(seed) for seed in range(40)]) <= 0.15


def special(kind, seed=0):
    """Episodes of 30 steps, whose rewards have a mean of 0 but for a heavy tail."""
    rng = np.random.default_rng(seed)
    rewards, group = rng.normal(size=(600, 30)), rng.integers(30, size=600)
    if kind == "tail":
        return chain(rng.lognormal(0, 2.5, (600, 1)) * np.ones(30))
    known = {"clusters": group} if kind == "clusters" else {"start_days": FIRST_DAY + group}
    return chain(rewards + rng.normal(size=30)[group, None], **known)


@pytest.mark.parametrize("method", [vhat.Auto(), vhat.TD()], ids=str)
@pytest.mark.parametrize("kind", ["clusters", "days", "tail"])
def test_a_curve_has_the_intervals_of_values_within_a_horizon(kind, method):
    log = special(kind)
    curve = vhat.evaluate(log, method=method).curve
    for time, value, low, high, _ in (curve.row(k) for k in (3, len(curve) // 2, -1)):
        expected = vhat.evaluate(log, horizon=int(time)).start
        assert value == pytest.approx(expected.value)
        assert [value - low, high - value] == pytest.approx([value - expected.low, expected.high - value], rel=0.15)


def test_a_curve_leaves_room_for_an_outcome_that_has_not_come_yet():
    rewards = np.zeros((200, 30))
    rewards[::4, -1] = 1
    early = vhat.evaluate(chain(rewards)).curve.row(5, named=True)
    assert early["low"] == early["value"] == 0
    assert 2 / 200 < early["high"] < 5 / 200


@pytest.mark.parametrize("kind", ["clusters", "days"])
def test_a_learner_has_the_interval_of_the_whole_log(kind):
    log, learner = special(kind), vhat.Learner()
    for first in range(0, len(log), 150):
        learner.update(log[first : first + 150])
        found = learner.estimate()
    expected = vhat.evaluate(log)
    assert [found.start.low, found.start.high] == pytest.approx([expected.start.low, expected.start.high])
    assert not says(found, "read apart")


def test_a_learner_counts_the_clusters_of_other_logs_and_lone_episodes_apart():
    learner = vhat.Learner()
    learner.update(0, 1.0, terminated=True)
    learner.update(special("clusters"))
    learner.update(special("clusters", seed=1))
    learner.update(0, 1.0, terminated=True)
    assert says(learner.estimate(), "62 clusters")
    assert says(learner.estimate(), "read apart")


@pytest.mark.parametrize(("stores", "spread"), [(4, 1.0), (10, 0.2), (16, 0.2)])
def test_intervals_hold_for_a_few_stores_that_are_only_ids(stores, spread):
    def covers(seed):
        rng, store = np.random.default_rng(seed), np.arange(stores).repeat(100)
        rewards = rng.normal(0, spread, stores)[store] + rng.normal(size=len(store))
        start = vhat.evaluate(vhat.read({"episode": store, "reward": rewards}, terminated="true")).start
        return start.low <= 0 <= start.high

    assert np.mean([covers(seed) for seed in range(60)]) >= 0.88
