"""Local processes that step environments. They are kept for a minute, since starting them costs most of a second."""

import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from vhat.errors import count
from vhat.runtime.threads import cores

MOST_WORKERS = 256
_IDLE_SECONDS = 60
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@dataclass(frozen=True)
class _Pool:
    """Workers, with the `surroundings` and the versions of the `modules` that they started from."""

    executor: Any
    surroundings: tuple[Any, ...]
    modules: dict[str, tuple[int, int]]


_spare: dict[int, _Pool] = {}
"""By process id, since a fork cannot use its parent's workers."""


@contextmanager
def local_workers(workers: int) -> Iterator[Executor]:
    """An executor with this many processes. Any exception, such as Ctrl-C, stops them at once.

    They are fresh interpreters, not forks, so the threads of Polars or torch do them no harm.
    They do not run the main script again, so it needs no guard.
    """
    pool = _pool(count("workers", workers, most=MOST_WORKERS))
    try:
        yield pool.executor
    except BaseException:
        pool.executor.shutdown(kill_workers=True)
        raise
    pool.modules.update(_module_versions() | pool.modules)
    if _spare.setdefault(os.getpid(), pool) is not pool:
        pool.executor.shutdown()


def _pool(workers: int) -> _Pool:
    """The last call's workers, unless new ones would see other code or settings."""
    from loky import ProcessPoolExecutor

    surroundings, modules = (workers, os.getcwd(), list(sys.path), dict(os.environ)), _module_versions()
    if spare := _spare.pop(os.getpid(), None):
        if spare.surroundings == surroundings and spare.modules.items() <= modules.items() and _answers(spare):
            return spare
        spare.executor.shutdown(kill_workers=True)
    threads = str(max(1, cores() // workers))
    limits = {name: os.environ.get(name, threads) for name in _THREAD_LIMITS}
    # Ctrl-C reaches every process on the terminal. Only the parent should report it.
    ignoring_interrupts = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    executor = ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS, env=limits, **ignoring_interrupts)
    return _Pool(executor, surroundings, modules)


def _answers(pool: _Pool) -> bool:
    """A pool refuses all jobs once one of its workers has been killed."""
    try:
        pool.executor.submit(int)
    except RuntimeError:
        return False
    return True


def _module_versions() -> dict[str, tuple[int, int]]:
    """For each module, something that changes when it is reloaded or its file is edited."""
    versions = {}
    for name, module in sys.modules.copy().items():
        with suppress(AttributeError, OSError, TypeError):
            spec = object.__getattribute__(module, "__spec__")  # A lazy module must not load for this.
            versions[name] = id(spec), os.stat(spec.origin).st_mtime_ns
    return versions
