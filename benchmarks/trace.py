"""The time of a trace, beside a plain run and the writing of its table.

Run as ``python -m benchmarks.trace [STEPS]``.
"""

import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import vhat

METHODS = [vhat.TD(), vhat.MC("every", 0.1), vhat.NStepTD(4), vhat.TDLambda(0.8)]


def best(call):
    """The first call also compiles."""
    return min(timeit.repeat(call, number=1, repeat=4))


def traced_table(method, steps):
    return vhat.trace("random-walk", method, steps=steps, seed=0).table()


def main(steps):
    print("| method | updates | plain run | writing the table | trace and table | share of the limit |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for method in METHODS:
            table = traced_table(method, steps)
            plain = best(partial(vhat.evaluate, "random-walk", method=method, steps=steps, seed=0))
            writing = best(partial(table.write_parquet, Path(folder) / "updates.parquet"))
            traced = best(partial(traced_table, method, steps))
            times = " | ".join(f"{1000 * each:.1f} ms" for each in (plain, writing, traced))
            print(f"| {method} | {len(table):,} | {times} | {traced / (10 * plain + writing):.0%} |")


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 1_000_000)
