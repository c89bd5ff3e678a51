import numpy as np
import polars as pl
import pytest

import vhat
from vhat.inference.follow_up import distribution


def survival(times, ended, cluster=None, **columns):
    rows = {"time": times, "over": ended, **columns}
    return vhat.read(rows, duration="time", terminated="over", elapsed="days", cluster=cluster)


def walks(rng, episodes=200, length=6):
    steps = episodes * length
    return {
        "episode": np.arange(steps) // length,
        "state": rng.integers(3, size=steps),
        "reward": rng.normal(size=steps),
    }


@pytest.mark.parametrize(("gamma", "horizon"), [(1, None), (0.8, None), (1, 3), (0.5, 2)])
def test_with_no_cut_they_are_sample_quantiles_between_order_statistics(gamma, horizon):
    rows = walks(np.random.default_rng(0))
    found = vhat.evaluate(vhat.read(rows), gamma=gamma, horizon=horizon, quantiles=[0.5, 0.9])
    lags = np.arange(6)[:, None] - np.arange(6)
    returns = rows["reward"].reshape(-1, 6) @ (gamma ** lags.clip(0) * (lags >= 0) * (lags < (horizon or 6)))
    ranked, median = np.sort(returns[:, 0]), found.quantiles[0.5]
    assert [median.value, median.low, median.high] == pytest.approx(ranked[[99, 85, 114]])
    by_state = [np.quantile(returns.ravel()[rows["state"] == s], 0.9, method="inverted_cdf") for s in found.states]
    assert found.table()["p90"].to_list() == pytest.approx(by_state)


def test_times_with_open_episodes_give_kaplan_meier_and_nan_beyond_it():
    # The share still running is 5/6, then 5/8 at day 3, and 5/12 from day 4 on.
    log = survival([1.0, 2, 3, 4, 5, 6], [True, False, True, True, False, False])
    found = vhat.evaluate(log, quantiles=[0.3, 0.5, 0.6])
    assert [found.quantiles[0.3].value, found.quantiles[0.5].value] == [3, 4]
    hidden = found.quantiles[0.6]
    assert np.isnan(hidden.value)
    assert (hidden.low, hidden.high) == (pytest.approx(1, abs=2), np.inf)
    assert any("hide" in note for note in found.notes)
    assert vhat.evaluate(log, horizon="5 days", quantiles=0.6).quantiles[0.6].value == 5


def test_costs_of_open_episodes_are_not_taken_for_censored_times():
    rng = np.random.default_rng(1)
    time, cut, rate = rng.uniform(0, 10, 20_000), rng.uniform(0, 15, 20_000), rng.choice([1, 10], 20_000)
    rows = {"time": np.minimum(time, cut), "over": time < cut, "cost": rate}
    log = vhat.read(rows, duration="time", terminated="over", rate="cost", time_unit="days")
    assert vhat.evaluate(log, quantiles=0.75).quantiles[0.75].value == pytest.approx(50, abs=2)


@pytest.mark.parametrize("size", [1, 10])
def test_intervals_cover_with_cuts_and_clusters(size):
    rng, held = np.random.default_rng(2), 0
    for _ in range(100):
        users = np.arange(300) // size
        time, cut = np.exp(rng.normal(size=300)[users] + 0.5 * rng.normal(size=300)), rng.uniform(0, 5, 300)
        log = survival(np.minimum(time, cut), time < cut, "user", user=users)
        found = vhat.evaluate(log, quantiles=0.5).quantiles[0.5]
        held += found.low <= 1 <= found.high
    assert held >= 90


def test_a_simulators_quantiles_follow_the_geometric_law():
    model = vhat.Model.from_outcomes({"on": {"go": [(0.9, "on", 1), (0.1, None, 1, True)]}}, start="on")
    found = vhat.evaluate(model, episodes=40_000, seed=0, quantiles=[0.5, 0.8], max_steps=30)
    assert [each.value for each in found.quantiles.values()] == [7, 16]
    forever = vhat.Model.from_outcomes({"on": {"go": [(1, "on", 1)]}}, start="on")
    found = vhat.evaluate(forever, gamma=0.9, episodes=50, max_steps=120, seed=0, quantiles=0.5)
    assert found.quantiles[0.5].value == pytest.approx(10, rel=1e-4)


def test_too_many_distinct_returns_are_joined_with_little_loss(monkeypatch):
    log = vhat.read(walks(np.random.default_rng(3), 5000))
    exact = vhat.evaluate(log, quantiles=0.9).table()["p90"].to_numpy()
    monkeypatch.setattr(distribution, "_MOST_KEPT", 10_000)
    assert vhat.evaluate(log, quantiles=0.9).table()["p90"].to_numpy() == pytest.approx(exact, rel=0.01)


def test_each_group_has_its_own_even_beside_one_that_has_only_open_episodes():
    log = survival([1.0, 2, 3, 7, 8, 9, 4], [True] * 6 + [False], arm=list("aaabbbc"))
    found = vhat.evaluate(log, by="arm", quantiles=0.5)
    assert found.table()["p50"].to_list() == pytest.approx([2, 8, np.nan], nan_ok=True)
    assert "p50 8" in repr(found)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"quantiles": [50]}, "quantile"),
        ({"quantiles": "median"}, "quantile"),
        ({"quantiles": 0.5, "method": vhat.DP()}, "means"),
        ({"quantiles": 0.5, "average": True}, "never ends"),
        ({"quantiles": 0.5, "of": "endings"}, "chance"),
        ({"quantiles": 0.5, "behavior": "uniform"}, "own returns"),
    ],
)
def test_they_are_refused_where_they_have_no_meaning(settings, reason):
    with pytest.raises(vhat.InputError, match=reason):
        vhat.evaluate("random-walk", **settings)


def test_survival_after_mgus_agrees_with_r(shared):
    log = vhat.read(pl.read_csv(shared / "survival/mgus2.csv"), elapsed="months", duration="futime", terminated="death")
    found = vhat.evaluate(log, quantiles=[0.5, 0.75])
    assert [each.value for each in found.quantiles.values()] == pytest.approx([98, 189], abs=1.5)
    assert found.measured.value == pytest.approx(132.57, abs=0.05)
