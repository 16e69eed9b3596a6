"""Carries messages to an MCP server over stdio, streamable HTTP or SSE, with a limit on the size of each."""

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import anyio
import httpx2
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import PARSE_ERROR, ErrorData, JSONRPCError, JSONRPCResponse, jsonrpc_message_adapter

from agentbench import limits

_EXIT_SECONDS = 1  # for a server to exit by itself once its input is closed
# An idle connection is dropped before a server would, since a write that meets one closing cannot be sent again.
_CONNECTIONS = httpx2.Limits(max_connections=None, keepalive_expiry=1)
_REFUSALS = {401, 403, 429, 502, 503, 504}
Streams = tuple[Any, Any]  # the mcp package's streams of messages from the server, and to it


class StdioTarget(NamedTuple):
    command: tuple[str, ...]
    cwd: Path
    env: dict[str, str]


class HttpTarget(NamedTuple):
    url: str
    headers: dict[str, str]
    sse: bool = False  # the older transport, with one long stream of events


class Refused(httpx2.RequestError):
    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code}")
        self.status, self.retry_after = response.status_code, response.headers.get("Retry-After", "")


def too_long() -> str:
    return f"sent a message of more than {limits.MCP_MESSAGE_BYTES // limits.MB} MB, which is the limit"


@asynccontextmanager
async def stdio(target: StdioTarget, stderr: TextIO, on_failure: Callable[[str], object]) -> AsyncIterator[Streams]:
    """Start the server under a supervisor. The mcp package's own transport has no limit, and can leave it running."""
    supervisor = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")), str(os.getpid()))
    process = await asyncio.create_subprocess_exec(
        *supervisor, *target.command, cwd=target.cwd, env=get_default_environment() | target.env,
        stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE, stderr=stderr,
        limit=limits.MCP_MESSAGE_BYTES, start_new_session=True,
    )  # fmt: skip
    assert process.stdin and process.stdout
    stdin, stdout = process.stdin, process.stdout
    to_client, received = anyio.create_memory_object_stream[SessionMessage](0)
    sent, from_client = anyio.create_memory_object_stream[SessionMessage](0)

    async def read() -> None:
        with to_client, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            try:
                while line := await stdout.readline():
                    if message := _parse(line):
                        await to_client.send(SessionMessage(message))
            except ValueError:
                on_failure(too_long())
                process.terminate()
        while await stdout.read(limits.MB):  # a server that waits to write could not exit
            pass

    async def write() -> None:
        async for item in from_client:
            stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    tasks = [asyncio.create_task(read()), asyncio.create_task(write())]
    try:
        yield received, sent
    finally:
        received.close()
        sent.close()
        stdin.close()
        with anyio.CancelScope(shield=True):
            try:
                with anyio.move_on_after(_EXIT_SECONDS):
                    await process.wait()
            finally:
                with suppress(ProcessLookupError):
                    process.terminate()
            with anyio.move_on_after(5):
                await process.wait()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        from_client.close()


def _parse(line: bytes) -> Any:
    """Return a line's message, or None for a stray line such as a banner."""
    text = line.decode("utf-8-sig", "replace")
    with suppress(ValueError):
        return jsonrpc_message_adapter.validate_json(text, by_name=False)
    with suppress(ValueError):  # a reply with an escape that is not Unicode must still end its call
        reply = jsonrpc_message_adapter.validate_json(re.sub(r"\\.", "", text), by_name=False)
        if isinstance(reply, JSONRPCResponse | JSONRPCError):
            error = ErrorData(code=PARSE_ERROR, message="the server's reply is not valid Unicode")
            return JSONRPCError(jsonrpc="2.0", id=reply.id, error=error)
    return None


@asynccontextmanager
async def http(target: HttpTarget, on_failure: Callable[[str], object]) -> AsyncIterator[Streams]:
    async def inspect(response: httpx2.Response) -> None:
        # The mcp package reports every HTTP status as the same internal error, which would pass for the tool's.
        status, request = response.status_code, response.request
        # With no JSON-RPC error in it, such a reply is a gateway's. Before the first call it may mean an older server.
        from_gateway = (status in (404, 408) or status > 500) and "json" not in response.headers.get("Content-Type", "")
        if (request.method == "POST" or target.sse) and (status in _REFUSALS or (from_gateway and _is_call(request))):
            raise Refused(response)
        if request.method == "POST" and target.sse and status >= 400:
            raise Refused(response)
        if request.method == "POST" and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _LimitedStream(response.stream, on_failure)

    def client(kind: type[httpx2.AsyncClient] = httpx2.AsyncClient) -> httpx2.AsyncClient:
        return kind(
            headers=target.headers, timeout=httpx2.Timeout(None, connect=10), limits=_CONNECTIONS,
            event_hooks={"response": [inspect]}, trust_env=False,
        )  # fmt: skip

    if target.sse:
        from agentbench.tools.mcp import sse  # it is slow to import

        async with sse.connect(target.url, client(sse.Client)) as streams:
            yield streams
        return
    async with (
        client() as session,
        streamable_http_client(
            target.url,
            http_client=session,
            max_sse_event_size=2 * limits.MCP_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


class _LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, on_failure: Callable[[str], object]) -> None:
        self._stream, self._on_failure = stream, on_failure

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > limits.MCP_MESSAGE_BYTES:
                self._on_failure(too_long())
                raise httpx2.ReadError(too_long())
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _is_call(request: httpx2.Request) -> bool:
    with suppress(httpx2.RequestNotRead):  # one that follows a redirect
        return b'"tools/call"' in request.content
    return False
