"""Real episodes against a scripted server, in a world with two tools."""

import asyncio

from agentbench.clock import EpisodeClock
from agentbench.environments.tools import ToolEnvironment, opening_messages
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


class Stockroom:
    async def call(self, call):
        return Message(role="tool", call_id=call.id, content="17 are in stock")


def run_episodes(url, episodes=1, concurrency=1, prompt="How many A1?", **settings):
    async def run():
        slots = asyncio.Semaphore(concurrency)
        async with ServerModel(**{"name": "tiny", "base_url": url} | settings).open() as policies:

            async def episode(number):
                async with slots:
                    task = Task(id=str(number), prompt=prompt.format(number))
                    clock = EpisodeClock()
                    environment = ToolEnvironment(task, Stockroom(), TOOLS, opening_messages(task, None), clock)
                    return await run_episode(task, 0, policies(number), environment, 5, clock)

            return await asyncio.gather(*map(episode, range(episodes)))

    return asyncio.run(run())


def episode(*replies, **settings):
    """The trajectory and the requests of one episode that gets these replies, and then the answer 17."""
    waiting = iter(replies)
    with chat_server(lambda body: next(waiting, "17")) as server:
        return run_episodes(server.url, **settings)[0], server.requests
