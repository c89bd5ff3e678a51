"""Which cells name the same state, id or action."""

import numpy as np
import polars as pl
import pytest

import vhat


def states(cells, **options):
    return list(vhat.read({"state": cells, "reward": [0] * len(cells)}, terminated="true", **options).states)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1", "1.0", "1.00", "2"], [1, 2]),
        (["0.5", "0.50", "1", "1.0"], [0.5, 1.0]),
        (["100000", "1e+05", "-0.0", "0"], [0, 100_000]),
        (["1", "1,0", "2,0"], [1, 2]),
        (["007", "7", "7.0"], ["007", "7"]),
        (["1", "1.0", "x"], ["1", "1.0", "x"]),
        (["1e5", "100000"], ["100000", "1e5"]),
        (["1,0", "0,1"], ["0,1", "1,0"]),
        (["TRUE", "false", "True"], [False, True]),
        (["9007199254740993", "9007199254740992.0"], [9007199254740992, 9007199254740993]),
        (["123456789012345678901", "123456789012345678902"], ["123456789012345678901", "123456789012345678902"]),
    ],
)
def test_a_column_of_numbers_has_one_label_for_each_number(cells, labels):
    found = states(cells)
    assert (found, list(map(type, found))) == (labels, list(map(type, labels)))


def test_a_thousands_separator_is_no_decimal_point(file):
    log = vhat.read(file("episode;state;reward\n1;a;1\n1.000;a;2\n"))
    assert len(log) == 2


def test_ids_states_and_actions_match_across_files(file, tmp_path):
    file("episode,state,action,reward\n1,5,0,1\n", "1.csv")
    file("episode,state,action,reward\n1.0,5.0,0.0,2\n", "2.csv")
    pl.DataFrame({"episode": [1.0], "state": [5], "action": [0.0], "reward": [4]}).write_parquet(tmp_path / "3.parquet")
    log = vhat.read(tmp_path)
    assert (len(log), list(log.states), list(log.actions), log.rewards.tolist()) == (1, [5], [0], [1, 2, 4])


def test_single_and_double_precision_give_one_label(tmp_path):
    columns = {"state": np.float32([0.1, 0.2]), "next_state": [0.2, 0.3], "reward": [1, 2], "terminated": [0, 1]}
    assert (len(vhat.read(columns)), list(vhat.read(columns).states)) == (1, [0.1, 0.2, 0.3])
    for dtype in (pl.Float32, pl.Float64):
        pl.DataFrame({"state": pl.Series([0.1], dtype=dtype), "reward": 1}).write_parquet(tmp_path / f"{dtype}.parquet")
    assert list(vhat.read(tmp_path, terminated="true").states) == [0.1]


def test_a_single_precision_label_answers_to_its_decimal():
    log = vhat.read({"state": np.float32([0.1]), "action": [0], "reward": [3]}, terminated="true")
    assert vhat.evaluate(log, {0.1: 0}, method=vhat.BatchTD())[0.1] == 3


@pytest.mark.parametrize(("first", "second"), [("0", "1"), ("a", "b")])
def test_na_as_a_next_state_is_a_blank(file, first, second):
    log = vhat.read(file(f"state,reward,next_state\n{first},1,{second}\n{second},2,NA\n"))
    assert (len(log.states), log.ended.tolist()) == (2, [True])


def test_na_is_a_next_state_if_it_is_a_state_or_terminal(file):
    assert len(vhat.read(file("state,reward,next_state\nEU,1,NA\nNA,2,\n"))) == 1
    assert "NA" in list(vhat.read(file("state,reward,next_state\nEU,1,NA\n"), terminal="NA").states)


def test_na_among_numbered_states_is_missing():
    with pytest.raises(vhat.InputError, match=r"row 1: the state"):
        states(["1", "NA"])


def test_na_on_a_terminal_row_is_no_action(file):
    log = vhat.read(file("episode,state,action,reward\n1,a,call,1\n1,z,NA,NA\n"), terminal="z")
    assert list(log.actions) == ["call"]
