"""The settings under a suite's `mcp:` key."""

from typing import Self

from pydantic import Field, model_validator

from agentbench.records import Record
from agentbench.secrets import find_secrets
from agentbench.tools.credentials import Auth, Url


class McpServer(Record):
    command: str | None = None
    args: tuple[str, ...] = ()
    cwd: str = "."  # what relative paths in `command` and `args` start from
    # In env, url and headers, ${NAME} is a secret from the environment.
    env: dict[str, str] = Field(default_factory=dict)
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
        if any(find_secrets((self.command, *self.args))):
            raise ValueError(
                'args holds a key, which the list of processes would show; pass it as env: {TOKEN: "${TOKEN}"}'
            )
        if self.auth and self.auth.key:
            raise ValueError('auth.key needs an OpenAPI file; name its header: headers: {X-Api-Key: "${NAME}"}')
        return self
