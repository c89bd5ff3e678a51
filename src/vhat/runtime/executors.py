"""Independent jobs, on the user's executor or else on this machine."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice

from vhat.errors import InputError
from vhat.runtime.progress import progress
from vhat.runtime.threads import Result, cores, on_one_thread

_MOST_SENT = 1000
"""Jobs that may be with an executor at once."""


def check_executor(executor: object) -> None:
    if not isinstance(executor, Executor | None):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {executor!r}. For Dask, use client.get_executor()."
        )


def spread_out(
    jobs: Sequence[Callable[[], Result]], executor: Executor | None, activity: str, threads: int = 4
) -> Iterator[Result]:
    """The results of independent jobs, in order, from the user's executor or else from some threads."""
    threads = min(threads, cores(), len(jobs))
    own = ThreadPoolExecutor(threads) if executor is None and threads > 1 else None
    pool = executor or own
    futures, waiting = deque[Future[Result]](), iter(jobs)
    try:
        with progress(activity, len(jobs)) as advance:
            for job in jobs:
                if pool:
                    room = (2 * threads if own else _MOST_SENT) - len(futures)
                    futures.extend(pool.submit(on_one_thread, each) for each in islice(waiting, room))
                yield futures.popleft().result() if pool else job()
                advance(1)
    finally:
        for future in futures:
            future.cancel()
        if own:
            own.shutdown()
