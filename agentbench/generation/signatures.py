"""Infers a tool's verb, its noun and the meaning of each parameter from its name and JSON Schema."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentbench.generation import vocabulary as english
from agentbench.generation.names import tool_words
from agentbench.generation.vocabulary import VERBS, Words, words
from agentbench.records import Tool

SETTERS = frozenset({"set", "update", "change", "edit", "modify", "patch", "put"})
_NEVER_NOUNS = SETTERS | {"add", "delete", "remove", "clear", "reset", "create"}
_ASPECTS = english.WRAPPERS | {"status", "history", "date", "price", "total", "count", "summary", "balance"}


@dataclass(frozen=True)
class Param:
    tool: str
    name: str
    required: bool
    concept: Words  # its name, qualified where it is generic: get_order's `id` is ("order", "id")
    type: str
    is_list: bool  # it takes a list of such values
    schema: dict[str, Any] = field(compare=False)

    @property
    def kind(self) -> str:
        return english.kind_of(self.concept)

    @property
    def entity(self) -> str:
        """Return the last word of `kind`: "account" for from_account_id."""
        return self.kind.rpartition(" ")[2]

    @property
    def choices(self) -> list[Any]:
        choices = [self.schema["const"]] if "const" in self.schema else self.schema.get("enum", ())
        return [choice for choice in choices if choice is not None]

    @property
    def is_search(self) -> bool:
        return bool(english.SEARCHES.intersection(words(self.name)))

    @property
    def is_control(self) -> bool:
        """Tell whether it only pages, sorts or formats a result."""
        return self.type == "boolean" or self.is_page_size or bool(english.CONTROLS.intersection(words(self.name)))

    @property
    def is_page_size(self) -> bool:
        name = words(self.name)
        return self.type == "integer" and name != ("page",) and english.PAGE_SIZES.issuperset(name)

    def accepts(self, value: Any) -> bool:
        return self.coerce(value) is not None

    def coerce(self, value: Any) -> Any:
        """Convert a value to this parameter's type. Return None if it does not fit."""
        if self.is_list and isinstance(value, list):
            return value
        if self.schema.get("format") == "uuid" and len(str(value)) < 32:
            return None
        if self.type == "string" and type(value) is int:
            value = str(value)
        elif self.type in ("integer", "number") and isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,17}", value):
            value = int(value)
        types = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,), "object": (dict,)}
        if type(value) not in types.get(self.type, (type(value),)) or (self.choices and value not in self.choices):
            return None
        return [value] if self.is_list else value


@dataclass(frozen=True)
class Signature:
    tool: Tool
    verb: str
    rest: Words  # the words of its name after the verb
    noun: Words  # what it is about, in the singular
    parameters: tuple[Param, ...]

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def required(self) -> list[Param]:
        return [parameter for parameter in self.parameters if parameter.required]

    @property
    def lists(self) -> bool:
        """Tell whether its name promises a list, in which case `items` in its result is only a wrapper."""
        return self.verb in ("list", "search") or any(map(english.is_plural, self.rest))

    def parameter(self, name: str) -> Param:
        return next(parameter for parameter in self.parameters if parameter.name == name)


def read_signatures(tools: Sequence[Tool], operations: Collection[str] = ()) -> dict[str, Signature]:
    """Read each tool's signature. `operations` are those from an OpenAPI description, which have summaries."""
    names = [tool_words(tool, tool.name in operations) for tool in tools]
    # A word that starts most names, and is followed by a verb in some, is a namespace: git_log, git_show.
    heads = [name[0] for name in names if len(name) > 1 and name[0] not in VERBS]
    namespaces = {name[0] for name in names if len(name) > 2 and name[1] in english.READ_VERBS} & set(heads)
    namespaces |= {head for head in heads if heads.count(head) == len(names) > 3}
    return {
        tool.name: _read_signature(tool, name[1:] if len(name) > 1 and name[0] in namespaces else name)
        for tool, name in zip(tools, names, strict=True)
    }


def _read_signature(tool: Tool, name: Words) -> Signature:
    verb, rest = "", name
    is_noun = len(name) > 1 and name[0] not in english.READ_VERBS and (name[-1] in _ASPECTS or tool.read_only)
    if name and name[0] in VERBS and (not is_noun or name[0] in english.ACTION_VERBS or name[0] in _NEVER_NOUNS):
        verb, rest = name[0], name[1:]
    elif len(name) > 1 and name[-1] in english.READ_VERBS | {"create", "update", "delete"}:
        verb, rest = name[-1], name[:-1]
    subject = english.before_preposition(tuple(word for word in rest if word not in ("up", "all", "my", "the", "a")))
    while subject and subject[-1] in english.WRAPPERS - {"record", "records", "entries"}:
        subject = subject[:-1]
    if len(subject) > 1 and subject[-1] in ("summary", "report"):  # a customer's summary is about the customer
        subject = subject[:-1]
    noun = english.singular_head(subject) if subject else ()
    has_aspect = len(subject) > 1 and (subject[-1] in _ASPECTS or english.is_plural(subject[-1]))
    owner = english.strip_id(english.singular_head(noun[:-1]) if has_aspect else noun)
    required = tool.parameters.get("required", ())
    parameters = []
    for key, raw in tool.parameters.get("properties", {}).items():
        schema = _simplify(raw, tool.parameters)
        if is_list := schema["type"] == "array":
            schema = {**schema, **_simplify(schema.get("items", {}), tool.parameters)}
        concept = english.qualified(english.singular_head(words(key)) if is_list else words(key), owner)
        parameters.append(Param(tool.name, key, key in required, concept, schema["type"], is_list, schema))
    return Signature(tool, verb, rest, noun, tuple(parameters))


def _simplify(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """Reduce a schema to one `type`: follow its `$ref`, and drop null from a union."""
    if not isinstance(schema, dict):
        return {"type": "any"}
    options = [option for key in ("anyOf", "oneOf", "allOf") for option in schema.get(key, ())]
    not_null = (option for option in options if isinstance(option, dict) and option.get("type") != "null")
    schema = next(not_null, {}) | schema
    if isinstance(reference := schema.get("$ref"), str):
        schema = root.get("$defs", {}).get(reference.rpartition("/")[2], {}) | schema
    kind = schema.get("type", "any")
    return {**schema, "type": next((k for k in kind if k != "null"), "any") if isinstance(kind, list) else kind}
