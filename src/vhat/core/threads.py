"""Run kernels on several cores, with results in a fixed order.

Pools last for one call, so that no thread outlives a run or is missing after a fork.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The cores that this process may use, or ``NUMBA_NUM_THREADS`` if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


def ahead(function: Callable[[Item], Result], items: Iterable[Item], depth: int = 8) -> Iterator[Result]:
    """Like `map`, while other threads work on at most `depth` of the coming items."""
    items = iter(items)
    opening = list(islice(items, 2))
    items = chain(opening, items)
    if cores() == 1 or len(opening) < 2:
        yield from map(function, items)
        return
    del opening
    depth = min(depth, cores() + 1)
    pool = ThreadPoolExecutor(min(depth, cores()))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def together(jobs: Sequence[Callable[[], Result]], threaded: bool = True) -> list[Result]:
    """The results of independent jobs. Threads pay off only where the jobs are long."""
    return list((ahead if threaded else map)(lambda job: job(), jobs))
