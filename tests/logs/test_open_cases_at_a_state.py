"""An open case whose last row only shows where it waits may still end with its next move."""

import numpy as np
import polars as pl
import pytest

import vhat
from vhat.logs.large import pieces, streaming

ROLES = {"order": "day", "time_unit": "days", "terminal": ["Paid", "Lost"]}


def funnel():
    """A lead becomes a trial or is lost, and a trial pays or is lost, all with even chances and the same waits."""
    random, rows = np.random.default_rng(0), []
    for deal in range(6000):
        path = [["Lead", "Lost"], ["Lead", "Lost"], ["Lead", "Trial", "Lost"], ["Lead", "Trial", "Paid"]][deal % 4]
        days = random.uniform(0, 80) + np.append(0, random.exponential(9, len(path) - 1).cumsum())
        rows += [(deal, stage, day) for stage, day in zip(path, days, strict=True) if day < 80]
    return dict(zip(("episode", "state", "day"), map(list, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize(
    ("reward", "truth"), [({"outcome": "state = 'Paid'"}, 0.25), ({"reward": "state IN ('Lead', 'Trial')"}, 1.5)]
)
def test_markov_states_with_open_cases_pass_the_test_and_get_their_true_value(reward, truth):
    log = vhat.read(funnel(), **ROLES, **reward)
    estimate = vhat.evaluate(log)
    assert estimate.markov.p_value > 0.01
    assert estimate.if_markov.low < truth < estimate.if_markov.high
    assert estimate.if_markov.value == pytest.approx(vhat.evaluate(log, method=vhat.BatchTD()).start.value)


def test_a_log_that_streams_gives_the_same_for_an_outcome_that_is_a_formula(monkeypatch, tmp_path):
    rows = pl.DataFrame(funnel()).with_columns(amount=pl.when(pl.col("state") == "Paid").then(40.0))
    roles = ROLES | {"outcome": "COALESCE(amount, -1)"}
    loaded = vhat.evaluate(vhat.read(rows, **roles))
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 4000)
    rows.write_parquet(tmp_path / "deals.parquet")
    large = vhat.read(tmp_path / "deals.parquet", **roles)
    assert isinstance(large, streaming.StreamedLog)
    streamed = vhat.evaluate(large)
    assert streamed.if_markov.value == pytest.approx(loaded.if_markov.value)
    assert streamed.values == pytest.approx(loaded.values)
