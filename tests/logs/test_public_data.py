"""Retrosheet's plays, the UCI incident log, mgus2 and CDNOW, against plain computations and published tables."""

from datetime import datetime

import polars as pl
import pytest

import vhat
from vhat import MC, BatchTD

INNINGS = {"episode": ["game_id", "inning", "batting_side"], "state": ["bases", "outs"], "reward": "runs"}
NOT_IDLE = "runs > 0 OR bases <> bases_after OR outs <> outs_after"
INCIDENTS = {"episode": "number", "state": "incident_state", "order": "sys_updated_at", "elapsed": "hours"}
METHODS = {"every_visit": MC("every"), "first_visit": MC(), "batch_td": BatchTD()}


def table(path):
    if path.suffix == ".parquet":
        return pl.read_parquet(path)
    return pl.read_csv(path, infer_schema=False).with_columns(
        pl.exclude("^(bases|bases_after|case|game_id|batt.*_(side|id|hand)|.*state|quantity)$").cast(pl.Float64)
    )


def complete(path):
    return table(path).filter(pl.col("outs_after").max().over(INNINGS["episode"]) == 3)


def season(shared, case):
    folder = shared / "baseball"
    return {
        "2015_all_rows": lambda: vhat.read(folder / "plays_2015.csv.gz", **INNINGS),
        "2015_albert": lambda: vhat.read(folder / "plays_2015.csv.gz", **INNINGS, where=NOT_IDLE),
        "2010_2015_tango": lambda: vhat.read(
            complete(folder / "plays_2010_2015.parquet"), **INNINGS, where=f"inning <= 8 AND ({NOT_IDLE})"
        ),
        "2016_complete": lambda: vhat.read(complete(folder / "plays_2016.csv.gz"), **INNINGS, where=NOT_IDLE),
    }[case]()


@pytest.mark.parametrize("case", ["2015_all_rows", "2015_albert", "2010_2015_tango", "2016_complete"])
def test_run_expectancies_equal_the_reference(shared, case):
    log, reference = season(shared, case), table(shared / "baseball/reference_values.csv").filter(case=case)
    for column, method in METHODS.items():
        estimate = vhat.evaluate(log, method=method)
        found = [estimate[state] for state in reference.select("bases", "outs").rows()]
        assert found == pytest.approx(reference[column].to_list(), abs=1e-9)


@pytest.mark.parametrize(
    ("case", "name", "largest", "next_largest"),
    [("2015_albert", "albert_2015", 0.0035, 0.001), ("2010_2015_tango", "tango_2010_2015", 0.0425, 0.012)],
)
def test_run_expectancies_are_near_the_published_ones(shared, case, name, largest, next_largest):
    estimate = vhat.evaluate(season(shared, case), method=MC("every"))
    gaps = sorted(
        abs(estimate[bases, outs] - runs)
        for bases, outs, runs in table(shared / f"baseball/published_{name}.csv").rows()
    )
    assert (len(gaps), gaps[-1] < largest, gaps[-2] < next_largest) == (24, True, True)


def test_the_published_markov_chain_follows_from_unlinked_transitions(shared):
    def runners(column):
        return pl.col(column).str.count_matches("1")

    plays = complete(shared / "baseball/plays_2016.csv.gz").with_columns(
        implied=(runners("bases") + pl.col("outs") + 1 - runners("bases_after") - pl.col("outs_after"))
        * (pl.col("outs_after") < 3)
    )
    columns = {"state": ["bases", "outs"], "next_state": ["bases_after", "outs_after"], "terminated": "outs_after = 3"}
    log = vhat.read(plays, **columns, reward="implied", where=f"batter_event = 1 AND ({NOT_IDLE})")
    estimate = vhat.evaluate(log, method=BatchTD())
    book = table(shared / "baseball/published_markov_2016.csv").filter(quantity="simulated_runs")
    assert (log.steps, len(book)) == (183_817, 24)
    for state, published, computed in book.select("from_state", "published", "computed").rows():
        value = estimate[state.split()]
        assert (value, value) == (pytest.approx(computed, abs=1e-6), pytest.approx(published, abs=0.05))


def test_baseball_passes_for_markov_and_incidents_do_not(shared):
    assert vhat.evaluate(season(shared, "2015_all_rows")).markov.p_value > 0.05
    incidents = vhat.evaluate(vhat.read(shared / "incidents/incident_events.csv.gz", **INCIDENTS))
    assert (incidents.markov.p_value < 0.001, incidents.start.value) == (True, pytest.approx(315.242873))


def test_the_raw_incident_log_gives_the_reference_hours(shared):
    log = vhat.read(shared / "incidents/incident_events.csv.gz", **INCIDENTS)
    reference = table(shared / "incidents/reference_values_all_rows.csv")
    for column, method in METHODS.items():
        estimate = vhat.evaluate(log, method=method)
        found = [estimate[state] for state in reference["incident_state"]]
        assert found == pytest.approx(reference[f"{column}_hours"].to_list(), abs=1e-5)


def test_earlier_exports_of_the_incident_log_cover_the_durations_that_followed(shared):
    at = pl.col("sys_updated_at")
    events = pl.read_csv(shared / "incidents/incident_events.csv.gz", infer_schema=False).with_columns(
        at.str.to_datetime("%d/%m/%Y %H:%M")
    )
    tickets = events.group_by("number").agg(opened=at.min(), hours=(at.max() - at.min()).dt.total_minutes() / 60)
    for export in pl.datetime_range(datetime(2016, 5, 9), datetime(2016, 10, 1), "10d", eager=True):
        start = vhat.evaluate(
            vhat.read(events.filter(at <= export), **INCIDENTS, terminal="Closed", as_of=export)
        ).start
        truth = tickets.filter(pl.col("opened") <= export)["hours"].mean()
        assert start.low < truth < start.high < 1.5 * truth, export


def agrees(interval, value, error, widest=1.25):
    return abs(interval.value - value) < error / 2 and 0.8 < (interval.high - interval.low) / (3.92 * error) < widest


def test_the_restricted_mean_survival_is_that_of_the_survival_package_for_r(shared):
    log = vhat.read(shared / "survival/mgus2.csv", duration="futime", terminated="death", elapsed="months")
    assert agrees(vhat.evaluate(log, horizon="120 months").start, 79.97, 1.18)
    assert vhat.evaluate(log).measured.value == pytest.approx(132.57, abs=0.05)


def test_a_customers_discounted_first_year_is_the_plain_sum(shared):
    columns = {"episode": "customer", "order": "date", "reward": "dollars", "terminated": "false"}
    log = vhat.read(shared / "cdnow/purchases.csv.gz", **columns)
    assert agrees(vhat.evaluate(log, horizon="365 days", discount="10%/year").start, 88.44, 1.198, widest=1.6)
