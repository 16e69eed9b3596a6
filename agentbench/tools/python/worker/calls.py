"""Runs a tool's code on the worker's main thread, where a signal can interrupt it at the time limit."""

import inspect
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from agentbench.tools.python.worker.serialization import awaited_text, result_to_text

STOP_SIGNAL = signal.SIGUSR1


class Overtime(BaseException):
    """Raised inside a call that ran past its limit. Not an Exception, so that a tool's own handlers let it by."""


def queued_seconds(pid: int) -> float:
    """Return how long a process has waited for a core in all, where Linux tells."""
    try:
        with open(f"/proc/{pid}/schedstat", "rb", buffering=0) as file:  # noqa: PTH123 (quicker, and on every call)
            return int(file.read(80).split()[1]) / 1e9
    except (OSError, IndexError):
        return 0.0


class CallRunner:
    def __init__(self) -> None:
        self._running = self._stopped = False
        self._loop: Any = None  # one for all of an episode's coroutines, so that they can share clients and locks
        self._output = os.dup(1)  # a spare, for a tool that closes standard output
        signal.signal(STOP_SIGNAL, self._stop)

    @property
    def has_loop(self) -> bool:
        return self._loop is not None

    def redirect_output(self, fd: int) -> None:
        """Send all that this process prints to `fd`."""
        os.dup2(fd, self._output, inheritable=False)
        self._reopen_output()

    def run(self, function: Callable[[], Any]) -> Any:
        """Call a function. Raise `Overtime` if it was told to stop, even if it caught that and went on."""
        if self._loop:
            sys.modules["asyncio"].set_event_loop(self._loop)  # a tool's own `asyncio.run` unsets it
        self._running, self._stopped = True, False
        try:
            return function()
        finally:
            self._running = False
            self._reopen_output()
            if self._stopped:
                raise Overtime

    def to_text(self, result: Any) -> str:
        """Return a tool's result as text, after awaiting it if it is asynchronous."""
        if not (inspect.isawaitable(result) or inspect.isasyncgen(result)):
            return result_to_text(result)
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        task = self._loop.create_task(awaited_text(result))
        try:
            return self._loop.run_until_complete(task)
        finally:
            task.cancel()

    def idle(self, fd: int) -> None:
        """Let the tools' background tasks run until `fd` has the next request."""
        if self._loop and not self._loop.is_closed():
            self._loop.add_reader(fd, self._loop.stop)
            self._loop.run_forever()
            self._loop.remove_reader(fd)

    def _stop(self, *_: object) -> None:
        if self._running:
            self._stopped = True
            raise Overtime

    def _reopen_output(self) -> None:
        """Undo a tool's closing of standard output, so that the next call can print."""
        for name, fd in ("stdout", 1), ("stderr", 2):
            os.dup2(self._output, fd)
            if getattr(getattr(sys, name), "closed", False):
                setattr(sys, name, open(fd, "w", 1, "utf-8", "backslashreplace", closefd=False))  # noqa: SIM115
