"""Conditions and formulas see the log's own columns, and mean what a person would take them to mean."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import vhat
from vhat import InputError


def rewards(source, formula, **options):
    return vhat.read(source, reward=formula, terminated="true", **options).rewards.tolist()


def kept(source, where, **options):
    log = vhat.read(source, reward="1", terminated="true", where=where, **options)
    return "".join(log.table()["state"])


@pytest.mark.parametrize(
    "sql",
    [
        "(SELECT max(secret) FROM read_csv('{}')) > 0",
        "EXISTS (SELECT secret FROM read_csv('{}'))",
        "n IN (sElEcT/**/secret FROM read_csv('{}'))",
        "n IN (FROM read_csv('{}'))",
        "n = ANY(SELECT secret FROM read_csv('{}'))",
        "COALESCE((WITH t AS (SELECT secret FROM read_csv('{}')) SELECT max(secret) FROM t), 0) > 0",
        "n > 0) AS x FROM read_csv('{}') WHERE (true",
        "n > 0; SELECT secret FROM read_csv('{}')",
        "COLUMNS('.*') > 0",
    ],
)
@pytest.mark.parametrize("role", ["reward", "where", "terminated"])
def test_sql_cannot_see_another_file(file, sql, role):
    other = file("secret\n4242\n", "other.csv")
    with pytest.raises(InputError, match=r"own columns|not one SQL expression"):
        vhat.read(file("episode,state,reward,n\n1,a,1,4242\n"), **{role: sql.format(other)})


def test_words_in_quotes_or_comments_are_not_sql():
    log = {"state": ["a", "b"], "note": ["(select 1) 2016-02-14 = 010", "x"]}
    assert kept(log, "note = '(select 1) 2016-02-14 = 010' /* OR (SELECT true) */") == "a"


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Int8, pl.UInt32, pl.Int32, pl.UInt64, pl.Float32])
@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("small - large", -97),
        ("-large", -100),
        ("large * large * large * large * large", 1e10),
        ("large * 100000000000 * 100000000000", 1e24),
        ("pow(large, 30)", 1e60),
        ("length(state) - small", -2),
        ("(small > 5) - (large > 5)", -1),
        ("CASE WHEN small > 0 THEN 2000000000 ELSE 0 END * 2", 4e9),
        ("large // small + large % small", 34),
        ("small / large", 0.03),
    ],
)
def test_arithmetic_does_not_wrap_around(dtype, formula, value):
    log = pl.DataFrame({"state": ["a"], "small": [3], "large": [100]}).cast({"small": dtype, "large": dtype})
    assert rewards(log, formula) == pytest.approx([value])


@pytest.mark.parametrize("blank", ["", "NA", "null", "NULL", "NaN", "#N/A", "\\N"])
def test_every_spelling_of_a_blank_is_one_among_numbers_dates_and_flags(file, blank):
    path = file(
        f"state,n,x,at,ok\na,{blank},{blank},{blank},{blank}\nb,10,2.5,2016-02-14,TRUE\nc,9,1,2016-03-01,FALSE\n"
    )
    assert rewards(path, "COALESCE(n, 0) + COALESCE(x, 0)") == [0, 12.5, 10]
    assert [kept(path, where) for where in ("n > 9", "x IS NULL", "at >= '2016-01-01'", "NOT ok")] == [
        "b",
        "a",
        "bc",
        "c",
    ]


def test_nan_is_a_blank_and_so_is_the_result_of_a_formula_that_gives_it():
    log = {"state": ["a", "b"], "paid": np.array([np.nan, 4])}
    assert (rewards(log, "COALESCE(paid, 0)"), kept(log, "paid > 0"), kept(log, "paid IS NULL")) == ([0, 4], "b", "a")


def test_na_among_words_is_a_word():
    log = {"state": ["a", "b"], "region": ["NA", "EU"]}
    assert (kept(log, "region = 'NA'"), kept(log, "NULLIF(region, 'NA') IS NOT NULL")) == ("a", "b")
    assert "NULLIF" in vhat.read(log, reward="1", terminated="true", where="region IS NOT NULL").notes[0]


DATED = {"state": ["a", "b", "c"], "at": ["2016-02-13 10:00", "2016-02-14 10:00", "2016-03-01 10:00"]}


@pytest.mark.parametrize("bare", ["2016-02-14", "2016-12-14", "14/02/2016", "2/14/2016", "2016/02/14", "20160214"])
def test_a_date_without_quotes_is_refused(bare):
    with pytest.raises(InputError, match="quotes"):
        kept(DATED, f"at >= {bare}")


@pytest.mark.parametrize(
    ("where", "states"),
    [
        ("at >= '14/02/2016'", "bc"),
        ("at BETWEEN '2016-02-14' AND 'Feb 20, 2016'", "b"),
        ("at NOT BETWEEN '2016-02-14' AND '2016-02-20'", "ac"),
        ("date(at) IN ('2016-02-13', '2016-03-01')", "ac"),
        ("at + INTERVAL '1 day' > '2016-02-15'", "bc"),
        ("at > DATE '2016-02-14'", "bc"),
        ("EXTRACT(month FROM at) * 100 > 250", "c"),
    ],
)
def test_a_date_in_quotes_may_be_written_in_any_usual_way(where, states):
    assert kept(DATED, where) == states


ZONED = ["2026-01-15T23:30:00+01:00", "2026-01-16T00:15:00+01:00", "2026-07-15T23:30:00+02:00"]


@pytest.mark.parametrize("are_typed", [False, True])
@pytest.mark.parametrize(
    ("where", "states"),
    [
        ("at < '2026-01-16'", "a"),
        ("EXTRACT(hour FROM at) = 23", "ac"),
        ("at < '2026-01-15T23:20:00Z'", "ab"),
        ("at > '2026-07-15T22:00:00+01:00'", "c"),
        ("at > due", "bc"),
        ("at - due < INTERVAL '30 minutes'", "ab"),
    ],
)
def test_zoned_times_are_local_to_a_plain_time_and_instants_to_a_zoned_one(are_typed, where, states):
    log = pl.DataFrame({"state": ["a", "b", "c"], "at": ZONED, "due": "2026-01-15T18:00:00-05:00"})
    if are_typed:
        zones = {"at": "Europe/Berlin", "due": "America/New_York"}
        log = log.with_columns(pl.col(name).str.to_datetime(time_zone=zone) for name, zone in zones.items())
    assert kept(log, where) == states


def test_a_zoned_time_is_not_compared_with_plain_ones():
    with pytest.raises(InputError, match="time zone"):
        kept({"state": ["a"], "at": [datetime(2016, 2, 13)]}, "at < '2016-02-14T00:00Z'")


@pytest.mark.parametrize("name", ["case", "set", "order", "comment", "date", "end", "left", "group", "load"])
def test_a_column_may_bear_the_name_of_a_keyword(name):
    assert kept({"state": ["a", "b"], name: [1, 2]}, f"{name} > 1") == "b"


def test_is_true_asks_about_the_whole_comparison():
    log = {"state": ["a", "b", "c"], "paid": [None, 3, 9]}
    assert (kept(log, "paid > 5 IS TRUE"), kept(log, "paid > 5 IS NOT TRUE")) == ("c", "ab")
    assert (kept(log, "paid > 5 IS NULL"), kept(log, "(state = 'a') = (paid IS NULL)")) == ("a", "abc")


def test_a_long_list_of_alternatives_is_fine():
    log = {"state": ["a", "b"], "n": [7, 5000]}
    assert kept(log, " OR ".join(f"n = {n}" for n in range(300))) == "a"


@pytest.mark.parametrize("formula", ["COALESCE(paid, 0)", "paid * 2", "paid > 1", "paid + paid", "-paid"])
def test_a_formula_names_the_text_among_its_numbers(formula):
    rows = {"episode": [1] * 4, "state": ["a"] * 4, "paid": ["1", "NA", "tbd", "2"]}
    with pytest.raises(InputError, match="row 2: the value 'tbd' in column \"paid\" is not a number"):
        vhat.read(rows, reward=formula)
