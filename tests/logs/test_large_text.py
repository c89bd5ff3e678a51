"""A CSV file that is read a piece at a time gives what it gives in memory, however it was saved."""

import gc
import gzip
import pickle
import tempfile
import zipfile

import numpy as np
import polars as pl
import pytest

import vhat
from tests.truth import same_estimates
from vhat.logs.formats import records, spool
from vhat.logs.large import notation, pieces, streaming

ROWS = 400


@pytest.fixture
def small_limits(monkeypatch):
    """Makes every log that is read from now on a large one."""

    def lower():
        monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
        monkeypatch.setattr(pieces, "PIECE_ROWS", 90)
        monkeypatch.setattr(notation, "_GLANCE", 5)
        monkeypatch.setattr(records, "_PART", 300)
        monkeypatch.setattr(spool, "MOST_BYTES_HELD", 0)

    return lower


@pytest.fixture(params=["contiguous", "sorted by time"])
def log(request):
    rng = np.random.default_rng(0)
    episode = np.arange(ROWS) // 5
    if request.param == "sorted by time":
        episode = episode[np.argsort(episode + 6 * rng.random(ROWS))]
    states = rng.choice(["café", "thé", "crème brûlée"], ROWS)
    return pl.DataFrame({"episode": episode, "state": states, "reward": rng.integers(9, size=ROWS) / 4, "note": "a"})


def late(column, early, later):
    return pl.Series(column, [early] * (ROWS - 20) + [later] * 20)


def days(layout):
    return (pl.datetime(2024, 3, 1) + pl.duration(hours=pl.int_range(ROWS))).dt.strftime(layout).alias("at")


def with_row(log, row, text):
    lines = log.write_csv().splitlines()
    return "\n".join([*lines[:row], text, *lines[row:]])


FILES = {
    "plain": lambda log: log.write_csv(),
    "tabs": lambda log: log.write_csv(separator="\t"),
    "title": lambda log: "Export of 3 May\n\n" + log.write_csv(separator="|", line_terminator="\r\n"),
    "old line ends": lambda log: log.write_csv(line_terminator="\r"),
    "quoted lines": lambda log: log.with_columns(note=pl.lit('one\n"two"\nthree')).write_csv(),
    "inch marks": lambda log: "\ufeff" + log.with_columns(note=pl.lit('a 5" nail')).write_csv(quote_style="never"),
    "decimal commas": lambda log: log.write_csv(separator=";", decimal_comma=True),
    "late decimal commas": lambda log: log.with_columns(late("reward", "1.200", "1,5")).write_csv(),
    "early decimal commas": lambda log: log.with_columns(late("reward", "1.200", "1,5").reverse()).write_csv(),
    "late points": lambda log: log.with_columns(late("reward", "1.200", "1.5")).write_csv(separator=";"),
    "late thousands": lambda log: log.with_columns(late("reward", "950", "1,200")).write_csv(),
    "late fractions": lambda log: log.with_columns(late("reward", "1", "1.125")).write_csv(),
    "late currency": lambda log: log.with_columns(late("reward", "1.125", "$2.125")).write_csv(),
    "late words": lambda log: log.with_columns(late("state", "1.0", "x")).write_csv(),
    "late padding": lambda log: log.with_columns(late("state", "7", "007")).write_csv(),
    "late text ids": lambda log: with_row(log, ROWS - 3, "x,thé,1,a"),
    "BOM": lambda log: log.write_csv().encode("utf-8-sig"),
    "UTF-16": lambda log: log.write_csv(separator="\t").encode("utf-16"),
    "cp1252": lambda log: log.write_csv().encode("cp1252"),
    "empty rows": lambda log: with_row(log, 200, "\n,,,\n") + "\n\n",
    "totals": lambda log: with_row(log, ROWS + 1, f"Total,,{log['reward'].sum()},"),
    "day first": lambda log: log.with_columns(days("%d/%m/%Y %H:%M")).write_csv(),
    "month first": lambda log: log.with_columns(days("%m/%d/%Y %I:%M %p")).write_csv(),
    "ISO dates": lambda log: log.with_columns(days("%Y-%m-%dT%H:%M:%S%.3f")).write_csv(),
}
FAULTS = {
    "no number": lambda log: "Title\n" + with_row(log, 300, "59,thé,soon,a"),
    "no id": lambda log: with_row(log, 300, ",thé,1,a"),
    "nothing but a note": lambda log: with_row(log, 300, ",,,a"),
    "field too many": lambda log: with_row(log, 300, "59,thé,1,5,a"),
    "stray quote": lambda log: with_row(log, 300, '59,"thé,1,a'),
    "number in doubt": lambda log: with_row(log.with_columns(reward=1000), 300, '59,thé,"1,234",a'),
    "two encodings": lambda log: log.write_csv().encode() * 20 + "79,thé,1,a\n".encode("cp1252"),
}


def saved(folder, content):
    (path := folder / "log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def same_logs(large, whole):
    assert isinstance(large, vhat.LargeLog)
    assert (len(large), large.steps, set(large.notes)) == (len(whole), whole.steps, set(whole.notes))
    found, expected = (vhat.evaluate(each, method=vhat.TD()) for each in (large, whole))
    assert found.states == expected.states
    np.testing.assert_allclose(found.values, expected.values)


@pytest.mark.parametrize("kind", FILES)
def test_a_large_file_is_read_as_a_small_one(tmp_path, small_limits, log, kind):
    path = saved(tmp_path, FILES[kind](log))
    columns = {"order": "at", "elapsed": "days", "truncated": "false"} if kind.endswith(("first", "dates")) else {}
    whole = vhat.read(path, **columns)
    small_limits()
    same_logs(vhat.read(path, **columns), whole)


@pytest.mark.parametrize("kind", FAULTS)
def test_a_large_file_is_refused_as_a_small_one(tmp_path, small_limits, log, kind):
    path = saved(tmp_path, FAULTS[kind](log))
    with pytest.raises(vhat.InputError) as expected:
        vhat.read(path)
    small_limits()
    with pytest.raises(vhat.InputError) as found:
        len(vhat.read(path))
    assert str(found.value) == str(expected.value)


def test_only_rows_that_are_alike_in_every_column_are_duplicates(tmp_path, small_limits, log):
    log = log.with_columns(days("%F"), note=pl.int_range(ROWS))
    path = saved(tmp_path, pl.concat([log, log[:7]]).write_csv())
    small_limits()
    assert any("duplicates of other rows: 7 rows" in note for note in vhat.read(path, order="at").notes)


def test_a_folder_streams_whatever_its_files_are_packed_in(tmp_path, small_limits, log):
    (tmp_path / "1.csv.gz").write_bytes(gzip.compress(log[:133].write_csv().encode()))
    log[:0].write_csv(tmp_path / "2.csv")
    log[133:201].select(reversed(log.columns)).write_csv(tmp_path / "3.tsv", separator="\t")
    log[201:302].write_parquet(tmp_path / "4.parquet")
    with zipfile.ZipFile(tmp_path / "5.csv.zip", "w") as archive:
        archive.writestr("log.csv", log[302:].write_csv())
    whole = vhat.read(tmp_path)
    small_limits()
    large = vhat.read(tmp_path)
    same_logs(large, whole)
    same_logs(pickle.loads(pickle.dumps(large)), whole)
    same_estimates(*(vhat.evaluate(each, by="note")["a"] for each in (large, whole)))
    assert large.load() == whole


def test_a_saved_log_streams(tmp_path, small_limits, log):
    whole = vhat.read(
        log.with_columns(days("%F %T"), state="=" + pl.col("state")), order="at", elapsed="days", truncated="false"
    )
    whole.write(tmp_path / "log.csv")
    small_limits()
    large = vhat.read(tmp_path / "log.csv")
    same_estimates(*(vhat.evaluate(each, method=vhat.MC()) for each in (large, whole)))


def test_temporary_files_last_as_long_as_a_slice_needs_them(tmp_path, small_limits, monkeypatch, log):
    path = saved(tmp_path, log.write_csv().encode("utf-16"))
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    small_limits()
    some = vhat.read(path)[30:40]
    gc.collect()
    assert vhat.evaluate(some, by="note")["a"].episode_count == 10
    del some
    gc.collect()
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(("limit", "streams"), [(ROWS - 1, True), (ROWS, False)])
def test_the_limit_counts_rows_and_not_bytes(tmp_path, monkeypatch, log, limit, streams):
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", limit)
    assert isinstance(vhat.read(saved(tmp_path, log.write_csv())), vhat.LargeLog) == streams
