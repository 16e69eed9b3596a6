"""Real episodes against a scripted server, in a world with two tools."""

import asyncio
from contextlib import nullcontext

from agentbench.episode import run_episode
from agentbench.models.server.model import ServerModel
from agentbench.records import Message, Task, Tool
from tests.chat_server import chat_server

STOCK = Tool(
    name="stock",
    description="How many of a product are in stock.",
    parameters={"type": "object", "properties": {"sku": {"type": "string"}}},
)
TOOLS = (STOCK, Tool(name="ping"))


class World:
    tools = TOOLS

    def __init__(self, prompt):
        self.opening = (Message(role="user", content=prompt),)

    async def step(self, message):
        results = tuple(Message(role="tool", call_id=c.id, content="17 are in stock") for c in message.calls)
        return results, None if results else "answer"

    async def follow(self, stop):
        return (), stop

    async def state(self):
        return ()

    async def outcome(self):
        return {}


def run_episodes(url, episodes=1, concurrency=1, prompt="How many A1?", **settings):
    async def run():
        slots = asyncio.Semaphore(concurrency)
        async with ServerModel(**{"name": "tiny", "base_url": url} | settings).open() as policies:

            async def episode(number):
                async with slots:
                    task = Task(id=str(number), prompt=prompt.format(number))
                    return await run_episode(task, 0, policies(number), nullcontext(World(task.prompt)), 5)

            return await asyncio.gather(*map(episode, range(episodes)))

    return asyncio.run(run())


def episode(*replies, **settings):
    """The trajectory and the requests of one episode that gets these replies, and then the answer 17."""
    waiting = iter(replies)
    with chat_server(lambda body: next(waiting, "17")) as server:
        return run_episodes(server.url, **settings)[0], server.requests
