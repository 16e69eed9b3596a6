"""OpenTelemetry spans, from OTLP JSON or an SDK's dump, and their messages in each version of the GenAI conventions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agentbench.formats.chat_messages import content_text
from agentbench.formats.usage import read_usage
from agentbench.inputs.json_text import json_or_text
from agentbench.records import Reply, Usage
from agentbench.traces.assembly import Turn
from agentbench.traces.fields import parse_time
from agentbench.traces.messages import finish_reason, provider_failure, read_message, read_messages
from agentbench.traces.source import Json

Event = tuple[str, Json]
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "call_llm")
_USAGE_ATTRIBUTES = {
    "prompt_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    "cache_read_input_tokens": ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    "cache_creation_input_tokens": ("gen_ai.usage.cache_creation.input_tokens",),
    "completion_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "reasoning_tokens": ("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
    "total_tokens": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
}


@dataclass
class Span:
    trace: str
    id: str
    parent: str | None
    start: float
    end: float
    error: str | None
    attributes: Json
    events: list[Event] = field(default_factory=list)

    def get(self, *names: str) -> Any:
        """Return the first of these attributes, on the span or on one of its events."""
        holders = [self.attributes, *(attributes for _, attributes in self.events)]
        return next((holder[name] for name in names for holder in holders if holder.get(name) is not None), None)

    @property
    def kind(self) -> str | None:
        operation = self.attributes.get("gen_ai.operation.name")
        if operation == "execute_tool" or (not operation and "gen_ai.tool.name" in self.attributes):
            return "tool"
        if operation in ("invoke_agent", "invoke_workflow"):
            return "agent"
        unnamed = not operation and self.attributes.get("llm.request.type") != "embedding"
        return "model" if operation in _MODEL_OPERATIONS or (unnamed and self.get("gen_ai.request.model")) else None

    @property
    def usage(self) -> Usage:
        counts = {key: self.get(*names) for key, names in _USAGE_ATTRIBUTES.items()}
        return read_usage({key: int(count) for key, count in counts.items() if count is not None})

    def inputs(self) -> list[Turn]:
        messages = self._messages("gen_ai.input.messages", "gen_ai.prompt", "user") or [
            {**body, "role": _MESSAGE_EVENTS[name], "content": _content(body.get("content"))}
            for name, body in self.events
            if name in _MESSAGE_EVENTS
        ]
        if instructions := self.get("gen_ai.system_instructions"):
            messages = [{"role": "system", "content": _content(instructions)}, *messages]
        return read_messages(messages)

    def outputs(self) -> list[Turn]:
        """Return all that an agent's span lists, or the first of the choices that a model's span lists."""
        if self.kind == "agent":
            return read_messages(self._output_messages())
        turns = read_message(self._reply(), self.usage)
        return turns if isinstance(turns[0], Reply) else []

    @property
    def failure(self) -> str | None:
        """Why a model's request failed: the span's error, or the provider's reason for ending the reply."""
        return self.error or provider_failure(finish_reason(self._reply()))

    def _reply(self) -> Json:
        reasons = json_or_text(self.get("gen_ai.response.finish_reasons"))
        ending = {"finish_reason": reasons[0] if isinstance(reasons, list) and reasons else None}
        return {"role": "assistant", **ending, **next(iter(self._output_messages()), {})}

    def _output_messages(self) -> list[Json]:
        messages = self._messages("gen_ai.output.messages", "gen_ai.completion", "assistant")
        messages = messages or [_choice(body) for name, body in self.events if name == "gen_ai.choice"]
        if not messages and (output := self.get("gen_ai.output")) is not None:
            messages = [_any_agent_reply(output)]
        return messages

    def _messages(self, name: str, legacy_name: str, role: str) -> list[Json]:
        value = self.get(name, legacy_name)
        if value is None:
            value = _unflatten(self.attributes, legacy_name + ".")
        data = json_or_text(value)
        if isinstance(data, dict):
            data = data.get("messages") or [data]
        if isinstance(data, list) and all(isinstance(m, dict) and ("role" in m or "content" in m) for m in data):
            return [{"role": role, **message} for message in data]
        return [{"role": role, "content": content_text(value)}] if value else []


def is_span(record: Json) -> bool:
    return "attributes" in record and bool(record.keys() & {"context", "traceId", "trace_id", "spanContext"})


def raw_spans(record: Json) -> list[Json]:
    if is_span(record):
        return [record]
    if "resourceLogs" in record or "resource_logs" in record:
        return []
    return (
        _descend(record, "resourceSpans", "scopeSpans", "spans")
        or _descend(record, "batches", "scopeSpans", "spans")
        or record["spans"]
    )


def logged_events(record: Json) -> Iterator[tuple[str, Event]]:
    """Yield the events that were sent as log records, each with the id of its span."""
    for log in _descend(record, "resourceLogs", "scopeLogs", "logRecords"):
        attributes, body = _attributes(log.get("attributes")), _unwrap(log.get("body") or {})
        name = _get(log, "eventName") or attributes.get("event.name") or ""
        yield _id(_get(log, "spanId"), 16), (name, attributes | (body if isinstance(body, dict) else {}))


def read_span(raw: Json) -> Span:
    context, attributes = raw.get("context") or raw.get("spanContext") or raw, _attributes(raw.get("attributes"))
    parent = raw.get("parent") or raw.get("parentSpanContext")
    parent = _get(parent, "spanId") if isinstance(parent, dict) else _get(raw, "parentSpanId") or _get(raw, "parentId")
    status = raw.get("status") or {}
    code = str(status.get("code", status.get("status_code"))).lower()
    failed = code in ("2", "error", "status_code_error") or attributes.get("error.type")
    events = []
    for event in raw.get("events") or ():
        fields = _attributes(event.get("attributes"))
        body = json_or_text(fields.get("gen_ai.event.content"))
        events.append((event.get("name"), fields | body if isinstance(body, dict) else fields))
    if isinstance(inline := json_or_text(attributes.get("events")), list):  # Pydantic AI's way
        events += [(event.get("event.name"), event) for event in inline]
    reason = status.get("message") or status.get("description") or attributes.get("error.type") or "error"
    return Span(
        trace=_id(_get(context, "traceId"), 32),
        id=_id(_get(context, "spanId"), 16),
        parent=_id(parent, 16) if parent else None,
        start=_seconds(_get(raw, "startTimeUnixNano") or _get(raw, "startTime")),
        end=_seconds(_get(raw, "endTimeUnixNano") or _get(raw, "endTime")),
        error=reason if failed else None,
        attributes=attributes,
        events=events,
    )


def _get(data: Json, name: str) -> Any:
    """Look a field up in camelCase or snake_case, since Protobuf's JSON has both."""
    return data.get(name) or data.get("".join(f"_{c.lower()}" if c.isupper() else c for c in name))


def _descend(record: Json, *path: str) -> list[Json]:
    nodes = [record]
    for name in path:
        nodes = [inner for outer in nodes for inner in _get(outer, name) or ()]
    return nodes


def _id(value: Any, digits: int) -> str:
    return f"{value:0{digits}x}" if isinstance(value, int) else str(value or "").removeprefix("0x")


def _seconds(value: Any) -> float:
    if isinstance(value, list):  # JavaScript's seconds and nanoseconds
        return float(value[0] + value[1] / 1e9)
    return int(value) / 1e9 if isinstance(value, int | float) or str(value).isdigit() else parse_time(value) or 0.0


def _attributes(raw: Any) -> Json:
    return {pair["key"]: _unwrap(pair.get("value") or {}) for pair in raw} if isinstance(raw, list) else dict(raw or {})


def _unwrap(wrapped: Json) -> Any:
    """Unwrap OTLP's AnyValue."""
    if not wrapped:
        return None
    kind, value = next(iter(wrapped.items()))
    if kind.startswith("array"):
        return [_unwrap(item) for item in value.get("values") or ()]
    return _attributes(value.get("values")) if kind.startswith("kvlist") else int(value) if kind[:3] == "int" else value


def _content(value: Any) -> Any:
    """Parse a list of content parts, which an attribute holds as JSON. A tool's own JSON stays as it was written."""
    parts = json_or_text(value)
    keys = {"type", "text", "toolUse", "toolResult"}
    typed = isinstance(parts, list) and parts and all(isinstance(part, dict) and part.keys() & keys for part in parts)
    return parts if typed else value


def _choice(body: Json) -> Json:
    message = json_or_text(body.get("message", body))
    if not isinstance(message, dict) or not message.keys() & {"role", "content", "tool_calls"}:
        message = {"content": _content(body.get("message")) or None}
    return {"finish_reason": body.get("finish_reason"), **message, "role": "assistant"}


def _any_agent_reply(output: Any) -> Json:
    calls = json_or_text(output)
    if isinstance(calls, list) and calls and all(isinstance(call, dict) and "tool.name" in call for call in calls):
        tool_calls = [{"name": call["tool.name"], "args": call.get("tool.args")} for call in calls]
        return {"role": "assistant", "tool_calls": tool_calls}
    return {"role": "assistant", "content": content_text(output)}


def _unflatten(attributes: Json, prefix: str) -> Any:
    """Rebuild lists and objects from flattened keys, such as `gen_ai.prompt.0.tool_calls.0.name`."""
    inner = {key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(prefix)}
    names = {key.partition(".")[0] for key in inner}
    nodes = {name: inner[name] if name in inner else _unflatten(inner, name + ".") for name in names}
    indices = sorted(filter(str.isdigit, names), key=int)
    return [nodes[index] for index in indices] if indices else nodes or None
