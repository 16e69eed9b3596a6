"""Makes every tool call for `generate`. It counts and caches calls, and runs a possible write only on fresh state."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from agentbench.generation.results import ToolResult
from agentbench.records import Call, ExpectedCall, Task
from agentbench.state.reference import Reference, References
from agentbench.suites.suite import Suite
from agentbench.tools.effects import call_effect, effect
from agentbench.tools.session import Session
from agentbench.tools.toolbox import Toolbox

_TRUNCATED = re.compile(r"\n\[cut: \d+ more characters\]$")


class ToolCaller:
    def __init__(self, suite: Suite, toolbox: Toolbox, budget: int) -> None:
        self.readers = {tool.name for tool in toolbox.tools if effect(tool) == "reads"}
        self.writers: set[str] = set()  # seen to write, whatever their marks and names say
        self.budget = budget  # calls left for `explore`
        self.call_count = 0
        self.outage: str | None = None  # why a source stopped answering
        self.timed_out: set[str] = set()
        self.results: dict[tuple[str, str], ToolResult] = {}
        self._suite, self._toolbox = suite.model_copy(update={"tasks": ()}), toolbox
        self._references = References()
        self._stack = AsyncExitStack()
        self._session: Session | None = None
        self._dirty = False  # the open session has run a tool that may write

    @property
    def is_leaky(self) -> bool:
        """Tell whether a write was seen to outlive its session, on state that claims to be fresh."""
        return self._references.leaky

    def may_call(self, tool: str) -> bool:
        return tool in self.readers or self.is_fresh(tool)

    def is_read(self, call: ExpectedCall | ToolResult) -> bool:
        """Tell whether a call only reads. A SQL tool does so by its statement, whatever else it could do."""
        tool = self._toolbox.routes[call.tool].tool
        by_statement = call_effect(tool.model_copy(update={"read_only": False, "description": ""}), call.arguments)
        if by_statement == "writes" and effect(tool.model_copy(update={"read_only": False})) != "writes":
            return False
        return call.tool in self.readers or call_effect(tool, call.arguments) == "probably reads" != effect(tool)

    def is_fresh(self, tool: str) -> bool:
        return tool in self._toolbox.fresh

    def successes(self, tool: str) -> list[ToolResult]:
        return [result for result in self.results.values() if result.tool == tool and not result.refused]

    def cached(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult | None:
        return self.results.get((tool, json.dumps(arguments, sort_keys=True)))

    async def explore(self, tool: str, arguments: dict[str, Any]) -> ToolResult | None:
        """Return a call's result on the initial state, from the cache if possible, or None once the budget is spent."""
        if (cached := self.cached(tool, arguments)) or self.budget <= 0 or tool in self.timed_out:
            return cached
        self.budget -= 1
        await self.restore()
        result = self.results[tool, json.dumps(arguments, sort_keys=True)] = await self.call(tool, arguments)
        return result

    async def replay(self, calls: Sequence[ExpectedCall]) -> list[ToolResult]:
        """Run calls in order, starting from the initial state."""
        await self.restore()
        return [await self.call(call.tool, call.arguments) for call in calls]

    async def observe(self, calls: Sequence[ExpectedCall], writes: Sequence[ExpectedCall]) -> Reference:
        """Run `writes` as a task's reference, and return what the outcome check will see."""
        await self.restore(always=True)  # on state that a hook resets, sessions take turns
        task, sessions = Task(id="", prompt="", calls=tuple(calls), writes=tuple(writes)), self._references.sessions
        reference = await self._references.of(task, self._suite, self._toolbox)
        self.call_count += (self._references.sessions - sessions) * len(writes)
        return reference

    async def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        """Run a call on the state that the previous calls left."""
        if not self.may_call(tool):
            raise PermissionError(f"{tool} may write on shared state")
        if self._session is None:
            self._session = await self._stack.enter_async_context(self._toolbox.session())
        self._dirty |= tool not in self.readers
        self.call_count += 1
        message = await self._session.call(Call(id="1", name=tool, arguments=json.dumps(arguments)))
        if message.status == "timeout":
            self.timed_out.add(tool)
        text, ok, truncated = message.content, message.status == "ok", bool(_TRUNCATED.search(message.content))
        if ok and truncated and tool in self.readers:
            self.call_count += 1
            text = await self._session.probe(tool, arguments)
        return ToolResult(tool, arguments, text, ok, truncated)

    async def restore(self, always: bool = False) -> None:
        """Close the session if it may have written, so that the next call starts from the initial state."""
        if self._dirty or always:
            await self._stack.aclose()
            self._session, self._dirty = None, False

    async def close(self) -> None:
        dirty = self._dirty or self._references.sessions
        await self.restore(always=True)
        if dirty and self._toolbox.serial:  # a reset hook runs as an episode starts: leave no trial write behind
            async with self._toolbox.session():
                pass
