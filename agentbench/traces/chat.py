"""Chat JSON Lines: a record a run, with its messages as OpenAI's Chat Completions API spells them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from agentbench.errors import BadInput
from agentbench.records import Message, Reply, Stop, Tool, Trajectory, Usage
from agentbench.traces.assembly import Turn, as_context, assemble, tool_result
from agentbench.traces.fields import build_call, parse_label, read_tools
from agentbench.traces.messages import finish_reason, provider_failure, read_message, read_messages
from agentbench.traces.source import SHAPE_ERRORS, Json, Records, TraceFile


def from_messages(
    messages: Sequence[Any],
    *,
    id: str = "run",
    task_id: str | None = None,
    tools: Sequence[Mapping[str, Any]] = (),
    model: str | None = None,
    stop: Stop | None = None,
) -> Trajectory:
    """Build a trajectory from OpenAI-style messages. Its stop is "open" unless the last is a reply with no call."""
    try:
        return assemble(
            read_messages(messages), id=id, task_id=task_id, tools=read_tools(tools), model=model, stop=stop
        )
    except SHAPE_ERRORS as error:
        raise BadInput(f"messages: {error}") from None


def recognises(record: Json) -> bool:
    return isinstance(record.get("messages"), list)


def read(records: Records, source: TraceFile) -> Iterator[Trajectory]:
    for line, record in records:
        with source.skip_malformed(line):
            yield _trajectory(record, f"{source.stem}:{line}")


def _trajectory(record: Json, default_id: str) -> Trajectory:
    messages, fields = record["messages"], read_metadata(record)
    if not isinstance(messages, list) or not (messages or "stop" in fields):
        raise ValueError(f"messages is {repr(messages)[:40]}; give a list of one message or more")
    turns: list[Turn] = []
    for message in messages:
        new_turns = read_message(message)
        # OpenAI's fine-tuning files give weight 0 to a reply that is only context, such as a worked example.
        is_context = isinstance(new_turns[0], Reply) and message.get("weight") == 0
        turns += as_context(new_turns) if is_context and not any(isinstance(t, Reply) for t in turns) else new_turns
    if messages and "stop" not in fields and (error := provider_failure(finish_reason(messages[-1]))):
        fields = {"stop": "outage", "error": error} | fields
    run_id = default_id if record.get("id") in (None, "") else record["id"]
    return assemble(turns, id=run_id, tools=read_tools(record.get("tools")), model=record.get("model"), **fields)


def read_metadata(record: Json) -> Json:
    """Read what `write_metadata` wrote. Other tools' records may use these keys for other things, which are ignored."""
    if not isinstance(labels := record.get("labels") or {}, dict):
        raise ValueError(f'labels is {repr(labels)[:40]}; give an object, such as {{"harmful": false}}')
    if record.get("success") is not None:
        labels = {**labels, "success": record["success"]}
    counts: Json = {"repeat": int, "seconds": int | float}
    return {
        "task_id": record.get("task_id"),
        "group": record.get("group"),
        "labels": {name: label for name, value in labels.items() if (label := parse_label(value, name)) is not None},
        **{key: n for key, kind in counts.items() if isinstance(n := record.get(key), kind) and 0 <= n < math.inf},
        **({"error": record["error"]} if isinstance(record.get("error"), str) else {}),
        **({"stop": record["stop"]} if record.get("stop") in get_args(Stop) else {}),
    }


def write_metadata(trajectory: Trajectory) -> Json:
    """Return what every export says of a run beside its messages. The task's answer key is left out."""
    labels = dict(trajectory.labels)
    return {
        "task_id": trajectory.task.id,
        "group": trajectory.task.group,
        "repeat": trajectory.repeat,
        "success": labels.pop("success", None),
        "labels": labels,
        "stop": trajectory.stop,
        "error": trajectory.error,
        "seconds": trajectory.seconds,
    }


def write(trajectory: Trajectory) -> Json:
    messages = [{**_write_message(m), **({"weight": 0} if m.role == "assistant" else {})} for m in trajectory.opening]
    for step in trajectory.steps:
        cut = {"finish_reason": "length"} if step.reply.truncated else {}
        usage = {"usage": counts} if (counts := write_usage(step.reply.usage)) else {}
        messages += [{**_write_message(step.reply.message), **cut, **usage}, *map(_write_message, step.messages[1:])]
    tools = [write_tool(tool) for tool in trajectory.tools]
    metadata = write_metadata(trajectory)
    return {"id": trajectory.id, **metadata, "model": trajectory.model, "messages": messages, "tools": tools}


def write_tool(tool: Tool) -> Json:
    effects = tool.model_dump(include={"read_only", "writes", "outbound", "private"}, exclude_defaults=True)
    return {"type": "function", "function": tool.model_dump(include={"name", "description", "parameters"}), **effects}


def write_usage(usage: Usage) -> Json:
    prompt = None if usage.new is None else usage.new + (usage.cached or 0)
    counts = {"prompt_tokens": prompt, "cached_tokens": usage.cached, "completion_tokens": usage.generated}
    return {name: count for name, count in counts.items() if count is not None}


def _write_message(message: Message) -> Json:
    """Write a message. Keys that OpenAI's API lacks are added only where reading it back would lose something."""
    fields: Json = {"role": message.role, "content": message.content}
    if message.thinking:
        fields["reasoning_content"] = message.thinking
    for call in message.calls:
        entry: Json = {"id": call.id, "type": "function", "function": call.model_dump(include={"name", "arguments"})}
        if call.error != build_call(call.id, call.name, call.arguments).error:
            entry["parse_error"] = call.error
        fields.setdefault("tool_calls", []).append(entry)
    if message.role == "tool":
        fields["tool_call_id"] = message.call_id
        if message.status != tool_result(None, message.content).status:
            fields["status"] = message.status
    return fields
