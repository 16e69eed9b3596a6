"""Turns the result of an MCP call into the text that the model reads."""

from typing import Any

from mcp.types import CallToolResult

from agentbench.inputs.json_text import json_or_text
from agentbench.tools.results import result_to_text


def result_text(result: CallToolResult) -> str:
    """Join the content's blocks, and add `structuredContent` unless the text already holds the same."""
    parts = [_block_text(block) for block in result.content]
    if result.structured_content is not None and not _is_repeated(result.structured_content, parts):
        parts.append(result_to_text(result.structured_content))
    return "\n".join(parts)


def _block_text(block: Any) -> str:
    content = getattr(block, "resource", block)
    if hasattr(content, "text"):
        return content.text
    details = (getattr(content, key, None) for key in ("uri", "name", "title", "description", "mime_type"))
    return f"[{block.type}: {', '.join(dict.fromkeys(str(detail) for detail in details if detail))}]"


def _is_repeated(structured: Any, parts: list[str]) -> bool:
    """Servers repeat the data as JSON in one block, or as a block for each item. SDKs wrap it as {"result": …}."""
    values = [json_or_text(part) for part in parts]
    if structured in values:
        return True
    if isinstance(structured, dict) and len(structured) == 1:
        [(key, structured)] = structured.items()
        if key not in ("result", "content") and not isinstance(structured, list | dict):
            return structured in parts
    items = structured if isinstance(structured, list) else [structured]
    texts = [item["text"] if isinstance(item, dict) and item.get("type") == "text" else item for item in items]
    return bool(parts) and (structured in values or structured in parts or texts in (parts, values))
