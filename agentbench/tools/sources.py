"""`Source`: the tagged union of all tool sources, which validates one entry of a suite's `tools:`."""

from typing import Annotated, Any

from pydantic import Discriminator, Tag

from agentbench.tools.bfcl.source import BfclSource
from agentbench.tools.mcp.source import McpSource
from agentbench.tools.openapi.source import OpenApiSource
from agentbench.tools.own import OwnSource
from agentbench.tools.python.source import PythonSource
from agentbench.tools.source import ToolSource
from agentbench.tools.workspace import WorkspaceSource

KINDS = tuple(
    source.kind for source in (PythonSource, McpSource, OpenApiSource, WorkspaceSource, BfclSource, OwnSource)
)


def _kind(entry: Any) -> str | None:
    if isinstance(entry, ToolSource):
        return entry.kind
    kinds = [kind for kind in KINDS if kind in entry] if isinstance(entry, dict) else []
    return kinds[0] if len(kinds) == 1 else None


Source = Annotated[
    Annotated[PythonSource, Tag("python")]
    | Annotated[McpSource, Tag("mcp")]
    | Annotated[OpenApiSource, Tag("openapi")]
    | Annotated[WorkspaceSource, Tag("workspace")]
    | Annotated[BfclSource, Tag("bfcl")]
    | Annotated[OwnSource, Tag("source")],
    Discriminator(
        _kind,
        custom_error_type="source_kind",
        custom_error_message=f'a tool source has exactly one of the keys {", ".join(KINDS)}, as in "python: tools.py"',
    ),
]
