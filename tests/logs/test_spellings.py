"""A file as people save it gives the clean file's result, or an error that names the cause."""

import bz2
import gzip
import lzma
import zipfile
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import vhat
from vhat import InputError

CLEAN = "episode,state,reward,terminated\n1,café,1234.5,false\n1,010,-0.25,true\n2,café,2,true\n"
COLUMNS = {
    "episode": [1, 1, 2],
    "state": ["café", "010", "café"],
    "reward": [1234.5, -0.25, 2],
    "terminated": [0, 1, 1],
}
EXPECTED = vhat.read(COLUMNS)
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN + ",,,\n   \n",
        "Reward\nExported, by the team, on Monday,,,,\n\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace("1234.5", "1.234,50 €").replace("-0.25", "−0,25"),
        SEMICOLONS.replace("1234.5", "1\u202f234,5").replace("-0.25", "0,25-"),
        SEMICOLONS.replace("1234.5", "1'234.5"),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
        CLEAN.replace("episode,state,reward,terminated", '"EPISODE", State ,Reward,TERMINATED'),
        CLEAN.replace("true", "YES").replace("false", "No"),
        CLEAN.replace("true", "x").replace("false", ""),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_resaved_file_reads_as_the_clean_one(file, text, encoding):
    assert vhat.read(file(text, encoding=encoding)) == EXPECTED


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "Rückfrage geprüft"), ("cp1251", "Ожидание ответа")])
def test_a_windows_code_page_is_recognised(file, encoding, word):
    assert word in list(vhat.read(file(CLEAN.replace("café", word), encoding=encoding)).states)


def test_a_late_foreign_letter_asks_for_the_encoding(file):
    path = file("episode,state,reward\n" + "1,A,1\n" * 50_000 + "1,é,1\n", encoding="cp1252")
    with pytest.raises(InputError, match="encoding"):
        vhat.read(path)
    assert list(vhat.read(path, encoding="cp1252").states) == ["A", "é"]


def zipped(path, _):
    archive = zipfile.ZipFile(path, "w")
    archive.writestr("log.csv", CLEAN)
    archive.close()


def workbook(path, frame):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("About").write("A1", "Made up")
        sheet = book.add_worksheet("Log")
        sheet.write("B2", "A title")
        for number, cells in zip((3, 4, 5, 7), [frame.columns, *frame.rows()], strict=True):
            sheet.write_row(number, 1, cells)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("log.csv.gz", lambda path, _: path.write_bytes(gzip.compress(CLEAN.encode()))),
        ("log.csv.bz2", lambda path, _: path.write_bytes(bz2.compress(CLEAN.encode()))),
        ("log.TSV.XZ", lambda path, _: path.write_bytes(lzma.compress(CLEAN.replace(",", "\t").encode("utf-16")))),
        ("log.zip", zipped),
        ("log[1].parquet", lambda path, frame: frame.write_parquet(path)),
        ("log.jsonl", lambda path, frame: frame.write_ndjson(path)),
        ("log.json", lambda path, frame: frame.write_json(path)),
        ("log.xlsx", workbook),
    ],
)
def test_every_format_gives_the_same_episodes(tmp_path, name, write):
    write(tmp_path / name, pl.DataFrame(COLUMNS, strict=False))
    assert vhat.read(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.lazy(),
        lambda frame: frame.to_arrow(),
        lambda frame: frame.to_pandas().set_index("episode"),
        lambda frame: frame.to_pandas().astype({"state": "category", "episode": float}),
        lambda frame: {name: pd.Series(column.to_list()) for name, column in frame.to_dict().items()},
    ],
)
def test_every_kind_of_table_gives_the_same_episodes(convert):
    assert vhat.read(convert(pl.DataFrame(COLUMNS, strict=False))) == EXPECTED


def test_an_episode_that_spans_files_is_one(tmp_path, file):
    header, first, *rest = CLEAN.splitlines(keepends=True)
    file(header + first, "part-2.csv")
    file("".join([header.upper(), *rest]).replace(",", ";"), "part-10.csv")
    file("not a log", "README.txt")
    assert vhat.read(tmp_path) == vhat.read(tmp_path / "part-*.csv") == EXPECTED


@pytest.mark.parametrize(
    ("written", "options", "value"),
    [("1.234", {"decimal": "."}, 1.234), ("1.234", {"decimal": ","}, 1234), ("1,234", {"decimal": ","}, 1.234)],
)
def test_a_mark_that_reads_both_ways_is_asked_about(file, written, options, value):
    path = file(f"episode;state;reward\n1;A;{written}\n")
    with pytest.raises(InputError, match=r"row 2: .*decimal="):
        vhat.read(path)
    assert vhat.read(path, **options).rewards.tolist() == [value]


def hours(opened, closed, **options):
    columns = {"episode": [1, 1], "state": ["Closed", "New"], "reward": [0, 0], "at": [closed, opened]}
    return vhat.read(columns, order="at", elapsed="hours", **options).rewards.sum()


@pytest.mark.parametrize(
    ("opened", "closed"),
    [
        ("2016-02-09 09:00:00", "2016-02-13 13:30:00"),
        ("2016-02-09T09:00:00.000Z", "2016-02-13T13:30:00.000Z"),
        ("2016-02-09T10:00+01:00", "2016-02-13T08:30-0500"),
        ("2016-02-09 10:00 CET", "2016-02-13 15:30 CEST"),
        ("9/2/2016 9:00", "13/2/2016 13:30"),
        ("2/9/16 9:00 AM", "2/13/16 1:30:00 p.m."),
        ("09.02.2016 09:00", "13.02.2016 13:30"),
        ("2016/02/09", "2016/02/13 04:30"),
        ("Tue, 9 Feb 2016 09:00:00 GMT", "Sat, 13 Feb 2016 13:30:00 +0000"),
        ("February 9th, 2016 at 12:00 AM", "13-Feb-16 4:30"),
        (datetime(2016, 2, 9, 9, tzinfo=UTC), datetime(2016, 2, 13, 13, 30, tzinfo=UTC)),
        (1455008400, 1455370200),
        ("1455008400000", "1455370200000"),
        ("9,5", "110"),
    ],
)
def test_usual_spellings_of_times_give_the_same_wait(opened, closed):
    assert hours(opened, closed) == pytest.approx(100.5)


def test_dates_without_times_are_whole_days():
    assert hours(date(2016, 2, 28), date(2016, 3, 1)) == hours(20160228, 20160301) == 48
    assert hours("01/02/2016", "02/02/2016", day_first=True) == hours("02/01/2016", "02/02/2016", day_first=False) == 24


@pytest.mark.parametrize(
    ("opened", "closed", "words"),
    [
        ("2016-02-09 10:00", "2016-02-13 10:00+01:00", "time zone"),
        ("13/02/2016", "02/14/2016", "not a date"),
        ("2016-02-30", "2016-03-01", "'2016-02-30'"),
        ("2016-02-09 25:00", "2016-03-01", "25:00"),
        (None, "2016-03-01", "missing"),
        (42409.375, 42413.5625, "spreadsheet"),
    ],
)
def test_a_time_that_cannot_be_trusted_is_an_error(opened, closed, words):
    with pytest.raises(InputError, match=words):
        hours(opened, closed)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("episode,state,reward\n", "no rows"),
        (
            "A title\n\nepisode,state,reward\n1,A,1\n\n1,B,n/a\n",
            r"log.csv, row 6: the reward 'n/a' in column \"reward\"",
        ),
        ("episode,state,reward\n1,A,inf\n", "row 2"),
        ("episode,state,reward\n1,A,1\n1,B,2,5\n", "row 3: there are more fields"),
        ("episode,state,reward\n1,A,1\n1, ,2\n", "row 3: the state .* is missing"),
        ("episode,state,reward\n1,A,1\n,B,2\n", "row 3: the episode .* is missing"),
        ("episode,state,reward,note\n1,A,1,\n,,,checked\n", "row 3"),
        ("episode,state,reward,terminated\n1,A,1,maybe\n", "'maybe'"),
        ("episode,state,reward,terminated\n1,A,1,0\n1,A,1,\n", "row 3: the terminated flag"),
        ("episode,state,reward,reward\n1,A,1,2\n", "2 columns named"),
        ('episode,state,reward\n1,"A,1\n1,B,2\n', "quotation mark"),
        ("user,page,spend\n1,A,1\n", "'user', 'page', 'spend'. For example: vhat evaluate"),
        ("state,reward\nA,1\n", "tell episodes apart"),
        ("episode,state,reward,is_done\n1,A,1,0\n", 'terminated="is_done"'),
    ],
)
def test_a_faulty_file_gets_an_error_that_names_the_place(file, text, words):
    with pytest.raises(InputError, match=words):
        vhat.read(file(text))


@pytest.mark.parametrize("name", ["log.parquet", "log.xlsx", "log.csv.gz", "log.jsonl", "log.zip"])
def test_a_file_that_is_not_what_its_name_says_is_an_error(file, name):
    with pytest.raises(InputError, match="Cannot read"):
        vhat.read(file(CLEAN, name))


def test_a_letter_is_the_same_however_it_is_composed(file):
    assert vhat.read(file(CLEAN.replace("é", "e\u0301", 1))) == EXPECTED


def test_broken_json_is_named_by_its_line(file):
    with pytest.raises(InputError, match="line 2"):
        vhat.read(file('{"state": "A"}\r{"state": NaN}\r', "log.jsonl"))


@pytest.mark.parametrize("unused", ["", ",x"])
@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        ("1,B,2{}", 2),
        ("1,B, 2 {}", 2),
        ("1,B,$2{},", 2),
        ("1,B,2{}\n,,\n", 2),
        ("1,B,2,5{}", "row 300002"),
        ("1,B,n/a{}", "row 300002"),
        ("1,B", "row 300002"),
    ],
)
def test_a_large_file_is_read_as_carefully_as_a_small_one(file, unused, last, outcome):
    path = file(f"episode,state,reward{unused}\n" + f"1,A,1{unused}\n" * 300_000 + last.format(unused) + "\n")
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            vhat.read(path)
    else:
        assert vhat.read(path).rewards.sum() == 300_000 + outcome
