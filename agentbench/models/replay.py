"""A policy that replays given messages. It makes reference traces, and is never benchmarked."""

import json
import re
from collections.abc import Iterable, Sequence

from agentbench.records import Call, Message, Reply, Task, Tool


class ScriptedPolicy:
    def __init__(self, messages: Iterable[Message]) -> None:
        self._messages = iter(messages)

    @classmethod
    def expected_path(cls, task: Task) -> "ScriptedPolicy":
        """Return a policy that makes the task's expected calls, one a turn, and then gives its answer."""
        calls = [Call(name=c.tool, arguments=json.dumps(c.arguments, ensure_ascii=False)) for c in task.calls or ()]
        if task.kind == "single_turn" and calls:  # the one reply must hold every call
            return cls([Message(role="assistant", calls=tuple(calls))])
        is_pattern = task.match == "regex" and not re.fullmatch(r"[\w -]*", task.expected or "")
        answer = Message(role="assistant", content=task.answer or (not is_pattern and task.expected) or "Done.")
        return cls([*(Message(role="assistant", calls=(call,)) for call in calls), answer])

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        return Reply(message=next(self._messages, Message(role="assistant")))
