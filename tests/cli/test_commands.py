import inspect
import io
import json
import os
import subprocess
import sys

import polars as pl
import pytest

import vhat
from vhat.cli import app


def test_csv_output_is_the_table_in_full_precision(shell):
    done = shell(
        "vhat evaluate Taxi-v4 --method td:alpha=0.05,init=-3 --gamma 0.9 --episodes 1e3 --seed 1 --format csv"
    )
    expected = vhat.evaluate("Taxi-v4", method=vhat.TD(0.05, -3), gamma=0.9, episodes=1000, seed=1)
    assert pl.read_csv(io.StringIO(done.out)).equals(expected.table())
    assert "time limit" in done.err


def test_problems_and_environments_take_settings(shell):
    assert len(json.loads(shell("vhat evaluate random-walk:states=19 --method dp --format json").out)["table"]) == 19
    assert shell("vhat evaluate FrozenLake-v1:map_name=8x8 --method dp --format csv").out.count("\n") == 65
    assert "-0.2772" in shell("vhat evaluate blackjack --start 13,2,1 --method dp").out


def test_a_sampled_log_can_be_evaluated(shell):
    assert shell("vhat sample driving-home --episodes 3 --out drive.parquet").status == 0
    assert shell("vhat evaluate drive.parquet --out v.parquet").out == ""
    assert pl.read_parquet("v.parquet").filter(state="office")["value"].item() == 43


def test_every_argument_of_read_and_evaluate_is_a_flag():
    arguments = {*inspect.signature(vhat.read).parameters, *inspect.signature(vhat.evaluate).parameters}
    assert arguments - {"executor"} | {"scheduler"} <= set(inspect.signature(app.evaluate).parameters)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("evaluate blackjak", "blackjack"),
        ("evaluate blackjack --method tdd", "Did you mean 'td'"),
        ("evaluate blackjack --method td:alpah=1", "Did you mean 'alpha'"),
        ("evaluate blackjack --method td:0.1", "key=value"),
        ("evaluate blackjack --gamma 2", "gamma"),
        ("evaluate blackjack --episodes many", "--episodes"),
        ("evaluate blackjack --state x", "describes a log"),
        ("evaluate blackjack --out v.txt", ".csv"),
        ("evaluate blackjack --out nowhere/v.csv", "folder"),
        ("evaluate log.csv --out ./log.csv", "would replace an input"),
        ("evaluate . --out log.csv", "would replace an input"),
        ("evaluate log.csv --reward runs", "no column 'runs'"),
    ],
)
def test_bad_input_exits_with_status_2_and_a_message(shell, file, line, words):
    log = file(text := "episode,state,reward\n1,A,1\n")
    done = shell(f"vhat {line}")
    assert (done.status, done.out, words in done.err, log.read_text()) == (2, "", True, text)


def test_help_loads_no_heavy_library():
    code = "import sys, vhat.cli.app; print({'numba', 'numpy', 'polars', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_problems_lists_each_problem(shell):
    assert [line.split()[0] for line in shell("vhat problems").out.splitlines()] == list(vhat.problems.BY_NAME)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_long_run_shows_progress_on_a_terminal_only():
    code = "import vhat, vhat.runtime.progress as p; p.PATIENCE = 0; vhat.evaluate('random-walk', steps=4e6)"
    reader, terminal = os.openpty()
    subprocess.run([sys.executable, "-c", code], stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"})
    assert b"Sampling" in os.read(reader, 1 << 16)
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""


def test_the_baseball_season_gives_the_reference_values(shell, shared):
    columns = "--episode game_id,inning,batting_side --state bases,outs --reward runs"
    done = shell(f"vhat evaluate {shared}/baseball/plays_2015.csv.gz {columns} --method mc:visit=every --format csv")
    found, reference = (
        pl.read_csv(source, schema_overrides={"bases": pl.String})
        for source in (io.StringIO(done.out), shared / "baseball/reference_values.csv")
    )
    both = found.join(reference.filter(case="2015_all_rows"), on=["bases", "outs"])
    assert (both.height, (both["value"] - both["every_visit"]).abs().max() < 1e-9) == (24, True)
