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
    """Ctrl-C leaves the block as a `KeyboardInterrupt`. After a `whole_process` it just ends what is left of that."""
    others = sys.unraisablehook

    def unraisable(raised: Any) -> None:
        if isinstance(raised.exc_value, KeyboardInterrupt):  # in a finaliser, where Python would print it and go on
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            others(raised)

    sys.unraisablehook = unraisable
    try:
        yield
    except Exception as error:
        reraise_interrupt(error)
        raise
    finally:
        sys.unraisablehook = others
        if whole_process:
            signal.signal(signal.SIGINT, signal.SIG_DFL)


def reraise_interrupt(error: BaseException) -> None:
    """For a handler of any error: a library may have turned Ctrl-C into one of its own, such as an ImportError."""
    cause = error.__context__
    while cause is not None:
        if isinstance(cause, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        cause = cause.__context__


@contextmanager
def interruptible() -> Iterator[None]:
    """For blocking work in a coroutine, such as loading weights. asyncio would hold Ctrl-C back until it is done."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
