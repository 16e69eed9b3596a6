"""Talks to an MCP server over stdio or streamable HTTP, and tells a dead server from a failed call."""

import asyncio
import os
import tempfile
from contextlib import AsyncExitStack, suppress
from typing import Any, NamedTuple, TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import CallToolResult
from pydantic import ValidationError

from agentbench.errors import BadInput, Outage
from agentbench.records import Tool
from agentbench.secrets import redact
from agentbench.tools.results import result_to_text
from agentbench.tools.source import ToolError, ToolSource

_MAX_PAGES = 1000
_PING_SECONDS = 2
_LAST_LINES = 12
_REFUSALS = {401, 403, 429, 502, 503, 504}


class HttpTarget(NamedTuple):
    url: str
    headers: dict[str, str]


class McpClient:
    """One connection to a server. It lives in its own task, since anyio cancels the task whose transport fails."""

    def __init__(self, source: ToolSource, target: StdioServerParameters | HttpTarget, startup_timeout: float) -> None:
        self._source, self._target, self._startup_timeout = source, target, startup_timeout
        self._stderr: TextIO = tempfile.TemporaryFile("a+", encoding="utf-8")  # noqa: SIM115 (closed by `stop`)
        self._client: Client | None = None
        self._listed: asyncio.Future[tuple[Tool, ...] | BaseException] = asyncio.get_running_loop().create_future()
        self._stopping = asyncio.Event()
        self._failure: str | None = None
        self._task = asyncio.create_task(self._run_connection())
        self._timed_out: object | None = None  # the first episode whose call ran out of time, and may still run
        self.unreachable = self.stopped = False
        self.episodes = 0

    @property
    def alive(self) -> bool:
        return self._failure is None and not self._task.done()

    async def list_tools(self) -> tuple[Tool, ...]:
        seconds, is_http = self._startup_timeout, isinstance(self._target, HttpTarget)
        await asyncio.wait([self._listed], timeout=seconds)
        if not self._listed.done():
            self.unreachable = is_http
            raise self._mark_dead(f"did not list its tools within {seconds:g} seconds (startup_timeout)")
        if isinstance(listed := self._listed.result(), tuple):
            return listed
        if isinstance(listed, BadInput):
            raise listed
        cause = listed.__cause__ if isinstance(listed, ConnectionClosedError) else listed
        if isinstance(cause, _Refused) and cause.status in (401, 403):
            raise self._mark_dead(f"answered {cause}. Name the variable that holds its token: auth: {{bearer: NAME}}")
        if isinstance(cause, httpx2.RequestError):
            self.unreachable = True
            raise self._mark_dead(f"cannot be reached ({cause or type(cause).__name__})")
        check = "that the url is its streamable HTTP endpoint, often /mcp" if is_http else "its args"
        raise self._mark_dead(f"failed before it listed its tools ({redact(str(listed))[:300]}). Check {check}")

    async def is_stuck(self) -> bool:
        """Return whether a call that timed out keeps the server from answering anything else."""
        if self._timed_out is not None and self._client is not None:
            with suppress(TimeoutError, MCPError):
                async with asyncio.timeout(_PING_SECONDS):
                    await self._client.list_tools(cache_mode="bypass")
                self._timed_out = None
        return self._timed_out is not None

    async def call(self, episode: object, name: str, arguments: dict[str, Any]) -> str:
        if self._client is None or not self.alive:
            raise self._mark_dead("stopped")
        try:
            async with asyncio.timeout(self._source.timeout):
                result = await self._client.call_tool(name, _require_encodable(arguments))
        except TimeoutError:
            if self._timed_out not in (None, episode) and await self.is_stuck():
                raise Outage(f"{self._source.label}: the server is stuck in another episode's call") from None
            self._timed_out = episode
            raise
        except (ConnectionClosedError, SessionNotFoundError) as error:
            if isinstance(error.__cause__, _Refused) and error.__cause__.status == 403:  # this call, not the server
                raise ToolError(str(error.__cause__)) from None
            raise self._mark_dead(f"stopped during a call to {name} ({error.__cause__ or error})") from None
        except (MCPError, RuntimeError) as error:
            raise ToolError(str(error)) if self.alive else self._mark_dead("stopped") from None
        except ValidationError:
            raise ToolError("the server's reply is not a tool result") from None
        if result.is_error:
            raise ToolError(_result_text(result).removeprefix("Error: "))
        return _result_text(result)

    async def stop(self) -> None:
        self._stopping.set()
        if not self._listed.done():
            self._task.cancel()
        await asyncio.wait([self._task])
        self._stderr.close()
        self.stopped = True

    async def _run_connection(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                if isinstance(self._target, StdioServerParameters):
                    transport = stdio_client(self._target, self._stderr)
                else:
                    http = await stack.enter_async_context(_http_client(self._target.headers))
                    transport = streamable_http_client(
                        self._target.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
                    )
                self._client = await stack.enter_async_context(Client(transport, validate_tool_results=False))
                self._listed.set_result(await _list_tools(self._client, self._source.label))
                await self._stopping.wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not self._listed.done():
                self._listed.set_result(error)

    def _mark_dead(self, what: str) -> Outage:
        if self._failure is None:
            self._failure = f"{self._source.label}: the server {what}"
            if not self._stderr.closed and (lines := _last_lines(self._stderr)):
                self._failure += "\nThe last lines of its standard error:" + "".join(f"\n  {line}" for line in lines)
        return Outage(self._failure)


async def _list_tools(client: Client, label: str) -> tuple[Tool, ...]:
    tools: list[Tool] = []
    cursors: list[str] = []
    while len(cursors) < _MAX_PAGES:
        # Since MCP 2026-07-28 an empty cursor is one like any other. Older servers end their list with it.
        may_be_past_end = cursors[-1:] == [""]
        try:
            page = await client.list_tools(cursor=cursors[-1] if cursors else None)
        except MCPError as error:
            if may_be_past_end and not isinstance(error, ConnectionClosedError):
                return tuple(tools)
            raise
        if may_be_past_end and {tool.name for tool in page.tools} <= {tool.name for tool in tools}:
            return tuple(tools)
        for tool in page.tools:
            hints = tool.annotations
            reads = bool(hints and hints.read_only_hint)
            # MCP gives destructiveHint a meaning only where readOnlyHint is not true.
            writes = bool(hints and not reads and (hints.read_only_hint is False or hints.destructive_hint))
            description = (tool.description or tool.title or "").strip()
            schema = tool.input_schema
            tools.append(
                Tool(name=tool.name, description=description, parameters=schema, read_only=reads, writes=writes)
            )
        if page.next_cursor is None:
            return tuple(tools)
        if page.next_cursor in cursors:
            raise BadInput(
                f'{label}: the server gave the cursor "{page.next_cursor[:80]}" twice, so its tool list never ends. '
                "It must leave nextCursor out of its last page"
            )
        cursors.append(page.next_cursor)
    raise BadInput(f"{label}: the server's tool list did not end within {_MAX_PAGES} pages")


class _Refused(httpx2.RequestError):
    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


def _http_client(headers: dict[str, str]) -> httpx2.AsyncClient:
    async def refuse(response: httpx2.Response) -> None:
        # The mcp package reports every HTTP status as the same internal error, which would pass for the tool's.
        status, request = response.status_code, response.request
        # With no JSON-RPC error in it, such a reply is a gateway's. Before the first call it may mean an older server.
        from_gateway = (status in (404, 408) or status > 500) and "json" not in response.headers.get("Content-Type", "")
        if request.method == "POST" and (status in _REFUSALS or (from_gateway and _is_call(request))):
            raise _Refused(status)

    return httpx2.AsyncClient(
        headers=headers, timeout=httpx2.Timeout(None, connect=10), event_hooks={"response": [refuse]}, trust_env=False
    )


def _is_call(request: httpx2.Request) -> bool:
    with suppress(httpx2.RequestNotRead):  # one that follows a redirect
        return b'"tools/call"' in request.content
    return False


def _require_encodable(arguments: dict[str, Any]) -> dict[str, Any]:
    """Reject a lone surrogate: trying to send one would close the connection that all episodes share."""
    for name, value in arguments.items():
        try:
            result_to_text([name, value]).encode()
        except UnicodeEncodeError:
            raise ToolError(f'argument "{name}": not valid Unicode', name) from None
    return arguments


def _result_text(result: CallToolResult) -> str:
    parts = []
    for block in result.content:
        content = getattr(block, "resource", block)
        what = getattr(content, "uri", None) or getattr(content, "mime_type", "")
        parts.append(content.text if hasattr(content, "text") else f"[{block.type}: {what}]")
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        parts.append(result_to_text(result.structured_content))
    return "\n".join(parts)


def _last_lines(file: TextIO) -> list[str]:
    size = os.fstat(file.fileno()).st_size
    start = max(0, size - 4000)
    lines = result_to_text(os.pread(file.fileno(), size - start, start)).splitlines()
    # A line cut at its start could hold the end of a secret, which would not be recognised.
    return [line for line in (lines[1:] if start else lines) if line.strip()][-_LAST_LINES:]
