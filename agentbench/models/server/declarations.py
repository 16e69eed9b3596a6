"""Declare tools in the part of JSON Schema that hosted providers take. Calls are still checked against the whole."""

from typing import Any

from agentbench.formats import syntax
from agentbench.records import Tool
from agentbench.tools.schemas import Schema, map_children


def declare(tool: Tool) -> dict[str, Any]:
    return syntax.declaration(tool.model_copy(update={"parameters": _with_items(tool.parameters)}))


def _with_items(schema: Schema) -> Schema:
    """Give each array one schema for its `items`. OpenAI and Gemini refuse an array without, as a tuple's is."""
    schema = map_children(schema, _with_items)
    for key in ("$defs", "definitions"):
        if isinstance(named := schema.get(key), dict):
            schema[key] = {name: _with_items(one) if isinstance(one, dict) else one for name, one in named.items()}
    kind, positions = schema.get("type"), schema.get("prefixItems")
    is_array = kind == "array" or (isinstance(kind, list) and "array" in kind) or positions
    if not is_array or isinstance(schema.get("items"), dict):
        return schema
    positions = positions if isinstance(positions, list) else []
    if schema.get("items") is False:
        schema.setdefault("maxItems", len(positions))
    distinct = [one for index, one in enumerate(positions) if one not in positions[:index]]
    if not distinct or not all(isinstance(one, dict) and one for one in distinct):
        return schema | {"items": {}}
    if len(distinct) == 1 and schema.get("maxItems") == len(positions):
        del schema["prefixItems"]  # `items` then says the same, and more providers know it
    return schema | {"items": distinct[0] if len(distinct) == 1 else {"anyOf": distinct}}
