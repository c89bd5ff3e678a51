"""Which rows make up an episode, in what order, and how it stopped."""

import numpy as np
import polars as pl
import pytest

import vhat
from vhat import MC, InputError

DAYS = {"order": "day", "elapsed": "days"}


def log_of(text, **options):
    """Rows are separated by spaces, and the first is the header."""
    header, *rows = (row.split(",") for row in text.split())
    return vhat.read(dict(zip(header, map(list, zip(*rows, strict=True)), strict=True)), **options)


def paths(log):
    """Each episode's states, with a dot if it ended and a leading dash if its beginning was not seen."""
    steps = np.split([str(log.states[code]) for code in log.state_codes], log.offsets[1:-1])
    began = np.ones(len(log), bool) if log.began is None else log.began
    return ["-" * int(not b) + "".join(s) + "." * int(e) for s, e, b in zip(steps, log.ended, began, strict=True)]


def test_an_id_ends_at_its_first_terminal_row():
    log = log_of("episode,state,reward 1,a,1 1,z,0 1,b,NA 1,,2 1,z,0 2,a,3 2,z,0", terminal="z")
    assert (paths(log), list(log.states)) == (["a.", "a."], ["a", "z"])
    assert "3 rows after" in log.notes[0]


def test_a_flag_still_starts_a_new_episode_and_so_does_a_terminal_row_with_no_id():
    assert paths(log_of("episode,state,reward,terminated 1,a,1,0 1,z,0,1 1,b,1,0 1,z,0,1", terminal="z")) == [
        "a.",
        "b.",
    ]
    assert paths(log_of("state,reward a,1 z,0 b,1 z,0", terminal="z")) == ["a.", "b."]


def test_a_step_into_a_terminal_state_lasts_until_that_states_row():
    log = log_of("episode,state,next_state,day 1,a,z,0 1,z,,4 1,b,z,5", terminal="z", **DAYS)
    assert (paths(log), log.rewards.tolist()) == (["a."], [4])


@pytest.mark.parametrize("terminal", ["z", ["z", "y"], "z,y", {"state": ["z"]}, [("z", 1), ("z", 2)], ["z,1", "z,2"]])
def test_terminal_may_name_the_values_of_one_state_column(terminal):
    log = log_of("episode,state,n,reward 1,a,1,1 1,z,1,0 2,a,2,2 2,z,2,0", state=["state", "n"], terminal=terminal)
    assert (log.ended.tolist(), log.rewards.tolist()) == ([True, True], [1, 2])


def test_a_terminal_value_that_two_columns_have_is_asked_about():
    with pytest.raises(InputError, match=r"terminal=\{'bases': \[3\]\}"):
        log_of("episode,bases,outs,reward 1,3,0,1 1,0,3,0", state=["bases", "outs"], terminal=3)


def test_a_finished_episodes_last_row_is_a_visit_with_no_time_left():
    log = log_of("episode,state,day 1,a,0 1,b,10 2,a,3", truncated="false", **DAYS)
    assert (paths(log), log.rewards.tolist()) == (["ab.", "a."], [10, 0, 0])


def test_later_columns_of_order_settle_ties_in_the_first():
    log = log_of("episode,state,day,n 1,c,2,1 1,b,1,10 1,a,1,9", order=["day", "n"], elapsed="days", truncated="false")
    assert (paths(log), log.rewards.tolist()) == (["abc."], [0, 1, 0])


def test_a_time_of_day_after_a_date_is_part_of_the_clock():
    rows = "episode,state,date,time 1,z,2016-02-14,02:00 1,a,2016-02-13,22:30"
    assert log_of(rows, order=["date", "time"], elapsed="hours", terminal="z").rewards.tolist() == [3.5]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("2,c,9 2,b,5 2,a,5 1,e,2 1,d,2", ["de.", "abc."]),
        ("2,d,5 2,c,5 1,b,2 1,a,2", ["ab.", "cd."]),
        ("2,a,5 2,b,5 2,c,9 1,d,2 1,e,2", ["abc.", "de."]),
    ],
    ids=["newest first", "only the episodes show it", "newest episode first, with rows in order"],
)
def test_ties_follow_the_direction_of_the_file(rows, expected):
    assert paths(log_of(f"episode,state,day {rows}", order="day", reward="1")) == expected


@pytest.mark.parametrize(
    "files",
    [["c,2 b,2 a,1", "f,4 e,3 d,3"], ["f,4 e,3 d,3", "c,2 b,2 a,1"], ["a,1 b,2 c,2", "f,4 e,3 d,3"]],
    ids=["daily exports", "pages", "mixed"],
)
def test_each_file_has_its_own_direction(file, tmp_path, files):
    for number, rows in enumerate(files):
        file("episode,state,day\n" + "".join(f"1,{row}\n" for row in rows.split()), f"{number}.csv")
    assert paths(vhat.read(tmp_path, order="day", reward="1")) == ["abcdef."]


@pytest.mark.parametrize(
    ("name", "times"),
    [("when", "2024-02-02 2024-02-01"), ("when", "02/03/2024 02/01/2024"), ("timestamp", "1706800000 1706700000")],
)
def test_a_time_that_runs_backwards_is_asked_about_until_order_answers(name, times):
    later, earlier = times.split()
    rows = f"episode,state,reward,{name} 1,b,1,{later} 1,a,1,{earlier}"
    with pytest.raises(InputError, match=f'order="{name}"'):
        log_of(rows)
    assert (paths(log_of(rows, order="file")), paths(log_of(rows, order=name, day_first=True))) == (["ba."], ["ab."])


@pytest.mark.parametrize(
    "rows",
    [
        "episode,state,at 1,a,2024-02-02 1,b,NA 1,c,2024-02-03 2,a,2024-01-01",
        "episode,state,at 1,a,05/01/2024 1,b,02/02/2024",
        "episode,state,at,due 1,a,2024-02-01,2024-03-09 1,b,2024-02-02,2024-03-01",
        "episode,state,clock 1,a,14:55 1,b,14:20",
        "state,at,terminated a,2024-02-02,1 b,2024-02-01,1",
    ],
)
def test_times_that_do_not_contradict_the_rows_are_left_alone(rows):
    assert log_of(rows, reward="1").steps == len(rows.split()) - 1


@pytest.mark.parametrize(
    ("rows", "count"), [("a,1,x b,1,x a,1,x b,1,x", 2), ("a,1,x a,1,y", 0), ("a,1,x a,2,x", 0), ("a,1,x a,1,x", 1)]
)
def test_only_rows_that_repeat_in_every_column_are_called_duplicates(rows, count):
    log = log_of("episode,state,day,other " + " ".join(f"1,{row}" for row in rows.split()), order="day", reward="1")
    found = [note for note in log.notes if "duplicate" in note]
    assert [f": {count} row" in note for note in found] == [True] * bool(count)


@pytest.mark.parametrize(
    "text",
    [
        "episode,state,reward\n1,a,1\n1,b,2\n2,a,4\nTotal,,7\n",
        "episode,state,reward\n1,a,1\n1,b,2\n2,a,4\n\n,Grand Total,99\n",
        "episode,state,reward\nTOTAL,all,7\n1,a,1\n1,b,2\n2,a,4\n",
        "episode,state,reward\n1,a,1\n1,b,2\n1 Total,,3\n2,a,4\n2 Total,,4\nGrand Total,,7\n",
        "episode,state,reward\n1,a,1\n1,b,2\n1,Subtotal,3\n2,a,4\n2,Subtotal,4\n",
        "who,episode,state,reward\nx,1,a,1\nx,1,b,2\ny,2,a,4\nSumme,4,3,7\n",
    ],
)
def test_rows_of_totals_are_left_out(file, text):
    log = vhat.read(file(text))
    assert (paths(log), log.rewards.tolist(), list(log.ids)) == (["ab.", "a."], [1, 2, 4], [1, 2])
    assert "of totals" in log.notes[0]


def test_a_state_may_be_called_total_but_a_lone_last_one_is_asked_about():
    assert paths(log_of("episode,state,reward 1,a,1 1,Total,5 2,a,2 2,Total,5")) == ["aTotal.", "aTotal."]
    with pytest.raises(InputError, match="row of totals"):
        log_of("state,reward a,1 b,2 Total,1.5", terminated="true")


MONTHS = "episode,state,reward,month,left 1,a,1,1,0 1,b,0,2,0 1,c,4,3,1 2,a,0,2,0 2,b,2,3,0 3,a,8,3,1"


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("reward > 0", ["ac.", "b", "a."]),
        ("state <> 'c'", ["ab.", "ab", "a."]),
        ("episode < 2", ["abc."]),
        ("month = 2", ["b.", "a"]),
        ("month < 3", ["ab", "a"]),
        ("NOT month >= 3", ["ab", "a"]),
        ("2 <= month", ["-bc.", "ab", "a."]),
        ("month BETWEEN 2 AND 2", ["-b", "a"]),
        ("month < 3 AND (reward > 0)", ["a"]),
    ],
)
def test_a_window_cuts_episodes_and_other_conditions_only_skip_steps(where, expected):
    assert paths(log_of(MONTHS, terminated="left", where=where)) == expected


def test_a_window_cuts_episodes_that_nothing_else_marks():
    assert paths(log_of("episode,state,reward,t 1,a,1,1 1,b,1,2 2,a,1,1", where="t < 2")) == ["a", "a."]


def test_a_skipped_row_still_shows_the_end_its_time_and_its_outcome():
    rows = "episode,state,day,won 1,a,0, 1,note,1, 1,z,5,1 2,note,2, 2,z,3,0"
    where = "state NOT IN ('note', 'z')"
    timed = log_of(rows, terminal="z", where=where, **DAYS)
    assert (paths(timed), timed.rewards.tolist()) == (["a."], [5])
    assert log_of(rows, outcome="won", where=where).rewards.tolist() == [1]


def test_a_skipped_row_may_be_faulty():
    rows = "episode,state,reward,day,terminated,ok 1,a,1,1,0,y ,b,1,1,0,n 1,,x,2,?,n 1,b,2,NA,0,n 1,c,3,4,1,y"
    assert paths(log_of(rows, order="day", where="ok = 'y'")) == ["ac."]


def test_with_next_state_a_dropped_row_is_only_a_missing_transition():
    rows = "episode,state,next_state,reward,terminated 1,a,b,1,0 1,b,c,0,0 1,c,d,1,0 1,d,,0,1"
    assert paths(log_of(rows, where="reward > 0")) == ["a", "-c"]


def test_a_window_on_a_count_does_not_make_a_finished_wait_longer():
    log = log_of("episode,state,day,n 1,a,0,1 1,b,2,2 1,z,3,3 2,a,9,1", terminal="z", where="n < 2", **DAYS)
    assert (paths(log), log.rewards.tolist(), log.states[log.final[0]]) == (["a"], [2], "b")


@pytest.mark.parametrize("options", [{}, {"elapsed": "days"}, {"elapsed": "days", "as_of": 30}])
@pytest.mark.parametrize("seed", range(5))
def test_a_window_gives_what_an_earlier_export_would(seed, options):
    rng = np.random.default_rng(seed)
    episode = np.sort(rng.integers(30, size=150))
    rows = pl.DataFrame({"episode": episode, "state": rng.choice(list("abz"), 150), "day": rng.integers(60, size=150)})
    rows = rows.with_columns(reward=pl.Series(rng.normal(size=150))).sort("day")
    options = {"order": "day", "terminal": "z"} | options
    assert vhat.read(rows, where="day < 30", **options) == vhat.read(rows.filter(pl.col("day") < 30), **options)


LATE = "episode,state,action,reward,month 1,a,x,1,1 1,b,x,1,2 1,b,x,1,3 2,a,x,5,2 2,b,x,1,3 3,a,x,5,2 3,b,x,1,3"


@pytest.mark.parametrize(
    "settings",
    [
        {"method": MC()},
        {"method": MC(), "horizon": 2},
        {"method": vhat.BatchTD(), "gamma": 0},
        {"method": vhat.TD(alpha=None), "gamma": 0},
        {"features": lambda state: [state == "a", state == "b"], "method": MC()},
        {"policy": "uniform", "gamma": 0},
        {"policy": "uniform", "method": vhat.ImportanceSampling()},
        {"policy": "uniform", "method": vhat.ImportanceSampling(per_decision=True)},
        {"policy": "uniform", "method": vhat.DoublyRobust(), "gamma": 0},
    ],
)
def test_an_episode_whose_beginning_was_dropped_is_no_start_for_any_method(settings):
    found = vhat.evaluate(log_of(LATE, where="month >= 2"), **settings)
    assert found.start.value == pytest.approx(5 if settings.get("gamma") == 0 else 6)
    assert np.isnan(vhat.evaluate(log_of(LATE, where="month >= 3"), **settings).start.value)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_saved_log_remembers_which_beginnings_were_dropped(tmp_path, name):
    log_of(LATE, where="month >= 2").write(tmp_path / name)
    assert paths(vhat.read(tmp_path / name)) == ["-bb.", "ab.", "ab."]
