"""Open episodes and clock time, against hand-worked values, closed forms and a plain Kaplan–Meier estimator."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor

import vhat
from vhat import MC, Auto, BatchTD, InputError
from vhat.logs.large import pieces, streaming

EVERY = MC(visit="every")


def customers(lifetimes, seen, pay=1.0):
    """A row for each month."""
    lengths = np.minimum(lifetimes, seen)
    episode = np.arange(len(lengths)).repeat(lengths)
    is_last = np.append(np.diff(episode), 1) > 0
    ended = is_last & (lifetimes <= seen)[episode]
    return vhat.read({"episode": episode, "state": 0 * episode, "reward": pay + 0 * episode, "terminated": ended})


def random_rows(rng, count, export=12):
    """Episodes on whole days, with a lump and a rate on each row, and an outcome at the end."""
    rows = []
    for episode in range(count):
        day = int(rng.integers(export))
        while day <= export:
            state = "Z" if rows and rows[-1][0] == episode and rng.random() < 0.3 else str(rng.choice(["a", "b"]))
            paid = 0 if state == "Z" else int(rng.integers(-1, 4))
            rows.append((episode, state, day, paid, int(rng.integers(3)), int(rng.integers(9))))
            day = export + 1 if state == "Z" else day + int(rng.integers(1, 4))
    return pl.DataFrame(rows, schema=["episode", "state", "day", "reward", "cost", "fee"], orient="row")


def read_random(rows, export=12):
    return vhat.read(rows, order="day", time_unit="days", rate="cost", outcome="fee", terminal="Z", as_of=export)


def plain_kaplan_meier(rows, state, horizon, rate, export=12):
    """Day by day, from each visit to a state, or from the start."""
    visits = []
    for (_,), own in rows.group_by("episode"):
        own = own.rows(named=True)
        end = own[-1]["day"] if own[-1]["state"] == "Z" else None
        for i, first in enumerate(own):
            if first["state"] == state or (state is None and not i):
                earned, stop = np.zeros(horizon + 1), export if end is None else end
                for row, later in zip(own[i:], [each["day"] for each in own[i + 1 :]] + [stop], strict=True):
                    lag = row["day"] - first["day"]
                    if lag < horizon:
                        earned[lag] += (row["fee"] if row["state"] == "Z" else row["reward"]) * math.exp(-rate * lag)
                    for day in range(lag, min(later - first["day"], horizon)):
                        share = (math.exp(-rate * day) - math.exp(-rate * (day + 1))) / rate if rate else 1
                        earned[day + 1] += row["cost"] * share
                visits.append((stop - first["day"], end is not None, earned))
    total, survival = 0, 1
    for lag in range(horizon + 1):
        followed = [visit for visit in visits if visit[0] >= lag]
        total += survival * np.mean([earned[lag] for _, _, earned in followed])
        survival *= 1 - np.mean([ended and length == lag for length, ended, _ in followed])
    return total


@pytest.mark.parametrize("discount", [None, "20%/day"])
@pytest.mark.parametrize("seed", range(4))
def test_monte_carlo_is_the_kaplan_meier_estimator_with_rewards(seed, discount):
    rows = random_rows(np.random.default_rng(seed), 150)
    found = vhat.evaluate(read_random(rows), method=EVERY, horizon="6 days", discount=discount)
    expected = [plain_kaplan_meier(rows, state, 6, math.log(1.2) if discount else 0) for state in ("a", "b", None)]
    assert [found["a"], found["b"], found.start.value] == pytest.approx(expected)
    assert found.curve["value"][-1] == pytest.approx(found.start.value)


def test_the_interval_has_greenwoods_variance():
    rng = np.random.default_rng(0)
    lives, seen = rng.weibull(1.5, 3000) * 10, rng.uniform(0, 30, 3000)
    log = vhat.read({"t": np.minimum(lives, seen), "terminated": lives <= seen}, duration="t", elapsed="days")
    found = vhat.evaluate(log, method=MC(), horizon="15 days").start

    order = np.argsort(np.minimum(lives, seen))
    times, ended, at_risk = np.minimum(lives, seen)[order], (lives <= seen)[order], np.arange(3000, 0, -1)
    areas = np.diff(np.minimum(times, 15), prepend=0) * np.append(1, np.cumprod(1 - ended / at_risk)[:-1])
    variance = (ended * (areas.sum() - areas.cumsum()) ** 2 / (at_risk * np.maximum(at_risk - 1, 1))).sum()
    assert found.value == pytest.approx(areas.sum(), rel=1e-4)
    assert found.high - found.low == pytest.approx(3.92 * math.sqrt(variance), rel=0.02)


def test_without_cuts_a_horizon_in_time_is_the_same_in_steps_that_each_last_a_day():
    log = vhat.sample("FrozenLake-v1", episodes=300, seed=0)
    rows = log.table().filter(pl.col("terminated").any().over("episode")).drop("next_state")
    rows = rows.with_columns(days=1, reward=pl.col("state") / 7)
    in_steps, in_days = vhat.read(rows), vhat.read(rows, duration="days", time_unit="days")
    for method, of in [(MC(), "states"), (EVERY, "actions"), (BatchTD(), "states"), (BatchTD(), "actions")]:
        expected = vhat.evaluate(in_steps, method=method, of=of, horizon=6, gamma=1 / 1.1)
        found = vhat.evaluate(in_days, method=method, of=of, horizon="6 days", discount="10%/day")
        tolerance = 1e-9 if isinstance(method, MC) else 1e-6
        assert found.values == pytest.approx(expected.values, abs=tolerance, nan_ok=True), (method, of)
        assert found.start.high == pytest.approx(expected.start.high, rel=0.01)


def memoryless_rows(count, seed=0):
    """A lasts 2 days on average and leads to B, which lasts 4. Entering B pays 3."""
    rng = np.random.default_rng(seed)
    days = np.column_stack([rng.uniform(0, 20, count), rng.exponential(2, count), rng.exponential(4, count)]).cumsum(1)
    rows = {"episode": np.arange(count).repeat(3), "state": ["A", "B", "Z"] * count, "day": days.ravel()}
    return pl.DataFrame(rows | {"reward": [0.0, 3, 0] * count}).filter(pl.col("day") <= 20)


def read_memoryless(rows):
    return vhat.read(rows, order="day", elapsed="days", reward="reward", terminal="Z", as_of=20)


ONE_HOT, BLURRED = np.eye(3), np.array([[1, 0], [0, 1], [0, 0]])
FITS = [
    {"method": Auto()},
    {"method": MC()},
    {"method": BatchTD()},
    {"method": MC(alpha=vhat.Decay())},
    {"features": ONE_HOT},
    {"features": lambda state: [1.0, state == "B"], "method": BatchTD()},
    {"features": ONE_HOT, "method": vhat.Fitted(DecisionTreeRegressor())},
]


@pytest.mark.parametrize("settings", [*FITS, {"method": vhat.TD(vhat.Decay(power=0.7))}, {"method": BatchTD(0.5)}])
def test_every_method_discounts_by_the_clock(settings):
    rate = math.log(1.1)
    of_b = 3 + 1 / (1 / 4 + rate)
    found = vhat.evaluate(read_memoryless(memoryless_rows(20_000)), discount="10%/day", **settings)
    assert (found["A"], found["B"]) == pytest.approx(((1 + of_b / 2) / (1 / 2 + rate), of_b), abs=0.12)


@pytest.mark.parametrize("settings", FITS)
def test_every_batch_method_takes_a_horizon_in_time(settings):
    in_a, in_b = 2 * (1 - math.exp(-5 / 2)), 4 * (1 - math.exp(-5 / 4))
    of_a = 2 * in_b - in_a + 3 * (1 - math.exp(-5 / 2))
    found = vhat.evaluate(read_memoryless(memoryless_rows(20_000)), horizon="5 days", **settings)
    assert (found["A"], found["B"], found.start.value) == pytest.approx((of_a, 3 + in_b, of_a), abs=0.05)


@pytest.mark.parametrize("method", [Auto(), BatchTD()], ids=str)
@pytest.mark.parametrize("question", [{}, {"horizon": "5 days", "discount": "1%/day"}], ids=str)
def test_streams_executors_and_groups_give_the_same_answer(method, question, tmp_path, monkeypatch):
    rows = memoryless_rows(6000).with_columns(site=1)
    expected = vhat.evaluate(read_memoryless(rows), method=method, **question)
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 4000)
    rows.write_parquet(tmp_path / "log.parquet")
    large = read_memoryless(tmp_path / "log.parquet")
    with ThreadPoolExecutor(2) as executor:
        shared = vhat.evaluate(large, method=method, **question, executor=executor)
    for found in (shared, vhat.evaluate(large, method=method, **question, by="site")[1]):
        assert (found.values, found.high) == (pytest.approx(expected.values), pytest.approx(expected.high, rel=1e-4))
        assert found.curve.to_numpy() == pytest.approx(expected.curve.to_numpy())


def test_long_episodes_agree_with_the_closed_form_although_lags_share_bins():
    rng = np.random.default_rng(0)
    lives, seen = rng.geometric(1 / 300, 1500), rng.integers(1, 900, 1500)
    log = customers(lives, seen, pay=rng.normal(2, 1, np.minimum(lives, seen).sum()))
    found = vhat.evaluate(log, method=EVERY, horizon=400)
    assert found.low[0] < 600 * (1 - (1 - 1 / 300) ** 400) < found.high[0] < found.low[0] + 45


def test_the_summary_leads_with_what_was_measured_where_the_data_fall_short():
    lives = np.array([1] * 20 + [2] * 16 + [3] * 8 + [9] * 56)
    found = vhat.evaluate(customers(lives, np.full(100, 3)))
    assert (found.measured.value, found.measured.horizon) == (pytest.approx(1 + 0.8 + 0.64), 3)
    assert (found.start.low, found.start.high) == (pytest.approx(found.measured.low), math.inf)
    assert found.if_markov.value == pytest.approx(244 / 44)
    assert found.curve["running"].to_list() == pytest.approx([0.8, 0.64, 0.56])
    assert found.summary()[0].startswith("Measured over the 3 steps")
    assert 'horizon="3 steps"' in str(found)
    assert vhat.evaluate(customers(lives, np.full(100, 3)), horizon="3 steps").start.high < 2.7
    assert pickle.loads(pickle.dumps(found)).curve.equals(found.curve)


def test_with_no_cut_what_was_measured_is_the_start():
    found = vhat.evaluate(customers(np.array([1, 2, 4]), np.full(3, 9)))
    assert (found.measured.value, found.measured.low) == (found.start.value, found.start.low)
    assert found.curve.select("time", "value", "running").to_numpy() == pytest.approx(
        np.array([[1, 1, 2 / 3], [2, 5 / 3, 1 / 3], [4, 7 / 3, 0]])
    )


def test_less_follow_up_never_narrows_the_interval():
    rng = np.random.default_rng(0)
    lives = rng.geometric(rng.beta(2, 4, 3000))
    starts = [vhat.evaluate(customers(lives, np.full(3000, seen)), horizon=24).start for seen in (24, 18, 12, 6, 2)]
    assert (np.diff([each.high - each.low for each in starts]) > 0).all()
    assert all(each.low < starts[0].value < each.high <= 24 for each in starts)


def test_no_interval_leaves_what_is_possible():
    hours = vhat.read({"t": [1, 90, 2.0], "terminated": [True, True, False]}, duration="t", elapsed="hours")
    found = vhat.evaluate(hours, horizon="100 hours")
    assert (found.start.low, found.start.high, found.unit) == (0, 100, "hours")
    wins = vhat.read({"state": ["a"] * 30 + ["b"] * 2, "reward": [1] * 29 + [0, 1, 0]}, terminated="true")
    found = vhat.evaluate(wins)
    assert (found.low.min() >= 0, found.high.max() <= 1) == (True, True)


def test_features_cover_a_states_win_rate_although_wins_take_longer():
    covered = []
    for rng in map(np.random.default_rng, range(30)):
        won, opened = rng.random(2000) < 0.5, rng.uniform(0, 365, 2000)
        days = np.append(opened, opened + rng.gamma(4, np.where(won, 30, 5)))
        rows = {"episode": np.tile(np.arange(2000), 2), "day": days, "won": np.append(0 * won, won)}
        rows = pl.DataFrame(rows | {"state": np.append(rng.integers(6, size=2000), np.full(2000, 9))})
        log = vhat.read(rows.filter(pl.col("day") < 365), order="day", time_unit="days", terminal=[9], outcome="won")
        found = vhat.evaluate(log, features=lambda state: [1.0, state / 5])
        covered.append(found.low[2] < 0.5 < found.high[2] < found.low[2] + 0.2)
    assert np.mean(covered) > 0.85


def test_compare_weighs_open_episodes():
    rng = np.random.default_rng(0)
    log = customers(rng.geometric(1 / 9, 3000), rng.integers(1, 13, 3000))
    found = vhat.compare(log, {"true": [9.0], "too low": [3.6]}, runs=2, seed=0).table()
    assert found.sort("rmse")[0, 0] == "true"


@pytest.mark.parametrize("horizon", ["2 weeks", "14 Days", "336h", "20,160 min", " 14.0 day "])
def test_a_horizon_may_be_in_any_unit(horizon):
    log = vhat.read({"t": [1000], "terminated": [True]}, duration="t", elapsed="hours")
    assert vhat.evaluate(log, horizon=horizon).start.value == pytest.approx(336)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"horizon": "12"}, "12 months"),
        ({"horizon": "0 days"}, "12 months"),
        ({"horizon": "1,5 days"}, "decimal point"),
        ({"horizon": "3 m"}, "months"),
        ({"discount": 0.9}, "gamma"),
        ({"discount": "10%"}, "10%/year"),
        ({"discount": "1%/day", "gamma": 0.9}, "one of them"),
        ({"discount": "1%/day", "horizon": "3 steps"}, "both in time"),
        ({"horizon": "3 days", "method": vhat.TD()}, "cannot take a horizon"),
        ({"horizon": "3 days", "policy": "uniform"}, "by steps"),
        ({"horizon": "3 days", "source": "random-walk"}, "clock"),
    ],
)
def test_a_bad_question_is_named(settings, words):
    with pytest.raises(InputError, match=words):
        vhat.evaluate(**{"source": read_memoryless(memoryless_rows(20))} | settings)


def test_a_discount_may_count_steps():
    log = vhat.read({"episode": [1, 1], "t": [2, 4]}, duration="t", elapsed="days")
    assert vhat.evaluate(log, method=MC(), discount="100%/step").start.value == pytest.approx(2 + 4 / 2)


def test_the_shell_asks_in_time(shell, file):
    file("days,over\n2,yes\n3,no\n4,yes\n6,yes\n", "lives.csv")
    found = shell('vhat evaluate lives.csv --duration days --terminated over --elapsed days --horizon "5 days"')
    assert "lasts 3.9 days of the first 5 days" in found.out
