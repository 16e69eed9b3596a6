"""The settings under a suite's `mcp:` key."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from agentbench.records import Record
from agentbench.secrets import REDACTED, find_secrets
from agentbench.tools.credentials import VARIABLE, Auth, http_url

KEY_IN_ARGS = 'args holds a key, which the list of processes would show; pass it as env: {TOKEN: "${TOKEN}"}'


def _url_or_reference(url: str) -> str:
    return url if url == REDACTED or VARIABLE.search("/".join(url.split("/")[:3])) else http_url(url)


class McpServer(Record):
    name: str | None = None  # its key under `mcpServers`, whose rules for variables then apply
    command: str | None = None
    args: tuple[str, ...] = ()
    cwd: str = "."  # what relative paths in `command` and `args` start from
    # In env, url and headers, ${NAME} is a secret from the environment.
    env: dict[str, str] = Field(default_factory=dict)
    env_file: str | None = None
    url: Annotated[str, AfterValidator(_url_or_reference)] | None = None
    transport: Literal["http", "sse"] | None = None  # by default, sse only for a url that ends in /sse
    headers: dict[str, str] = Field(default_factory=dict)
    auth: Auth | None = None
    keys_from: str | None = None  # the file whose entry of this name holds each value that stands here as [secret]
    startup_timeout: float = Field(default=60, gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server has either a command or a url")
        if self.url and (self.args or self.env or self.env_file):
            raise ValueError("args and env go with a command; a url takes auth and headers")
        if self.command and (self.auth or self.headers):
            raise ValueError('auth and headers go with a url; a command takes env: {TOKEN: "${TOKEN}"}')
        if any(find_secrets((self.command, *self.args))):
            raise ValueError(KEY_IN_ARGS)
        if self.auth and self.auth.key:
            raise ValueError('auth.key needs an OpenAPI file; name its header: headers: {X-Api-Key: "${NAME}"}')
        return self
