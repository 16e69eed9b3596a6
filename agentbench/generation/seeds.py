"""Values to try for a parameter before any tool has returned one."""

import json
import random
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from agentbench.generation.signatures import Parameter, Signature
from agentbench.generation.vocabulary import words
from agentbench.suites.suite import Suite
from agentbench.tools.mcp.source import McpSource

_OFFER = re.compile(
    r"(?:e\.g\.|for example|such as|\blike|one of|choose from"
    r"|\b(?:examples?|valid|known|available)[\w ]{0,20}:)[:,]? ?(.+)",
    re.I,
)


def from_user(suite: Suite, parameter: Parameter) -> list[Any]:
    """The suite's examples, then the arguments in its tasks, then an MCP server's options (`--repository .`)."""
    values = list(suite.examples.get(f"{parameter.tool}.{parameter.name}", suite.examples.get(parameter.name, ())))
    calls = [call for task in suite.tasks for call in task.calls or ()]
    values += [c.arguments[parameter.name] for c in calls if c.tool == parameter.tool and parameter.name in c.arguments]
    for source in suite.tools:
        options = source.mcp.args if isinstance(source, McpSource) else ()
        for option, value in pairwise(options):
            if is_folder(parameter) and option.startswith("-") and not value.startswith("-"):
                values += [value] * option.lstrip("-").startswith((words(parameter.name)[0], "dir", "root"))
    return values


def from_schema(signature: Signature, parameter: Parameter) -> list[Any]:
    schema = parameter.schema
    examples = schema.get("examples")
    values = [*parameter.choices, *(examples if isinstance(examples, list) else ())]
    values += [schema[key] for key in ("example", "default") if schema.get(key) is not None]
    values += offered(schema.get("description", ""), quoted=True)
    if signature.required == [parameter] or parameter.name in signature.tool.description:
        values += offered(signature.tool.description, quoted=True)
    return values


def offered(text: str, quoted: bool = False) -> list[Any]:
    """The values that a description or an error holds out: "e.g. A1", "choose from: red, green"."""
    found = [m[2] for m in re.finditer(r"(?<!\w)(['\"`])([^'\"`\n]{1,40})\1", text)] if quoted else []
    for offer in _OFFER.findall(text):
        for part in re.split(r",|\bor\b|\band\b", re.split(r"[);]|\.(?:\s|$)", offer)[0]):
            if 0 < len((value := part.strip(" '\"`[({}]")).split()) <= 3:
                found.append(json.loads(value) if re.fullmatch(r"[1-9]\d*\.\d+", value) else value)
    return found


def guesses(parameter: Parameter, rng: random.Random, count: int) -> list[Any]:
    if parameter.choices:
        return []
    if parameter.kind:
        return [1, 2, 100, 101, 1000, 1001]
    if parameter.type not in ("integer", "number"):
        return ["."] if is_folder(parameter) and parameter.sense[0] in ("repo", "repository") else []
    low, high = (2015, 2025) if "year" in parameter.sense else (2, 99)
    low = int(parameter.schema.get("minimum", low))
    high = int(parameter.schema.get("maximum", max(high, low + 50)))
    numbers = range(min(max(low, 2), high), min(high, max(low, 2) + 500) + 1)
    return rng.sample(numbers, min(count, len(numbers)))


def nearby(identifiers: Iterable[Any], reach: int) -> list[Any]:
    """Identifiers are often counted up: beside A-007 may lie A-006 and A-008."""
    found = []
    numbered = [(type(v), m) for v in identifiers if (m := re.fullmatch(r"([^\W\d]{0,8}[-_#]?)(\d{1,9})", str(v)))]
    for step in range(1, reach + 1):
        for kind, parts in numbered:
            numbers = [n for n in (int(parts[2]) + step, int(parts[2]) - step) if n > 0]
            width = len(parts[2]) if parts[2].startswith("0") else 0
            found += [kind(parts[1] + str(n).zfill(width)) for n in numbers if kind in (int, str)]
    return found


def nonsense(parameter: Parameter) -> Any:
    """A value that names nothing. What a tool says to it is how it says "not found"."""
    return parameter.fit("zqx-none" if parameter.type in ("string", "any") else 987654321 if parameter.kind else None)


def is_folder(parameter: Parameter) -> bool:
    return bool({"repo", "repository", "dir", "directory", "folder", "root"}.intersection(parameter.sense))
