"""How long each step lasted, when its reward came, and until when open episodes were followed."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import vhat
from vhat import InputError
from vhat.verbs.sources import as_log

WARD = {
    "episode": [1, 1, 1, 2, 2, 3],
    "state": ["ICU", "Ward", "Home", "ICU", "Ward", "ICU"],
    "day": [0, 2, 5, 1, 4, 6],
    "cost": [10, 1, None, 20, 2, 30],
    "fee": [7, 3, None, 5, None, 4],
}
"""The first patient went home, and the other two are still there."""
DAYS = {"order": "day", "time_unit": "days", "terminal": "Home"}
DATED = pl.DataFrame(WARD).with_columns(day=pl.date(2020, 1, 1) + pl.duration(days="day"))
SURVIVAL = {"days": [2, 3, 4], "over": ["yes", "no", "yes"]}


def shown(log, *names):
    return [None if (found := getattr(log, name)) is None else np.asarray(found).tolist() for name in names]


def has_note(log, words):
    return any(words in note for note in log.notes)


def test_a_rate_accrues_until_the_export_and_adds_to_the_reward():
    log = vhat.read(WARD, rate="cost", reward="fee", as_of=8, **DAYS)
    assert shown(log, "durations", "accrued", "rewards") == [[2, 3, 3, 4, 2], [20, 3, 60, 8, 60], [27, 6, 65, 8, 64]]
    assert shown(log, "waiting", "went_on", "start_days") == [[False, True, True], None, None]
    assert [log.states[code] for code in log.final] == ["Home", "Ward", "ICU"]
    assert log.by_steps() is log
    assert has_note(log, "until 8 (as_of)")


def test_a_wait_of_no_length_is_a_step_only_if_its_row_pays():
    assert vhat.read(WARD, rate="cost * 2", **DAYS).lengths.tolist() == [2, 2]
    assert vhat.read(WARD, rate="cost", reward="fee", **DAYS).rewards[-1] == 4


def test_elapsed_adds_to_an_outcome_but_not_to_a_column_that_is_only_called_reward():
    rows = WARD | {"reward": [1] * 6, "won": [None, None, 100, None, 50, None]}
    alone = vhat.read(rows, order="day", elapsed="days", terminal="Home")
    assert alone.rewards.tolist() == [2, 3, 3, 2]
    assert alone.accrued is alone.durations
    assert (part := alone.taken(np.array([1]))).accrued is part.durations is part.rewards
    both = vhat.read(rows, order="day", elapsed="days", terminal="Home", outcome="won", reward="reward")
    assert shown(both, "rewards", "accrued", "outcomes") == [[3, 104, 4, 3, 1], [2, 3, 3, 2, 0], [100, 0, 0]]


@pytest.mark.parametrize(
    ("arguments", "unit"),
    [
        ({"elapsed": "days"}, "days"),
        ({"elapsed": "days", "reward": "fee"}, None),
        ({"rate": "cost"}, "cost"),
        ({"reward": "fee"}, "fee"),
        ({"reward": "fee * 2"}, None),
        ({"rate": "cost", "reward": "fee"}, None),
    ],
)
def test_rewards_have_a_unit_if_they_have_one_source(arguments, unit):
    assert vhat.read(WARD, **DAYS, **arguments).reward_unit == unit


def test_dates_are_a_clock_in_days_and_plain_numbers_are_none():
    log = vhat.read(DATED, order="day", reward="1", terminated="state = 'Home'")
    assert shown(log, "durations", "accrued", "time_unit") == [[2, 3, 0, 3, 2, 0], None, "days"]
    assert shown(log, "waiting", "went_on") == [[False, True, True]] * 2
    assert (log.start_days - (date(2020, 1, 1) - date(1970, 1, 1)).days).tolist() == [0, 1, 6]
    assert has_note(log, "the latest time, 2020-01-07.")
    assert vhat.read(DATED, order="day", reward="1", time_unit="hours").durations[0] == 48
    assert shown(vhat.read(WARD, order="day", reward="1"), "durations", "time_unit", "waiting") == [None] * 3


def test_unix_times_give_the_days_on_which_episodes_began():
    rows = {"episode": [1, 1], "at": [20_000 * 86_400, 20_001 * 86_400]}
    assert shown(vhat.read(rows, order="at", elapsed="hours"), "start_days", "durations") == [[20_000], [24, 0]]


def test_the_row_in_which_an_episode_waits_is_a_step_only_on_the_clock():
    rows = WARD | {"action": ["a", "b", "NA", "a", "NA", "b"], "propensity": [0.5, 0.5, None, 0.5, None, 0.25]}
    log = vhat.read(rows, reward="fee", **DAYS)
    assert shown(log, "rewards", "durations", "counts_waits") == [[7, 3, 5, 0, 4], [2, 3, 3, 2, 0], False]
    assert shown(log, "action_codes", "propensities") == [[0, 1, 0, 0, 1], [0.5, 0.5, 0.5, 1, 0.25]]
    plain = vhat.read(rows, reward="fee", order="day", terminal="Home")
    assert as_log(log, with_waits=True) is log
    assert log.table().select(plain.table().columns).equals(plain.table())
    on_clock, in_steps = (vhat.evaluate(each, gamma=0.9).steps(each) for each in (log, plain))
    assert on_clock.equals(in_steps)


@pytest.mark.parametrize("where", [None, "day < 70", "day > 30", "step < 3", "paid > 0", "day < 70 AND paid > 0"])
@pytest.mark.parametrize("flags", [{}, {"truncated": "lost"}, {"terminated": "lost"}, {"outcome": "paid"}])
def test_a_clock_changes_nothing_for_a_question_in_steps(where, flags):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "episode": np.sort(rng.integers(60, size=200)),
            "state": rng.choice(list("abcZ"), 200, p=[0.3, 0.3, 0.3, 0.1]),
            "action": rng.integers(2, size=200),
            "paid": rng.integers(3, size=200),
            "lost": rng.random(200) < 0.1,
            "day": rng.integers(100, size=200),
        }
    ).sort("episode", "day")
    rows = rows.with_columns(step=pl.int_range(pl.len()).over("episode"))
    arguments = {"order": "day", "reward": "paid", "terminal": "Z", "where": where, **flags}
    plain, timed = vhat.read(rows, **arguments), as_log(vhat.read(rows, time_unit="days", **arguments))
    names = "state_codes", "action_codes", "rewards", "offsets", "ended", "final", "went_on", "began", "rows"
    assert shown(timed, *names) == shown(plain, *names)
    assert timed.durations.min() >= 0


def test_a_learner_mixes_dated_episodes_with_transitions():
    learner = vhat.Learner(vhat.TD(alpha=1))
    learner.update(vhat.read(DATED, order="day", reward="fee", terminal="Home"))
    learner.update("Home", 2, terminated=True)
    assert learner.estimate().step_count == 4


def test_an_episode_that_shows_where_it_went_is_not_waiting():
    rows = {"state": ["well", "well"], "next_state": ["dead", "well"], "months": [3, 0]}
    log = vhat.read(rows, duration="months", elapsed="months", terminal="dead")
    assert shown(log, "durations", "ended", "waiting", "are_markov") == [[3, 0], [True, False], None, False]


@pytest.mark.parametrize(
    ("arguments", "marks"),
    [({}, False), ({"terminated": "false"}, True), ({"outcome": "1"}, True), ({"terminal": "Home"}, True)],
)
def test_a_log_knows_whether_anything_marks_its_ends(arguments, marks):
    assert vhat.read(DATED.with_columns(pl.lit(1).alias("1")), order="day", reward="2", **arguments).marks_ends == marks


@pytest.mark.parametrize(
    ("as_of", "waits"), [(None, [2]), ("last", []), ("seen", [5, 0.5]), (10, [6, 4]), ("10", [6, 4])]
)
def test_as_of_is_a_time_or_a_column_or_the_last_row(as_of, waits):
    log = vhat.read(WARD | {"seen": [None, None, None, 9, None, 6.5]}, as_of=as_of, elapsed="days", **DAYS)
    assert log.durations[3:].tolist() == waits
    assert has_note(log, "as_of")


@pytest.mark.parametrize(
    ("at", "seen"),
    [
        (["2020-01-13 00:00", "2020-01-14 12:00"], date(2020, 2, 1)),
        (["13/1/2020", "14/1/2020 12:00"], "1/2/2020"),
        (["2020-01-13 00:00+02:00", "2020-01-14 12:00+02:00"], "2020-02-01"),
        (pl.Series([datetime(2020, 1, 13), datetime(2020, 1, 14, 12)], dtype=pl.Datetime("ns")), "2020-02-01"),
        ([1_578_873_600, 1_579_003_200], date(2020, 2, 1)),
    ],
)
def test_a_column_of_as_of_is_read_on_the_clock_of_the_log(at, seen):
    rows = {"episode": [1, 1], "at": at, "seen": [seen] * 2}
    log = vhat.read(rows, order="at", elapsed="days", terminated="false", as_of="seen")
    assert log.durations.tolist() == [1.5, 17.5]


@pytest.mark.parametrize(("where", "durations"), [("day < 5", [2, 2, 3]), ("day >= 2", [3, 5, 3])])
def test_a_window_moves_a_column_of_as_of_back_only_if_it_drops_later_rows(where, durations):
    log = vhat.read(WARD | {"seen": [9] * 6}, as_of="seen", elapsed="days", where=where, **DAYS)
    assert log.durations.tolist() == durations


def test_an_episode_flagged_truncated_was_last_seen_at_that_row():
    log = vhat.read(WARD, elapsed="days", truncated="episode = 2 AND day = 4", as_of=10, **DAYS)
    assert log.durations.tolist() == [2, 3, 3, 4]
    assert has_note(log, "does not apply to 1 episode flagged truncated")


def test_on_study_time_the_reader_asks_for_as_of_only_if_an_episode_needs_it():
    rows = WARD | {"day": [0, 2, 5, 0, 4, 0]}
    with pytest.raises(InputError, match=r"begin at the same time.*as_of"):
        vhat.read(rows, reward="fee", **DAYS)
    assert len(vhat.read(rows, reward="fee", as_of="last", **DAYS)) == 3
    assert len(vhat.read(rows, reward="1", truncated="day = 4 OR episode = 3", **DAYS)) == 3
    assert len(vhat.read(rows, reward="fee", order="day", terminal="Home")) == 2


def test_in_a_table_of_durations_each_row_is_an_episode_in_one_state():
    log = vhat.read(SURVIVAL, duration="days", elapsed="days", terminated="over")
    assert shown(log, "rewards", "ended", "waiting") == [[2, 3, 4], [True, False, True], [False, True, False]]
    assert list(log.states) == ["all"]
    assert vhat.evaluate(log, method=vhat.BatchTD()).start.value == pytest.approx(4.5)
    assert vhat.read({"days": [2, 3]}, duration="days", elapsed="days").ended.all()


@pytest.mark.parametrize("lengths", [["1h 30m", "2 days"], [timedelta(minutes=90), timedelta(days=2)], ["1,5", "48"]])
def test_durations_may_be_written_with_units(lengths):
    assert vhat.read({"took": lengths}, duration="took", elapsed="hours").rewards.tolist() == [1.5, 48]


def test_a_step_whose_duration_is_given_went_on_if_a_window_drops_the_next_row():
    rows = WARD | {"stay": [2, 3, None, 3, 1, 4], "step": [0, 1, 2, 0, 1, 0]}
    log = vhat.read(rows, duration="stay", elapsed="days", terminal="Home", where="step < 1")
    assert shown(log, "rewards", "went_on", "waiting") == [[2, 3, 4], [True, True, False], [False, False, True]]


def test_a_log_needs_no_state_column_unless_one_may_have_been_overlooked():
    assert has_note(vhat.read({"episode": [1, 1], "reward": [1, 2]}), "one state")
    assert vhat.evaluate(vhat.read(DATED, episode="episode", state=None, reward="1")).start.value == 2
    with pytest.raises(InputError, match="which column holds the state"):
        vhat.read({"episode": [1, 1], "status": ["a", "b"], "reward": [1, 2]})


@pytest.mark.parametrize(
    ("changes", "arguments", "words"),
    [
        ({}, {"duration": "day"}, "order and duration"),
        ({}, {"elapsed": "hours"}, "elapsed counts time in hours, and time_unit in days"),
        ({}, {"elapsed": "days", "rate": "cost"}, "does not go with rate"),
        ({}, {"time_unit": "day"}, "time_unit must be"),
        ({}, {"order": None}, "time_unit needs to know how long"),
        ({}, {"order": "file", "time_unit": None, "as_of": 3}, "Give order"),
        ({}, {"time_unit": None, "rate": "cost"}, "rate needs a clock"),
        ({}, {"time_unit": None, "as_of": "last"}, "as_of needs a clock"),
        ({}, {"as_of": 5}, r"row 5: the time '6' in column \"day\" is after as_of \(5\)"),
        ({}, {"as_of": "sen"}, "sen"),
        ({"seen": [9, 9, 9, 3, 3, 9]}, {"as_of": "seen"}, "row 4: .* after its episode's as_of"),
        ({"seen": [9, 9, 9, None, None, 9]}, {"as_of": "seen"}, 'row 4: the as_of in column "seen" is missing'),
        ({"seen": [date(2020, 1, 1)] * 6}, {"as_of": "seen"}, "ordered by plain numbers"),
        ({"day": DATED["day"], "seen": [9] * 6}, {"as_of": "seen"}, "not the same kind of time"),
        ({}, {"rate": "fee"}, r"row 4: the rate in column \"fee\" is missing.*COALESCE\(fee, 0\)"),
        ({}, {"order": None, "duration": "fee"}, 'row 4: the duration in column "fee" is missing'),
        ({"day": [1, -1, 1, 1, 1, 1]}, {"order": None, "duration": "day"}, "row 1: .* is negative"),
        ({}, {"order": None, "duration": "day", "time_unit": None}, "Name their unit"),
        ({}, {"order": None, "duration": "day", "as_of": 9}, "Leave out as_of"),
        ({"day": DATED["day"]}, {"order": None, "duration": "day"}, "holds dates"),
        ({"day": DATED["day"].cast(str)}, {"order": None, "duration": "day"}, "holds dates"),
        ({"state": None}, {"episode": "episode"}, "Only then can terminal"),
    ],
)
def test_bad_input_about_time_names_its_cause(changes, arguments, words):
    rows = {name: column for name, column in (WARD | changes).items() if column is not None}
    with pytest.raises(InputError, match=words):
        vhat.read(rows, **{"reward": "1"} | DAYS | arguments)


def test_a_table_of_durations_with_an_unused_flag_of_the_event_is_asked_about():
    with pytest.raises(InputError, match='terminated="status"'):
        vhat.read({"days": [2, 3], "status": [1, 0]}, duration="days", elapsed="days")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"reward": "fee", "terminal": "Home"},
        {"reward": "1"},
        {"reward": "1", "terminated": "state = 'Home'", "cluster": "ward"},
        {"elapsed": "hours", "terminal": "Home", "as_of": "2020-02-01"},
        {"rate": "cost", "reward": "fee", "outcome": "ward", "terminal": "Home", "where": "day > '2020-01-01'"},
    ],
)
def test_a_saved_log_keeps_its_clock(tmp_path, ending, arguments):
    log = vhat.read(DATED.with_columns(ward=pl.col("episode") % 2), order="day", **arguments)
    log.write(path := tmp_path / f"log.{ending}")
    names = "rewards", "durations", "accrued", "outcomes", "waiting", "went_on", "start_days", "clusters"
    names += "time_unit", "counts_waits", "marks_ends", "reward_unit", "are_markov", "began"
    assert shown(vhat.read(path), *names) == shown(log, *names)
    assert vhat.read(path) == log
    assert vhat.read(log.table()) == log.by_steps()


def test_logs_that_differ_only_in_a_wait_are_not_equal():
    assert vhat.read(WARD, reward="fee", as_of=8, **DAYS) != vhat.read(WARD, reward="fee", as_of=9, **DAYS)


def test_a_plain_log_is_saved_with_no_column_of_vhats_own(tmp_path):
    vhat.read({"episode": [1], "state": ["a"], "reward": [1]}).write(tmp_path / "log.csv")
    assert "vhat_" not in (tmp_path / "log.csv").read_text()


def test_another_reward_for_a_saved_log_does_not_accrue(tmp_path):
    vhat.read(WARD, elapsed="days", **DAYS).write(path := tmp_path / "log.csv")
    assert shown(vhat.read(path, reward="1"), "accrued", "reward_unit", "time_unit") == [None, None, "days"]
    with pytest.raises(InputError, match="saved with its time in days"):
        vhat.read(path, time_unit="hours")
