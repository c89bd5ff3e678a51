"""Run kernels on several cores, with results in a fixed order.

Pools last for one call, so that no thread outlives a run or is missing after a fork.
"""

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from queue import SimpleQueue
from threading import Event, RLock, Thread, local
from typing import Any, TypeVar

import numba
import numpy as np

Result = TypeVar("Result")

_is_one_of_many = ContextVar("is_one_of_many", default=False)
_own = local()  # On a thread of `relay`, `abandoned` is set once nobody waits for its results.
_blas_lock = RLock()  # The limit is global, so two threads must not each restore the other's.


@cache
def reuse_freed_memory() -> None:
    """Give glibc the thresholds that it would reach by itself, were they not pinned, as they are in Dask's workers.

    Otherwise it returns each chunk's arrays to the system, and faulting them in again costs more than the kernels do.
    The setting holds for the whole process and cannot be undone, so it is only for the command line and for workers.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 64 << 20)


def _expect_large_arrays() -> None:
    """glibc keeps freed memory for reuse in proportion to the largest array that has been freed, up to 32 MB.

    So one such array, which is never written, spares every chunk the cost of fresh pages.
    """
    np.empty(31 << 20, np.uint8)


def cores() -> int:
    """The cores that this process may use, or ``NUMBA_NUM_THREADS`` if that is set; for a job among others, one."""
    return 1 if _is_one_of_many.get() else int(numba.config.NUMBA_NUM_THREADS)


def relay(jobs: Iterable[Callable[[], Iterable[Callable[[], object]]]], threads: int) -> None:
    """Run jobs side by side. Each returns some last parts, and a job's k-th runs after that of the job before.

    Last parts run on their own job's thread, where its data are still in cache. Handing the data to another
    core would cost as much as a kernel does.
    """
    jobs = iter(jobs)
    opening = list(islice(jobs, 2))
    threads = min(threads, cores())
    if len(opening) > 1:
        _expect_large_arrays()
    if threads == 1 or len(opening) < 2:
        for job in chain(opening, jobs):
            for last_part in job():
                last_part()
        return

    def run(
        job: Callable[[], Iterable[Callable[[], object]]], turn: SimpleQueue[bool], next_turn: SimpleQueue[bool]
    ) -> None:
        """`turn` gets True as each part of the job before is done, and False when that job is over."""
        waiting = True
        try:
            for last_part in job():
                waiting = waiting and turn.get()
                last_part()
                next_turn.put(True)
        finally:
            while waiting:
                waiting = turn.get()
            next_turn.put(False)

    abandoned, turn = Event(), SimpleQueue[bool]()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_own, "abandoned", abandoned))
    turn.put(False)
    pending: deque[Future[None]] = deque()
    try:
        for job in chain(opening, jobs):
            pending.append(pool.submit(run, job, turn, turn := SimpleQueue()))
            if len(pending) > 2 * threads:
                pending.popleft().result()
        for future in pending:
            future.result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def interruptible(job: Callable[[], Result], stop: Any) -> Result:
    """Run compiled code of the user's, which may take any time, so that Ctrl-C is still heeded.

    It runs on a thread that the process need not wait for. To ask it to give up, ``stop[0]`` is set.
    """
    outcome, done = Future[Result](), Event()

    def run() -> None:
        try:
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)
        done.set()

    try:
        Thread(target=run, daemon=True).start()
        while not done.wait(0.1):
            if getattr(_own, "abandoned", Event()).is_set():
                raise CancelledError
    finally:
        stop[0] = 1
    return outcome.result()


def together(jobs: Sequence[Callable[[], Result]], threaded: bool = True) -> list[Result]:
    """The results of independent jobs. Threads pay off only where the jobs are long."""
    if not threaded or min(cores(), len(jobs)) < 2:
        return [job() for job in jobs]
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(lambda job: job(), jobs))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads change the order of its sums, and then spin on the cores that kernels need."""
    with _blas_lock, _blas().limit(limits=1, user_api="blas"):
        yield


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def on_one_thread(job: Callable[[], Result]) -> Result:
    """Run a job that is one of many, and so should start no threads of its own."""
    token = _is_one_of_many.set(True)
    try:
        return job()
    finally:
        _is_one_of_many.reset(token)
