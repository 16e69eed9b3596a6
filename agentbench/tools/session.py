"""One episode's use of the tools. Whatever the agent or a tool does wrong comes back as an observation."""

import difflib
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agentbench.errors import BadInput, Outage, ToolError, suggest
from agentbench.records import Call, Message, Status, Tool
from agentbench.secrets import hide_tokens
from agentbench.tools.arguments import ArgumentChecker, parse_arguments
from agentbench.tools.source import Invoke, Snapshot, ToolSource, ToolTimeout

_MAX_NAMES = 30  # tools listed in the error for an unknown tool


class Session(Protocol):
    async def call(self, call: Call) -> Message:
        """Run the model's call and return the tool message. Raises only `Outage`."""

    async def probe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        """Run a state check's call and return its untruncated result or error. Hidden tools are reachable."""


@dataclass(frozen=True)
class Route:
    """Maps a tool, as the model sees it, to the source that runs it."""

    tool: Tool
    original: str  # the source's own name for it
    source: ToolSource
    index: int  # of the source
    checker: ArgumentChecker


@dataclass(frozen=True)
class ToolSession:
    shown: Mapping[str, Route]
    reachable: Mapping[str, Route]
    invokes: Sequence[Invoke]
    scrub: Callable[[str], str]
    snapshots: Mapping[int, Callable[[], Awaitable[Snapshot]]]  # by index, for each source whose state can be seen
    state_owners: Sequence[Hashable]  # equal for sources that share their state

    async def call(self, call: Call) -> Message:
        def observation(status: Status, text: str, **details: Any) -> Message:
            return Message(role="tool", call_id=call.id, status=status, content=text, **details)

        if call.error is not None:
            return observation("parse_error", f"Error: the call could not be read: {call.error}")
        route = self.shown.get(call.name)
        if route is None:
            return observation("unknown_tool", f'Error: there is no tool "{call.name[:80]}". {self._hint(call.name)}')
        try:
            arguments, repairs = route.checker.check(parse_arguments(call.arguments))
        except ValueError as error:
            return observation("parse_error", f"Error: the arguments are not valid JSON: {error}")
        except ToolError as error:
            return observation("malformed_arguments", f"Error: {error}", argument=error.argument)
        status, text, argument = await self._run(route, arguments)
        if (excess := len(text) - route.source.max_output) > 0:
            text = f"{text[: route.source.max_output]}\n[cut: {excess} more characters]"
        return observation(status, text, argument=argument, repairs=repairs)

    async def probe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        return (await self.execute(tool, arguments)).content

    async def execute(self, tool: str, arguments: Mapping[str, Any]) -> Message:
        """Run a call from the suite, such as a check's. It may use hidden tools, and its result is not truncated."""
        route = self.reachable.get(tool)
        if route is None:
            raise BadInput(f'a check calls "{tool}"; {suggest(tool, self.reachable)}')
        try:
            checked, _ = route.checker.check(dict(arguments))
        except ToolError as error:
            raise BadInput(f'a check calls "{tool}" wrongly: {error}') from None
        status, text, _ = await self._run(route, checked)
        return Message(role="tool", status=status, content=text)

    async def _run(self, route: Route, arguments: dict[str, Any]) -> tuple[Status, str, str | None]:
        try:
            return "ok", self.scrub(await self.invokes[route.index](route.original, arguments)), None
        except ToolTimeout as error:
            return "timeout", self.scrub(f"Error: {error}"), None
        except ToolError as error:
            text = hide_tokens(self.scrub(f"Error: {error}"))
            return "malformed_arguments" if error.argument else "error", text, error.argument
        except TimeoutError:
            return "timeout", f"Error: no result within {route.source.timeout:g} seconds", None
        except Outage as outage:
            raise Outage(hide_tokens(self.scrub(str(outage)))) from None

    def _hint(self, name: str) -> str:
        if len(self.shown) <= _MAX_NAMES:
            return f"Valid: {', '.join(self.shown) or 'none'}"
        return f"The nearest: {', '.join(difflib.get_close_matches(name[:80], self.shown, n=10, cutoff=0))}"
