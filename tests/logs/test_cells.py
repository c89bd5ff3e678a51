"""An odd cell or column gives the right number or an error that names it, and matters only if it is used."""

import enum
import json
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import vhat
from vhat import InputError

HEADER = "episode,state,reward,note\n"
LOG = {"episode": [1, 2], "state": ["a", "b"], "reward": [1, 2]}


def rewards(source, **options):
    return vhat.read(source, **options).rewards.tolist()


@pytest.fixture(params=[0, 500_000], ids=["small", "large"])
def padding(request):
    """How many clean rows come before the rows of a test."""
    return request.param


@pytest.mark.parametrize(
    "rows",
    [
        '1,a,1,27" monitor\n2,a,2,x\n3,a,3,24" monitor\n',
        '1,a,1,27"\n2,a,2,x\n3,a,3,y',
        '1,a,1,"Big" deal\n2,a,2,"x, y"\n3,a,3,5\'11"\n',
        '1, "a", 1, "x, y"\n2, a, 2, z\n3,"a" ,3,"say ""hi"""\n',
        '1,a,1,"two\nlines"\n2,a,2,"colours:\nred, green, blue, pink"\n3,a,3,\n',
        '1,a,1,"two\r\nlines"\r\n2,a,2,6" nail\r\n\r\n3,a,3,x\r\n',
    ],
)
def test_quotes_that_can_mean_only_one_thing_are_read(file, padding, rows):
    episodes = vhat.read(file(HEADER + "0,a,0,text\n" * padding + rows))
    assert episodes.rewards[padding:].tolist() == [1, 2, 3]
    assert list(episodes.states) == ["a"]


@pytest.mark.parametrize(
    "rows",
    [
        '1,a,1,"hello\n2,a,20,x\n3,a,30,24" monitor\n4,a,4,y\n',
        '1,a,1,"hello\n2,a,20,x\n3,a,30,24"\n4,a,4,y\n',
        '1,a,1,"hello, you\n2,a,20,24"\n',
        '1,a,1,"\n2,a,20,"\n',
        '1,a,1,"hello\n2,a,20,"x"\n',
        '1,a,1,"hello\n2,a,20,x\n',
        '1,"a,1,x\n2,b",20,x\n',
    ],
)
def test_a_stray_quote_never_swallows_rows(file, padding, rows):
    with pytest.raises(InputError, match=f"row {padding + 2}: a quotation mark"):
        vhat.read(file(HEADER + "0,a,0,text\n" * padding + rows))


@pytest.mark.parametrize(
    "rows", ["1,a,1,200,\n2,a,900,\n", "1,a,1,200,\n2,a,900,x\n", "1,a,1,200,,x\n", '1,"a",1,200,\r\n2,a,900\r\n']
)
def test_a_field_too_many_is_an_error_even_if_it_is_empty(file, padding, rows):
    with pytest.raises(InputError, match=f"row {padding + 2}: there are more fields"):
        vhat.read(file(HEADER + "0,a,0,text\n" * padding + rows))


def test_a_separator_at_the_end_of_every_row_is_harmless(file):
    assert rewards(file(HEADER + "1,a,1,,\n2,a,2,x,\n")) == [1, 2]


def test_an_inch_mark_stays_in_its_label(file):
    path = file('Sizes, in "\nepisode;"state\n";reward\n1;27" écran;1\n2; "a;b";2\n', encoding="utf-8-sig")
    assert list(vhat.read(path).states) == ['27" écran', "a;b"]


@pytest.mark.parametrize("sign", "£€")
@pytest.mark.parametrize("written", ["{}{}", "{1} {0}", '"{}{}.00"'])
@pytest.mark.parametrize("count", [1, 2, 50])
def test_a_currency_sign_in_a_windows_code_page_is_read(file, sign, written, count):
    rows = "".join(f"{i},a,{written.format(sign, i)},\n" for i in range(count))
    assert rewards(file(HEADER + rows, encoding="cp1252")) == list(range(count))


@pytest.mark.parametrize("blank", ["NA", "null", "NaN", "#N/A"])
def test_a_word_for_missing_is_a_blank_flag_or_outcome(file, blank):
    path = file(f"episode,state,won,last\n1,a,{blank},{blank}\n1,b,5,TRUE\n")
    assert rewards(path, outcome="won", terminated="last") == [0, 5]


@pytest.fixture
def workbook(tmp_path):
    """Writes columns to a sheet. A cell that begins with # shows that error."""

    def write(**columns):
        with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
            sheet = book.add_worksheet()
            for j, (name, cells) in enumerate((LOG | columns).items()):
                for i, cell in enumerate([name, *cells]):
                    if str(cell).startswith("#"):
                        sheet.write_formula(i, j, "=NOPE()", None, cell)
                    else:
                        sheet.write(i, j, cell)
        return tmp_path / "log.xlsx"

    return write


@pytest.mark.parametrize("number", [1.125, 0.123456789012345, 1e-12, 3])
@pytest.mark.parametrize("decimal", [None, ","])
def test_a_text_cell_does_not_change_the_numeric_ones(workbook, file, number, decimal):
    columns = LOG | {"reward": [number, "2,5"]}
    lines = "\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True))
    for source in (workbook(**columns), columns, pd.DataFrame(columns), file(lines, "log.jsonl")):
        assert rewards(source, decimal=decimal) == [number, 2.5]


def test_a_text_cell_follows_the_decimal_mark(workbook):
    assert rewards(workbook(reward=[1.125, "1.125"]), decimal=",") == [1.125, 1125]


def test_labels_may_mix_numbers_and_text(workbook):
    assert list(vhat.read(workbook(episode=[7, "007"], state=[1.5, "high"])).states) == ["1.5", "high"]


def test_a_column_may_mix_dates_and_text(workbook):
    path = workbook(episode=[1, 1], at=[datetime(2016, 2, 13, 8), "14/02/2016 09:30"])
    assert rewards(path, order="at", elapsed="hours", terminal="b") == [25.5]


def test_durations_stay_durations_beside_an_odd_column(workbook):
    path = workbook(episode=[1, 1], at=[timedelta(hours=12), timedelta(days=70)], extra=["#NAME?", 1])
    assert rewards(path, order="at", elapsed="days", terminal="b") == [69.5]


@pytest.mark.parametrize("error", ["#NAME?", "#DIV/0!", "#N/A", "#REF!"])
def test_an_error_cell_matters_only_where_it_is_used(workbook, error):
    assert rewards(workbook(extra=[error, 1], terminated=[True, True])) == [1, 2]
    with pytest.raises(InputError, match='row 3: the reward in column "reward" is missing'):
        vhat.read(workbook(reward=[1, error]))


@pytest.mark.parametrize(
    "odd",
    [
        [[1], [2, 3]],
        [[1, "a"], {"b": 1}],
        [object(), object()],
        [1j, 2j],
        np.array([1j, 2j]),
        [2**200, 1],
        [{1}, {2}],
        [b"\xff", "a"],
        np.zeros((2, 2, 2)),
        np.zeros(2, [("x", int), ("y", "U1")]),
        np.zeros(2, np.longdouble),
        pd.interval_range(0, 2),
        pd.arrays.SparseArray([1, 2]),
        pd.MultiIndex.from_tuples([(1, "a"), (2, "b")]),
        pa.array([(1, 1, 1)] * 2, pa.month_day_nano_interval()),
        pa.array([Decimal(1)] * 2, pa.decimal256(50, 0)),
        pa.RunEndEncodedArray.from_arrays([2], [1]),
        pa.array([1, 2], pa.timestamp("s", "+05:30")),
    ],
)
def test_an_unused_column_never_stops_a_read(odd):
    sources = [LOG | {"odd": odd}]
    if isinstance(odd, pa.Array):
        sources += [pa.table(sources[0]), pa.table(sources[0]).to_reader()]
    elif getattr(odd, "ndim", 1) == 1:
        sources.append(pd.DataFrame(LOG).assign(odd=list(odd)))
    for source in sources:
        assert rewards(source) == [1, 2]
        for role in ("state", "episode", "reward", "terminated", "order", "outcome"):
            with suppress(InputError):  # Used, it may be refused, but never with a traceback.
                vhat.read(source, **{role: "odd"})


@pytest.mark.parametrize("array", [False, True])
def test_an_unused_json_field_may_change_its_type(file, array):
    steps = [{"state": "a", "reward": 1, "x": [1, "a"], "group": "p"}, {"state": "a", "reward": 2, "x": {"b": 1}}]
    path = file(json.dumps(steps) if array else "\n".join(map(json.dumps, steps)), "log.json")
    episodes = vhat.read(path, terminated="true")
    assert episodes.rewards.tolist() == [1, 2]
    assert vhat.evaluate(episodes, by="group")["p"].start.value == 1


def test_lists_keep_their_fractions_and_may_mix_numbers_with_text():
    assert list(vhat.read(LOG | {"state": [[1, 2], [2.5, 3]]}).states) == [(1, 2), (2.5, 3)]
    assert list(vhat.read(LOG | {"state": [(1, "a"), (2, "b")]}).states) == [(1, "a"), (2, "b")]


def test_objects_that_are_used_are_named():
    with pytest.raises(InputError, match=r'"state" of the table holds Python objects'):
        vhat.read(LOG | {"state": [object(), object()]})


def test_objects_with_a_name_are_labels():
    colour = enum.Enum("Colour", "red blue")
    assert list(vhat.read(LOG | {"state": list(colour)}).states) == ["Colour.blue", "Colour.red"]


@pytest.mark.parametrize("convert", [lambda frame: frame, lambda frame: pa.table(list(frame.T.values), frame.columns)])
def test_two_columns_of_one_name_are_an_error_only_if_used(convert):
    frame = pd.DataFrame([[1, 1, 5, 500, 2]], columns=["episode", "state", "paid", "paid", "cost"])
    assert rewards(convert(frame), reward="cost") == [2]
    with pytest.raises(InputError, match="2 columns named 'paid'"):
        vhat.read(convert(frame), reward="paid")


def test_bins_from_pandas_are_labels(tmp_path):
    frame = pd.DataFrame(LOG).assign(state=pd.cut([1, 7], [0, 5, 9]), band=pd.cut([1, 99], [0, 5], right=False))
    assert list(vhat.read(frame).states) == ["(0, 5]", "(5, 9]"]
    assert vhat.evaluate(vhat.read(frame), by="band")["[0, 5)"].start.value == 1
    pd.DataFrame(LOG).assign(state=pd.interval_range(0, 2)).to_parquet(tmp_path / "log.parquet")
    assert list(vhat.read(tmp_path / "log.parquet").states) == ["(0, 1]", "(1, 2]"]


@pytest.mark.parametrize("dtype", ["Int8", "Float32", "float16", "category", "Sparse[int]", "string", "int64[pyarrow]"])
def test_numbers_of_any_pandas_type_are_read(dtype):
    assert rewards(pd.DataFrame(LOG).astype({"reward": dtype, "episode": dtype})) == [1, 2]


def test_a_masked_number_is_missing():
    with pytest.raises(InputError, match="row 1"):
        vhat.read(LOG | {"reward": np.ma.array([1, 2], mask=[False, True])})


@pytest.mark.parametrize("convert", [np.array, list, lambda rows: pl.Series(np.array(rows))])
def test_d4rl_arrays_may_have_one_column(convert):
    arrays = {"observations": [[0], [1], [0]], "rewards": [[1.0], [2.0], [4.0]]}
    arrays |= {"terminals": [[False], [True], [True]], "timeouts": [[0.0], [0.0], [0.0]]}
    episodes = vhat.read({name: convert(rows) for name, rows in arrays.items()})
    assert (episodes.rewards.tolist(), len(episodes)) == ([1, 2, 4], 2)


@pytest.mark.parametrize("padding", range(0, 64, 3))
def test_quotes_and_fields_are_judged_alike_wherever_they_fall_in_the_file(file, padding):
    start = f"episode,state,reward,note\n1,a,1,{'x' * padding}\n"
    assert vhat.read(file(start + '2,"b,""c""",2,"two\nlines, here"\n' * 9)).rewards.sum() == 19
    assert vhat.read(file(start + '2,b,2,27" wide\n' * 4)).rewards.sum() == 9
    with pytest.raises(vhat.InputError, match="row 7"):
        vhat.read(file(start + '2,"b",2,\n' * 4 + "3,b,1,200,\n"))
