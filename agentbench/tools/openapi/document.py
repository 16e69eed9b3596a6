"""Reads an OpenAPI description, and the files that it refers to, into one JSON document."""

import logging
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from agentbench.errors import BadInput, suggest
from agentbench.inputs.json_text import read_json
from agentbench.inputs.text import read_text
from agentbench.inputs.yaml_text import Location, read_yaml
from agentbench.tools.schemas import pointed_at

_FILES = "x-agentbench-files"  # where the other files' content is kept
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_FRACTION = re.compile(r"[-+]?([0-9]*\.[0-9]+|[0-9]+\.|[1-9][0-9]*(?=[eE]))([eE][-+]?[0-9]+)?")


def read_document(path: Path) -> dict[str, Any]:
    if not path.is_file():
        others = [file.name for file in path.parent.glob("*") if file.suffix.lower() in {".yaml", ".yml", ".json"}]
        raise BadInput(f"there is no OpenAPI file {path}; {suggest(path.name, others)}")
    document = checked(_read(path), str(path))
    numbers = {path.resolve(): -1}
    files: list[Any] = []

    def link(node: Any, file: Path) -> None:
        for holder in _references(node):
            name, _, pointer = holder["$ref"].partition("#")
            other = file.parent / unquote(name) if name else file
            if "://" in name or not os.path.isfile(other):  # noqa: PTH113  (of any text)
                continue
            other = other.resolve()
            if other not in numbers:
                numbers[other] = len(files)
                files.append(_read(other))
                link(files[-1], other)
            holder["$ref"] = f"#{pointer}" if numbers[other] < 0 else f"#/{_FILES}/{numbers[other]}{pointer}"

    link(document, path.resolve())
    document[_FILES] = files
    if lost := sorted({ref for holder in _references(document) if pointed_at(document, ref := holder["$ref"]) is None}):
        logging.getLogger("agentbench").warning(
            f"{path}: these references lead nowhere, so any value passes for them: {', '.join(lost[:5])}"
        )
    return document


def parsed(text: str, name: str) -> Any:
    if name.lower().endswith(".json"):
        return read_json(text, name)
    return read_yaml(text, name, _bare, strict=False).data


def _bare(_: Location, text: str) -> Any:
    """OpenAPI is YAML 1.2, in which `on`, `NO`, `12:30` and `2024-01-31` are text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    return int(text) if _WHOLE.fullmatch(text) else float(text) if _FRACTION.fullmatch(text) else text


def checked(document: Any, name: str) -> dict[str, Any]:
    version = document.get("openapi") or document.get("swagger") if isinstance(document, dict) else None
    if not str(version).startswith(("2", "3")):
        raise BadInput(f'{name}: this is not OpenAPI 2.0, 3.0 or 3.1, which begins with "openapi:" or "swagger:"')
    if not isinstance(document.get("paths"), dict) or not document["paths"]:
        raise BadInput(f"{name}: it has no paths, so there is nothing to call")
    return document


def _read(path: Path) -> Any:
    return parsed(read_text(path, "an OpenAPI file that can be read"), str(path))


def _references(node: Any) -> list[dict[str, Any]]:
    found, pending = [], [node]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            found += [node] if isinstance(node.get("$ref"), str) else []
            pending += node.values()
        elif isinstance(node, list):
            pending += node
    return found
