import numpy as np
import polars as pl
import pytest

import vhat

DEALS = {
    "state": ["lead"] * 5,
    "days": [1.0, 2, 3, 4, 5],
    "next_state": ["won", "lead", "lost", "won", "lost"],
    "team": list("aabba"),
}
FUNNEL = vhat.Model.from_outcomes(
    {"lead": {"go": [(0.5, "lead", -1), (0.2, "won", 9), (0.3, "lost")]}, "won": {}, "lost": {}},
    start="lead",
    gamma=0.9,
)


def deals(rows=DEALS):
    return vhat.read(rows, duration="days", time_unit="days", terminal=["won", "lost"])


def chances(found):
    return {ending: each.start.value for ending, each in found.items()}


def test_chances_are_aalen_johansen():
    # One in five is won on day 1. After a cut, the other three share the remaining 4/5.
    assert chances(vhat.evaluate(deals(), of="endings")) == pytest.approx({"won": 7 / 15, "lost": 8 / 15})
    early = vhat.evaluate(deals(), of="endings", horizon="3.5 days")
    assert chances(early) == pytest.approx({"won": 3 / 15, "lost": 4 / 15})
    assert (early["won"]["won"], early["won"]["lost"]) == (1, 0)
    table = early.table()
    assert 0 <= table["low"].min() <= table["high"].max() <= 1
    assert "within 3.5 days" in repr(early)


@pytest.mark.parametrize(("horizon", "won"), [(None, 0.4), (2, 0.3)])
def test_a_model_is_solved_or_sampled_whatever_its_rewards_and_gamma(horizon, won):
    exact = vhat.evaluate(FUNNEL, of="endings", horizon=horizon, method=vhat.DP())
    assert chances(exact) == pytest.approx({"won": won, "lost": 1.5 * won})
    drawn = vhat.evaluate(FUNNEL, of="endings", horizon=horizon, seed=0)
    assert chances(drawn) == pytest.approx(chances(exact), abs=0.02)


def test_each_group_has_a_chance_of_each_ending():
    found = vhat.evaluate(deals(), of="endings", by="team")
    assert found["a", "won"].start.value == pytest.approx(1 / 3)
    assert found.difference(("b", "won"), ("a", "won")).value == pytest.approx(1 / 6)
    assert found.table().columns[:2] == ["team", "ending"]
    assert "percentage points" in repr(found)


def test_an_ending_that_a_large_group_never_had_is_shown_to_be_rare():
    rows = {"state": ["lead"] * 400, "days": [1.0] * 400, "next_state": ["won"] + ["lost"] * 399}
    found = vhat.evaluate(deals(rows | {"team": np.arange(400) // 200}), of="endings", by="team")
    assert 0.01 < found[1, "won"].start.high < 0.03


def test_ends_that_show_no_state_are_one_ending():
    log = vhat.read(
        {"days": [1.0, 2, 3, 4], "over": [1, 0, 1, 1]}, duration="days", terminated="over", time_unit="days"
    )
    assert chances(vhat.evaluate(log, of="endings", horizon="3.5 days")) == pytest.approx({"end": 5 / 8})


def test_other_questions_about_a_log_with_no_reward_ask_for_one(tmp_path):
    log = deals()
    for ask in (
        vhat.evaluate,
        vhat.optimize,
        vhat.Learner(vhat.TD()).update,
        lambda log: log.write(tmp_path / "a.csv"),
    ):
        with pytest.raises(vhat.InputError, match="which column holds the reward"):
            ask(log)


@pytest.mark.parametrize("settings", [{"gamma": 0.9}, {"discount": "1%/day"}, {"average": True}])
def test_a_chance_is_not_discounted(settings):
    with pytest.raises(vhat.InputError, match="chance of an ending"):
        vhat.evaluate(deals(), of="endings", **settings)


def test_progression_and_death_after_mgus_agree_with_r(shared):
    progressed, died = pl.col("pstat") == 1, pl.col("death") == 1
    rows = pl.read_csv(shared / "survival/mgus2.csv").with_columns(
        months=pl.when(progressed).then("ptime").otherwise("futime"),
        next_state=pl.when(progressed)
        .then(pl.lit("cancer"))
        .when(died)
        .then(pl.lit("death"))
        .otherwise(pl.lit("well")),
        state=pl.lit("well"),
    )
    log = vhat.read(rows, duration="months", time_unit="months", terminal=["cancer", "death"])
    found = vhat.evaluate(log, of="endings", horizon="240.5 months")
    assert chances(found) == pytest.approx({"cancer": 0.0998, "death": 0.7240}, abs=0.0005)
