"""A log that is read a piece at a time gives what it gives in memory."""

import gc
import os
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

import numpy as np
import polars as pl
import pytest

import vhat
from tests.truth import same_estimates
from vhat import LargeLog
from vhat.data.episodes import Episodes
from vhat.data.groups import split
from vhat.logs.formats.table import Table
from vhat.logs.large import pieces, regrouping, scratch, streaming
from vhat.verbs.sources import as_log


@pytest.fixture
def saved(monkeypatch, tmp_path):
    """Saves a frame in files that end in the middle of episodes, and that count as too large to load."""
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 170)
    monkeypatch.setattr(pieces, "_GLANCE", 3)

    def save(frame):
        for i, part in enumerate(frame.iter_slices(97)):
            part.write_parquet(tmp_path / f"part-{i}.parquet")
        return tmp_path

    return save


@pytest.fixture
def never_loaded(monkeypatch):
    monkeypatch.setattr(streaming.StreamedLog, "load", lambda _: pytest.fail("The whole log was loaded."))


@pytest.fixture
def rows_read(monkeypatch):
    """The number of rows in each table that is read from now on."""
    counts, batches = [], Table.batches

    def counting(table, wanted):
        counts.append(table.expected_rows)
        return batches(table, wanted)

    monkeypatch.setattr(Table, "batches", counting)
    return counts


def walks():
    log = vhat.sample("random-walk", episodes=120, max_steps=12, seed=0).table()
    log = log.with_columns(pl.col("reward") + (pl.col("state") == "B") / 4)  # Some tests make E a terminal state.
    return log.with_columns(at=pl.int_range(pl.len()) ** 2 / 100, noise=pl.int_range(pl.len()) % 5)


def interleaved(frame):
    return frame.sort(pl.int_range(pl.len()).over("episode"), maintain_order=True)


BARE = "next_state", "terminated", "truncated"
LAYOUTS = {
    "plain": (lambda log: log, {}),
    "no ids": (lambda log: log.drop("episode"), {}),
    "gaps alone": (lambda log: log.drop("episode", "truncated"), {}),
    "unseen finals": (lambda log: log.drop("next_state"), {}),
    "all finished": (lambda log: log.drop(BARE), {}),
    "descending ids": (lambda log: log.with_columns(episode=-pl.col("episode")), {}),
    "two id columns": (
        lambda log: log.with_columns(a=pl.col("episode") // 50, b=pl.col("episode") % 50),
        {"episode": ["a", "b"]},
    ),
    "one long episode": (lambda log: log.drop(BARE).with_columns(episode=pl.col("episode").clip(20, 90)), {}),
    "terminal": (lambda log: log.drop(BARE), {"terminal": ["A", "Z"]}),
    "where": (lambda log: log, {"where": "episode < 30 OR episode > 100"}),
    "elapsed": (lambda log: log.drop(*BARE, "reward"), {"terminal": "E", "order": "at", "elapsed": "hours"}),
    "as of": (lambda log: log.drop(*BARE), {"terminal": "E", "order": "at", "elapsed": "hours", "as_of": 10**5}),
    "empty rows": (
        lambda log: pl.concat([part.vstack(log.clear(1)) for _, part in log.group_by("episode", maintain_order=True)]),
        {},
    ),
    "window": (lambda log: log.drop(BARE), {"where": "at BETWEEN 200 AND 4000"}),
    "timed window": (
        lambda log: log.drop(*BARE, "reward").with_columns(day=pl.col("at") // 10),
        {"terminal": "E", "order": "at", "elapsed": "hours", "where": "day < 300 AND noise <> 1"},
    ),
    "terminal part": (lambda log: log.drop(BARE), {"state": ["state", "noise"], "terminal": "E"}),
    "late decimals": (
        lambda log: log.drop(BARE).with_columns(
            state=pl.when(pl.col("episode") == 119).then(pl.lit("x")).otherwise(pl.col("noise").cast(str) + ".50")
        ),
        {},
    ),
    "late text": (
        lambda log: log.drop(BARE).with_columns(
            state=pl.when(pl.col("episode") == 119).then(pl.lit("01")).otherwise(pl.col("noise").cast(str))
        ),
        {},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_episodes_that_span_files_are_joined(saved, never_loaded, layout):
    change, columns = LAYOUTS[layout]
    frame = change(walks())
    large, whole = vhat.read(saved(frame), **columns), vhat.read(frame, **columns)
    assert (isinstance(large, LargeLog), len(large), large.steps, large.notes) == (
        True,
        len(whole),
        whole.steps,
        whole.notes,
    )
    for method, of in [(vhat.Auto(), "states"), (vhat.MC(burn_in=30), "actions"), (vhat.TD(), "states")]:
        same_estimates(*(vhat.evaluate(log, method=method, of=of) for log in (large, whole)))
    assert large.stream().in_order


def by_time(frame):
    """A few episodes are under way at a time, and two last for most of the log."""
    step = pl.int_range(pl.len()).over("episode")
    return frame.sort(pl.col("episode") + step * pl.when(pl.col("episode").is_in([1, 30])).then(25).otherwise(2))


@pytest.mark.parametrize("arrange", [interleaved, by_time])
@pytest.mark.parametrize("layout", ["plain", "unseen finals", "two id columns", "where", "elapsed", "late text"])
def test_interleaved_episodes_stream_in_the_order_of_the_loaded_log(saved, never_loaded, layout, arrange):
    change, columns = LAYOUTS[layout]
    frame = change(arrange(walks()))
    large, whole = vhat.read(saved(frame), **columns), vhat.read(frame, **columns)
    assert (len(large), set(large.notes)) == (len(whole), set(whole.notes))
    for method in (vhat.Auto(), vhat.TD()):
        same_estimates(*(vhat.evaluate(log, method=method) for log in (large, whole)))


@pytest.mark.parametrize(
    "spelled",
    [
        lambda ids, _: ids.hash(),
        lambda ids, _: ids + 2**62,
        lambda ids, _: pl.format("u{}", ids.hash()),
        lambda ids, _: pl.format("{}e400", ids),
        lambda ids, odd: pl.when(odd).then(pl.format(" {}.0", ids)).otherwise(ids.cast(str)),
        lambda ids, odd: pl.when(odd).then(pl.format("{}.50", ids)).otherwise(pl.format("{}.5", ids)),
        lambda ids, _: pl.when(ids > 59).then(pl.format("00{}", ids - 60)).otherwise(pl.format("0{}", ids)),
        lambda ids, _: ids.cast(str).cast(pl.Categorical),
        lambda ids, _: ids.cast(pl.Date),
    ],
)
def test_ids_of_any_kind_keep_their_order(saved, spelled):
    frame = by_time(walks()).with_columns(episode=spelled(pl.col("episode"), pl.int_range(pl.len()) % 2 == 1))
    assert steps_of(vhat.read(saved(frame)).stream()).equals(steps_of(vhat.read(frame)))


@pytest.mark.parametrize("users", [12, 300, 3000])
def test_the_pieces_of_a_shuffled_log_stay_small(saved, users):
    ids = np.random.default_rng(0).integers(users, size=1500)
    large = vhat.read(saved(pl.DataFrame({"episode": ids, "state": 0, "reward": 1})))
    sizes = [piece.steps for piece in large.pieces()]
    assert sum(sizes) == 1500
    assert max(sizes) <= 1.5 * pieces.PIECE_ROWS + np.bincount(ids).max()


def test_few_rows_of_a_log_that_is_sorted_by_time_are_copied(saved, monkeypatch):
    copied, packed = [], regrouping._packed
    monkeypatch.setattr(regrouping, "_packed", lambda frame: copied.append(len(frame)) or packed(frame))
    large = vhat.read(saved(by_time(walks())))
    assert large.steps / 3 > sum(copied) > 0


@pytest.mark.parametrize("arrange", [lambda frame: frame, interleaved])
def test_a_large_log_that_runs_newest_first_is_read_as_the_forward_one(saved, arrange):
    frame = arrange(walks()).with_columns(at=pl.int_range(pl.len()).over("episode") // 2)
    found = vhat.evaluate(vhat.read(saved(frame.reverse()), order="at"), method=vhat.MC())
    assert found.values == pytest.approx(vhat.evaluate(frame, method=vhat.MC()).values)


def test_a_large_log_is_asked_about_a_time_that_runs_backwards_in_one_piece(saved):
    frame = walks().drop(BARE).with_columns(timestamp=1_700_000_000 + pl.int_range(pl.len()))
    frame[500, "timestamp"] = 1_600_000_000
    with pytest.raises(vhat.InputError, match='order="timestamp"'):
        vhat.evaluate(saved(frame))


def test_an_id_is_the_same_in_files_that_type_it_differently(saved, tmp_path):
    for i, ids in enumerate([np.arange(150), [f" {id}" for id in range(150)]]):
        pl.DataFrame({"episode": ids, "state": "AB"[i], "reward": 1}).write_parquet(tmp_path / f"{i}.parquet")
    found = vhat.evaluate(tmp_path, method=vhat.MC())
    assert (found.episode_count, found["A"], found["B"]) == (150, 2, 1)


@pytest.mark.parametrize("arrange", [lambda frame: frame, interleaved])
def test_an_error_names_the_file_and_the_row(saved, arrange):
    frame = arrange(walks())
    frame[97 * 4 + 9, "reward"] = None
    with pytest.raises(vhat.InputError, match=r"part-4\.parquet, row 10: the reward"):
        vhat.evaluate(saved(frame))


@pytest.mark.parametrize(
    ("columns", "words"), [({"terminal": "e"}, "Did you mean 'E'"), ({"where": "at < 0"}, "No row")]
)
def test_what_is_wrong_with_every_piece_is_an_error(saved, columns, words):
    with pytest.raises(vhat.InputError, match=words):
        vhat.evaluate(vhat.read(saved(walks()), **columns))


def test_neither_an_executor_nor_a_lack_of_room_changes_anything(saved, monkeypatch):
    folder = saved(interleaved(walks()))
    expected = vhat.evaluate(folder).table()
    monkeypatch.setattr(scratch, "_ROOM_FOR_A_ROW", 10**18)
    with ThreadPoolExecutor(3) as executor:
        assert vhat.evaluate(folder, executor=executor).table().equals(expected)


def test_temporary_files_go_with_the_log(saved, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path_factory.mktemp("temporary")))
    vhat.evaluate(saved(interleaved(walks())))
    gc.collect()
    assert list(temporary.iterdir()) == []


def test_whatever_cannot_stream_loads_the_log(saved):
    large, whole = pickle.loads(pickle.dumps(vhat.read(saved(walks())))), vhat.read(walks())
    assert (large.load() == whole, large[:5] == whole[:5], "read a piece at a time" in repr(large)) == (
        True,
        True,
        True,
    )
    assert large.table().equals(whole.table())
    same_estimates(*(vhat.evaluate(log, dict.fromkeys("ABCDE", "right")) for log in (large, whole)))
    assert len(vhat.evaluate(large).steps(large)) == whole.steps


def test_a_large_log_describes_itself_without_loading(saved, never_loaded):
    large, whole = vhat.read(saved(walks())), vhat.read(walks())
    assert (list(large.states), list(large.actions)) == (list(whole.states), list(whole.actions))


@pytest.mark.parametrize("name", ["rewards", "lengths", "ended", "observations"])
def test_the_arrays_of_a_large_log_say_to_load_it(saved, never_loaded, name):
    with pytest.raises(AttributeError, match=rf"load\(\)\.{name}"):
        getattr(vhat.read(saved(walks())), name)


def test_a_large_log_does_not_hold_on_to_what_it_loaded(saved):
    large = vhat.read(saved(walks()))
    assert large.load() is not large.load()


def test_a_large_log_is_written_as_the_loaded_one(saved, tmp_path_factory):
    path = tmp_path_factory.mktemp("written") / "log.csv"
    vhat.read(saved(walks())).write(path)
    assert vhat.read(path).load() == vhat.read(walks())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_slice_of_a_large_log_is_that_of_the_loaded_one(saved, layout):
    change, columns = LAYOUTS[layout]
    large = vhat.read(saved(change(walks())), **columns)
    whole = large.load()
    estimate = vhat.evaluate(whole, method=vhat.BatchTD(), discount="10%/step")
    for some in (slice(1), slice(3, 40), slice(-7, None), slice(None)):
        assert large[some] == whole[some]
        assert estimate.steps(large[some]).equals(estimate.steps(whole[some]))
    assert len(large[9:2]) == len(large[500:]) == 0


def test_a_slice_reads_only_the_piece_that_holds_it(saved, never_loaded, rows_read):
    large = vhat.read(saved(walks()))
    assert len(large) == 120
    rows_read.clear()
    assert len(large[-2:]) == 2
    assert 0 < sum(rows_read) <= pieces.PIECE_ROWS


@pytest.mark.parametrize("arrange", [interleaved, by_time])
def test_a_slice_of_an_interleaved_log_leads_back_to_its_rows(saved, never_loaded, arrange):
    large = vhat.read(folder := saved(arrange(walks())))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "MOST_ROWS_LOADED", 10**6)
        whole = vhat.read(folder)
    estimate = vhat.evaluate(whole)
    for some in (slice(5, 9), slice(20, 100)):
        assert large[some] == whole[some]
        assert estimate.steps(large[some]).equals(estimate.steps(whole[some]))
        same_groups(split(large[some], "noise"), split(whole[some], "noise"))


def teams(frame):
    """One team has half the episodes and is too large to hold. The others are small, and one is blank."""
    team = pl.when(pl.col("episode") % 2 == 0).then(4).otherwise(pl.col("episode") % 14)
    return frame.with_columns(team=team.replace(3, None))


def steps_of(part):
    """A row for each step of a group, whether that is in memory or streams."""
    chunks = [part] if isinstance(part, Episodes) else [chunk() for chunk in part.parts()]
    table = Episodes.join(chunks).bare().table()
    return table.drop("vhat_began") if "vhat_began" in table and table["vhat_began"].all() else table


def same_groups(found, expected):
    assert list(found.labels) == list(expected.labels)
    assert (list(found.states), set(found.notes)) == (list(expected.states), set(expected.notes))
    for part, truth in zip(found.parts(), expected.parts(), strict=True):
        assert (list(part.states), len(part), part.steps) == (list(truth.states), len(truth), truth.steps)
        assert part.time_unit == truth.time_unit
        if isinstance(part, Episodes) or part.in_order:
            assert steps_of(part).equals(steps_of(truth))
        else:
            rows = [steps_of(each).drop("episode").sort(pl.all()) for each in (part, truth)]
            assert rows[0].equals(rows[1])
        if truth.onward:
            np.testing.assert_allclose(np.concatenate(part.onward), np.concatenate(truth.onward))


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("layout", "arrange"),
    [(layout, pl.DataFrame) for layout in LAYOUTS]
    + [(layout, interleaved) for layout in ["plain", "unseen finals", "two id columns", "where", "elapsed", "window"]],
)
def test_the_groups_of_a_large_log_are_those_of_the_loaded_one(saved, never_loaded, layout, arrange, streams):
    change, columns = LAYOUTS[layout]
    frame = change(arrange(teams(walks())))
    large, whole = vhat.read(saved(frame), **columns), vhat.read(frame, **columns)
    same_groups(split(large, "team", streams=streams), split(whole, "team"))


@pytest.mark.parametrize("arrange", [pl.DataFrame, interleaved])
@pytest.mark.parametrize("by", ["episode", "State", ["team", "noise"]])
def test_a_large_log_is_grouped_by_any_columns(saved, arrange, by):
    large = vhat.read(saved(arrange(teams(walks()))))
    same_groups(split(large, by), split(large.load(), by))


@pytest.mark.parametrize("arrange", [pl.DataFrame, interleaved])
def test_the_groups_of_a_log_that_runs_newest_first_come_in_the_order_of_the_loaded_one(saved, arrange):
    frame = arrange(teams(walks())).with_columns(at=pl.int_range(pl.len()).over("episode"))
    large = vhat.read(saved(frame.reverse()), order="at")
    same_groups(split(large, "team"), split(large.load(), "team"))


@pytest.mark.parametrize("arrange", [pl.DataFrame, interleaved])
@pytest.mark.parametrize(
    ("early", "late", "groups"),
    [
        ([1, 2], [" 1", "2.0"], [1, 2]),
        ([1, 2], [1.0, 2.5], [1.0, 2.0, 2.5]),
        (["1", "1.0"], ["1", "x"], ["1", "1.0", "x"]),
        (["1", "NA"], ["2", "2"], [1, 2, None]),
        ([None, None], ["a", ""], ["a", None]),
    ],
)
def test_a_group_is_the_same_in_files_that_type_it_differently(saved, tmp_path, arrange, early, late, groups):
    for i, values in enumerate([early, late]):
        ids = np.arange(200).repeat(2) + 200 * i
        frame = pl.DataFrame({"episode": ids, "state": ids % 7, "reward": ids, "team": pl.Series(values)[ids % 2]})
        arrange(frame).write_parquet(tmp_path / f"{i}.parquet")
    large = vhat.read(tmp_path)
    found = split(large, "team")
    assert list(found.labels) == groups
    same_groups(found, split(large.load(), "team"))


@pytest.mark.parametrize("arrange", [pl.DataFrame, interleaved])
def test_only_a_group_that_is_too_large_to_hold_streams(saved, arrange):
    large = vhat.read(saved(arrange(teams(walks()))))
    groups = split(large, "team", streams=True)
    parts = zip(groups.labels, groups.parts(), strict=True)
    streamed = {group: part for group, part in parts if not isinstance(part, Episodes)}
    assert (list(streamed), streamed[4].in_order) == ([4], True)
    assert all(isinstance(part, Episodes) for part in split(large, "team").parts())


def test_the_shards_of_a_group_hold_all_its_episodes_on_a_machine_without_the_temporary_files(saved):
    large = vhat.read(saved(teams(walks())))
    stream = list(split(large, "team", streams=True).parts())[1]
    expected, sent = steps_of(stream), pickle.dumps(stream.sharded(None).shards)
    del large, stream
    gc.collect()
    assert Episodes.join([chunk for shard in pickle.loads(sent) for chunk in shard()]).table().equals(expected)


@pytest.mark.parametrize("arrange", [pl.DataFrame, interleaved])
def test_a_large_log_is_read_no_more_often_for_many_groups_than_for_few(saved, rows_read, arrange):
    folder = saved(arrange(walks().with_columns(half=pl.col("episode") % 2)))
    totals = []
    for by in ("half", "episode"):
        rows_read.clear()
        assert sum(map(len, split(vhat.read(folder), by).parts())) == 120
        totals.append(sum(rows_read))
    assert totals[0] == totals[1]


@pytest.mark.parametrize("arrange", [pl.DataFrame, interleaved])
def test_neither_an_executor_nor_a_lack_of_room_changes_the_groups(saved, monkeypatch, arrange):
    large = vhat.read(saved(arrange(teams(walks()).drop("next_state"))))
    monkeypatch.setattr(scratch, "_ROOM_FOR_A_ROW", 10**18)
    with ThreadPoolExecutor(2) as executor:
        same_groups(split(large, "team", executor, streams=True), split(large.load(), "team"))


def test_the_executor_does_all_the_reading_for_groups(saved, monkeypatch):
    large, readers, batches = vhat.read(saved(interleaved(teams(walks())))), set(), Table.batches
    monkeypatch.setattr(Table, "batches", lambda *given: readers.add(current_thread().name) or batches(*given))
    with ThreadPoolExecutor(1, "worker") as executor:
        list(split(large, "team", executor).parts())
    assert readers == {"worker_0"}


def test_temporary_files_go_with_the_groups(saved, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path_factory.mktemp("temporary")))
    list(split(vhat.read(saved(interleaved(teams(walks())))), "team", streams=True).parts())
    gc.collect()
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(("by", "words"), [("episode", "above the limit of 50"), ("taem", "team")])
def test_a_large_log_refuses_a_column_that_cannot_make_groups(saved, monkeypatch, by, words):
    monkeypatch.setattr("vhat.data.groups.MOST_GROUPS", 50)
    with pytest.raises(vhat.InputError, match=words):
        split(vhat.read(saved(teams(walks()))), by)


@pytest.mark.parametrize("method", [vhat.Auto(), vhat.MC(), vhat.TD()])
def test_estimates_by_group_are_those_of_the_loaded_log(saved, method):
    large, whole = vhat.read(saved(teams(walks()))), vhat.read(teams(walks()))
    found, expected = (vhat.evaluate(log, by="team", method=method) for log in (large, whole))
    assert list(found) == list(expected)
    for group in expected:
        same_estimates(found[group], expected[group])
    assert found.steps(large).height == whole.steps


def test_partition_folders_are_columns(tmp_path):
    for code, reward in (("007", 1), ("a%2Fb", 2)):
        (folder := tmp_path / f"state={code}").mkdir()
        pl.DataFrame({"episode": [1], "reward": [reward]}).write_parquet(folder / "part.parquet")
    found = vhat.evaluate(tmp_path)
    assert (found["007"], found["a/b"]) == (3, 2)


# With the seeds 56 and 64, the three shuffled rows of the last file happen to run newest first.
@pytest.mark.parametrize("seed", sorted({56, 64, *range(int(os.environ.get("VHAT_EXAMPLES", "25")))}))
def test_a_random_log_streams_as_it_loads_or_is_refused_both_ways(saved, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(pieces, "PIECE_ROWS", int(rng.choice([7, 40])))
    rows, ids = 100, rng.integers(rng.choice([2, 30]), size=100)
    states = rng.integers(rng.choice([3, 12]), size=rows + 1)
    optional = {
        "episode": pl.Series(np.sort(ids) if rng.random() < 0.6 else ids).cast([int, str][rng.integers(2)]),
        "next_state": states[1:],
        "terminated": rng.random(rows) < rng.choice([0.02, 0.3]),
        "truncated": rng.random(rows) < 0.1,
    }
    frame = pl.DataFrame({"state": states[:-1], "reward": rng.normal(size=rows), "at": rng.integers(50, size=rows)})
    frame = frame.with_columns(**{name: each for name, each in optional.items() if rng.random() < 0.65})
    settings = {"terminal": [0], "where": "at > 9", "order": "at"}
    columns = {name: each for name, each in settings.items() if rng.random() < 0.3}
    columns |= {"elapsed": "days"} if "order" in columns and "terminal" in columns else {}

    def evaluated(source):
        try:
            found = vhat.evaluate(vhat.read(source, **columns), method=vhat.BatchTD(), gamma=0.9)
        except vhat.InputError:
            return [-1]
        return [found.episode_count, found.step_count, *found.values]

    assert evaluated(saved(frame)) == pytest.approx(evaluated(frame), nan_ok=True)


def priced():
    return pl.DataFrame({"episode": range(340), "state": 0, "n": range(340), "price": ["1,5"] * 170 + ["1.200"] * 170})


@pytest.mark.parametrize(
    ("formula", "value", "streams"),
    [
        ("max(n)", 339, False),
        ("COALESCE(n, 0) / 2", 84.75, True),
        ("n IN (1, 2) AND price IS NOT NULL", 2 / 340, True),
        ("1", 1, True),
    ],
)
def test_a_formula_sees_the_whole_log(saved, formula, value, streams):
    log = vhat.read(saved(priced()), reward=formula, decimal=",")
    assert (vhat.evaluate(log)[0], isinstance(log, LargeLog)) == (pytest.approx(value), streams)


def test_a_piece_reads_numbers_as_the_whole_log_writes_them(saved):
    assert vhat.evaluate(vhat.read(saved(priced()), reward="1 * price"))[0] == pytest.approx(600.75)


def dated(log):
    at = pl.datetime(2020, 1, 1) + pl.duration(hours=pl.int_range(pl.len()))
    return log.drop(BARE).with_columns(at=at, seen=at + pl.duration(days=2), arm=pl.col("episode") % 2)


TIMED = {
    "waits": (dated, {"order": "at", "terminal": "E"}),
    "waits in a window": (dated, {"order": "at", "terminal": "E", "where": "at < '2020-01-15'"}),
    "own exports": (dated, {"order": "at", "terminal": "E", "as_of": "seen", "where": "at < '2020-01-15'"}),
    "rate": (dated, {"order": "at", "terminal": "E", "rate": "noise", "outcome": "noise", "time_unit": "hours"}),
    "compact dates": (
        lambda log: dated(log).with_columns(pl.col("at").dt.strftime("%Y%m%d").cast(int)),
        {"order": "at", "terminal": "E"},
    ),
    "numbers like dates": (lambda log: dated(log).with_columns(at=20200101 + pl.col("episode") // 3), {"order": "at"}),
    "durations": (
        lambda log: dated(log).drop("episode", "state"),
        {"duration": "noise", "elapsed": "days", "terminated": "noise > 2"},
    ),
    "ids that repeat": (lambda log: log.with_columns(pl.col("episode") // 2, arm=pl.col("episode") % 2), {}),
    "workers": (lambda log: log.with_columns(pl.col("episode") // 20, arm=pl.col("episode") % 2), {}),
    "transitions": (
        lambda log: log.drop("episode").with_columns(arm="noise").sample(fraction=1, shuffle=True, seed=0),
        {},
    ),
}


def timing(log):
    log = Episodes.join([part() for part in log.parts()])
    arrays = log.rewards, log.offsets, log.durations, log.accrued, log.outcomes, log.start_days, log.clusters
    flags = [np.zeros(len(log), bool) if each is None else each for each in (log.waiting, log.went_on)]
    facts = log.time_unit, log.counts_waits, log.marks_ends, log.are_markov, log.reward_unit
    return [None if each is None else each.tolist() for each in (*arrays, *flags)], facts


@pytest.mark.parametrize("layout", TIMED)
@pytest.mark.parametrize("with_waits", [True, False])
def test_the_clock_and_the_clusters_are_the_same_in_pieces(saved, layout, with_waits):
    change, columns = TIMED[layout]
    frame = change(walks())
    large, whole = (as_log(vhat.read(each, **columns), with_waits=with_waits) for each in (saved(frame), frame))
    assert isinstance(large, LargeLog)
    assert (len(large), large.steps, set(large.notes)) == (len(whole), whole.steps, set(whole.notes))
    assert timing(large.stream()) == timing(whole.settled())
    assert timing(pickle.loads(pickle.dumps(large)).load()) == timing(whole)
    assert timing(large[25:100]) == timing(whole[25:100])
    for found, expected in zip(*(split(log, "arm", streams=True).parts() for log in (large, whole)), strict=True):
        assert timing(found) == timing(expected)


def test_a_large_log_on_study_time_is_asked_for_as_of(saved):
    frame = walks().drop(BARE).with_columns(at=pl.int_range(pl.len()).over("episode"))
    with pytest.raises(vhat.InputError, match="begin at the same time"):
        len(vhat.read(saved(frame), order="at", elapsed="days", terminal="E"))
