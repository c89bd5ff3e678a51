"""One random log, saved in many ways, always gives the answer that its episodes imply."""

from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import vhat

CLOSED = 9


def random_log(seed):
    """Rows in time order within each case, with ties, blanks, rows to skip, and rows after the end."""
    rng, rows = np.random.default_rng(seed), []
    for case in range(99_990, 100_020):
        at = datetime(2026, 3, 20) + timedelta(minutes=int(rng.integers(10_000)))
        stages = [*rng.choice([1, 2, 3, None], rng.integers(1, 6)), CLOSED, *[2] * rng.integers(2)]
        for stage in stages:
            paid = None if rng.random() < 0.2 else int(rng.integers(8000)) / 4
            rows.append({"case": case, "stage": stage, "at": at, "paid": paid, "cost": int(rng.integers(200))})
            at += timedelta(minutes=int(rng.choice([0, 45, 3000])))
    return pl.DataFrame(rows, infer_schema_length=None)


def truth(log, reward):
    """The mean return from each stage, and under None from the start."""
    returns = defaultdict(list)
    for _, case in log.group_by("case"):
        rows = case.rows(named=True)
        end = next(i for i, row in enumerate(rows) if row["stage"] == CLOSED)
        steps = [row for row in rows[:end] if row["stage"] is not None]
        for i, step in enumerate(steps):
            for key in [step["stage"], None][: 1 if i else 2]:
                returns[key].append(reward(steps[i:], rows[end]))
    return {key: np.mean(found) for key, found in returns.items()}


def from_pandas(log, folder):
    log.to_pandas().to_csv(folder / "log.csv")


def from_r(log, folder):
    def cell(value):
        return "NA" if value is None else f'"{value}"' if isinstance(value, datetime) else str(value)

    lines = [",".join([f'"{number}"', *map(cell, row)]) for number, row in enumerate(log.rows(), 1)]
    header = ",".join(f'"{name}"' for name in ["", *log.columns])
    (folder / "log.csv").write_text("\n".join([header, *lines]).replace(",100000,", ",1e+05,"))


def from_a_spreadsheet(log, folder):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.2f} €".translate(str.maketrans(",.", ".,"))
        return "" if value is None else f"{value:%d.%m.%Y %H:%M}" if isinstance(value, datetime) else str(value)

    lines = ["Fälle im März", "", ";".join(log.columns).upper(), *(";".join(map(cell, row)) for row in log.rows())]
    (folder / "log.csv").write_bytes("\r\n".join([*lines, ";;;;", "Total;;;1,00 €;2"]).encode("utf-8-sig"))


def as_a_workbook(log, folder):
    with xlsxwriter.Workbook(folder / "log.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([log.columns, *log.rows()]):
            sheet.write_row(number, 0, row)


def with_narrow_types(log, folder):
    narrow = log.cast({"case": pl.UInt32, "stage": pl.Float32, "paid": pl.Float32, "cost": pl.UInt8})
    narrow.with_columns(pl.col("paid", "stage").fill_null(np.nan)).write_parquet(folder / "log.parquet")


def in_several_files(log, folder):
    first, second, third = log[:40], log[40:80], log[80:]
    first.write_csv(folder / "1.csv")
    pd.DataFrame(second.cast({"case": float}).to_dict(as_series=False)).to_csv(folder / "2.csv", index=False)
    third.select(third.columns[::-1]).write_csv(folder / "3.csv", separator="\t")


def reversed_(log, folder):
    log.reverse().write_csv(folder / "log.csv")


def interleaved(log, folder):
    log.sort("at", maintain_order=True).write_parquet(folder / "log.parquet")


def newest_first(log, folder):
    log.sort("at", maintain_order=True).reverse().write_ndjson(folder / "log.jsonl")


ROUTES = [from_pandas, from_r, from_a_spreadsheet, as_a_workbook, with_narrow_types, in_several_files]
ROUTES += [reversed_, interleaved, newest_first]
QUESTIONS = [
    ({"reward": "COALESCE(paid, 0) - cost"}, lambda steps, end: sum((s["paid"] or 0) - s["cost"] for s in steps)),
    ({"reward": "100 - cost * cost"}, lambda steps, end: sum(100 - step["cost"] ** 2 for step in steps)),
    ({"elapsed": "hours"}, lambda steps, end: (end["at"] - steps[0]["at"]) / timedelta(hours=1)),
]


@pytest.mark.parametrize("save", ROUTES, ids=lambda route: route.__name__)
@pytest.mark.parametrize("seed", range(4))
def test_every_route_gives_the_true_answer(tmp_path, seed, save):
    save(log := random_log(seed), tmp_path)
    columns = {"episode": "case", "state": "stage", "order": "at", "terminal": CLOSED, "where": "stage IS NOT NULL"}
    for question, reward in QUESTIONS:
        found = vhat.evaluate(vhat.read(tmp_path, **columns, **question), method=vhat.MC(visit="every"))
        assert {stage: found[stage] for stage in (1, 2, 3)} | {None: found.start.value} == pytest.approx(
            truth(log, reward)
        )


@pytest.mark.parametrize(
    "argument", [{"encoding": "cp1252"}, {"separator": ","}, {"decimal": "."}, {"day_first": True}]
)
def test_an_argument_about_text_gets_a_note_where_there_is_none(tmp_path, argument):
    rows = pl.DataFrame({"state": ["a"], "reward": [1.5], "at": [3], "terminated": [True]})
    rows.write_parquet(tmp_path / "log.parquet")
    rows.write_csv(tmp_path / "log.csv")
    for source in (rows, tmp_path / "log.parquet"):
        (note,) = vhat.read(source, order="at", **argument).notes
        assert note.startswith(f"{next(iter(argument))} was not used")
    assert not vhat.read(tmp_path / "log.csv", order="at", **argument).notes
