"""Plays one episode of a hosted agent in a real sandbox, against a scripted server."""

import textwrap

import pytest

from agentbench.agents.hosted import HostedAgent, Launch
from agentbench.errors import BadInput
from agentbench.models.server.model import ServerModel
from agentbench.runner import EpisodeConfig, run_episodes, run_sync, seeded_policies
from agentbench.sandboxes.bubblewrap import Bubblewrap
from tests.chat_server import chat_server, completion

CLIENT = """
import json, os, sys, time, urllib.error, urllib.request

def post(path, **body):
    url = os.environ["OPENAI_BASE_URL"] + "/" + path
    return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))

def ask(*messages, **more):
    return post("chat/completions", messages=messages, **more)["choices"][0]["message"]

def user(text):
    return {"role": "user", "content": text}

prompt = user(sys.stdin.read())
"""
TOOL_LOOP = """
history = [prompt]
tools = [{"type": "function", "function": {"name": "stock"}}]
while (reply := ask(*history, tools=tools)).get("tool_calls"):
    history.append(reply)
    for call in reply["tool_calls"]:
        result = post("call", id=call["id"], **call["function"])
        history.append({"role": "tool", "tool_call_id": call["id"], "content": result["content"]})
"""


class Program(HostedAgent):
    """An agent that is a few lines of Python."""

    name = "program"
    lines: str

    def launch(self, prompt, system, tools):
        return Launch(["python3", "-S", "-c", CLIENT + textwrap.dedent(self.lines)], stdin=prompt)


def sandbox_for(agent):
    try:
        agent.identify()
        Bubblewrap().require()
    except BadInput as missing:
        pytest.skip(str(missing))
    return Bubblewrap()


def episode(agent, suite, *replies, task=0, **conditions):
    """The trajectory, and the requests that the model's server got. The last reply is repeated."""
    conditions, played = EpisodeConfig(suite, agent=agent, sandbox=sandbox_for(agent), **conditions), []

    def script(_):
        reply = replies[min(len(server.requests), len(replies)) - 1]
        return completion(reply, usage=None) if isinstance(reply, str | dict) else reply

    async def run():
        async with ServerModel(name="scripted", base_url=server.url, retries=0).open() as policies:
            await run_episodes(conditions, [(suite.tasks[task], 0)], seeded_policies(policies, 0), 1, played.append)

    with chat_server(script) as server:
        run_sync(run())
    return played[0], server.requests


def statuses(trajectory):
    return [(call.name, result.status) for _, call, result in trajectory.exchanges]
