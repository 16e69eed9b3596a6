"""Turns the result of an MCP call into the text that the model reads."""

import base64
from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult

from agentbench.inputs.json_text import json_or_text
from agentbench.tools.python.worker.serialization import result_to_text


def result_text(result: CallToolResult) -> str:
    """Join the content's blocks, and add `structuredContent` unless the text already holds the same."""
    parts = [_block_text(block) for block in result.content]
    structured = result.structured_content
    if structured is not None and not _is_repeated(structured, parts):
        text = result_to_text(structured)
        for encoded in filter(None, map(_encoded_data, result.content)):  # it would fill the model's context
            text = text.replace(f'"{encoded}"', '"[base64]"')
        parts.append(text)
    return "\n".join(parts)


def _encoded_data(block: Any) -> str:
    return getattr(block, "data", "") or getattr(getattr(block, "resource", None), "blob", "")


def _block_text(block: Any) -> str:
    content = getattr(block, "resource", block)
    if hasattr(content, "text"):
        return content.text
    if hasattr(content, "blob") and (content.mime_type or "").startswith(("text/", "application/json")):
        with suppress(ValueError):
            return base64.b64decode(content.blob).decode()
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
