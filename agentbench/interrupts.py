"""Ctrl-C stops the work at once, whichever library it lands in."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 130  # the exit status, as a shell reports the signal


@contextmanager
def handling_interrupts(whole_process: bool) -> Iterator[None]:
    """Make Ctrl-C leave the block as `KeyboardInterrupt`. With `whole_process`, a later one kills the process."""
    previous_hook = sys.unraisablehook

    def unraisable(raised: Any) -> None:
        if isinstance(raised.exc_value, KeyboardInterrupt):  # in a finaliser, where Python would print it and go on
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            previous_hook(raised)

    sys.unraisablehook = unraisable
    try:
        yield
    except Exception as error:
        reraise_interrupt(error)
        raise
    finally:
        sys.unraisablehook = previous_hook
        if whole_process:
            signal.signal(signal.SIGINT, signal.SIG_DFL)


def reraise_interrupt(error: BaseException) -> None:
    """Raise `KeyboardInterrupt` if a library turned Ctrl-C into an error of its own, such as an ImportError."""
    cause = error.__context__
    while cause is not None:
        if isinstance(cause, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        cause = cause.__context__


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C stop blocking work in a coroutine, such as loading weights, which asyncio would let finish."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
