"""Compiled kernels on disk: Numba's cache, with its gaps closed."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

on_first_compile: list[Callable[[], object]] = []
"""What to call, once, if a kernel turns out not to be on disk."""


class KernelCache:
    """Where nothing can be written, as on a full disk or in a read-only home, each process compiles for itself."""

    def __init__(self, function: Callable[..., Any], is_known_by_name: bool = False) -> None:
        self._function, self._is_known_by_name = function, is_known_by_name

    @cached_property
    def _on_disk(self) -> Any:
        try:
            found = FunctionCache(self._function)
        except RuntimeError:
            return None
        found._cache_file._source_stamp = _stamp(self._is_known_by_name)
        if self._is_known_by_name:  # Numba's own key for a closure differs from one process to the next.
            found._index_key = lambda signature, codegen: (signature, codegen.magic_tuple())
        return found

    @property
    def cache_path(self) -> str | None:
        return self._on_disk and self._on_disk.cache_path

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            try:
                if self._on_disk and (compiled := self._on_disk.load_overload(signature, context)):
                    return compiled
            except (ImportError, AttributeError):  # An earlier version's index names types that have since moved.
                self._on_disk.flush()
        while on_first_compile:
            on_first_compile.pop()()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Without the lock, two processes could give the code for different types the same file."""
        if self._on_disk:
            from filelock import FileLock

            with suppress(OSError, NotImplementedError), FileLock(Path(self._on_disk.cache_path, "lock"), timeout=10):
                self._on_disk.save_overload(signature, compiled)


def kept(compiled: Any, name: str | None) -> Any:
    """Keep a compiled closure on disk, under a name that fixes all that it encloses, none of it a user's."""
    if name:
        compiled.py_func.__qualname__ = f"{compiled.py_func.__name__}_{name}"
        compiled._cache = KernelCache(compiled.py_func, is_known_by_name=True)
    return compiled


@cache
def _stamp(of_every_file: bool = False) -> tuple[str, bool]:
    """Numba would look only at a kernel's own file, and miss a change in another that it calls."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    marks = b"\n@kernel", b"\n@inlined", b"\n@updates"
    compiled = b"".join(text for text in sources if of_every_file or any(mark in text for mark in marks))
    return hashlib.sha256(compiled).hexdigest(), bool(numba.config.BOUNDSCHECK)
