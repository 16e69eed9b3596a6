"""Read and write calls as JSON, for every syntax that uses it."""

import json
import re
from typing import Any

from agentbench.formats import literals, syntax
from agentbench.formats.syntax import CUT_OFF, Block, broken
from agentbench.records import Call

CALL_KEYS = frozenset({"name", "arguments", "parameters", "type", "id"})
_NAME = re.compile(r"""["']name["']\s*:\s*["']([^"'\\]*)["']""")


def guess_name(text: str, position: int = 0) -> str:
    """Return the tool that a broken JSON call most likely meant. It is only recorded, never run."""
    match = _NAME.search(text, position, position + 200)
    return match[1] if match else ""


def read_objects(text: str, start: int, key: str) -> Block:
    """Parse the `{"name": …, key: {…}}` at `start`, or a list of them. Raises ValueError if none is a valid call."""
    items, end = literals.split_items(text, start)
    if text[start] == "{":
        if end is None:
            raise ValueError("a bracket or a quote is never closed")
        value, repairs = literals.json_value(text[start:end])
        return Block(end, [_to_call(value, text[start:end], key, repairs)], repairs)
    calls, repairs = [], []
    for item in items:
        try:
            if end is None and item[0] == "{" and literals.split_items(item, 0)[1] is None:
                raise ValueError(CUT_OFF)  # it holds all the rest of the reply, which is slow to parse for each call
            value, item_repairs = literals.json_value(item)
            calls.append(_to_call(value, item, key, item_repairs))
            repairs += item_repairs
        except ValueError as error:
            calls.append(broken(guess_name(item), item, str(error)))
    if all(call.error for call in calls):
        raise ValueError(calls[0].error if calls else "the list holds no call")
    if end is None and not calls[-1].error:
        repairs.append("unclosed_call")
    return Block(end or len(text), calls, repairs)


def read_arguments(opener: re.Match[str], name: str, closer: str) -> Block:
    """Parse the JSON arguments after a header that named the tool, and the closing tag if there is one."""
    text = opener.string
    start = syntax.match_next("", text, opener.end()) or 0
    if text.startswith(closer, start):
        return Block(start + len(closer), [syntax.call(name, {})], ["missing_arguments"])
    end = literals.split_items(text, start)[1] if text.startswith("{", start) else None
    if end is None:
        error = CUT_OFF if text[start : start + 1] in "{" else "the arguments must be a JSON object"
        return syntax.broken_block(opener, name, error, closer)
    try:
        arguments, repairs = literals.json_value(text[start:end])
    except ValueError as error:
        return syntax.broken_block(opener, name, str(error), closer)
    if syntax.match_next(r",\s*[\"']", text, end):  # a brace too many closed it early
        return syntax.broken_block(opener, name, "invalid JSON: more follows the closing brace", closer)
    return Block(syntax.match_next(re.escape(closer), text, end) or end, [syntax.call(name, arguments)], repairs)


def write_object(call: Call, key: str) -> str:
    if call.error:
        return call.arguments
    return json.dumps({"name": call.name, key: syntax.arguments_of(call)}, ensure_ascii=False)


def _to_call(value: Any, raw: str, key: str, repairs: list[str]) -> Call:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
        repairs.append("wrapped_call")
    name = value.get("name") if isinstance(value, dict) else None
    keys = value.keys() & {"arguments", "parameters"} if isinstance(name, str) else set()
    # Other keys could be arguments that were left outside their object.
    if not isinstance(name, str) or not name.isprintable() or len(keys) > 1 or value.keys() - CALL_KEYS:
        return broken(guess_name(raw), raw, f'expected {{"name": …, "{key}": {{…}}}}')
    if not keys and len(value) > 1:
        return broken(name, raw, f'"{key}" is missing')
    arguments = value[keys.pop()] if keys else None
    if arguments in (None, ""):
        arguments = {}
        repairs.append("missing_arguments")
    elif key not in value:
        repairs.append("arguments_key")
    if isinstance(arguments, str):
        try:
            arguments = literals.json_value(arguments)[0]
        except ValueError as error:
            return broken(name, raw, str(error))
        repairs.append("quoted_arguments")
    if not isinstance(arguments, dict):
        return broken(name, raw, "the arguments must be a JSON object")
    # Mistral's models make up an id, and expect to see it on the result.
    call_id = re.fullmatch(r"[A-Za-z0-9]{9}", str(value.get("id")))
    return syntax.call(name, arguments, call_id[0] if call_id else "")
