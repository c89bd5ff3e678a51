"""Run kernels on several cores, with results in a fixed order.

Pools last for one call, so that no thread outlives a run or is missing after a fork.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numba
import numpy as np

Result = TypeVar("Result")


# Once glibc has freed one block of this size, it reuses smaller ones. Otherwise it returns each chunk's
# arrays to the system, and faulting their pages in again costs more than the kernels do.
np.empty(31 << 20, np.uint8)


def cores() -> int:
    """The cores that this process may use, or ``NUMBA_NUM_THREADS`` if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


def relay(jobs: Iterable[Callable[[], Callable[[], object]]], threads: int) -> None:
    """Run jobs side by side. Each returns a last part, and those run one at a time, in the jobs' order.

    A last part runs on its own job's thread, where its data are still in cache. Handing the data to another
    core would cost as much as a kernel does.
    """
    jobs = iter(jobs)
    opening = list(islice(jobs, 2))
    threads = min(threads, cores())
    if threads == 1 or len(opening) < 2:
        for job in chain(opening, jobs):
            job()()
        return

    def run(job: Callable[[], Callable[[], object]], turn: Future[None] | None) -> None:
        last_part = job()
        if turn:
            turn.result()
        last_part()

    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[None]] = deque()
    try:
        for job in chain(opening, jobs):
            pending.append(pool.submit(run, job, pending[-1] if pending else None))
            if len(pending) > 2 * threads:
                pending.popleft().result()
        pending[-1].result()
    finally:
        pool.shutdown(cancel_futures=True)


def together(jobs: Sequence[Callable[[], Result]], threaded: bool = True) -> list[Result]:
    """The results of independent jobs. Threads pay off only where the jobs are long."""
    if not threaded or min(cores(), len(jobs)) < 2:
        return [job() for job in jobs]
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(lambda job: job(), jobs))
