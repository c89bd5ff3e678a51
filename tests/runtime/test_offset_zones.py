import os

import pandas as pd
import polars as pl
import pytest

import vhat
from vhat.logs.formats.offset_zones import allowing_offset_zones
from vhat.logs.large import streaming

VARIABLE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"


@pytest.mark.parametrize("most_loaded", [0, 10**9])
@pytest.mark.parametrize("ids", [[1, 1, 2, 2], [1, 2, 1, 2]])
def test_files_with_an_offset_zone_are_read_and_polars_stays_strict(monkeypatch, tmp_path, most_loaded, ids):
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", most_loaded)
    at = pd.date_range("2020-01-01 00:00+05:30", periods=4, freq="h")
    (folder := tmp_path / "day=1").mkdir()
    for part in range(2):
        rows = {"episode": [i + 2 * part for i in ids], "state": "a", "reward": 1.0, "at": at}
        pd.DataFrame(rows).to_parquet(folder / f"{part}.parquet")
    for source in (tmp_path, folder / "0.parquet", pl.scan_parquet(folder / "0.parquet")):
        for options in ({}, {"order": "at"}):
            assert vhat.evaluate(vhat.read(source, **options), method=vhat.MC())["a"] == 2
    assert VARIABLE not in os.environ


def test_the_users_own_setting_is_kept(monkeypatch):
    monkeypatch.setenv(VARIABLE, "0")
    with allowing_offset_zones():
        pass
    assert os.environ[VARIABLE] == "0"
