"""Sends an OpenAPI source's requests, and tells a server that is down from a call that failed."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
from yarl import URL

from agentbench import limits
from agentbench.errors import BadInput, Outage
from agentbench.secrets import redact
from agentbench.tools.credentials import Environment
from agentbench.tools.openapi.document import checked, parsed, read_document
from agentbench.tools.openapi.operations import Operation, key_places, read_operations
from agentbench.tools.openapi.requests import build_request
from agentbench.tools.openapi.source import OpenApiSource
from agentbench.tools.results import as_text
from agentbench.tools.source import Connection, ToolError

_LONGEST_COMPACTED = 1_000_000
_MOST_REDIRECTS = 5
_PAUSES = (0.2, 1.0)  # seconds before each further try, unless the server names a wait
_LONGEST_PAUSE = 30
_BUSY = {429, 503}  # the request was not carried out, so even a write may be sent again
_DOWN = {*_BUSY, 502, 504}
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]|\\.)*+")|\s+')


@dataclass(frozen=True)
class _Response:
    status: int
    text: str
    location: str | None
    pause: float | None


@asynccontextmanager
async def connect(source: OpenApiSource, folder: Path) -> AsyncIterator[Connection]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),  # one episode's cookies must not reach another
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=min(10, source.timeout / 2)),
    ) as http:
        client = _Client(source, http)
        spec = source.openapi.spec
        document = await client.fetch(client.spec) if client.spec else read_document(folder / Path(spec).expanduser())
        tools = tuple(operation.tool for operation in client.learn(document))
        yield Connection(tools, lambda _: nullcontext(client.call), secrets=client.secrets)


class _Client:
    def __init__(self, source: OpenApiSource, http: aiohttp.ClientSession) -> None:
        self._source, self._http = source, http
        api, environment = source.openapi, Environment(source.label)
        self._base = URL(api.base_url)
        self._root = str(self._base.with_query(None).with_fragment(None)).rstrip("/")
        self._headers = environment.headers(api.headers, api.auth)
        self._query = dict(self._base.query) | environment.expanded(api.query)
        self._key = environment.secret(api.auth.key) if api.auth and api.auth.key else None
        self.spec = environment.address(api.spec) if "://" in api.spec else None
        self.secrets = tuple(environment.secrets)
        self._operations: dict[str, Operation] = {}
        self._path_left_out = ""

    async def fetch(self, spec: str) -> dict[str, Any]:
        try:
            url = URL(spec)
            headers = self._headers if url.origin() == self._base.origin() else {}
            response = await self._exchange("GET", url, headers, None, limits.FILE_BYTES)
        except ValueError:
            raise BadInput(f"{self._source.label}: this is not an address") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Outage(f"{self._source.label}: the description cannot be fetched ({_reason(error)})") from None
        if response.status != 200:
            raise BadInput(f"{self._source.label}: the server answered HTTP {response.status}; check the address")
        place = redact(self._source.openapi.spec)
        return checked(parsed(response.text, place), place)

    def learn(self, document: dict[str, Any]) -> list[Operation]:
        api, label = self._source.openapi, self._source.label
        if api.auth and api.auth.key and not key_places(document):
            raise BadInput(
                f"{label}: auth.key is set, but the file has no apiKey scheme that says where it goes. "
                'Name the place yourself, as in headers: {X-Api-Key: "${NAME}"}'
            )
        supplied = [
            *(("header", name) for name in api.headers),
            *(("query", name) for name in (*api.query, *self._query)),
        ]
        operations = read_operations(document, label, supplied)
        self._operations = {operation.tool.name: operation for operation in operations}
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            if not self._base.path.strip("/"):
                self._path_left_out = (document.get("basePath") or urlsplit(document["servers"][0]["url"]).path).strip(
                    "/"
                )
        return operations

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        operation, label = self._operations[name], self._source.label
        try:
            url, headers, body = self._addressed(operation, arguments)
        except UnicodeEncodeError:
            raise ToolError("the arguments are not valid Unicode") from None
        response = await self._send(operation, url, headers, body)
        if 200 <= response.status < 300:
            return response.text or f"HTTP {response.status}"
        expects_credential = bool(self._source.openapi.auth or self.secrets)
        if response.status == 401 and (expects_credential if operation.secured is None else operation.secured):
            raise Outage(f"{label}: {name} was answered with HTTP 401. Check the credential that auth names")
        if response.status == 404 and self._path_left_out:
            logging.getLogger("agentbench").warning(
                f"{label}: {name} got HTTP 404. The file's own address ends in /{self._path_left_out}; should base_url?"
            )
            self._path_left_out = ""
        text = "a redirect, which was not followed" if response.location else response.text
        raise ToolError(f"HTTP {response.status}: {text}".removesuffix(": "))

    def _addressed(self, operation: Operation, arguments: dict[str, Any]) -> tuple[URL, dict[str, str], bytes | None]:
        request = build_request(operation, arguments)
        supplied = {"header": request.headers | self._headers, "query": dict(self._query), "cookie": request.cookies}
        for place, name in operation.keys if self._key else ():
            supplied.get(place, {})[name] = self._key or ""
        headers = supplied["header"]
        if request.cookies:
            cookies = [f"{name}={value}" for name, value in request.cookies.items()]
            headers["Cookie"] = "; ".join(filter(None, [headers.get("Cookie"), *cookies]))
        pairs = [*(pair for pair in request.query if pair[0] not in supplied["query"]), *supplied["query"].items()]
        query = ("&" if "?" in request.path else "?") + urlencode(pairs, quote_via=quote, safe=",") if pairs else ""
        return URL(self._root + request.path + query, encoded=True), headers, request.body

    async def _send(self, operation: Operation, url: URL, headers: dict[str, str], body: bytes | None) -> _Response:
        for pause in (*_PAUSES, None):
            try:
                response = await self._followed(operation.method, url, headers, body)
                if response.status not in _DOWN:
                    return response
                problem, not_run, wait = f"HTTP {response.status}", response.status in _BUSY, response.pause
            except aiohttp.ClientError as error:
                not_run = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
                problem, wait = _reason(error), None
            if pause is None or not (not_run or operation.tool.read_only) or (wait or 0) > _LONGEST_PAUSE:
                break
            await asyncio.sleep(pause if wait is None else wait)
        raise Outage(f"{self._source.label}: {self._root} is not serving {operation.tool.name} ({problem})")

    async def _followed(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> _Response:
        """Follows a redirect only while it stays under base_url."""
        for _ in range(_MOST_REDIRECTS):
            response = await self._exchange(method, url, headers, body)
            try:
                url = url.join(URL(response.location or ""))
            except ValueError:
                break
            if not response.location or not f"{url.with_query(None)}/".startswith(f"{self._root}/"):
                break
            if response.status not in (307, 308) and method != "HEAD":
                if response.status != 303 and method != "GET":  # as a GET, the write would seem to have worked
                    break
                method, body = "GET", None
        return response

    async def _exchange(
        self, method: str, url: URL, headers: dict[str, str], body: bytes | None, most: int = limits.REPLY_BYTES
    ) -> _Response:
        """Reads at most about `most` bytes of the response, which may be endless."""
        async with (
            asyncio.timeout(self._source.timeout),
            self._http.request(method, url, headers=headers, data=body, allow_redirects=False) as response,
        ):
            data = bytearray()
            while len(data) < most and (chunk := await response.content.readany()):
                data += chunk
        wait = response.headers.get("Retry-After", "")
        location = response.headers.get("Location") if 300 <= response.status < 400 else None
        return _Response(response.status, _text(response, data), location, float(wait) if wait.isdecimal() else None)


def _text(response: aiohttp.ClientResponse, data: bytearray) -> str:
    if b"\0" in data[:1000] and not response.charset:
        return f"[{response.content_type}: {len(data)} bytes]"
    try:
        text = data.decode(response.charset or "utf-8-sig", "replace")
    except LookupError:
        text = as_text(data)
    if "json" in response.content_type and len(text) < _LONGEST_COMPACTED:
        with suppress(ValueError, RecursionError):
            json.loads(text)
            # On the text, so that 17.50 and long numbers keep their digits while \u escapes become letters.
            return _STRING_OR_SPACE.sub(lambda found: as_text([json.loads(found[1])])[1:-1] if found[1] else "", text)
    return text


def _reason(error: Exception) -> str:
    """Not the error's own text, which may hold the whole address and a key in it."""
    return getattr(error, "strerror", None) or type(error).__name__
