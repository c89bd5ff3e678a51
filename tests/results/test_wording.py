"""Summaries speak the log's language, with digits that the intervals justify."""

import gc
import io
import math
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest

import vhat
from vhat.output.printing import justified, number
from vhat.results.intervals import Interval
from vhat.results.source import LogTerms

COUNT = 400


def tickets(states=("New", "Closed")):
    """Half take 80 hours and half 120, so the mean is 100 with a standard error of 1."""
    hours = np.c_[np.zeros(COUNT), np.resize([80, 120], COUNT)].ravel()
    rows = {"ticket_id": np.arange(COUNT).repeat(2), "status": list(states) * COUNT, "at": hours}
    return vhat.read(rows, episode="ticket_id", state="status", order="at", elapsed="hours", terminal=states[-1])


def loans(amounts, **roles):
    rows = {"LoanID": np.arange(COUNT), "grade": ["A"] * COUNT, "repaid": np.resize(amounts, COUNT)}
    return vhat.read(rows, episode="LoanID", state="grade", **roles)


def test_a_time_is_told_in_the_logs_words_and_the_method_comes_below_the_table():
    estimate = vhat.evaluate(tickets())
    page, text = estimate.page(), str(estimate)
    assert page.lead[0] == "A new ticket takes 100.0 hours to reach Closed, on average (95% interval 98.0 to 102.0)."
    assert not any(term in " ".join(page.lead) for term in ("γ", "MC", "TD", "Auto", "episode", "return"))
    assert text.index("visits\n") < text.index("Auto()")
    assert estimate.summary() == [*page.lead, *page.method]
    assert not any(term in " ".join(page.method) for term in ("γ", "MC", "TD", "episode"))
    assert estimate.verdict in estimate.notes


def test_a_horizon_and_a_discount_are_named():
    first = vhat.evaluate(tickets(), horizon="4 days").summary()[0]
    assert first.startswith("A new ticket spends 88.0 hours of the first 4 days on the way to Closed, on average")
    assert "Closed, discounted at 10%/year, on average" in vhat.evaluate(tickets(), discount="10%/year").summary()[0]


def test_an_outcome_of_0_or_1_is_a_percentage_in_print_and_a_fraction_in_the_table():
    estimate = vhat.evaluate(loans([1, 0, 0, 0], outcome="repaid"))
    assert estimate.summary()[0].startswith("""A new loan's chance of "repaid" is 25.0% (95% interval 2""")
    assert estimate.page().cells(None)[0][1] == ["value", "25.0%"]
    assert estimate.table()["value"][0] == pytest.approx(0.25)


def test_other_rewards_are_no_chance():
    first = vhat.evaluate(loans([20_000, 4_690], reward="repaid")).summary()[0]
    assert first == "A new loan's total repaid is 12,300, on average (95% interval 11,600 to 13,100)."


def test_an_ending_is_a_chance_whatever_the_unit_of_the_log():
    estimate = replace(vhat.evaluate(tickets()), ending="Closed", start=Interval(0.31, 0.25, 0.37))
    assert estimate.summary()[0] == "A new ticket's chance of ending in Closed is 31% (95% interval 25% to 37%)."


def test_quantiles_are_told_shown_and_saved_and_follow_their_states():
    estimate = vhat.evaluate(tickets())
    quantiles = {0.5: Interval(80, 70, 90), 0.975: Interval(math.nan, 120, math.inf)}
    estimate = replace(estimate, quantiles=quantiles, state_quantiles=dict.fromkeys(quantiles, np.array([0.0, 80.0])))
    assert estimate.summary()[1:3] == [
        "Half of tickets reach Closed within 80 hours (95% interval 70 to 90).",
        "Too many tickets are still open to say how long it takes 97.5% of tickets to reach Closed. "
        "It is at least 120 hours.",
    ]
    assert estimate.table().columns == ["status", "value", "low", "high", "p50", "p97.5", "visits"]
    assert estimate.facts()["quantiles"]["p50"] == {"value": 80, "low": 70, "high": 90}
    assert estimate.reordered(estimate.state_labels, np.array([1, 0])).table()["p50"].to_list() == [80, 0]


def test_an_unbounded_interval_is_put_in_words():
    rows = {"patient": range(COUNT), "months": np.resize([1, 2, 3], COUNT), "died": np.resize([1, 0, 0], COUNT)}
    text = str(
        vhat.evaluate(vhat.read(rows, episode="patient", duration="months", elapsed="months", terminated="died"))
    )
    assert "with no upper limit" in " ".join(text.split())
    assert "Too many patients were still open" in text
    assert "inf" not in text
    assert Interval(1, -math.inf, math.inf).describe(0.95) == "1.000 (the data set no limit on it either way)"


def test_history_that_matters_points_to_diagnose():
    states = ["advert", "cart", "friend", "cart"] * COUNT
    rows = {"user": np.arange(2 * COUNT).repeat(2), "page": states, "spent": [0, 0, 0, 5] * COUNT}
    estimate = vhat.evaluate(vhat.read(rows, episode="user", state="page", reward="spent"))
    assert "diagnose" in estimate.verdict
    assert "depends on more than the page" in estimate.page().lead[-1]


def test_another_policy_is_said_to_be_one():
    log = vhat.sample("FrozenLake-v1", episodes=300, seed=0)
    assert vhat.evaluate(log, dict.fromkeys(range(16), 1), gamma=0.9).summary()[0].startswith("Under the given policy")
    assert vhat.evaluate(log, gamma=0.9).summary()[0].startswith("A new episode's total reward, discounted")


def test_a_simulator_keeps_the_fields_terms():
    estimate = vhat.evaluate("random-walk", episodes=100, seed=0)
    assert estimate.summary()[0].startswith("Expected return from the start: 0.")
    assert estimate.source is None


@pytest.mark.parametrize(
    ("figures", "shown"),
    [
        ((92.4, 79.49, 102.91), "92"),
        ((0.51234, 0.5101, 0.5146), "0.5123"),
        ((123_456, 100_000, 150_000), "123,000"),
        ((92.4, 80.56, math.inf), "92"),
        ((0.003, 0.001, 50), "0.003"),
        ((1e-17, -3, 3), "0.0"),
        ((2.5, 2.5 - 1e-15, 2.5), "2.50"),
    ],
)
def test_digits_follow_the_width_of_the_interval(figures, shown):
    assert number(figures[0], justified(*figures)) == shown


@pytest.mark.parametrize(
    ("column", "noun"),
    [
        ("ticket_id", "ticket"),
        ("CustomerID", "customer"),
        ("case:concept:name", "case"),
        ("Order No", "order"),
        *((name, "episode") for name in ("id", "gameid", "users", "x1", "number")),
    ],
)
def test_an_episode_is_called_after_its_column_if_that_is_a_noun(column, noun):
    assert LogTerms((column,)).noun == noun


def test_notes_take_the_logs_word_outside_quotes():
    words = vhat.evaluate(tickets()).wording
    assert words.reworded("2 episodes lack 'episodes'. Give episode.") == "2 tickets lack 'episodes'. Give episode."


@pytest.mark.parametrize(("encoding", "label"), [("ascii", r"Gel\xf6st"), ("cp1252", "Gelöst"), ("utf-8", "Gelöst")])
def test_a_result_prints_on_any_console_and_labels_stay_distinct(encoding, label, monkeypatch):
    estimate = vhat.evaluate(tickets(("新", "Gelöst")))
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    print(estimate, vhat.evaluate("random-walk", method=vhat.DP()), flush=True)
    text = console.buffer.getvalue().decode(encoding)
    assert f"to reach {label}" in text
    assert all(part in text for part in (("新", "γ = 1") if encoding == "utf-8" else (r"\u65b0", "gamma = 1")))


def test_an_estimate_holds_its_log_only_until_its_curve_is_made_and_never_pickles_it():
    estimate = vhat.evaluate(tickets())
    gc.collect()
    assert len(estimate.source) == COUNT
    copy = pickle.loads(pickle.dumps(estimate))
    gc.collect()
    assert (copy.source, estimate.source) == (None, None)
    assert copy.summary() == estimate.summary()


def test_an_outcome_of_0_or_1_is_a_chance_by_a_method_with_no_interval_too():
    assert vhat.evaluate(loans([1, 0, 0, 0], outcome="repaid"), method=vhat.TD()).wording.kind == "chance"
    assert vhat.evaluate(loans([2, 0, 0, 0], outcome="repaid"), method=vhat.TD()).wording.kind == "amount"


def test_a_ranking_speaks_the_logs_language():
    rows = {"lead": range(COUNT), "state": ["new"] * COUNT, "action": np.resize(["call", "mail"], COUNT)}
    log = vhat.read(rows | {"won": np.resize([1, 0, 0, 0], COUNT)}, episode="lead", outcome="won")
    first = vhat.rank(log, {"today": None, "calls": {"new": "call"}}).page().lead[0]
    assert first.startswith("""'calls' has the highest estimate: under it, a new lead's chance of "won" is 50""")


@pytest.mark.parametrize("method", [vhat.Auto(), vhat.BatchTD()], ids=str)
def test_a_worked_example_keeps_its_digits_and_is_not_called_a_chance(method):
    """Example 6.4 has too few episodes to show that its rewards can only be 0 or 1."""
    rows = {"episode": [1, 1, 2, 3, 4, 5, 6, 7, 8], "state": list("ABBBBBBBB"), "reward": [0, 0, 1, 1, 1, 1, 1, 1, 0]}
    headline = vhat.evaluate(rows, method=method).summary()[0]
    assert "0.75" in headline
    assert "chance" not in headline
