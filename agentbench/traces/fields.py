"""Values that every trace format spells in its own way: text, arguments, tools, token counts, times, outcomes."""

import json
import math
import re
from datetime import UTC, datetime
from typing import Any

from agentbench.inputs.json_text import json_or_text, shallow
from agentbench.records import Call, Tool, Usage

# A spreadsheet saves TRUE and FALSE in its own language.
_TRUE = {"true", "t", "yes", "y", "1", "pass", "passed", "success", "wahr", "vrai", "verdadero", "verdadeiro", "vero"}
_FALSE = {"false", "f", "no", "n", "0", "fail", "failed", "failure", "falsch", "faux", "falso"}
_UNKNOWN = {"", "null", "none", "na", "n/a", "#n/a", "nan", "?", "-"}
_MEDIA = {"image", "image_url", "input_image", "audio", "input_audio", "video", "file", "document", "blob", "uri"}


def text_of(content: Any) -> str:
    """Content as text. A picture or a sound leaves its kind, such as `[image]`; other data is compact JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = content if isinstance(content, list) else [content]
    texts = [_part_text(part) for part in parts]
    if None in texts or not any(isinstance(part, dict) for part in parts):
        return compact(content) if parts else ""
    return "\n".join(text for text in texts if text)


def _part_text(part: Any) -> str | None:
    if isinstance(part, str):
        return part
    kind = part.get("type") if isinstance(part, dict) else None
    if kind is None and isinstance(part, dict) and part.keys() == {"text"}:  # Bedrock's parts have no type
        kind = "text"
    if kind in ("text", "input_text", "output_text", "refusal"):
        text = part.get("text", part.get("content", part.get("refusal")))
        return text if isinstance(text, str) else None
    # A tool's own data may say {"type": "file", "name": …}: only a part that carries its payload is media.
    if (
        isinstance(kind, str)
        and kind in _MEDIA
        and part.keys() & {kind, "source", "data", "image_url", "modality", "file_id"}
    ):
        return f"[{kind.removeprefix('input_').removesuffix('_url')}]"
    return None


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def call_of(call_id: Any, name: str | None, arguments: Any, error: str | None = None) -> Call:
    """Arguments may be an object or JSON text. A call whose arguments are neither is kept, with an error."""
    text = "{}" if arguments in (None, "") else arguments if isinstance(arguments, str) else compact(arguments)
    if not error and not isinstance(json_or_text(text), dict):
        error = "the arguments are not a JSON object"
    return Call(id="" if call_id is None else str(call_id), name=name or "", arguments=text, error=error or None)


def tools_of(definitions: Any) -> tuple[Tool, ...]:
    """Tool definitions in OpenAI's, Anthropic's or MCP's shape."""
    tools = []
    for entry in json_or_text(definitions) or ():
        spec = {"name": entry} if isinstance(entry, str) else entry.get("function") or entry
        schema = json_or_text(spec.get("parameters") or spec.get("input_schema") or spec.get("inputSchema"))
        known = {"parameters": shallow(schema)} if isinstance(schema, dict) else {}
        marks = ("read_only", "writes", "outbound", "private")
        effects = {key: True for key in marks if isinstance(entry, dict) and entry.get(key)}
        if spec.get("name"):  # a provider's built-in tool may have only a type
            tools.append(Tool(name=spec["name"], description=spec.get("description") or "", **known, **effects))
    return tuple(tools)


def usage_of(prompt: int | None, cached: int | None, generated: int | None) -> Usage:
    """`prompt` counts the cached tokens too."""
    return Usage(new=None if prompt is None else max(prompt - (cached or 0), 0), cached=cached, generated=generated)


def instant(value: Any) -> float | None:
    """An ISO 8601 time in seconds, or None if it is not one."""
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def elapsed(*times: Any) -> float | None:
    """The seconds from the first to the last of these ISO 8601 times."""
    known = [moment for time in times if (moment := instant(time)) is not None]
    return max(known) - min(known) if len(known) > 1 else None


def truth(value: Any, name: str) -> bool | None:
    """A label as people and spreadsheets write it. None is no label."""
    word = re.sub(r"(?<=\d)[.,]0+$", "", str(value).strip().lower())
    if word in _UNKNOWN:
        return None
    if word not in _TRUE | _FALSE:
        raise ValueError(f"{name} is {repr(value)[:40]}; write true or false, yes or no, 1 or 0, or leave it empty")
    return word in _TRUE


def rewarded(reward: Any) -> dict[str, bool]:
    """The labels that a benchmark's reward gives. Only the full reward is success, as in tau-bench."""
    if reward is None or math.isnan(float(reward)):
        return {}
    return {"success": float(reward) >= 1 - 1e-6}
