"""Convert a history to the dicts that `apply_chat_template` takes, writing as text what the template would drop."""

from collections.abc import Sequence

from agentbench.formats.probe import Capabilities, ChatMessage
from agentbench.formats.registry import alternate_roles, get_format
from agentbench.formats.syntax import arguments_of
from agentbench.records import Message


def to_chat_messages(history: Sequence[Message], capabilities: Capabilities, system_role: bool) -> list[ChatMessage]:
    format = get_format(capabilities.format)
    messages = []
    for message in history if capabilities.parallel_calls else _split_parallel_calls(history):
        if message.role == "system" and not system_role:
            message = Message(role="user", content=message.content)
        native = capabilities.writes_results if message.role == "tool" else capabilities.writes_calls
        messages.append(message if native else format.as_text(message))
    names = {call.id: call.name for message in history for call in message.calls}
    return [_to_dict(message, names) for message in alternate_roles(messages)]


def _to_dict(message: Message, names: dict[str, str]) -> ChatMessage:
    # Mistral's templates refuse an empty turn, and an id that has not nine characters.
    empty = message.role == "assistant" and not message.calls and not message.content
    turn: ChatMessage = {"role": message.role, "content": " " if empty else message.content}
    if message.thinking:
        turn["reasoning_content"] = message.thinking
    if message.calls:
        turn["tool_calls"] = [
            {
                "id": _nine_character_id(call.id),
                "type": "function",
                "function": {"name": call.name or "unknown", "arguments": arguments_of(call)},
            }
            for call in message.calls
        ]
    if message.role == "tool":
        turn["tool_call_id"] = _nine_character_id(message.call_id or "")
        turn["name"] = names.get(message.call_id or "") or "unknown"
    return turn


def _nine_character_id(call_id: str) -> str:
    return call_id[-9:].rjust(9, "0")


def _split_parallel_calls(history: Sequence[Message]) -> list[Message]:
    """Give each call a turn, for Llama 3 and gpt-oss. Neither allows text beside a call, so it joins the thinking."""
    messages: list[Message] = []
    waiting: list[Message] = []
    for message in history:
        if message.calls:
            thinking = f"{message.thinking}\n{message.content}".strip()
            waiting = [Message(role="assistant", calls=(call,)) for call in message.calls[1:]]
            message = Message(role="assistant", thinking=thinking, calls=message.calls[:1])
        elif message.role == "tool" and waiting and messages[-1].role == "tool":
            messages.append(waiting.pop(0))
        messages.append(message)
    return messages
