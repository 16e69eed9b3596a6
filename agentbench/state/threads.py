"""Runs a user's check function away from the event loop, on a thread that never holds the process open."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TextIO


class _CheckThread(threading.Thread):
    pass


class _Stdout:
    """Sends what a check prints to standard error, since standard output holds the command's result."""

    def __init__(self, real: TextIO) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr if isinstance(threading.current_thread(), _CheckThread) else self.real, name)


async def on_a_thread(function: Callable[[], Any], seconds: float) -> Future[Any]:
    """Return the function's outcome, which is not done if it took too long."""
    outcome: Future[Any] = Future()
    loop, finished = asyncio.get_running_loop(), asyncio.Event()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:  # SystemExit too, which would end the run
            outcome.set_exception(error)
        with suppress(RuntimeError):  # the run is over
            loop.call_soon_threadsafe(finished.set)

    if not isinstance(sys.stdout, _Stdout):
        sys.stdout = _Stdout(sys.stdout)
    _CheckThread(target=run, daemon=True).start()
    with suppress(TimeoutError):
        await asyncio.wait_for(finished.wait(), seconds)
    return outcome
