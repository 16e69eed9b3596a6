"""Reads BFCL's data files, which hold one JSON record a line, and its declarations of functions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from agentbench.errors import BadInput
from agentbench.inputs.json_text import check_depth
from agentbench.inputs.text import read_text
from agentbench.records import Tool

_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}

Row = TypeVar("Row", bound=BaseModel)


class Function(BaseModel, defer_build=True):
    name: str
    description: str = ""
    parameters: dict[str, Any]

    def to_tool(self) -> Tool:
        return Tool(name=legal_name(self.name), description=self.description, parameters=_json_schema(self.parameters))


def legal_name(name: str) -> str:
    return name.replace(".", "_")


def read_rows(path: Path, kind: type[Row], key: str = "id") -> Iterator[tuple[str, Row]]:
    """Yield each record with its `file:line`. No two may have the same `key`."""
    lines = read_text(path, "a BFCL file").split("\n")
    first_lines: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        place = f"{path}:{number}"
        try:
            row = kind.model_validate(check_depth(json.loads(line)))
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the line"
            raise BadInput(f"{place}: {where}: {first['msg']}; restore the line from BFCL's file") from None
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise BadInput(f"{place}: this is not JSON ({reason}); a BFCL file has one whole record a line") from None
        value = getattr(row, key)
        if first_lines.setdefault(value, number) != number:
            raise BadInput(f'{place}: the {key} "{value}" is also on line {first_lines[value]}; remove one of them')
        yield place, row


def _json_schema(node: Any) -> Any:
    """Translate BFCL's Python type names to JSON Schema's."""
    if not isinstance(node, dict):
        return node
    schema = dict(node)
    if isinstance(node.get("type"), str):
        schema["type"] = _TYPES.get(node["type"], node["type"])
    if isinstance(node.get("properties"), dict):
        schema["properties"] = {name: _json_schema(inner) for name, inner in node["properties"].items()}
    if "items" in node:
        schema["items"] = _json_schema(node["items"])
    return schema
