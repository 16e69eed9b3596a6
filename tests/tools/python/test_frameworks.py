import importlib.util

import pytest

from agentbench.errors import BadInput
from tests.tools.driving import call, in_loop, module, result_of, schemas


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"{package} is not installed")


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")


async def behaves_as_a_stock_tool(toolbox, session, text):
    schema = schemas(toolbox)["stock"]
    assert (schema["required"], schema["properties"]["most"]["type"]) == (["sku"], "integer")
    assert schema["properties"]["sku"] == {"type": "string", "description": "The code."}
    assert await result_of(session, "stock", sku="A1") == text
    failed = await call(session, "stock", sku="B2")
    assert (failed.status, failed.content) == ("error", "Error: KeyError: 'B2'")
    assert (await call(session, "stock", sku=1)).status == "malformed_arguments"
    assert (await call(session, "stock", sku="A1", size=1)).argument == "size"


@needs("smolagents")
@in_loop
async def test_smolagents_tools(tmp_path):
    code = '''
        from smolagents import Tool, tool
        @tool
        def stock(sku: str, most: int = 5) -> dict:
            """Counts stock.

            Args:
                sku: The code.
                most: A limit.
            """
            return {sku: {"A1": 17}[sku]}
        class Echo(Tool):
            name, description, output_type = "echo", "Echoes.", "any"
            inputs = {"value": {"type": "any", "description": "Anything."}}
            def forward(self, value): return value
        TOOLS = [stock, Echo()]
    '''
    async with module(tmp_path, code) as (toolbox, session):
        assert list(schemas(toolbox)) == ["stock", "echo"]
        await behaves_as_a_stock_tool(toolbox, session, '{"A1":17}')
        assert await result_of(session, "echo", value=[1]) == "[1]"
    async with module(tmp_path, code, "kit.py:Echo") as (toolbox, session):
        assert await result_of(session, "echo", value={"value": 1}) == '{"value":1}'


@needs("langchain_core")
@in_loop
async def test_langchain_tools(tmp_path):
    code = '''
        from typing import Annotated
        from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, ToolException, tool
        @tool
        def stock(sku: Annotated[str, "The code."], most: int = 5):
            """Counts stock."""
            return {sku: {"A1": 17}[sku]}
        @tool(response_format="content_and_artifact")
        async def later(call_id: Annotated[str, InjectedToolCallId]):
            """Waits."""
            return "done", object()
        def shout(text): return text.upper()
        loud = Tool(name="loud", func=shout, description="Shouts.")
        class Refuse(BaseTool):
            name: str = "refuse"
            description: str = "Refuses."
            def _run(self, why: str): raise ToolException(why)
        refuse = Refuse(handle_tool_error=True)
    '''
    async with module(tmp_path, code) as (toolbox, session):
        assert list(schemas(toolbox)) == ["stock", "later", "loud", "refuse"]
        await behaves_as_a_stock_tool(toolbox, session, '{"A1": 17}')
        assert [await result_of(session, "later"), await result_of(session, "loud", tool_input="a")] == ["done", "A"]
        assert (await call(session, "refuse", why="no")).content == "Error: no"


@needs("llama_index")
@in_loop
async def test_llama_index_tools(tmp_path):
    code = '''
        from typing import Annotated
        from llama_index.core.tools import FunctionTool
        from pydantic import BaseModel
        class Line(BaseModel):
            n: int
        def count(sku: Annotated[str, "The code."], most: int = 5):
            """Counts stock."""
            return {sku: {"A1": 17}[sku]}
        async def total(lines: list[Line]):
            """Adds up."""
            return len(lines)
        tools = [FunctionTool.from_defaults(count, name="stock"), FunctionTool.from_defaults(async_fn=total)]
    '''
    async with module(tmp_path, code) as (toolbox, session):
        assert list(schemas(toolbox)) == ["stock", "total"]
        await behaves_as_a_stock_tool(toolbox, session, "{'A1': 17}")
        assert await result_of(session, "total", lines=[{"n": 1}]) == "1"
        assert (await call(session, "total", lines=[{"n": "x"}])).status == "malformed_arguments"


@needs("agents")
@in_loop
async def test_tools_of_the_openai_agents_sdk(tmp_path):
    code = '''
        from agents import Agent, RunContextWrapper, function_tool
        @function_tool
        def stock(sku: str) -> dict:
            """Counts stock.

            Args:
                sku: The code.
            """
            return {"units": {"A1": 17}[sku]}
        async def _whoami(context: RunContextWrapper) -> str:
            return context.context.user
        agent = Agent(name="clerk", tools=[stock, function_tool(_whoami, name_override="whoami")])
    '''
    async with module(tmp_path, code) as (toolbox, session):
        assert list(schemas(toolbox)) == ["stock", "whoami"]
        assert schemas(toolbox)["stock"]["properties"] == {"sku": {"type": "string", "description": "The code."}}
        assert await result_of(session, "stock", sku="A1") == '{"units":17}'
        assert (await call(session, "stock", sku="B2")).status == "error"
        with pytest.raises(BadInput, match="whoami"):
            await call(session, "whoami")


@needs("pydantic_ai")
@in_loop
async def test_tools_of_pydantic_ai(tmp_path):
    code = '''
        from pydantic_ai import Agent, FunctionToolset, ModelRetry, RunContext, Tool
        agent, more = Agent(), FunctionToolset()
        @agent.tool
        def stock(context: RunContext, sku: str, most: int = 5) -> dict:
            """Counts stock.

            Args:
                sku: The code.
            """
            return {"units": {"A1": 17}[sku]}
        @more.tool
        async def whoami(context: RunContext) -> str:
            return context.deps.user
        def _refuse(): raise ModelRetry("Give a code.")
        refuse = Tool(_refuse, name="refuse")
    '''
    async with module(tmp_path, code) as (toolbox, session):
        assert list(schemas(toolbox)) == ["stock", "whoami", "refuse"]
        await behaves_as_a_stock_tool(toolbox, session, '{"units":17}')
        assert (await call(session, "refuse")).content == "Error: Give a code."
        with pytest.raises(BadInput, match="whoami"):
            await call(session, "whoami")
