"""A Python that lives in a sandbox, and the bridge by which its code calls tools that live outside."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from pydantic import ValidationError

from agentbench.clock import EpisodeClock
from agentbench.environments.code.functions import functions_of
from agentbench.errors import Outage
from agentbench.formats import syntax
from agentbench.records import Call, Message, Record, Tool
from agentbench.sandboxes.box import SILENCE_SECONDS, Box, Process
from agentbench.tools.results import result_to_value

Bridge = Callable[[Call], Awaitable[Message | None]]  # None for a tool that is only declared
_BOOT = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop())"
_LINE = 2**22  # bytes from the worker
_LATE = 5  # seconds after its own limit by which the worker has answered, unless the code has broken it


class Execution(Record):
    """How a piece of code ended."""

    turn: int = 0
    status: Literal["ok", "error", "timeout", "parse_error"]
    printed: str = ""
    error: str = ""
    answer: str | None = None
    lost: bool = False  # Python had to be stopped, and its variables with it


class _Request(Record):
    turn: int
    id: int
    name: str
    arguments: str
    error: str | None = None


@dataclass
class Interpreter:
    """Starts on first use, and again after code has killed it. It ends with its box."""

    box: Box
    tools: Sequence[Tool]
    bridge: Bridge
    max_output: int
    max_calls: int
    _process: Process | None = field(default=None, init=False)
    _turn: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.functions = functions_of(self.tools)

    async def run(self, code: str, seconds: float, clock: EpisodeClock) -> Execution:
        """Run code for up to `seconds` of its own time. No call begins once the episode is out of time."""
        self._turn += 1
        process = self._process or await self._start()
        if process is None:
            return Execution(status="error", error="Python no longer starts.", lost=True)
        await _send(process, {"turn": self._turn, "code": code, "seconds": seconds})
        execution = await self._serve(process, seconds, clock)
        self._process = None if execution.lost else process
        if execution.lost:
            await process.kill()
        limit = self.max_output + 50  # room for the note of a cut; only a forged execution is longer
        texts = {"printed": execution.printed[:limit], "error": execution.error[:limit]}
        return execution.model_copy(update=texts)

    async def _start(self) -> Process | None:
        process = await self.box.spawn([self.box.python, "-c", _BOOT, _worker()])
        order = {name: list(function.parameters) for name, function in self.functions.items()}
        await _send(process, {"functions": order, "output": self.max_output, "line": _LINE})
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                while line := await process.readline():  # a site hook may print first
                    if line.strip() == b'{"ready": true}':
                        return process
        except TimeoutError:
            pass
        stderr = (await process.kill()).stderr.strip()[-500:]
        if self._turn == 1:  # later, with the box alive, it is the code that has left no room for a start
            raise Outage(f"{self.box.python} did not start in the sandbox: {stderr or 'it said nothing'}")
        return None

    async def _serve(self, process: Process, seconds: float, clock: EpisodeClock) -> Execution:
        deadline, calls = time.monotonic() + seconds + _LATE, 0
        while True:
            try:
                line = await asyncio.wait_for(process.readline(), deadline - time.monotonic())
            except TimeoutError:
                return Execution(status="timeout", lost=True)
            if not line:
                why = "ran out of memory" if (await process.wait()).out_of_memory else "was killed"
                return Execution(status="error", error=f"Python {why}.", lost=True)
            event = _event(line)
            if event is None or event.turn != self._turn:
                continue
            if isinstance(event, Execution):
                return event
            began, calls = time.monotonic(), calls + 1
            if calls > self.max_calls:
                await _send(process, {"halt": f"Stopped: one reply may make {self.max_calls} calls at most."})
            elif clock.out_of_time:
                await _send(process, {"halt": "Stopped: out of time."})
            else:
                result = await self.bridge(self._call(event))
                ok = result is None or result.status == "ok"
                value = result and (result_to_value(result.content) if ok else result.content)
                await _send(process, {"id": event.id, "ok": ok, "value": value})
                deadline += time.monotonic() - began

    def _call(self, request: _Request) -> Call:
        function = self.functions.get(request.name)
        name = function.tool.name if function else request.name[:80]
        if request.error is not None:
            return syntax.broken(name, request.arguments, request.error[:1000])
        try:
            arguments = json.loads(request.arguments)
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return syntax.broken(name, request.arguments[:1000], "the arguments must be a JSON object")
        return syntax.call(name, function.arguments(arguments) if function else arguments)


def _event(line: bytes) -> Execution | _Request | None:
    try:
        # Half of a surrogate pair becomes "?", since tokenizers refuse it.
        fields = json.loads(json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace"))
        return Execution.model_validate(fields) if "status" in fields else _Request.model_validate(fields)
    except (ValueError, TypeError, RecursionError, ValidationError):
        return None


async def _send(process: Process, message: dict[str, Any]) -> None:
    await process.write(json.dumps(message) + "\n")


@cache
def _worker() -> str:
    return files("agentbench.environments.code").joinpath("worker.py").read_text("utf-8")
