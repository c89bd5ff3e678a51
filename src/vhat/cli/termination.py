"""SIGTERM ends a command as Ctrl-C does, so that its drafts and temporary files are removed on the way out."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

STATUS = 128 + signal.SIGTERM
"""What a shell reports for a command that SIGTERM ended."""

_RETRY_SECONDS = 0.05


class _Terminated(BaseException):
    """Not an `Exception`, so that no handler of errors takes it for one."""


def _signal_the_main_thread() -> None:
    """A signal to another thread would not interrupt whatever the main one is waiting for."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Within the block, SIGTERM unwinds the stack and exits. A process that handles or ignores it keeps doing so."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    received = False
    report_unraisable = sys.unraisablehook

    def stop(*_: object) -> None:
        nonlocal received
        received = True
        raise _Terminated

    def retry(unraisable: Any) -> None:
        """Python drops an exception that is raised in a finalizer or a callback from C, such as the compiler's."""
        if unraisable.exc_type is _Terminated:
            threading.Timer(_RETRY_SECONDS, _signal_the_main_thread).start()
        else:
            report_unraisable(unraisable)

    signal.signal(signal.SIGTERM, stop)
    sys.unraisablehook = retry
    try:
        yield
    finally:
        # A second signal must not cut short the removal of temporary folders, which happens at exit.
        signal.signal(signal.SIGTERM, signal.SIG_IGN if received else signal.SIG_DFL)
        sys.unraisablehook = report_unraisable
        if received:  # Compiled code may have wrapped the exception in another.
            raise SystemExit(STATUS)
