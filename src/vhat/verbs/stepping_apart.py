"""The argument `workers`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from vhat.errors import InputError, count
from vhat.simulation.workers import MOST_WORKERS, local_workers


@contextmanager
def stepping_workers(workers: int | None, executor: Executor | None = None) -> Iterator[Executor | None]:
    """The local processes that step an environment, or None. They start only if they get work."""
    if workers is not None and executor is not None:
        raise InputError("workers and executor both say where the work is done. Give one of them.")
    if workers is None or count("workers", workers, most=MOST_WORKERS) == 1:
        yield None
    else:
        with local_workers(workers) as pool:
            yield pool
