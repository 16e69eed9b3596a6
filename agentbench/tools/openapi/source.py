"""The `openapi:` source: each operation of an HTTP API is a tool."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Self

from pydantic import Field

from agentbench.records import Record
from agentbench.secrets import redact
from agentbench.tools.credentials import Auth, Url
from agentbench.tools.source import Connection, ToolSource, moved


class Api(Record):
    spec: str  # a file, or an address
    base_url: Url  # never taken from the spec, which often names a production host
    auth: Auth | None = None
    # Sent with every request. ${NAME} is a secret from the environment.
    headers: dict[str, str] = Field(default_factory=dict)
    query: dict[str, str] = Field(default_factory=dict)


class OpenApiSource(ToolSource):
    kind = "openapi"

    openapi: Api

    @property
    def label(self) -> str:
        return f"openapi: {redact(self.openapi.spec)}"

    def connect(self, folder: Path) -> AbstractAsyncContextManager[Connection]:
        from agentbench.tools.openapi.client import connect  # aiohttp is slow to import

        return connect(self, folder)

    def relative_to(self, old_folder: Path, new_folder: Path) -> Self:
        api = self.openapi.model_copy(update={"spec": moved(self.openapi.spec, old_folder, new_folder)})
        return super().relative_to(old_folder, new_folder).model_copy(update={"openapi": api})
