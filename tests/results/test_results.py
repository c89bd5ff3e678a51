import json
import pickle

import numpy as np
import polars as pl
import pytest

import vhat
from vhat import DP, MC, InputError


@pytest.mark.parametrize("name", ["log.parquet", "log.csv", "log.csv.gz"])
@pytest.mark.parametrize("source", ["blackjack", "Taxi-v4", "gridworld", "random-walk"])
def test_written_episodes_are_read_back_unchanged(tmp_path, name, source):
    episodes = vhat.sample(source, episodes=30, max_steps=7, seed=0)
    episodes.write(tmp_path / name)
    assert vhat.read(tmp_path / name).table().equals(episodes.table())


def test_awkward_labels_and_unknown_cuts_survive_a_round_trip(tmp_path):
    labels = ["=1+1", 'a,"b"\nc', "007", "7", "null", "é", "007"]
    log = vhat.read(
        {"id": list("aaabbbb"), "page": labels, "reward": np.arange(7) / 3, "terminated": [0] * 6 + [1]},
        episode="id",
        state="page",
    )
    log.write(tmp_path / "log.csv")
    back = vhat.read(tmp_path / "log.csv")
    assert back == log
    assert back.table()["state.page"].to_list() == labels
    assert vhat.evaluate(back).table().equals(vhat.evaluate(log).table())


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fail(self, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "log.csv").write_text("old")
    monkeypatch.setattr(pl.DataFrame, "write_csv", fail)
    with pytest.raises(InputError, match="No space left"):
        vhat.sample("random-walk", episodes=1).write(path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("log.csv", "old")]


def test_values_are_looked_up_by_the_users_own_states():
    v, q = (vhat.evaluate("gridworld", method=DP(), of=of) for of in ("states", "actions"))
    assert v[0, 1] == v.values[v.states.index((0, 1))] == v[np.array([0, 1])] == v[{"col": 1, "row": 0}]
    assert q[(0, 1), "up"] == q[0, 1, "up"] == q[0, 1]["up"] == pytest.approx(v[0, 1])
    assert q.table().columns == ["row", "col", "action", "value", "low", "high", "visits"]
    with pytest.raises(KeyError, match="no entry for"):
        v[9, 9]


def test_a_state_column_named_like_a_result_keeps_both():
    log = vhat.read({"episode": [1], "value": ["A"], "reward": [2]}, state="value")
    assert vhat.evaluate(log, method=MC()).table().select("value_", "value").row(0) == ("A", 2)


def test_results_print_as_tables_in_which_labels_stay_text():
    estimate = vhat.evaluate(vhat.read({"episode": [1, 2], "state": ["<b>", "\x1b[2J"], "reward": [1234.5, 2]}))
    assert "1,234" in repr(estimate)
    assert "\x1b" not in repr(estimate)
    assert "<td>&lt;b&gt;</td>" in estimate._repr_html_()


def test_a_saved_table_cannot_run_as_a_formula(tmp_path):
    log = vhat.read({"episode": range(4), "=s": ["=cmd()", "-100", "@x", "-2+3"], "reward": [-1] * 4}, state="=s")
    estimate = vhat.evaluate(log, method=MC())
    estimate.write(tmp_path / "v.csv")
    estimate.write(tmp_path / "v.json")
    assert pl.read_csv(tmp_path / "v.csv")["'=s"].to_list() == ["-100", "'-2+3", "'=cmd()", "'@x"]
    rows = json.loads((tmp_path / "v.json").read_text(), parse_constant=pytest.fail)["table"]
    assert [row["=s"] for row in rows] == estimate.states


def test_results_pickle(file):
    log = vhat.read(file("episode,state,reward\n1,A,1\n"))
    assert pickle.loads(pickle.dumps(log)) == log
    assert pickle.loads(pickle.dumps(vhat.evaluate(log)))["A"] == 1
