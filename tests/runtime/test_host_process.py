"""vhat as a guest: each test runs in a new interpreter, which no other test has touched."""

import os
import subprocess
import sys

import polars as pl
import pytest

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and glibc")


def printed(code, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("POLARS_IGNORE")}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, text=True, env=environment, timeout=600).strip()


SETTINGS = """
import csv, gc, importlib, locale, logging, os, pkgutil, random, signal, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor

# What other libraries do when they are imported is their own affair.
import filelock, gymnasium, matplotlib.figure, numba, numpy as np, pandas as pd, polars as pl, threadpoolctl
import scipy.linalg, scipy.sparse.linalg, scipy.special, scipy.stats

path = sys.argv[1] + "/log.parquet"
at = pd.to_datetime(["2020-01-01 00:00+05:30", "2020-01-01 02:00+05:30"])
pd.DataFrame({"episode": [1, 1], "state": ["New", "Closed"], "at": at}).to_parquet(path)
fork_hooks, register = [], os.register_at_fork

def watched(**hooks):
    fork_hooks.extend(name for name in [sys._getframe(1).f_globals["__name__"]] if name.startswith("vhat"))
    register(**hooks)

os.register_at_fork = watched

def settings():
    return {
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "path": list(sys.path),
        "hooks": (sys.excepthook, sys.unraisablehook, sys.stdout, sys.stderr, list(fork_hooks)),
        "recursion": sys.getrecursionlimit(),
        "collector": (gc.isenabled(), gc.get_threshold()),
        "locale": locale.setlocale(locale.LC_ALL),
        "warnings": list(warnings.filters),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "logging": (logging.root.level, list(logging.root.handlers)),
        "csv": csv.field_size_limit(),
        "seeds": (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
        "numpy": (np.geterr(), np.get_printoptions()),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "polars": pl.Config.state(),
        "threads": threading.enumerate(),
        "blas": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
    }

before = settings()
import vhat
for module in pkgutil.walk_packages(vhat.__path__, "vhat."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
assert vhat.evaluate(vhat.read(path, order="at", elapsed="hours", terminal="Closed"))["New"] == 2
with ThreadPoolExecutor(2) as executor:
    estimate = vhat.evaluate("random-walk", episodes=100, seed=0, executor=executor)
str(estimate)
vhat.plot(estimate)
print([name for name, value in settings().items() if value != before[name]])
"""


def test_importing_every_module_and_evaluating_changes_no_setting(tmp_path):
    assert printed(SETTINGS, tmp_path) == "[]"


MALLOC = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from vhat.runtime.executors import spread_out
from vhat.runtime.threads import reuse_freed_memory

def is_tuned():
    return reuse_freed_memory.cache_info().currsize > 0

for executor in None, ThreadPoolExecutor(1), ProcessPoolExecutor(1, multiprocessing.get_context("fork")):
    print(any(list(spread_out([is_tuned] * 2, executor, ""))), is_tuned())
"""


@on_linux
def test_malloc_is_tuned_in_worker_processes_but_never_in_the_users():
    assert printed(MALLOC).splitlines() == ["False False", "False False", "True False"]


FORK = """
import os, signal, sys
exec(sys.argv[1])
if not os.fork():
    signal.alarm(100)
    import polars as pl
    from vhat.runtime.forks import is_stranded
    print(is_stranded() or pl.LazyFrame({"a": [1, 1]}).group_by("a").len().collect().height, flush=True)
    os._exit(0)
os.wait()
"""


@on_linux
@pytest.mark.parametrize(
    ("parent", "outcome"),
    [
        ("", "1"),
        ("import polars", "1"),
        ("import polars as pl; pl.LazyFrame({'a': [1, 1]}).group_by('a').len().collect()", "True"),
        ("import polars as pl; pl.scan_parquet(sys.argv[2]).collect_schema()", "True"),
    ],
)
def test_a_fork_is_stranded_only_if_its_parent_used_polars_even_before_vhat_was_imported(parent, outcome, tmp_path):
    pl.DataFrame({"a": [1]}).write_parquet(path := tmp_path / "any.parquet")
    assert printed(FORK, parent, path) == outcome
