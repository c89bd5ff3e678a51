"""From a file of 10 M rows with text states to a table of values."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import vhat
from benchmarks.measure import alone, figure, header, ratio, row, seconds

ROWS = 10_000_000


def made_up(rows, states, interleaved, uneven=False):
    """Episodes of 20 steps on average. Interleaved, about a thousand are under way at a time.

    If states are `uneven`, the k-th most frequent is k times as rare as the first (Zipf's law).
    """
    rng = np.random.default_rng(0)
    episode = np.cumsum(rng.random(rows) < 0.05)
    if interleaved:
        episode = episode[np.argsort(episode + 1000 * rng.random(rows))]
    names = pl.Series([f"state_{i}" for i in range(states)])
    shares = rng.permutation(1 / np.arange(1, states + 1)) if uneven else np.ones(states)
    columns = {"episode": episode, "state": names[rng.choice(states, rows, p=shares / shares.sum())]}
    return pl.DataFrame(columns | {"reward": rng.normal(size=rows).round(2)})


def scan(path):
    return pl.scan_csv(path) if str(path).endswith(".csv") else pl.scan_parquet(path)


def with_returns(path):
    return scan(path).with_columns(value=pl.col("reward").cum_sum(reverse=True).over("episode"))


def with_polars(path):
    return with_returns(path).group_by("state").agg(pl.col("value").mean()).collect()


def with_pandas(path):
    import pandas as pd

    frame = (
        pd.read_csv(path, engine="pyarrow")
        if path.suffix == ".csv"
        else pd.read_parquet(path, read_dictionary=["state"])
    )
    frame = frame[::-1]
    return frame.groupby("episode", sort=False)["reward"].cumsum().groupby(frame["state"], sort=False).mean()


def with_vhat(path):
    return vhat.evaluate(path, method=vhat.MC("every")).table()


def bootstrap(path, resamples=200):
    """Percentile intervals from Poisson weights on episodes, with two sparse products for all resamples."""
    from scipy import sparse

    state = pl.col("state").cast(pl.Categorical(pl.Categories.random())).to_physical()
    frame = with_returns(path).select(state, "episode", "value").collect()
    places = frame["state"].to_numpy(), frame["episode"].to_numpy()
    sums, counts = (sparse.csr_array((x, places), dtype="f4") for x in (frame["value"].to_numpy(), np.ones(len(frame))))
    weights = np.random.default_rng(0).poisson(1, (sums.shape[1], resamples)).astype("f4")
    means = (sums @ weights) / np.maximum(counts @ weights, 1)
    means.sort(axis=1)
    return means[:, [resamples // 40, -resamples // 40]]


def peak(function, path):
    return alone(f"from benchmarks.logs import *; {function}({str(path)!r})")


def by_default(path):
    return vhat.evaluate(path).table()


def compared(path, states, order):
    ours, theirs = with_vhat(path), with_polars(path)
    assert np.allclose(ours["value"], theirs.sort("state")["value"])
    jobs = with_polars, with_pandas, lambda path: scan(path).collect(), with_vhat, by_default
    polars, pandas, reading, *own = seconds(*(lambda job=job: job(path) for job in jobs), repeats=3)
    megabytes = " / ".join(figure(peak(function, path)[1]) for function in ("with_vhat", "with_polars"))
    speeds = (f"{figure(time)} ({ratio(polars / time)})" for time in own)
    row(path.suffix[1:], states, order, *speeds, *map(figure, (polars, pandas, reading)), megabytes)


def main(folder):
    header("file", "states", "episodes", "`MC`, s", "default", "Polars", "pandas", "reading", "peak MB, `MC` / Polars")
    for states, uneven in ((24, False), (100, True), (1000, False), (3000, True), (1_000_000, False)):
        for order in ("contiguous",) if uneven else ("contiguous", "interleaved"):
            frame = made_up(ROWS, states, order == "interleaved", uneven)
            frame.write_parquet(folder / f"{states}-{order}.parquet")
            frame.write_csv(folder / "log.csv")
            for path in (folder / f"{states}-{order}.parquet", folder / "log.csv")[: 1 + (order == "contiguous")]:
                compared(path, f"{states:,}" + ", uneven" * uneven, order)

    header("states", "`Auto()`, s", "bootstrap of 200 resamples")
    for states in (24, 1000, 1_000_000):
        path = folder / f"{states}-contiguous.parquet"
        own, peer = seconds(lambda path=path: by_default(path), lambda path=path: bootstrap(path), repeats=1)
        row(f"{states:,}", figure(own), f"{figure(peer)} ({ratio(peer / own)})")

    header("rows, 1,000 states, Parquet", "seconds", "peak MB")
    made_up(10 * ROWS, 1000, False).write_parquet(folder / "large.parquet")
    for rows, path in ((ROWS, folder / "1000-contiguous.parquet"), (10 * ROWS, folder / "large.parquet")):
        row(
            f"{rows:,}",
            figure(*seconds(lambda path=path: with_vhat(path), repeats=2)),
            figure(peak("with_vhat", path)[1]),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
