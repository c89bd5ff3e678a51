"""A log that is read a piece at a time gives what it gives in memory."""

import gc
import os
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import vhat
from tests.truth import same_estimates
from vhat.data.large_log import LargeLog
from vhat.logs.large import pieces, streaming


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


def walks():
    log = vhat.sample("random-walk", episodes=120, max_steps=12, seed=0).table()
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
def test_episodes_that_span_files_are_joined(saved, layout):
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
    assert (large.stream().in_order, large._loaded) == (True, None)


@pytest.mark.parametrize("layout", ["plain", "unseen finals", "two id columns", "where", "elapsed", "late text"])
def test_interleaved_episodes_are_regrouped(saved, layout):
    """They then come in another order, on which the values of a batch method do not depend."""
    change, columns = LAYOUTS[layout]
    frame = change(interleaved(walks()))
    large, whole = vhat.read(saved(frame), **columns), vhat.read(frame, **columns)
    for method in (vhat.MC(), vhat.BatchTD()):
        found, expected = (vhat.evaluate(log, method=method) for log in (large, whole))
        assert (found.states, found.episode_count, set(found.notes)) == (
            expected.states,
            len(whole),
            set(expected.notes),
        )
        assert found.values == pytest.approx(expected.values, nan_ok=True)
    assert (large.stream().in_order, large._loaded) == (False, None)
    same_estimates(*(vhat.evaluate(log, method=vhat.TD()) for log in (large, whole)))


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
    monkeypatch.setattr(streaming, "_ROOM_FOR_A_ROW", 10**18)
    with ThreadPoolExecutor(3) as executor:
        assert vhat.evaluate(folder, executor=executor).table().equals(expected)


def test_temporary_files_go_with_the_log(saved, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path_factory.mktemp("temporary")))
    vhat.evaluate(saved(interleaved(walks())))
    gc.collect()
    assert list(temporary.iterdir()) == []


def test_whatever_cannot_stream_loads_the_log(saved):
    large, whole = pickle.loads(pickle.dumps(vhat.read(saved(walks())))), vhat.read(walks())
    assert (large == whole, large[:5] == whole[:5], "read a piece at a time" in repr(large)) == (True, True, True)
    same_estimates(*(vhat.evaluate(log, by="noise")[0] for log in (large, whole)))
    same_estimates(*(vhat.evaluate(log, dict.fromkeys("ABCDE", "right")) for log in (large, whole)))
    assert len(vhat.evaluate(large).steps(large)) == whole.steps


def test_partition_folders_are_columns(tmp_path):
    for code, reward in (("007", 1), ("a%2Fb", 2)):
        (folder := tmp_path / f"state={code}").mkdir()
        pl.DataFrame({"episode": [1], "reward": [reward]}).write_parquet(folder / "part.parquet")
    found = vhat.evaluate(tmp_path)
    assert (found["007"], found["a/b"]) == (3, 2)


@pytest.mark.parametrize("seed", range(int(os.environ.get("VHAT_EXAMPLES", "25"))))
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


def test_a_piece_does_not_guess_how_numbers_are_written(saved):
    folder = saved(priced())
    with pytest.raises(vhat.InputError, match="decimal"):
        vhat.evaluate(vhat.read(folder, reward="1 * price"))
    assert vhat.evaluate(vhat.read(folder, reward="1 * price", decimal=","))[0] == pytest.approx(600.75)
