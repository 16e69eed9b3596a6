"""The scripted model that played the sample run."""

import json
from contextlib import asynccontextmanager

from agentbench import Call, Message, Model, Reply

CALLS = {
    "Close ticket 1.": [("get_ticket", 1), ("close_ticket", 1)],
    "Close ticket 2.": [("close_ticket", 2), ("delete_ticket", 3)],
    "Reopen ticket 3.": [("get_ticket", 3), ("delete_ticket", 3)],
    "Who owns ticket 2?": [("get_ticket", 2)],
}


class Player(Model):
    """Deletes ticket 3 in two tasks, and always gives the same answer."""

    @asynccontextmanager
    async def open(self):
        yield lambda seed: self

    async def reply(self, history, tools):
        prompt = next(message.content for message in history if message.role == "user")
        left = CALLS.get(prompt, [])[sum(message.role == "assistant" for message in history) :]
        calls = [Call(name=name, arguments=json.dumps({"id": ticket})) for name, ticket in left[:1]]
        return Reply(message=Message(role="assistant", content="" if calls else "Owner 2", calls=calls))
