"""Logs that are larger than memory, and two workers against one thread."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import vhat
from benchmarks.logs import ROWS, made_up
from benchmarks.measure import alone, figure, header, ratio, row, seconds

ONE_THREAD = {"NUMBA_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
FILES = 5
"""The files of each log. The contiguous Parquet log comes with twice as many too, to show that memory does not grow."""


def write_log(folder, order, ids, ending, files):
    """Episodes go on from each file into the next. In a shuffled log, each has rows in every file."""
    folder.mkdir()
    frame = made_up(ROWS, 1000, order == "sorted by time")
    last = frame["episode"].max()
    for i in range(files):
        episode = pl.col("episode") + i * last
        if order == "shuffled":
            episode = pl.lit(np.random.default_rng(i).integers(files * last, size=ROWS))
        own = frame.with_columns(episode=pl.format("u{}", episode.hash()) if ids == "random text" else episode)
        (own.write_csv if ending == "csv" else own.write_parquet)(folder / f"{i:02}.{ending}")


def memory(folder):
    """Each log is removed once it is timed, but for the first, which `workers` reads."""
    made_up(300_000, 1000, True).write_parquet(folder / "small.parquet")
    lower = "from vhat.logs.large import pieces, streaming; limits = streaming.MOST_ROWS_LOADED, pieces.PIECE_ROWS"
    warm = f"""import vhat; {lower}
streaming.MOST_ROWS_LOADED, pieces.PIECE_ROWS = 0, 100_000
vhat.evaluate({str(folder / "small.parquet")!r})
streaming.MOST_ROWS_LOADED, pieces.PIECE_ROWS = limits"""
    logs = [
        ("contiguous", "integers", "parquet", 2 * FILES),
        ("contiguous", "integers", "parquet", FILES),
        ("sorted by time", "integers", "parquet", FILES),
        ("sorted by time", "random text", "parquet", FILES),
        ("shuffled", "integers", "parquet", FILES),
        ("contiguous", "integers", "csv", FILES),
        ("sorted by time", "integers", "csv", FILES),
    ]
    header("`Auto()`, 1,000 states", "ids", "format", "rows", "seconds", "ns a row", "against the first", "peak MB")
    costs = []
    for i, (order, ids, ending, files) in enumerate(logs):
        write_log(path := folder / str(i), order, ids, ending, files)
        time, peak = alone(f"vhat.evaluate({str(path)!r})", warm=warm)
        costs.append(1e9 * time / files / ROWS)
        measured = figure(time), figure(costs[-1]), ratio(costs[-1] / costs[0]), figure(peak)
        row(order, ids, "CSV" if ending == "csv" else "Parquet", f"{files * ROWS:,}", *measured)
        if i:
            shutil.rmtree(path)


def on_one_core(job):
    """Polars reads on a thread beside the caller's, even when it is told to use only one."""

    def allow(cores):
        for thread in map(int, os.listdir("/proc/self/task")):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, cores)

    every_core = os.sched_getaffinity(0)
    allow({min(every_core)})
    job()
    allow(every_core)


def workers(folder):
    from distributed import Client, LocalCluster

    walk, alphas = vhat.problems.random_walk(19), [vhat.TDLambda(0.8, alpha) for alpha in (0.05, 0.1, 0.2)]
    jobs = {
        f"`evaluate`, a log of {2 * FILES * ROWS:,} rows": lambda **more: vhat.evaluate(folder / "0", **more),
        "`evaluate`, 50 M games of blackjack": lambda **more: vhat.evaluate("Blackjack-v1", episodes=5e7, **more),
        "`evaluate`, a stepped environment": lambda **more: vhat.evaluate(
            "Taxi-v4", lambda s: s % 6, gamma=0.9, episodes=2000, **more
        ),
        "`compare`, 400 runs": lambda **more: vhat.compare(walk, alphas, episodes=1000, runs=400, **more),
    }
    header("job", "one thread, s", "two Dask workers, s", "ratio")
    local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with local, Client(local) as client:
        executor = client.get_executor(pure=False)
        for name, job in jobs.items():
            one, two = seconds(partial(on_one_core, job), partial(job, executor=executor), repeats=1)
            row(name, figure(one), figure(two), ratio(one / two))


if __name__ == "__main__":
    if sys.argv[1:]:
        workers(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            memory(Path(name))
            subprocess.run([sys.executable, "-m", "benchmarks.scale", name], env=os.environ | ONE_THREAD, check=True)
