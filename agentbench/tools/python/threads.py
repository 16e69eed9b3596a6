"""Runs a user's code away from the event loop, within a time limit, on threads that never hold the process open."""

import asyncio
import ctypes
import queue
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO, TypeVar

T = TypeVar("T")
_GRACE = 0.25  # seconds that interrupted code gets to unwind


class Overtime(BaseException):
    """Raised inside a call that ran past its limit. Not an Exception, so that a tool's own handlers let it by."""


class Raised(Exception):
    """Carries whatever the user's code raised, since a SystemExit or a CancelledError would end the run."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class _ToolThread(threading.Thread):
    pass


class _Outcome:
    """A result on its way from another thread. One that came in time counts, however late the event loop sees it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._woken = self._loop.create_future()
        self._value: Any = None
        self._error: BaseException | None = None
        self.done = False

    def settle(self, value: Any = None, error: BaseException | None = None) -> None:
        self._value, self._error, self.done = value, error, True
        with suppress(RuntimeError):  # the run is over
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        if not self._woken.done():
            self._woken.set_result(None)

    async def wait(self, seconds: float | None) -> bool:
        if self._woken.done():
            self._woken = self._loop.create_future()
        timer = None if seconds is None else self._loop.call_later(seconds, self._wake)
        try:
            if not self.done:
                await self._woken
        finally:
            if timer:
                timer.cancel()
        return self.done

    def result(self) -> Any:
        if self._error is not None:
            raise Raised(self._error)
        return self._value


class Worker:
    """Runs functions one at a time on one thread, as sqlite3 needs. The time limit starts at a function's turn."""

    def __init__(self, with_loop: bool = False) -> None:
        """`with_loop` gives the thread a current event loop from the start, as a main thread has."""
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], _Outcome | None] | None] = queue.SimpleQueue()
        self._thread: _ToolThread | None = None
        self._turn = asyncio.Lock()
        self._last: _Outcome | None = None
        self._running = False
        self._switching = threading.Lock()
        self._stand_in: Worker | None = None
        self._loop = asyncio.new_event_loop() if with_loop else None

    @property
    def replaced(self) -> bool:
        """Whether a call has held the thread for so long that others had to run on another."""
        return self._stand_in is not None

    @property
    def idle(self) -> bool:
        return self._last is None or self._last.done

    async def run(self, function: Callable[[], T], seconds: float | None) -> T:
        """Raises TimeoutError or `Raised`. A coroutine that the function returns is run on the same thread."""
        async with self._turn:
            if self._last and not self._last.done and not await self._last.wait(0 if self.replaced else _GRACE):
                self._stand_in = self._stand_in or Worker()
                return await self._stand_in.run(function, seconds)
            if self._thread is None:
                self._thread = _ToolThread(target=self._serve, daemon=True)
                self._thread.start()
            outcome = self._last = _Outcome()
            self._jobs.put((function, outcome))
            try:
                if await outcome.wait(seconds):
                    return outcome.result()
            finally:
                if not outcome.done:
                    self._interrupt(self._thread)
            if not await outcome.wait(_GRACE):  # it caught the first interruption, or is a coroutine that never awaits
                self._interrupt(self._thread, gently=False)
                await outcome.wait(_GRACE)
            raise TimeoutError

    def send(self, function: Callable[[], Any]) -> None:
        """Runs a function on the thread, with no wait for it."""
        self._jobs.put((function, None))

    def close(self) -> None:
        self._jobs.put(None)
        if self._stand_in:
            self._stand_in.close()

    def _interrupt(self, thread: threading.Thread, gently: bool = True) -> None:
        """Stops Python code, so that an endless loop does not slow the rest of the run. A system call runs on."""
        with self._switching:
            if self._running and gently and self._loop and self._loop.is_running():
                self._loop.call_soon_threadsafe(_cancel_tasks)
            elif self._running:
                _raise_in(thread)

    def _serve(self) -> None:
        asyncio.set_event_loop(self._loop)
        while job := self._jobs.get():
            function, outcome = job
            value, failure = None, None
            try:
                value = self._work(function)
            except BaseException as error:
                failure = error
            if outcome:
                outcome.settle(value, failure)
        if self._loop:
            self._loop.close()

    def _work(self, function: Callable[[], Any]) -> Any:
        self._running = True
        try:
            value = function()
            if not asyncio.iscoroutine(value):
                return value
            if self._loop is None or self._loop.is_closed():
                self._loop = asyncio.new_event_loop()
            return self._loop.run_until_complete(value)
        finally:
            with self._switching:  # so that an interruption lands in this call or nowhere
                self._running = False


class ToolLoop:
    """One event loop for a source's coroutines, so that they can share clients and locks, and cannot block ours."""

    def __init__(self) -> None:
        self._running: tuple[asyncio.AbstractEventLoop, _ToolThread] | None = None

    async def run(self, function: Callable[[], Awaitable[T]], seconds: float) -> T:
        """Raises TimeoutError or `Raised`."""
        if self._running is None:
            loop = asyncio.new_event_loop()
            self._running = loop, _ToolThread(target=_run_and_close, args=(loop,), daemon=True)
            self._running[1].start()
        loop, thread = running = self._running
        outcome, begun = _Outcome(), threading.Event()

        async def work() -> None:
            begun.set()
            try:
                outcome.settle(await function())
            except BaseException as error:
                outcome.settle(error=error)

        future = asyncio.run_coroutine_threadsafe(work(), loop)
        try:
            if await outcome.wait(seconds):
                return outcome.result()
        finally:
            if not outcome.done:
                future.cancel()
        if not await outcome.wait(_GRACE) and self._running is running:  # a coroutine blocks the loop
            self.close()
            _raise_in(thread)
        if not begun.is_set():  # it never had its turn, which is not its fault
            return await self.run(function, seconds)
        raise TimeoutError

    def close(self) -> None:
        if self._running:
            loop, self._running = self._running[0], None
            loop.call_soon_threadsafe(loop.stop)


def _run_and_close(loop: asyncio.AbstractEventLoop) -> None:
    loop.set_exception_handler(_report_unless_overtime)
    with suppress(BaseException), asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()


def _report_unless_overtime(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if not isinstance(context.get("exception"), Overtime):
        loop.default_exception_handler(context)


def _cancel_tasks() -> None:
    for task in asyncio.all_tasks():
        task.cancel()


def _raise_in(thread: threading.Thread) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Overtime))


class _Stdout:
    def __init__(self, real: TextIO) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr if isinstance(threading.current_thread(), _ToolThread) else self.real, name)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Sends what tools print to standard error, since standard output holds the command's result."""
    routed = _Stdout(sys.stdout)
    sys.stdout = routed
    try:
        yield
    finally:
        if sys.stdout is routed:
            sys.stdout = routed.real
