"""Seed values: what to try for a parameter before any tool has returned a value for it."""

import json
import random
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from agentbench.generation.signatures import Param, Signature
from agentbench.generation.vocabulary import words
from agentbench.suites.suite import Suite
from agentbench.tools.mcp.source import McpSource

_SUGGESTION = re.compile(
    r"(?:e\.g\.|for example|such as|\blike|one of|choose from"
    r"|\b(?:examples?|valid|known|available)[\w ]{0,20}:)[:,]? ?(.+)",
    re.I,
)


def from_user(suite: Suite, parameter: Param) -> list[Any]:
    """Collect the suite's examples, its tasks' arguments and an MCP server's options (`--repository .`)."""
    values = list(suite.examples.get(f"{parameter.tool}.{parameter.name}", suite.examples.get(parameter.name, ())))
    calls = [call for task in suite.tasks for call in (*(task.calls or ()), *(task.writes or ()))]
    calls = [
        c for c in calls if parameter.name in c.arguments and (c.tool == parameter.tool or "_id" in parameter.name)
    ]
    values += [call.arguments[parameter.name] for call in calls]
    if is_folder(parameter):
        flags = (words(parameter.name)[0], "dir", "root")
        for source in suite.tools:
            for option, value in pairwise(source.mcp.args if isinstance(source, McpSource) else ()):
                if option.startswith("-") and option.lstrip("-").startswith(flags) and not value.startswith("-"):
                    values.append(value)
    return values


def from_schema(signature: Signature, parameter: Param) -> list[Any]:
    schema = parameter.schema
    examples = schema.get("examples")
    values = [*parameter.choices, *(examples if isinstance(examples, list) else ())]
    values += [schema[key] for key in ("example", "default") if schema.get(key) is not None]
    values += from_text(schema.get("description", ""), quoted=True)
    if signature.required == [parameter] or parameter.name in signature.tool.description:
        values += from_text(signature.tool.description, quoted=True)
    return values


def from_text(text: str, quoted: bool = False) -> list[Any]:
    """Extract the values that a description or an error suggests: "e.g. A1", "choose from: red, green"."""
    values = [m[2] for m in re.finditer(r"(?<!\w)(['\"`])([^'\"`\n]{1,40})\1", text)] if quoted else []
    for suggestion in _SUGGESTION.findall(text):
        for part in re.split(r",|\bor\b|\band\b", re.split(r"[);]|\.(?:\s|$)", suggestion)[0]):
            if 0 < len((value := part.strip(" '\"`[({}]")).split()) <= 3:
                values.append(json.loads(value) if re.fullmatch(r"[1-9]\d*\.\d+", value) else value)
    return values


def guesses(parameter: Param, rng: random.Random, count: int) -> list[Any]:
    if parameter.choices:
        return []
    if parameter.kind:
        return [1, 2, 100, 101, 1000, 1001]
    if parameter.type not in ("integer", "number"):
        return ["."] if is_folder(parameter) and parameter.concept[0] in ("repo", "repository") else []
    low, high = {"year": (2015, 2025), "month": (1, 12)}.get(parameter.concept[-1], (2, 99))
    low = int(parameter.schema.get("minimum", low))
    high = int(parameter.schema.get("maximum", max(high, low + 50)))
    numbers = range(min(max(low, 2), high), min(high, max(low, 2) + 500) + 1)
    return rng.sample(numbers, min(count, len(numbers)))


def nearby(identifiers: Iterable[Any], reach: int) -> list[Any]:
    """Guess the neighbours of sequential identifiers: A-006 and A-008 for A-007."""
    values = []
    numbered = [(type(v), m) for v in identifiers if (m := re.fullmatch(r"([^\W\d]{0,8}[-_#]?)(\d{1,9})", str(v)))]
    for step in range(1, reach + 1):
        for kind, parts in numbered:
            numbers = [n for n in (int(parts[2]) + step, int(parts[2]) - step) if n > 0]
            width = len(parts[2]) if parts[2].startswith("0") else 0
            values += [kind(parts[1] + str(n).zfill(width)) for n in numbers if kind in (int, str)]
    return values


def nonsense(parameter: Param) -> Any:
    """Return a value that names nothing. A tool's reply to it shows how that tool says "not found"."""
    value = "zqx-none" if parameter.type in ("string", "any") else 987654321 if parameter.kind else None
    return parameter.coerce(value)


def is_folder(parameter: Param) -> bool:
    return bool({"repo", "repository", "dir", "directory", "folder", "root"}.intersection(parameter.concept))
