"""What an agent in a sandbox may send to its endpoint, and what it gets back. Nothing that it sends is trusted."""

import json
from dataclasses import dataclass
from typing import Any

from agentbench.records import Call, Message, Record, Reply, Status, Tool
from agentbench.traces.chat import write_usage
from agentbench.traces.fields import read_tools
from agentbench.traces.messages import read_messages


@dataclass(frozen=True)
class ChatRequest:
    """A request for the model's next reply. Its sampling settings are not read: the run's `model` decides those."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    stop: tuple[str, ...] = ()
    stream: bool = False


class StepReport(Record):
    """What the chat requests do not show about the latest reply."""

    code: str | None = None  # is about to run
    call_id: str | None = None  # the call whose result this is; with none, it is the result of the code
    status: Status | None = None
    content: str = ""
    answer: str | None = None


AgentRequest = ChatRequest | Call | StepReport


@dataclass(frozen=True)
class Response:
    body: str
    status: int = 200
    type: str = "application/json"


def read_request(path: str, body: str) -> AgentRequest:
    """Parse a request. Raise one of `MISSHAPEN` where it cannot be read."""
    # Half of a surrogate pair could not be stored.
    data = json.loads(json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace"))
    if path == "/v1/call":
        return Call.model_validate(data)
    if path == "/v1/report":
        return StepReport.model_validate(data)
    if path != "/v1/chat/completions":
        raise ValueError(f"{path[:80]} is not served; use /v1/chat/completions")
    messages = tuple(turn.message if isinstance(turn, Reply) else turn for turn in read_messages(data["messages"]))
    if not messages:
        raise ValueError("there are no messages")
    stop = data.get("stop") or []
    sequences = tuple(text for text in ([stop] if isinstance(stop, str) else stop) if isinstance(text, str) and text)
    return ChatRequest(messages, read_tools(data.get("tools")), sequences, bool(data.get("stream")))


def error_response(error: Exception) -> Response:
    message = f'"{error.args[0]}" is missing' if isinstance(error, KeyError) else str(error)[:500]
    return Response(json.dumps({"error": {"message": message, "type": "invalid_request_error"}}), 400)


def completion(message: dict[str, Any], reply: Reply, stream: bool) -> Response:
    """Write a chat completion. A policy gives a whole reply, so a stream has all of it in its first chunk."""
    usage = {"prompt_tokens": 0, "completion_tokens": 0} | write_usage(reply.usage)  # clients insist on numbers
    usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
    usage["prompt_tokens_details"] = {"cached_tokens": usage.pop("cached_tokens", 0)}
    head = {"id": "chatcmpl-0", "created": 0, "model": "model"}
    reason = "tool_calls" if message.get("tool_calls") else "stop"
    if not stream:
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return Response(json.dumps(head | {"object": "chat.completion", "choices": [choice], "usage": usage}))
    calls = [{"index": index, **call} for index, call in enumerate(message.get("tool_calls", ()))]
    delta = message | ({"tool_calls": calls} if calls else {})
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        {"choices": [], "usage": usage},
    ]
    events = [*(json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks), "[DONE]"]
    return Response("".join(f"data: {event}\n\n" for event in events), type="text/event-stream")
