"""Drives a toolbox as an episode does."""

import asyncio
import functools
import json
import textwrap
from contextlib import asynccontextmanager

from pydantic import TypeAdapter

from agentbench.records import Call
from agentbench.tools.sources import Source
from agentbench.tools.toolbox import open_toolbox

SOURCES = TypeAdapter(list[Source])


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 300))

    return run


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")


def opened(folder, *entries):
    return open_toolbox(SOURCES.validate_python(entries), folder)


@asynccontextmanager
async def episode(folder, *entries):
    async with opened(folder, *entries) as toolbox, toolbox.session() as session:
        yield toolbox, session


def module(folder, code, target="kit.py", **keys):
    """One episode on a module with this code."""
    write(folder, target.partition(":")[0], code)
    return episode(folder, {"python": target, **keys})


async def call(session, tool, /, **arguments):
    return await session.call(Call(id="c1", name=tool, arguments=json.dumps(arguments)))


async def result_of(session, tool, /, **arguments):
    message = await call(session, tool, **arguments)
    assert message.status == "ok", message.content
    return message.content


def schemas(toolbox):
    return {tool.name: tool.parameters for tool in toolbox.tools}
