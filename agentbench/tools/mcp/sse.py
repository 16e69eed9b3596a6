"""The older SSE transport. A POST that fails ends one call, and not the session that all episodes share."""

from contextlib import AbstractAsyncContextManager
from typing import Any

import httpx2
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client

from agentbench import limits


class _PostFailed(OAuthError, httpx2.RequestError):
    """`OAuthError` is the mcp package's one public error that fails a request and leaves its session open."""


class Client(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            return await super().send(request, **options)
        except httpx2.RequestError as error:
            if request.method != "POST":
                raise
            raise _PostFailed(type(error).__name__) from error


def connect(url: str, client: httpx2.AsyncClient) -> AbstractAsyncContextManager[Any]:
    return sse_client(url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=limits.MCP_MESSAGE_BYTES)
