import html
import pickle
import re

import numpy as np
import pytest

import vhat
from vhat.results.diagnosis import Candidate, Diagnosis
from vhat.verbs.forecast import forecast

CANDIDATES = [Candidate("team", "text", 0.2, 0.1, 0.3, True), Candidate("age", "age", 0.0, -0.01, 0.01)]


def funnel(deals=300, lost="Lost"):
    rng, rows = np.random.default_rng(0), []
    for deal in range(deals):
        day = rng.uniform(0, 100)
        for stage in ["Lead", "Demo", "Won"]:
            stage = lost if stage != "Lead" and rng.random() < 0.4 else stage
            if day < 100:
                rows.append((deal, stage, day, "ab"[deal % 2]))
            if stage == lost:
                break
            day += rng.exponential(8)
    columns = dict(zip(["deal", "stage", "day", "team"], zip(*rows, strict=True), strict=True))
    return vhat.read(columns, episode="deal", state="stage", order="day", elapsed="days", terminal=["Won", lost])


@pytest.fixture
def page(tmp_path):
    def written(result):
        vhat.report(result, tmp_path / "page.html")
        return (tmp_path / "page.html").read_text("utf-8")

    return written


def headings(text):
    return [html.unescape(each) for each in re.findall("<h2>(.*?)</h2>", text)]


def test_a_log_has_every_part_in_order_and_the_method_last(page):
    text = page(vhat.evaluate(funnel()))
    parts = ["Over time", "How deals move", "By stage", "How deals end", "Open deals likely to take longest"]
    assert headings(text) == [*parts, "The numbers", "Method"]
    assert not re.search(r"γ|\bMC\b|\bTD\b|Markov|Auto\(", text.partition("<h2>Method")[0])


def test_a_second_report_is_like_the_first_though_the_log_is_gone(page):
    estimate = vhat.evaluate(funnel(60))
    assert page(estimate) == page(estimate)


def test_without_the_log_its_parts_are_left_out(page):
    estimate = pickle.loads(pickle.dumps(vhat.evaluate(funnel())))
    assert headings(page(estimate)) == ["Over time", "By stage", "The numbers", "Method"]


def test_labels_stay_text_in_every_part(page):
    text = page(vhat.evaluate(funnel(lost="<i>$a$ 失</i>")))
    assert "<i>" not in text
    assert text.count(">&lt;i&gt;$a$ 失&lt;/i&gt;</text>") == 4


@pytest.mark.parametrize(
    ("make", "heading"),
    [
        (lambda log: vhat.evaluate(log, by="team"), "By team"),
        (lambda log: vhat.evaluate(log, of="endings"), "How deals end"),
        (forecast, "The open cases with the most still to come"),
        (lambda log: Diagnosis(CANDIDATES, ["stage"], 0.95, ""), "What would help most"),
    ],
)
def test_each_kind_of_result_has_its_picture(page, make, heading):
    result = make(funnel())
    assert heading in headings(page(result))
    assert sum(len(line.get_xdata()) for line in vhat.plot(result).axes[0].lines[:2]) >= 2


def test_the_page_stays_small_however_many_states_there_are(page):
    states = np.arange(200_000) % 50_000
    log = {"episode": np.arange(200_000) // 4, "state": states, "reward": np.sin(states)}
    assert len(page(vhat.evaluate(log, method=vhat.MC()))) < 800_000


def test_the_curve_has_points_before_the_horizon_though_every_episode_reaches_it():
    rows = {"episode": [1, 1, 1, 2, 2], "day": [0, 30, 200, 0, 60], "reward": [10, 4, 99, 20, 8]}
    log = vhat.read(rows, order="day", time_unit="days", terminated="false", as_of=300)
    curve = vhat.evaluate(log, horizon="100 days").curve
    assert np.interp([10, 45, 80, 100], curve["time"], curve["value"]) == pytest.approx([15, 17, 21, 21])
