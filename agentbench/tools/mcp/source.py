"""The `mcp:` source: a server that the suite starts, or one at a URL."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from agentbench.secrets import redact
from agentbench.tools.mcp.config import McpServer
from agentbench.tools.source import Connection, ToolSource, moved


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

        return connect(self, self.mcp, self.fresh, folder)

    def relative_to(self, old_folder: Path, new_folder: Path) -> Self:
        source = super().relative_to(old_folder, new_folder)
        if self.mcp.url:
            return source
        server = self.mcp.model_copy(update={"cwd": moved(self.mcp.cwd, old_folder, new_folder)})
        return source.model_copy(update={"mcp": server})
