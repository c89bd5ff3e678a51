"""Forecasts for open episodes, against hand-worked cases, closed forms and what then happened."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import vhat
from benchmarks.open_trials import STATES, log_normal, ticket_rows
from tests.conftest import ROOT
from vhat.data.question import Question
from vhat.inference.forecast import large
from vhat.inference.forecast.ageing import Ageing
from vhat.inference.forecast.forest import Asked, predicted
from vhat.logs.large import pieces, streaming
from vhat.targets.timeline import Clock
from vhat.verbs.forecast import forecast_for

TICKETS = {"order": "at", "elapsed": "hours", "terminal": "Closed"}


def lifetimes(lengths, ended, more=None, **settings):
    rows = {"t": np.array(lengths, float), "over": np.array(ended, bool), **(more or {})}
    return vhat.read(rows, duration="t", terminated="over", **(settings or {"elapsed": "days"}))


def ticket_log(count, sigma, export):
    """The rows known at the export, and the time that each ticket then had left."""
    ticket, state, at = ticket_rows(np.random.default_rng(0), count, log_normal(sigma), export, np.inf)
    rows = pl.DataFrame({"episode": ticket, "state": STATES[state], "at": at}).filter(at <= export)
    return rows, np.bincount(ticket, at * (state == 3)) - export


def test_a_forecast_is_the_kaplan_meier_estimate_among_those_that_outlasted_the_wait():
    found = vhat.forecast(lifetimes([1, 3, 6, 10, 2], [1, 1, 1, 1, 0]), quantiles=[0.3, 0.5, 0.9]).table()
    assert found.drop("state").row(0) == pytest.approx((4, 2, 2, 13 / 3, 1, 4, 8))
    # From day 2 on, the others last 1, 3 (cut), 4 and 8 days. Their weights are 1/4, 0, 3/8 and 3/8.
    rows = {"state": ["a"] * 5, "t": [3.0, 5, 6, 10, 2], "over": [1, 0, 1, 1, 0]}
    history = vhat.read(rows, duration="t", terminated="over", elapsed="days")
    assert predicted(history, history[4:], Asked(Question(), [], [])).values == pytest.approx([1 / 4 + 12 * 3 / 8])


@pytest.mark.parametrize(("sigma", "export"), [(0.5, 400), (1, 1000), (1.5, 2000)])
def test_quantiles_of_log_normal_tickets_are_calibrated(sigma, export):
    rows, left = ticket_log(40 * export, sigma, export)
    found = forecast_for(vhat.read(rows, as_of=export, **TICKETS), Question()).table()
    actual = left[found["episode"].to_numpy()]
    for name, level in (("p50", 0.5), ("p90", 0.9)):
        is_shown = found[name].is_not_nan().to_numpy()
        assert is_shown.mean() > 0.95
        assert (actual <= found[name].to_numpy())[is_shown].mean() == pytest.approx(level, abs=0.03)


def test_open_incidents_are_forecast_far_better_than_by_their_average(shared):
    events = pl.read_csv(shared / "incidents/incident_events.csv.gz", infer_schema=False)
    events, day = (
        events.with_columns(at=pl.col("sys_updated_at").str.to_datetime("%d/%m/%Y %H:%M")),
        datetime(2016, 5, 1),
    )
    closed = events.filter(incident_state="Closed").group_by("number").agg(closed=pl.min("at"))
    log = vhat.read(events.filter(pl.col("at") < day), episode="number", state="incident_state", as_of=day, **TICKETS)
    forecast = vhat.forecast(log, horizon="14 days")
    found = forecast.table().join(closed, on="number")
    left = ((found["closed"] - day).dt.total_minutes() / 60).clip(0, 336)
    assert ((found["value"] - left) ** 2).mean() ** 0.5 < 70
    assert (left.to_numpy() <= found["p90"].to_numpy() + 1e-6).mean() > 0.85
    assert forecast.backtest.as_of == "2016-04-17"
    assert forecast.backtest.error < 0.6 * forecast.backtest.naive_error


def test_memoryless_waits_have_the_discounted_closed_form():
    rng = np.random.default_rng(0)
    life, seen = rng.exponential(100, 8000), rng.uniform(0, 300, 8000)
    log = lifetimes(np.minimum(life, seen), life < seen, {"fee": np.full(8000, 2.0)}, rate="fee", time_unit="days")
    found = vhat.forecast(log, discount="1%/day")
    assert found.values.mean() == pytest.approx(2 / (0.01 + np.log(1.01)), rel=0.03)
    assert np.nanmedian(found.quantiles[0.5]) == pytest.approx(2 * (1 - 1.01**-69.3) / np.log(1.01), rel=0.05)
    assert abs(found.backtest.bias) < 0.1 * found.backtest.error


def test_a_year_holds_twelve_monthly_payments_and_not_the_one_already_made():
    months = [np.arange(start, 41) for start in range(40)] * 5
    rows = {"episode": np.repeat(range(200), list(map(len, months))), "at": np.concatenate(months)}
    log = vhat.read(rows, reward="10", order="at", time_unit="months", terminated="false")
    found = vhat.forecast(log, horizon="12 months")
    assert found.values == pytest.approx(120)
    assert found.backtest.error == pytest.approx(0, abs=1e-6)
    with pytest.raises(vhat.InputError, match="Give a horizon"):
        vhat.forecast(log)


def test_chances_stay_within_0_and_1_and_follow_a_text_column():
    rng = np.random.default_rng(0)
    is_big, life, seen = rng.random(6000) < 0.5, rng.exponential(10, 6000), rng.uniform(0, 50, 6000)
    more = {"won": (rng.random(6000) < np.where(is_big, 0.9, 0.2)) * 1, "size": np.where(is_big, "big", "small")}
    more["noise"] = rng.integers(500, size=6000).astype(str).astype(object) + "x"
    log = lifetimes(np.minimum(life, seen), life < seen, more, outcome="won", time_unit="days")
    found = vhat.forecast(log, using=["size", "noise"]).table()
    assert found["value"].is_between(0, 1).all()
    assert (found["value"] - np.where(found["size"] == "big", 0.9, 0.2)).abs().mean() < 0.04
    assert set(found["p50"].drop_nans()) == {0, 1}


def test_a_column_counts_as_it_stood_at_the_time():
    # The second row, half a day before the end, tells how the episode ends. Open episodes have only their first.
    won = np.random.default_rng(0).integers(2, size=1000)
    rows = [(i, "a", 0.0, "none", 0) for i in range(1100)]
    rows += [row for i, w in enumerate(won) for row in [(i, "a", 9.5, f"news{w}", 0), (i, "end", 10.0, None, int(w))]]
    frame = pl.DataFrame(rows, ["episode", "state", "at", "news", "won"], orient="row")
    frame = frame.with_columns(at=pl.col("at") + 9 * (pl.col("episode") >= 1000))
    log = vhat.read(frame, order="at", time_unit="days", outcome="won", terminal="end")
    found = vhat.forecast(log, using="news").table()
    assert set(found["news"]) == {"none"}
    assert found["value"].to_numpy() == pytest.approx(won.mean())


def test_a_column_that_only_ended_episodes_have_is_refused():
    log = lifetimes(np.arange(1, 101), np.arange(100) % 2, {"cause": [None, "fixed"] * 50})
    for name in ("cause", "t"):
        with pytest.raises(vhat.InputError, match="known only afterwards"):
            vhat.forecast(log, using=name)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("ends", [{"terminal": "end"}, {"terminated": "state = 'e'"}])
def test_without_a_clock_steps_are_counted(sign, ends):
    path = ["a", "b", "b", "b", "e", "end"][: 5 + ("terminal" in ends)]
    rows = [(i, state, sign) for i in range(300) for state in path[: 6 if i >= 90 else 2 + i % 3]]
    log = vhat.read(pl.DataFrame(rows, ["episode", "state", "reward"], orient="row"), **ends)
    forecast = vhat.forecast(log)
    found = forecast.table()
    assert len(found) == 90
    for name in ("value", "p50", "p90"):
        assert found[name].to_numpy() == pytest.approx(sign * (5 - found["age"].to_numpy()))
    assert (found["waited"] == found["age"] - 1).all()
    assert forecast.backtest.error == pytest.approx(0, abs=1e-9)
    assert vhat.forecast(log, horizon=1, discount="10%/step").values == pytest.approx(sign)


def test_many_states_get_about_their_exact_values():
    model = vhat.problems.random_walk(states=19)
    log = vhat.sample(model, episodes=4000, max_steps=150, seed=0)
    found, exact = vhat.forecast(log).table(), vhat.evaluate(model, method=vhat.DP())
    assert np.abs(found["value"].to_numpy() - [exact[state] for state in found["state"]]).mean() < 0.05
    rng = np.random.default_rng(0)
    state, seen = rng.integers(300, size=10_000), rng.uniform(0, 1500, 10_000)
    found = vhat.forecast(lifetimes(np.minimum(state + 1, seen), state + 1 < seen, {"state": state})).table()
    assert (found["value"] - (found["state"] + 1 - found["waited"])).abs().mean() < 10


def test_a_quantile_that_open_episodes_hide_is_nan():
    lengths = np.arange(1, 101).repeat(20)
    found = vhat.forecast(lifetimes([*np.minimum(lengths, 70), 0.5], [*(lengths < 70), 0]))
    assert found.table().row(-1)[-2:] == pytest.approx((49.5, np.nan), abs=2, nan_ok=True)
    assert np.isnan(found.quantiles[0.5][:-1]).all()  # Nothing outlasted their waits.
    assert "quantile is missing" in " ".join(found.notes)


def test_the_backtest_knows_nothing_after_its_date():
    # Tickets took 2 days until the last ten days, in which none closed.
    start = datetime(2026, 1, 1)
    rows = [(i, "Open", start + timedelta(hours=i)) for i in range(24 * 40 + 1)]
    rows += [(i, "Closed", start + timedelta(hours=i + 48)) for i in range(24 * 28 + 1)]
    log = vhat.read(pl.DataFrame(rows, ["episode", "state", "at"], orient="row"), **TICKETS)
    backtest = vhat.forecast(log, horizon="10 days").backtest
    assert (backtest.as_of, backtest.episodes, backtest.held[0.9]) == ("2026-01-31", 48, 0)
    assert backtest.bias == pytest.approx(24.5 - 240, abs=2)


@pytest.mark.parametrize("order", ["at", "episode"])
def test_a_large_log_gives_the_forecast_of_a_loaded_one(order, monkeypatch, tmp_path):
    rows, _ = ticket_log(8000, 0.5, 1000)
    rows.sort(order, maintain_order=True).write_parquet(path := tmp_path / "log.parquet", row_group_size=3000)
    loaded = vhat.forecast(vhat.read(path, **TICKETS), horizon="100 hours").table().sort("episode")
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 6000)
    monkeypatch.setattr(large, "MOST_STEPS", 15_000)
    log = vhat.read(path, **TICKETS)
    found = vhat.forecast(log, horizon="100 hours").table().sort("episode")
    assert isinstance(log, vhat.LargeLog)
    assert found[:, :4].equals(loaded[:, :4])
    assert (found["value"] - loaded["value"]).abs().mean() < 2


def test_a_log_with_no_open_episode_has_an_empty_forecast():
    found = vhat.forecast(lifetimes([1, 2], [1, 1]))
    assert found.table().is_empty()
    assert "No episode is open" in repr(found)


def test_a_state_that_was_never_followed_has_no_forecast():
    rows = {"episode": [0, 0, 1, 1], "state": ["a", "end", "a", "new"], "reward": [1, 0, 1, 0]}
    found = vhat.forecast(vhat.read(rows, terminal="end"))
    assert np.isnan(found.values).all()
    assert "No forecast for 1 episode" in repr(found)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quantiles": [90]}, "quantiles"),
        ({"quantiles": "0.5"}, "quantiles"),
        ({"using": [1]}, "names of columns"),
        ({"using": "colour"}, "colour"),
        ({"horizon": 5}, "time or rows"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(vhat.InputError, match=message):
        vhat.forecast(lifetimes([1, 2], [1, 0]), **settings)


def test_only_a_log_that_marks_its_ends_can_be_forecast():
    with pytest.raises(vhat.InputError, match="needs a log"):
        vhat.forecast("random-walk")
    with pytest.raises(vhat.InputError, match="which episodes are open"):
        vhat.forecast({"episode": [0, 0], "state": [0, 1], "reward": [1, 1]})


def test_the_command_prints_the_longest_first_and_writes_json(shell):
    line = f"vhat forecast {ROOT}/examples/tickets.csv --episode ticket --state status --order at --elapsed hours"
    line += " --terminal Closed --using priority --quantiles 0.8"
    saved = json.loads(shell(f"{line} --format json").out)
    assert saved["backtest"]["error"] > 0
    header, *rows = shell(line).out.split("\n\n")[1].splitlines()
    assert header.split() == ["ticket", "status", "priority", "waited", "age", "value", "p80"]
    values = [float(row.split()[5]) for row in rows]
    assert values == sorted(values, reverse=True)
    assert shell(f"{line},half").status == 2


def test_a_cohort_is_compared_with_moments_that_were_followed_to_the_horizon():
    # All began within ten days, and buy ever less. Nothing was followed for 30 days from their present age.
    rng = np.random.default_rng(0)
    customer, age = np.nonzero(rng.random((2000, 200)) < np.append(1, np.linspace(0.3, 0.1, 199)))
    rows = pl.DataFrame({"episode": customer, "at": age + customer % 10}).filter(pl.col("at") < 200)
    found = vhat.forecast(
        vhat.read(rows, reward="1", order="at", time_unit="days", terminated="false"), horizon="30 days"
    )
    assert not np.isnan(found.quantiles[0.5]).any()
    assert found.values.mean() == pytest.approx(3.3, abs=0.7)


def with_a_new_ticket():
    """Small tickets take 2 hours in one step and big ones 6 in two. The first and the last are only just opened."""
    rows = [("first", "New", 10, "big", 1)]
    for i in range(100):
        rows += [(f"s{i}", "New", 0, "small", 1), (f"s{i}", "Closed", 2, "small", 0)]
        rows += [(f"b{i}", "New", 0, "big", 1), (f"b{i}", "Active", 2, "big", 1), (f"b{i}", "Closed", 6, "big", 0)]
    rows.append(("last", "New", 10, "small", 1))
    return pl.DataFrame(rows, ["ticket", "state", "at", "size", "cost"], orient="row")


@pytest.mark.parametrize(
    ("roles", "asked", "big", "small"),
    [
        ({"elapsed": "hours"}, {}, 6, 2),
        ({"reward": "cost"}, {}, 2, 1),
        ({"reward": "cost", "time_unit": "hours", "as_of": 11}, {"horizon": 5}, 2, 1),
    ],
)
def test_an_open_episode_of_one_row_is_forecast(roles, asked, big, small):
    log = vhat.read(with_a_new_ticket(), episode="ticket", order="at", terminal="Closed", **roles)
    found = vhat.forecast(log, **asked)
    assert found.values == pytest.approx([(big + small) / 2] * 2, rel=0.02)
    assert found.age.tolist() == [0, 0]
    assert found.page().lead[0].startswith("2 tickets are open")
    table = vhat.forecast(log, using="size", **asked).table().sort("ticket")
    assert table.select("ticket", "size").rows() == [("first", "big"), ("last", "small")]
    assert table["value"].to_list() == pytest.approx([big, small])
    assert not len(vhat.forecast(log[1:50], **asked))


def test_a_large_log_forecasts_its_new_episodes(monkeypatch, tmp_path):
    with_a_new_ticket().write_parquet(path := tmp_path / "log.parquet", row_group_size=100)
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 200)
    found = vhat.forecast(vhat.read(path, episode="ticket", **TICKETS)).table().sort("ticket")
    assert found.select("ticket", "state").rows() == [("first", "New"), ("last", "New")]
    assert found["value"].to_list() == pytest.approx([4, 4], rel=0.02)


def test_what_a_customer_paid_before_tells_what_is_to_come():
    customer, month = np.indices((200, 12)).reshape(2, -1)
    rows = {
        "customer": customer,
        "month": month,
        "paid": 1 + 9 * (customer % 2),
        "left": (month == 11) & (customer > 1),
    }
    rows = pl.DataFrame(rows).filter((customer > 1) | (month < 6))
    log = vhat.read(rows, episode="customer", order="month", reward="paid", terminated="left")
    assert vhat.forecast(log, horizon=2).values == pytest.approx([2, 20], rel=0.1)


def test_among_equal_forecasts_the_oldest_comes_first():
    found = vhat.forecast(lifetimes([9, 9, 9, 1, 3, 2], [1, 1, 1, 0, 0, 0]), horizon="1 day")
    assert found.most_at_risk().select("value", "age").rows() == [(1, 3), (1, 2), (1, 1)]


def test_a_weibull_tail_makes_up_much_of_what_an_exponential_one_misses(monkeypatch):
    rng = np.random.default_rng(0)
    lasts, seen = 10 * rng.weibull(0.5, 40_000), rng.uniform(0, 30, 40_000)
    log, truth = lifetimes(np.minimum(lasts, seen), lasts <= seen), (lasts - seen)[lasts > seen].mean()
    error = vhat.forecast(log).values.mean() - truth
    monkeypatch.setattr(Ageing, "of", lambda *_: None)
    assert abs(error) < 0.7 * (truth - vhat.forecast(log).values.mean())


def test_the_time_left_in_a_weibull_tail_is_its_closed_form():
    # With the shape 1/2 and the scale 1, the hazard at the age t is 1 / (2√t), and the mean time left is 2√t + 2.
    ages, endless = np.array([4.0, 100]), np.full(2, np.inf)
    left = Ageing(0.5, 1).time_left(0.5 / np.sqrt(ages), ages, ages, endless, 0)
    assert left == pytest.approx([6, 22], rel=0.01)
    within = Ageing(1, 1).time_left(np.full(2, 0.2), ages, ages, np.array([3, np.inf]), 0.3)
    assert within == pytest.approx([2 * (1 - np.exp(-1.5)), 2])


@pytest.mark.parametrize("draw", [lambda rng: rng.geometric(0.3, 5000), lambda rng: rng.exponential(3, 5000)])
def test_memoryless_lifetimes_seldom_seem_to_age(draw):
    def ages(rng):
        lasts, seen = draw(rng), rng.integers(1, 9, 5000)
        return Ageing.of(lifetimes(np.minimum(lasts, seen), lasts <= seen), Clock(True, np.inf, 0)) is not None

    assert np.mean([ages(np.random.default_rng(seed)) for seed in range(40)]) <= 0.15
