"""Logs that are larger than memory, and two workers against one thread."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl

import vhat
from benchmarks.logs import ROWS, made_up
from benchmarks.measure import alone, figure, header, ratio, row, seconds

ONE_THREAD = {"NUMBA_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


def write_log(folder, files, interleaved):
    """The last episode of each file goes on in the next."""
    folder.mkdir()
    frame = made_up(ROWS, 1000, interleaved)
    for i in range(files):
        frame.with_columns(pl.col("episode") + i * frame["episode"].max()).write_parquet(folder / f"{i:02}.parquet")


def memory(folder):
    made_up(300_000, 1000, True).write_parquet(folder / "small.parquet")
    header("`Auto()`, 1,000 states", "rows", "seconds", "ns a row", "peak MB")
    for order in ("contiguous", "interleaved"):
        write_log(folder / order, 20, order == "interleaved")
        for files, pattern in ((1, "00.*"), (5, "0[0-4].*"), (20, "*")):
            job = f"vhat.evaluate({str(folder / order / pattern)!r})"
            time, peak = alone(
                f"import vhat; {job}", warm=f"import vhat; vhat.evaluate({str(folder / 'small.parquet')!r})"
            )
            row(order, f"{files * ROWS:,}", figure(time), figure(1e9 * time / files / ROWS), figure(peak))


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
        "`evaluate`, a log of 200 M rows": lambda **more: vhat.evaluate(folder / "contiguous", **more),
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
