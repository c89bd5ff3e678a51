"""The example in the error for a log with no columns named can be pasted, and answers a sensible question."""

import json
import shlex

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import vhat
from vhat import InputError
from vhat.cli.app import app


def suggested(source):
    with pytest.raises(InputError, match="is a guess") as caught:
        vhat.read(source)
    return str(caught.value).partition("For example: ")[2]


def start_by_suggestion(rows, folder):
    pl.DataFrame(rows).write_csv(folder / "it's a log.csv")
    command = shlex.split(suggested(folder / "it's a log.csv"))
    done = CliRunner().invoke(app, [*command[1:], "--method", "mc", "--out", str(folder / "out.json")])
    assert done.exit_code == 0, (command, done.exception)
    return json.loads((folder / "out.json").read_text())["start"]["value"]


def funnel(deal="Deal ID", stage="Stage", won="Closed Won"):
    paths = [["Lead", "Demo", won], ["Lead", "Closed Lost"], ["Lead", "Demo", "Closed Lost"], ["Lead", "Closed Lost"]]
    rows = [
        {deal: f"D{n}", "Owner": "ABC"[n % 3], stage: each, "Amount": 100 * n, "Changed": f"2025-03-{13 + 2 * t}"}
        for n in range(80)
        for t, each in enumerate(paths[n % 4])
    ]
    return pl.DataFrame(rows)


def walks(state, action, reward, following, done=None):
    """Each takes three steps, and pays 1.5 for each."""
    cells = np.tile([0, 1, 2], 50)
    rows = {state: cells, action: np.arange(150) % 2, reward: np.full(150, 1.5), following: cells + 1}
    return rows | ({done: cells == 2} if done else {})


def test_a_funnel_gets_its_chance_of_a_win(tmp_path):
    assert start_by_suggestion(funnel(), tmp_path) == pytest.approx(0.25)


def test_odd_names_and_labels_stay_text(tmp_path):
    rows = funnel("deal, $(id)", 'the "stage"; `x`', "Won, at last's")
    assert start_by_suggestion(rows, tmp_path) == pytest.approx(0.25)


def test_subscriptions_get_their_lifetime_revenue(tmp_path):
    rows = [
        {"customerId": n, "month": t, "plan": "ab"[n % 2], "MRR": 10, "churned": t == n % 3}
        for n in range(90)
        for t in range(n % 3 + 1)
    ]
    assert start_by_suggestion(rows, tmp_path) == pytest.approx(20)


@pytest.mark.parametrize(
    "names",
    [
        ("s", "a", "r", "s2", "done"),
        ("obs_t", "act", "rew", "obs_tp1", "is_terminal"),
        ("from", "move", "payoff", "to"),
        ("here", "lever", "juice", "there"),
        ("s", "a", "r", "s'"),
    ],
)
def test_transitions_with_odd_names_get_their_return(tmp_path, names):
    assert start_by_suggestion(walks(*names), tmp_path) == pytest.approx(4.5)


def test_the_command_for_a_folder_reads_all_of_it(tmp_path):
    for name in ("a", "b"):
        funnel().write_parquet(tmp_path / f"{name}.parquet")
    assert shlex.split(suggested(tmp_path))[2] == str(tmp_path)


def test_a_frame_gets_a_call():
    log = eval(suggested(funnel()), {"vhat": vhat, "table": funnel()})
    assert vhat.evaluate(log).start.value == pytest.approx(0.25)


def test_revenue_that_only_the_last_row_shows_counts(tmp_path):
    rows = funnel().with_columns(Amount=pl.when(pl.col("Stage") == "Closed Won").then(400))
    assert start_by_suggestion(rows, tmp_path) == pytest.approx(100)


def test_a_table_that_fits_no_kind_of_log_gets_a_blank_form():
    with pytest.raises(InputError, match="episode='COLUMN'"):
        vhat.read({"x": [0.5, 0.7], "y": [[1], [2]]})


@pytest.mark.parametrize(
    ("path", "flags"),
    [
        ("baseball/plays_2015_sample.csv", "--episode game_id,inning,batting_side --state outs,bases --reward runs"),
        ("cdnow/purchases.csv.gz", "--episode customer --order date --reward dollars --terminated false --horizon"),
        ("incidents/incident_events_sample.csv", "--state incident_state --order sys_updated_at --terminal Closed"),
        ("open_bandit/bts_all.csv", "--propensity propensity_score --reward click --terminated true"),
        ("survival/myeloid.csv", "--state trt --duration futime --terminated death --elapsed days"),
    ],
)
def test_public_logs_get_the_roles_that_their_sources_describe(shared, path, flags):
    assert flags in suggested(shared / path)
