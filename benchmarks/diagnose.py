"""`diagnose` with ten columns beside `evaluate`, and how often it is fooled by columns of noise.

python -m benchmarks.diagnose [ROWS [TRIALS]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import vhat
from benchmarks.measure import figure, header, ratio, row, seconds

ROLES = {"episode": "ticket", "state": "status", "order": "at", "elapsed": "hours", "terminal": "Closed"}
NOISE = ("colour", "region", "agent", "customer", "reference", "score", "size", "per_row", "born")


def tickets(rng, count, export):
    """Four rows each. They arrive over 1,000 hours, and only `priority` matters. Some are open at `export`."""
    ticket, urgent = np.arange(count).repeat(4), rng.integers(2, size=count)
    waits = rng.lognormal(3 - urgent[:, None], 0.8, (count, 4))
    waits[:, 0] = rng.uniform(0, 1000, count)

    def labels(prefix, codes):
        return (prefix + pl.Series(codes).cast(str)).gather(ticket)

    columns = {
        "ticket": ticket,
        "status": pl.Series(["New", "Active", "Resolved", "Closed"]).gather(np.tile(np.arange(4), count)),
        "at": waits.cumsum(axis=1).ravel(),
        "priority": labels("P", urgent),
        "colour": rng.integers(2, size=count)[ticket],
        "region": labels("R", rng.integers(10, size=count)),
        "agent": labels("A", rng.integers(200, size=count)),
        "customer": labels("C", rng.integers(count // 3, size=count)),
        "reference": labels("X", rng.permutation(count)),
        "score": rng.normal(size=count)[ticket],
        "size": rng.zipf(2, count)[ticket],
        "per_row": rng.random(4 * count),
        "born": pl.Series(rng.integers(10_000, size=count)[ticket]).cast(pl.Date),
    }
    return pl.DataFrame(columns).filter(pl.col("at") < export)


def speed(rows):
    header("log", "rows", "`evaluate`, s", "`diagnose`, s", "ratio")
    for name, export in (("all closed", np.inf), ("some open", 1000)):
        frame = tickets(np.random.default_rng(0), rows // 4, export)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "tickets.parquet"
            frame.write_parquet(path)
            for kind, source in (("frame", frame), ("Parquet", path)):
                log = vhat.read(source, **ROLES)
                taken = seconds(lambda log=log: vhat.evaluate(log), lambda log=log: vhat.diagnose(log), repeats=3)
                row(f"{name}, {kind}", f"{len(frame):,}", *map(figure, taken), ratio(taken[1] / taken[0]))


def false_alarms(trials):
    header("tickets", "`priority` advised", *(f"`{name}`" for name in NOISE))
    for count in (200, 2000):
        logs = (vhat.read(tickets(np.random.default_rng(seed), count, 1000), **ROLES) for seed in range(trials))
        found = [{each.name: each for each in vhat.diagnose(log).candidates} for log in logs]
        alarms = (np.mean([each[name].low > 0 for each in found]) for name in NOISE)
        row(count, f"{np.mean([each['priority'].helps for each in found]):.0%}", *(f"{share:.0%}" for share in alarms))


if __name__ == "__main__":
    speed(int(float(sys.argv[1])) if len(sys.argv) > 1 else 5_000_000)
    false_alarms(int(sys.argv[2]) if len(sys.argv) > 2 else 400)
