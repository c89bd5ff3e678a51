"""However a log writes or stores its times, the wait between two rows is the true one, or an error says why not."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import vhat
from vhat import InputError
from vhat.logs.spellings import times

BERLIN = ZoneInfo("Europe/Berlin")
INDIA = timezone(timedelta(hours=5.5))


def log(at):
    return {"episode": [1, 1], "state": ["New", "Closed"], "at": at}


def wait(source, elapsed="hours", **options):
    return vhat.read(source, order="at", elapsed=elapsed, terminal="Closed", **options).rewards.item()


def open_wait(at, as_of, elapsed="hours"):
    """How long a case that opened at the last of these times has waited."""
    columns = {"episode": [1, 1, 2], "state": ["New", "Closed", "New"], "at": at}
    return vhat.read(columns, order="at", elapsed=elapsed, terminal="Closed", as_of=as_of).rewards[-1]


@pytest.mark.parametrize(
    ("opened", "closed", "hours"),
    [
        ("99-12-30 10:00", "00-01-01 10:00", 48),
        ("26-03-08 10:00:00", "45-03-08 10:00:00", 6940 * 24),
        ("13-Feb-16", "15-Feb-16", 48),
        ("30-12-99", "01-01-00", 48),
        ("12/30/99", "01/01/00", 48),
        ("13.02.16", "15.02.16", 48),
        ("28/02/16 08:00", "01/03/16 08:00", 48),
        ("20260308235000", "20260309015000", 2),
        (20260308235000, 20260309015000, 2),
        (20260308235000.0, 20260309015000.0, 2),
        (202603082350, 202603090150, 2),
        (20260308235000000, 20260309015000900, 2.00025),
        ("20260308235000.9", "20260309015001.8", 2.00025),
        ("20260308T235000", "20260309T015000", 2),
        ("20260308T235000Z", "20260309T025000+0100", 2),
        ("20260308235000+0100", "20260309005000+0000", 2),
        ("20260308 2350", "20260309 0150", 2),
        ("20260308_235000", "20260309-015000", 2),
        ("Sun Mar 29 01:30:00 CET 2026", "Sun Mar 29 03:30:00 CEST 2026", 1),
        ("2026-03-29 01:30 Europe/Berlin", "2026-03-29 03:30 Europe/Berlin", 1),
        ("2026-03-29T01:30:00[Europe/Berlin]", "2026-03-29T03:30:00[Europe/Berlin]", 1),
        ("2026-10-25T02:30+02:00[Europe/Berlin]", "2026-10-25T02:30+01:00[Europe/Berlin]", 1),
        ("2026-10-25 02:30 CEST (Europe/Berlin)", "2026-10-25 02:30 CET (Europe/Berlin)", 1),
        ("2026-10-25 01:30 Europe/Berlin", "2026-10-25 03:30 Europe/Berlin", 3),
        ("2026-01-05 12:00 Asia/Kolkata", "2026-01-05 12:00 America/Port-au-Prince", 10.5),
        ("2026-03-08 01:00 ET", "2026-03-08 4:00 AM ET", 2),
        ("2026-04-05 02:30 AEDT", "2026-04-05 02:30 AEST", 1),
        ("2026-01-05 12:00 IST", "2026-01-05 14:00 IST", 2),
        ("1500-01-01 00:00:00", "1500-01-03 00:00:00", 48),
        ("2500-01-01 00:00:00.000000001", "2500-01-03 00:00:00.000000001", 48),
        ("1700-01-01 00:00:00.000000001", "2100-01-01 00:00:00.000000001", 146_097 * 24),
        ("0 days 01:00:00", "2 days 03:00:00", 50),
        ("-1 days +23:00:00", "0 days", 1),
        ("3:00:00", "1 day, 3:30:00", 24.5),
        ("-01:30:00", "123:45:00", 125.25),
        ("90 min", "1d 2h 30m", 25),
        ("PT30M", "P2DT1.5H", 49),
        ("11:30 AM", "1:00 PM", 1.5),
        ("2015Q4", "2016Q1", 92 * 24),
        (timedelta(hours=1), timedelta(days=2), 47),
        (time(8), time(9, 30), 1.5),
        (date(2016, 2, 13), datetime(2016, 2, 13, 6), 6),
        (datetime(2016, 2, 13, 6, tzinfo=INDIA), datetime(2016, 2, 13, 6, tzinfo=UTC), 5.5),
        (datetime(2016, 2, 13, 6, tzinfo=INDIA), datetime(2016, 2, 13, 8, tzinfo=INDIA), 2),
        (datetime(2026, 10, 25, 2, tzinfo=BERLIN), datetime(2026, 10, 25, 2, tzinfo=BERLIN, fold=1), 1),
        (pd.Timestamp("2016-02-13"), "2016-02-13 06:00", 6),
        (np.datetime64("2016-02-13"), np.datetime64("2016-02-13T06:00"), 6),
    ],
)
@pytest.mark.parametrize("objects", [False, True])
def test_the_wait_between_two_times_is_the_true_one(opened, closed, hours, objects):
    source = pd.DataFrame(log(pd.Series([opened, closed], dtype=object))) if objects else log([opened, closed])
    assert wait(source) == pytest.approx(hours, rel=1e-12)


@pytest.mark.parametrize(
    ("opened", "closed", "words"),
    [
        ("26-03-08 10:00", "26-03-10 10:00", "year first"),
        ("26/03/08", "26/03/10", "year first"),
        ("24/12/01", "25/01/01", "year first"),
        ("26-Mar-08", "26-Mar-10", "year first"),
        (20260308235000.5, 20260309015000.5, "fractions"),
        ("10-03-08", "10-03-10", "four digits"),
        ("2026-03-08 10:00:00", "26-03-10 10:00:00", "year first"),
        (45000, 45002, "spreadsheet"),
        ("45000", "45002", "spreadsheet"),
        (202512, 202601, "a year and a month"),
        (2026030823, 2026030901, "day and hour"),
        (260308235000, 260309015000, "two digits"),
        (20260308235000, 20260308256000, "row 1: .* not a date"),
        (1455008400, 1455370200000, "two ways"),
        (20160209, 1455370200, "two ways"),
        ("2026-10-25 01:30 Europe/Berlin", "2026-10-25 02:30 Europe/Berlin", "row 1: .* twice"),
        ("2026-03-29 01:30 Europe/Berlin", "2026-03-29 02:30 Europe/Berlin", "row 1: .* never happened"),
        ("2026-03-29 01:30 Europe/Berln", "2026-03-29 03:30 Europe/Berln", "unknown time zone"),
        ("2 days", "2016-02-13", "not a date"),
        ("P1M", "P2M", "not a date"),
        ("2016-02-13", "NaT", "row 1"),
        (datetime(2016, 2, 13), datetime(2016, 2, 14, tzinfo=UTC), "time zone"),
        ([1, 2], [3, 4], "not numbers"),
    ],
)
def test_times_that_read_in_several_ways_or_in_none_are_an_error(opened, closed, words):
    with pytest.raises(InputError, match=words):
        wait(log([opened, closed]))


def test_day_first_settles_where_a_year_of_two_digits_is():
    source = log(["26-03-08 10:00", "26-03-10 10:00"])
    assert wait(source, "days", day_first=False) == 2
    assert wait(source, "days", day_first=True) == 730


def test_a_note_says_that_a_short_year_was_taken_to_be_last():
    episodes = vhat.read(log(["13.02.16", "15.02.16"]), order="at", elapsed="days", terminal="Closed")
    assert any("year last" in note for note in episodes.notes)


def test_spreadsheet_serials_count_days():
    assert wait(log([45000, 45002]), "days") == 2


@pytest.mark.parametrize(("unit", "days"), [("weeks", 7), ("months", 30.4375), ("years", 365.25)])
def test_long_units_have_their_average_length(unit, days):
    assert wait(log(["2016-01-01", "2016-03-01"]), unit) == pytest.approx(60 / days)


@pytest.mark.parametrize(
    "at",
    [
        ["2021-05-04 08:00:00.000000100", "2021-05-04 08:00:00.000000103"],
        ["4 May 2021 08:00:00.0000001 +01:00", "4 May 2021 07:00:00.000000103 UTC"],
        ["0 days 00:00:01.000000100", "0 days 00:00:01.000000103"],
        [1620115200000000100, 1620115200000000103],
        [" 1620115200000000100", " 1620115200000000103"],
        ["1620115200.000000100", "1620115200.000000103"],
        np.array([1620115200000000100, 1620115200000000103], "datetime64[ns]"),
        [pd.Timestamp(1620115200000000100), pd.Timestamp(1620115200000000103)],
        np.array([100, 103], "timedelta64[ns]"),
    ],
)
def test_nanoseconds_sort_and_subtract_exactly(at):
    backwards = {name: values[::-1] for name, values in log(at).items()}
    assert wait(backwards, "seconds") == 3e-9


@pytest.mark.parametrize("unit", ["W", "D", "h", "m", "15m", "s", "ms", "us", "ns"])
def test_every_numpy_unit_is_read(unit):
    weeks = np.array([0, 2], "timedelta64[W]")
    assert wait(log(weeks.astype(f"timedelta64[{unit}]")), "days") == 14
    assert wait(log((np.datetime64("2016-02-11") + weeks).astype(f"datetime64[{unit}]")), "days") == 14


def test_numpy_months_and_years_are_read():
    assert wait(log(np.array(["2016-02", "2016-03"], "datetime64[M]")), "days") == 29
    assert wait(log(np.array(["1200", "1201"], "datetime64[Y]")), "days") == 366
    assert wait(log(np.array([0, 18], "timedelta64[M]")), "years") == 1.5


@pytest.mark.parametrize(
    ("at", "hours"),
    [
        (pd.to_timedelta([0, 48], unit="h"), 48),
        (pd.period_range("2016-02-13", periods=2, freq="D"), 24),
        (pd.period_range("2016-02", periods=2, freq="M"), 29 * 24),
        (pd.period_range("2016-02-13", periods=2, freq="W"), 7 * 24),
        (pd.to_datetime(["2016-02-13T00:00+05:30", "2016-02-15T00:00+05:30"]), 48),
        (pd.to_datetime(["2026-03-29 01:00", "2026-03-29 04:00"]).tz_localize("Europe/Berlin"), 2),
        (pd.Categorical(["2016-02-13", "2016-02-15"]), 48),
    ],
)
def test_pandas_times_are_read_from_a_frame_from_arrow_and_from_files(tmp_path, at, hours):
    frame = pd.DataFrame(log(at))
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_csv(tmp_path / "log.csv")
    for source in (frame, log(at), pa.table(frame), tmp_path / "log.parquet", tmp_path / "log.csv"):
        assert wait(source) == hours


@pytest.mark.parametrize(
    ("at", "as_of", "hours"),
    [
        (["2026-03-28 12:00 Europe/Berlin"] * 3, "2026-03-29 12:00", 23),
        (pl.Series([datetime(2026, 3, 28, 12, tzinfo=BERLIN)] * 3), datetime(2026, 3, 29, 12), 23),
        (pd.to_datetime(["2016-02-13T00:00+05:30"] * 3), "2016-02-13 02:00", 2),
        (["99-12-30"] * 3, "00-01-01", 48),
        ([20260308235000] * 3, 20260309015000, 2),
        ([1455008400] * 3, "2016-02-09 11:00", 2),
        ([1455008400] * 3, 1455015600, 2),
        (["1455008400.000000000"] * 3, 1455015600, 2),
        ([timedelta(hours=1)] * 3, timedelta(days=1), 23),
        ([1, 2, 3], 4.5, 1.5),
    ],
)
def test_as_of_is_read_on_the_clock_of_the_log(at, as_of, hours):
    assert open_wait(at, as_of) == hours


@pytest.mark.parametrize(
    ("at", "as_of", "words"),
    [
        (np.array(["2016-02-13"] * 3, "datetime64[ns]"), "9999-12-31", "too far"),
        (["1:00", "2:00", "3:00"], "2016-02-13", "has a date"),
        (["2016-02-13"] * 3, "2016-02-14 00:00Z", "time zone"),
    ],
)
def test_an_as_of_that_does_not_fit_the_clock_is_an_error(at, as_of, words):
    with pytest.raises(InputError, match=words):
        open_wait(at, as_of)


def test_an_infinite_date_is_an_error():
    with pytest.raises(InputError, match="infinite"):
        wait(log(pl.Series([0, 2**31 - 1], dtype=pl.Int32).cast(pl.Date)))


def test_ids_that_begin_like_a_year_still_sort():
    assert list(vhat.read(log([20269999, 20260000]), order="at", reward="1", terminal="New").rewards) == [1]


def two_files(folder, opened, closed):
    for name, state, at in (("1", "New", opened), ("2", "Closed", closed)):
        pl.DataFrame({"episode": [1], "state": [state], "at": at}).write_parquet(folder / f"{name}.parquet")
    return folder


@pytest.mark.parametrize(
    ("opened", "closed"),
    [
        ([date(2016, 2, 13)], [datetime(2016, 2, 13, 4)]),
        (["13 Feb 2016"], [datetime(2016, 2, 13, 4)]),
        (np.array(["2016-02-13"], "datetime64[ms]"), np.array(["2016-02-13T04"], "datetime64[ns]")),
        ([datetime(2016, 2, 13, tzinfo=UTC)], [datetime(2016, 2, 13, 5, tzinfo=BERLIN)]),
    ],
)
def test_files_may_store_dates_in_different_types(tmp_path, opened, closed):
    assert wait(two_files(tmp_path, opened, closed)) == 4


@pytest.mark.parametrize("opened", [1455350400, 42413.5, timedelta(0), datetime(2016, 2, 13, tzinfo=UTC)])
def test_files_whose_times_cannot_be_compared_are_named(tmp_path, opened):
    with pytest.raises(InputError, match=r"1\.parquet, but dates in .*2\.parquet"):
        wait(two_files(tmp_path, [opened], [datetime(2016, 2, 13, 12)]))


def test_a_time_as_written_keeps_its_own_wall_clock():
    def refuse(bad, problem, remedy):
        assert not bad.any()

    text = pl.Series(["2026-03-29 01:30 Europe/Berlin", "NA", "2026-03-29 03:30 Europe/Berlin"])
    day = datetime(2026, 3, 29, 0, 30)
    assert times.as_datetimes(text, None, refuse).to_list() == [day.replace(hour=1), None, day.replace(hour=3)]
    assert times.as_instants(text, None, refuse).to_list() == [day, None, day.replace(hour=1)]
