"""A Dask cluster as a plain executor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from vhat.errors import InputError


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. In a clone of vhat, run: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}. Check the address.") from None
    with client:
        yield client.get_executor(pure=False)
