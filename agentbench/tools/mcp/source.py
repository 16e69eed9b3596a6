"""The `mcp:` source: a server that the suite starts, or one at a URL."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from agentbench.records import Record
from agentbench.secrets import redact, secrets_in
from agentbench.tools.credentials import Auth, Url
from agentbench.tools.source import Connection, ToolSource, moved


class McpServer(Record):
    command: str | None = None
    args: tuple[str, ...] = ()
    cwd: str = "."  # what relative paths in `command` and `args` start from
    env: dict[str, str] = Field(
        default_factory=dict
    )  # here, in url and in headers, ${NAME} is a secret from the environment
    url: Url | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    auth: Auth | None = None
    startup_timeout: float = Field(default=60, gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server has either a command or a url")
        if self.url and (self.args or self.env):
            raise ValueError("args and env go with a command; a url takes auth and headers")
        if self.command and (self.auth or self.headers):
            raise ValueError('auth and headers go with a url; a command takes env: {TOKEN: "${TOKEN}"}')
        if any(secrets_in((self.command, *self.args))):
            raise ValueError(
                'args holds a key, which the list of processes would show; pass it as env: {TOKEN: "${TOKEN}"}'
            )
        if self.auth and self.auth.key:
            raise ValueError('auth.key needs an OpenAPI file; name its header: headers: {X-Api-Key: "${NAME}"}')
        return self


class McpSource(ToolSource):
    kind = "mcp"

    mcp: McpServer
    fresh: bool = False  # a server process, or an HTTP session, for each episode

    @property
    def label(self) -> str:
        # Without the query and the arguments, which may hold a key.
        return f"mcp: {self.mcp.command or redact(urlsplit(self.mcp.url or '')._replace(query='').geturl())}"

    def connect(self, folder: Path) -> AbstractAsyncContextManager[Connection]:
        from agentbench.tools.mcp.servers import connect  # the mcp package is slow to import

        return connect(self, folder)

    def relative_to(self, old_folder: Path, new_folder: Path) -> Self:
        source = super().relative_to(old_folder, new_folder)
        if self.mcp.url:
            return source
        server = self.mcp.model_copy(update={"cwd": moved(self.mcp.cwd, old_folder, new_folder)})
        return source.model_copy(update={"mcp": server})
