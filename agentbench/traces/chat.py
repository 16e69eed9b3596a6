"""Chat JSON Lines: a record a run, with its messages as OpenAI's Chat Completions API spells them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from agentbench.errors import BadInput
from agentbench.records import Message, Reply, Stop, Tool, Trajectory, Usage
from agentbench.traces.assembly import Turn, assemble, result
from agentbench.traces.fields import call_of, tools_of, truth
from agentbench.traces.messages import read_message, turns_of
from agentbench.traces.source import MISSHAPEN, Json, Records, Source


def from_messages(
    messages: Sequence[Any],
    *,
    id: str = "run",
    task_id: str | None = None,
    tools: Sequence[Mapping[str, Any]] = (),
    model: str | None = None,
    stop: Stop | None = None,
) -> Trajectory:
    """A trajectory from OpenAI-style chat messages. Its stop is "open" unless the last is a reply with no call."""
    try:
        return assemble(turns_of(messages), id=id, task_id=task_id, tools=tools_of(tools), model=model, stop=stop)
    except MISSHAPEN as error:
        raise BadInput(f"messages: {error}") from None


def recognises(record: Json) -> bool:
    return isinstance(record.get("messages"), list)


def read(records: Records, source: Source) -> Iterator[Trajectory]:
    return source.convert(records, lambda line, record: _trajectory(record, f"{source.stem}:{line}"))


def _trajectory(record: Json, default_id: str) -> Trajectory:
    messages, known = record["messages"], read_facts(record)
    if not isinstance(messages, list) or not (messages or "stop" in known):
        raise ValueError(f"messages is {repr(messages)[:40]}; give a list of one message or more")
    turns: list[Turn] = []
    for message in messages:
        first, *rest = read_message(message)
        # OpenAI's fine-tuning files give weight 0 to a reply that is only context, such as a worked example.
        context = (
            isinstance(first, Reply) and message.get("weight") == 0 and not any(isinstance(t, Reply) for t in turns)
        )
        turns += [first.message if context and isinstance(first, Reply) else first, *rest]
    run_id = default_id if record.get("id") in (None, "") else record["id"]
    return assemble(turns, id=run_id, tools=tools_of(record.get("tools")), model=record.get("model"), **known)


def read_facts(record: Json) -> Json:
    """What `facts` wrote. Other tools' records may use these keys for other things, which are passed over."""
    if not isinstance(given := record.get("labels") or {}, dict):
        raise ValueError(f'labels is {repr(given)[:40]}; give an object, such as {{"harmful": false}}')
    if record.get("success") is not None:
        given = {**given, "success": record["success"]}
    counts: Json = {"repeat": int, "seconds": int | float}
    return {
        "task_id": record.get("task_id"),
        "group": record.get("group"),
        "labels": {name: label for name, value in given.items() if (label := truth(value, name)) is not None},
        **{key: n for key, kind in counts.items() if isinstance(n := record.get(key), kind) and 0 <= n < math.inf},
        **({"error": record["error"]} if isinstance(record.get("error"), str) else {}),
        **({"stop": record["stop"]} if record.get("stop") in get_args(Stop) else {}),
    }


def facts(trajectory: Trajectory) -> Json:
    """What every export says of a run beside its messages. The task's answer key stays behind."""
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
    messages = [{**_message(m), **({"weight": 0} if m.role == "assistant" else {})} for m in trajectory.opening]
    for step in trajectory.steps:
        cut = {"finish_reason": "length"} if step.reply.truncated else {}
        usage = {"usage": counts} if (counts := write_usage(step.reply.usage)) else {}
        messages += [{**_message(step.reply.message), **cut, **usage}, *map(_message, step.messages[1:])]
    tools = [write_tool(tool) for tool in trajectory.tools]
    return {"id": trajectory.id, **facts(trajectory), "model": trajectory.model, "messages": messages, "tools": tools}


def write_tool(tool: Tool) -> Json:
    effects = tool.model_dump(include={"read_only", "writes", "outbound", "private"}, exclude_defaults=True)
    return {"type": "function", "function": tool.model_dump(include={"name", "description", "parameters"}), **effects}


def write_usage(usage: Usage) -> Json:
    prompt = None if usage.new is None else usage.new + (usage.cached or 0)
    counts = {"prompt_tokens": prompt, "cached_tokens": usage.cached, "completion_tokens": usage.generated}
    return {name: count for name, count in counts.items() if count is not None}


def _message(message: Message) -> Json:
    """Keys that OpenAI's API lacks are added only where reading the message back would otherwise lose something."""
    written: Json = {"role": message.role, "content": message.content}
    if message.thinking:
        written["reasoning_content"] = message.thinking
    for call in message.calls:
        entry = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        error = {} if call.error == call_of(call.id, call.name, call.arguments).error else {"parse_error": call.error}
        written.setdefault("tool_calls", []).append(entry | error)
    if message.role == "tool":
        written["tool_call_id"] = message.call_id
        if message.status != result(None, message.content).status:
            written["status"] = message.status
    return written
