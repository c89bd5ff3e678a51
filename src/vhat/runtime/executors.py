"""Independent jobs, on the user's executor or else on this machine."""

import os
import pickle
import platform
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from typing import Any

from vhat.errors import InputError
from vhat.runtime.progress import progress
from vhat.runtime.threads import Result, cores, on_one_thread, reuse_freed_memory

_MOST_SENT = 1000
"""Jobs that may be with an executor at once."""
_WORKER_WAIT, _ADAPTIVE_WORKER_WAIT = 20, 600
"""Seconds for which a Dask cluster may have no workers. An adaptive one may have to queue for machines."""
_SECONDS_BETWEEN_LOOKS = 1.0


def check_executor(executor: object) -> None:
    """Refuse what is not an executor, and a Dask cluster that gets no workers."""
    if not isinstance(executor, Executor | None):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {executor!r}. For Dask, use client.get_executor()."
        )
    if executor and (client := _dask_client(executor)) and not client.nthreads():
        # An adaptive cluster starts workers only once it has a job.
        probe = executor.submit(float, time.time())
        try:
            _await_workers(probe, executor)
        finally:
            probe.cancel()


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
                    futures.extend(pool.submit(_run, each, _this_process()) for each in islice(waiting, room))
                    _await_workers(futures[0], pool)
                yield futures.popleft().result() if pool else job()
                advance(1)
    finally:
        for future in futures:
            future.cancel()
        if own:
            own.shutdown()


def _run(job: Callable[[], Result], sender: tuple[str, int]) -> Result:
    """Run a job on an executor. A process other than the `sender` is a worker, whose memory vhat may tune."""
    if _this_process() != sender:
        reuse_freed_memory()
    return on_one_thread(job)


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _dask_client(executor: Executor) -> Any:
    """The client behind ``client.get_executor()``, or None for any other executor."""
    is_dask = any(kind.__module__.startswith("distributed.") for kind in type(executor).__mro__)
    return getattr(executor, "_client", None) if is_dask else None


def _await_workers(future: Future[Any], executor: Executor) -> None:
    """On a Dask cluster, wait until a job is done, but not for ever if there is no worker to do it."""
    client, deadline = _dask_client(executor), None
    while client and not future.done() and not wait([future], _SECONDS_BETWEEN_LOOKS).done:
        if client.nthreads():
            deadline = None
            continue
        cluster, seconds = f"The Dask cluster at {client.scheduler.address}", _worker_wait(client)
        if deadline is None:
            deadline = time.monotonic() + seconds
            print(f"{cluster} has no workers. Waiting up to {seconds:g} seconds for one.", file=sys.stderr)
        if time.monotonic() >= deadline:
            raise InputError(
                f"{cluster} has had no workers for {seconds:g} seconds. Start one with: dask worker "
                f"{client.scheduler.address}. If workers are on their way, set VHAT_WORKER_WAIT to more seconds."
            )


def _worker_wait(client: Any) -> float:
    given = os.environ.get("VHAT_WORKER_WAIT")
    if not given:
        return _ADAPTIVE_WORKER_WAIT if getattr(client.cluster, "_adaptive", None) else _WORKER_WAIT
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given)
    raise InputError(f"VHAT_WORKER_WAIT must be a number of seconds, not {given!r}.")


def packed(job: object, what: str) -> bytes:
    """Something to send to a worker, with any functions of the user's in it. `pickle.loads` gives a copy back."""
    import cloudpickle

    try:
        return cloudpickle.dumps(job)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"{what} cannot be sent to a worker: {error}. Leave out the executor.") from None
