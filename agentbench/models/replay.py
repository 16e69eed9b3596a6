"""A policy that replays given messages. It makes reference traces, and is never benchmarked."""

import json
import re
from collections.abc import Iterable, Sequence

from agentbench.records import Call, Checks, Message, Reply, Task, Tool


class ScriptedPolicy:
    def __init__(self, messages: Iterable[Message]) -> None:
        self._messages = iter(messages)

    @classmethod
    def expected_path(cls, task: Task) -> "ScriptedPolicy":
        """Return a policy that makes the expected calls, one a reply, and then answers: in a script, turn by turn."""
        if task.kind == "single_turn" and task.calls:  # the one reply must hold every call
            return cls([Message(role="assistant", calls=_calls(task))])
        messages = []
        for part in task.turns or (task,):
            own_answer = _answer(part) or (_answer(task) if task.turns and part is task.turns[-1] else None)
            messages += [Message(role="assistant", calls=(call,)) for call in _calls(part)]
            messages.append(Message(role="assistant", content=own_answer or "Done."))
        return cls(messages)

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        return Reply(message=next(self._messages, Message(role="assistant")))


def has_expected_path(task: Task) -> bool:
    """Return whether the task says all that a right episode does. A turn with no call must say what to reply."""
    if task.turns:
        return all(turn.path or (_answer(turn) and not turn.writes) for turn in task.turns)
    return task.path is not None and task.user is None


def _calls(part: Checks) -> tuple[Call, ...]:
    return tuple(Call(name=c.tool, arguments=json.dumps(c.arguments, ensure_ascii=False)) for c in part.path or ())


def _answer(part: Checks) -> str | None:
    is_pattern = part.match == "regex" and not re.fullmatch(r"[\w -]*", part.expected or "")
    return part.answer or (None if is_pattern else part.expected)
