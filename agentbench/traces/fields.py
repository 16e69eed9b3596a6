"""Read values that every trace format spells in its own way: calls, tools, times and outcomes."""

import math
import re
from datetime import UTC, datetime
from typing import Any

from agentbench.formats.chat_messages import compact_json
from agentbench.inputs.json_text import check_depth, json_or_text
from agentbench.records import Call, Tool

# A spreadsheet saves TRUE and FALSE in its own language.
_TRUE = {"true", "t", "yes", "y", "1", "pass", "passed", "success", "wahr", "vrai", "verdadero", "verdadeiro", "vero"}
_FALSE = {"false", "f", "no", "n", "0", "fail", "failed", "failure", "falsch", "faux", "falso"}
_UNKNOWN = {"", "null", "none", "na", "n/a", "#n/a", "nan", "?", "-"}


def build_call(call_id: Any, name: str | None, arguments: Any, error: str | None = None) -> Call:
    """Build a call from arguments that are an object or JSON text. With any others it is kept, with an error."""
    text = "{}" if arguments in (None, "") else arguments if isinstance(arguments, str) else compact_json(arguments)
    if not error and not isinstance(json_or_text(text), dict):
        error = "the arguments are not a JSON object"
    return Call(id="" if call_id is None else str(call_id), name=name or "", arguments=text, error=error or None)


def read_tools(definitions: Any) -> tuple[Tool, ...]:
    """Read tool definitions in OpenAI's, Anthropic's or MCP's shape."""
    tools = []
    for entry in json_or_text(definitions) or ():
        spec = {"name": entry} if isinstance(entry, str) else entry.get("function") or entry
        schema = json_or_text(spec.get("parameters") or spec.get("input_schema") or spec.get("inputSchema"))
        parameters = {"parameters": check_depth(schema)} if isinstance(schema, dict) else {}
        marks = ("read_only", "writes", "outbound", "private")
        effects = {key: True for key in marks if isinstance(entry, dict) and entry.get(key)}
        if spec.get("name"):  # a provider's built-in tool may have only a type
            tools.append(Tool(name=spec["name"], description=spec.get("description") or "", **parameters, **effects))
    return tuple(tools)


def parse_time(value: Any) -> float | None:
    """Return an ISO 8601 time in seconds, or None if it is not one."""
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def elapsed_seconds(*times: Any) -> float | None:
    """Return the seconds from the first to the last of these ISO 8601 times."""
    timestamps = [moment for time in times if (moment := parse_time(time)) is not None]
    return max(timestamps) - min(timestamps) if len(timestamps) > 1 else None


def parse_label(value: Any, name: str) -> bool | None:
    """Parse a label as people and spreadsheets write it. Return None for an empty one."""
    word = re.sub(r"(?<=\d)[.,]0+$", "", str(value).strip().lower())
    if word in _UNKNOWN:
        return None
    if word not in _TRUE | _FALSE:
        raise ValueError(f"{name} is {repr(value)[:40]}; write true or false, yes or no, 1 or 0, or leave it empty")
    return word in _TRUE


def reward_labels(reward: Any) -> dict[str, bool]:
    """Return the labels that a benchmark's reward gives. Only the full reward is success, as in tau-bench."""
    if reward is None or math.isnan(float(reward)):
        return {}
    return {"success": float(reward) >= 1 - 1e-6}
