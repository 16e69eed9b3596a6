"""Loads a `python:` source, and runs each call on the thread that its objects need."""

import inspect
import re
import sys
from asyncio import AbstractEventLoop, get_running_loop
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from agentbench.errors import BadInput, Outage, suggest
from agentbench.tools.python.discovery import has_close_hook, tools_of_class, tools_of_module, tools_of_object
from agentbench.tools.python.frameworks import is_framework_class
from agentbench.tools.python.functions import FunctionTool
from agentbench.tools.python.modules import ModuleImport, defined_in, described, failure_place
from agentbench.tools.python.threads import Raised, ToolLoop, Worker, prints_to_stderr
from agentbench.tools.results import awaited_text, result_to_text
from agentbench.tools.snapshots import StateReader
from agentbench.tools.source import Connection, Invoke, ObservableInvoke, Snapshot, ToolError, ToolSource

# Code that mentions one of these may keep an object that works only on the thread that made it.
_THREAD_BOUND = re.compile(rb"\b(sqlite3?|sqlalchemy|duckdb|shelve|playwright|tkinter|threading\.local)\b")
_SETUP_SECONDS = 60  # the least that a constructor gets, however short the limit on a call
_HOMES: dict[tuple[AbstractEventLoop, Path], list[Worker]] = {}  # one entry in a list for each source that uses it


@dataclass(frozen=True)
class _Loaded:
    functions: list[FunctionTool]
    cls: type | None  # the class to make an instance of for each episode
    thread_bound: bool  # coroutines run on the same thread as everything else
    one_thread: bool  # all episodes share the thread of the import
    modules: list[ModuleType]  # the user's own, which may hold the tools' data


@asynccontextmanager
async def connect(source: ToolSource, target: str, parallel: bool | None, folder: Path) -> AsyncIterator[Connection]:
    with ExitStack() as stack:
        home, loop = stack.enter_context(_home(folder)), ToolLoop()
        imported = ModuleImport(target.partition(":")[0], folder)
        stack.callback(imported.close)
        stack.callback(loop.close)
        stack.enter_context(prints_to_stderr())
        try:
            loaded = await home.run(lambda: _load(target, parallel, source.label, imported), None)
        except Raised as raised:
            if isinstance(raised.error, BadInput):
                raise raised.error from None
            raise BadInput(f"{source.label}: its tools could not be read: {described(raised.error)}") from None
        host = _Host(source, loaded, home, loop)
        stack.callback(host.close)
        try:
            async with host.episode():  # a constructor that fails should do so before any model loads
                pass
        except Outage as outage:
            raise BadInput(f"{outage}. The class must work with no arguments") from None
        tools = tuple(function.tool for function in loaded.functions)
        files = imported.files(loaded.modules[0])
        yield Connection(tools, lambda _: host.episode(), loaded.cls is not None, files=tuple(files))


@contextmanager
def _home(folder: Path) -> Iterator[Worker]:
    """The thread that imports a suite's modules. They share one, since they may import each other."""
    key = get_running_loop(), folder
    uses = _HOMES.setdefault(key, [])
    uses.append(uses[0] if uses else Worker(with_loop=True))
    try:
        yield uses[0]
    finally:
        home = uses.pop()
        if not uses:
            del _HOMES[key]
            home.close()


def _load(target: str, parallel: bool | None, label: str, imported: ModuleImport) -> _Loaded:
    module = imported.load()
    name = target.partition(":")[2]
    cls = None
    if not name:
        functions = tools_of_module(module)
    elif not hasattr(module, name):
        raise BadInput(f'{label}: the module has no "{name}"; {suggest(name, defined_in(module, callable))}')
    elif is_framework_class(member := getattr(module, name)):
        functions = tools_of_object(name, member())
    elif isinstance(member, type):
        cls, functions = member, tools_of_class(member)
    else:
        functions = tools_of_object(name, member)
    if not functions:
        classes = [] if name else defined_in(module, inspect.isclass)
        fix = f'To use a class, write "{target}:{classes[-1]}"' if classes else "Names with a leading _ are left out"
        raise BadInput(f"{label} has no public function, method or tool object. {fix}")
    modules = imported.modules(module)
    if parallel is not None:
        return _Loaded(functions, cls, not parallel, not parallel, modules)
    bound = any(_THREAD_BOUND.search(file.read_bytes()) for file in imported.files(module) if file.is_file())
    return _Loaded(functions, cls, bound, bound and (cls is None or _shares_a_connection(module, cls)), modules)


def _shares_a_connection(module: ModuleType, cls: type) -> bool:
    sqlite3 = sys.modules.get("sqlite3")
    members = [*vars(module).values(), *vars(cls).values()]
    return sqlite3 is not None and any(isinstance(member, sqlite3.Connection) for member in members)


class _Host:
    def __init__(self, source: ToolSource, loaded: _Loaded, home: Worker, loop: ToolLoop) -> None:
        self._source, self._loaded, self._home, self._loop = source, loaded, home, loop
        self._functions = {function.tool.name: function for function in loaded.functions}
        self._idle: list[Worker] = []  # starting a thread costs more than a call
        self._closes = loaded.cls is not None and has_close_hook(loaded.cls)
        self._reader = StateReader(loaded.modules)

    @asynccontextmanager
    async def episode(self) -> AsyncIterator[Invoke]:
        worker = self._home if self._loaded.one_thread else self._idle.pop() if self._idle else Worker()
        instances: list[Any] = []
        try:
            instances.append(await self._construct(self._loaded.cls, worker) if self._loaded.cls else None)
            yield ObservableInvoke(
                lambda name, arguments: self._invoke(self._functions[name], instances[0], arguments, worker),
                lambda: self._snapshot(instances[0], worker),
            )
        finally:
            if instances and self._closes:
                closing = inspect.iscoroutinefunction(instances[0].close)
                with suppress(Raised, TimeoutError):  # the episode is over, and its result stands
                    await self._run(lambda: instances[0].close(), closing, worker)
            if self._loaded.cls:
                worker.send(instances.clear)  # so that a __del__ runs where the constructor did
            if worker is not self._home and worker.idle:
                self._idle.append(worker)
            elif worker is not self._home:
                worker.close()

    def close(self) -> None:
        for worker in self._idle:
            worker.close()

    async def _construct(self, cls: type, worker: Worker) -> Any:
        seconds = max(self._source.timeout, _SETUP_SECONDS)
        try:
            return await worker.run(cls, seconds)
        except TimeoutError:
            raise Outage(f"{self._source.label}: {cls.__name__}() took more than {seconds:g} seconds") from None
        except Raised as raised:
            place = failure_place(raised.error) or self._source.label
            raise Outage(f"{place}: {cls.__name__}() failed: {described(raised.error)}") from None

    async def _snapshot(self, instance: Any, worker: Worker) -> Snapshot:
        """On the thread of the calls, since a SQLite connection works on no other."""
        if not (variables := self._reader.variables(instance)):
            return {}
        try:
            return await worker.run(lambda: self._reader.snapshot(variables), max(self._source.timeout, _SETUP_SECONDS))
        except Raised as raised:
            raise ToolError(described(raised.error)) from None

    async def _invoke(self, function: FunctionTool, instance: Any, arguments: dict[str, Any], worker: Worker) -> str:
        try:
            return await self._run(lambda: function.run(instance, arguments), function.is_async, worker)
        except Raised as raised:
            if isinstance(raised.error, ToolError | Outage):
                raise raised.error from None
            text = described(raised.error)
            if worker is self._home and worker.replaced and "same thread" in text:
                raise Outage(
                    f"{self._source.label}: a call that hung still holds the module's thread: {text}"
                ) from None
            raise ToolError(text) from None

    async def _run(self, call: Callable[[], Any], is_async: bool, worker: Worker) -> str:
        if is_async and not self._loaded.thread_bound:
            return await self._loop.run(lambda: awaited_text(call()), self._source.timeout)

        def work() -> Any:
            result = call()
            is_pending = inspect.isawaitable(result) or inspect.isasyncgen(result)
            return awaited_text(result) if is_pending else result_to_text(result)

        return await worker.run(work, self._source.timeout)
