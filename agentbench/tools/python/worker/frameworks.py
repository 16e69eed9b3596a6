"""Tool objects of agent frameworks. None is imported here until the user's module has done so."""

import importlib
import json
from collections.abc import Callable
from typing import Any

from agentbench.errors import ToolError
from agentbench.tools.python.worker.functions import FunctionTool, argument_error
from agentbench.tools.python.worker.pydantic_api import ValidationError


class NeedsContext(BaseException):
    """A tool read what only its own agent's run would give it. Not an Exception, which a framework would swallow."""


class _NoContext:
    """Stands in for the Agents SDK's `context` and pydantic-ai's `deps`."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else NeedsContext()

    def __getitem__(self, key: object) -> Any:
        raise NeedsContext


def read_framework_tools(member: Any) -> list[FunctionTool]:
    """Return the tool that a framework's object is, or the tools that its agent or toolset holds."""
    read = (_reader(type(member)) or (lambda _: []))(member)
    return [read] if isinstance(read, FunctionTool) else [tool for item in read for tool in read_framework_tools(item)]


def is_framework_class(member: Any) -> bool:
    return isinstance(member, type) and _reader(member) is not None


def _reader(cls: type) -> Callable[[Any], Any] | None:
    bases = ((str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__)
    return next((_READERS[base] for base in bases if base in _READERS), None)


def _smolagents(tool: Any) -> FunctionTool:
    # `nullable` marks an optional input, and the types beyond JSON's are "any", "image" and "audio".
    required = [name for name, schema in tool.inputs.items() if not schema.get("nullable")]
    schema = {"properties": tool.inputs, "required": required}
    return _tool(tool.name, tool.description, schema, lambda _, arguments: tool(**arguments))


def _langchain(tool: Any) -> FunctionTool:
    schema = tool.tool_call_schema  # without the arguments that LangChain injects
    if not isinstance(schema, dict):
        schema = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema.schema()
    if tool.args_schema is None:  # a plain Tool, whose one input is in `args` alone
        schema = {"properties": tool.args, "required": [k for k, v in tool.args.items() if "default" not in v]}
    only_async = getattr(tool, "func", True) is None
    wraps = getattr(tool, "func", None) or getattr(tool, "coroutine", None)

    def content(message: Any) -> Any:
        if getattr(message, "status", None) == "error":
            raise ToolError(str(message.content))
        return getattr(message, "content", message)

    def request(arguments: dict[str, Any]) -> dict[str, Any]:
        # As a whole tool call, since only then does a handled error come back marked as one.
        return {"type": "tool_call", "id": "call", "name": tool.name, "args": arguments}

    async def run_async(_: Any, arguments: dict[str, Any]) -> Any:
        return content(await tool.ainvoke(request(arguments)))

    run = run_async if only_async else lambda _, arguments: content(tool.invoke(request(arguments)))
    return _tool(tool.name, tool.description, schema, run, wraps)


def _llama_index(tool: Any) -> FunctionTool:
    def run(_: Any, arguments: dict[str, Any]) -> Any:
        output = tool(**arguments)
        if output.is_error:
            raise ToolError(output.content)
        return output.content

    about = tool.metadata
    return _tool(about.get_name(), about.description, about.get_parameters_dict(), run, getattr(tool, "real_fn", None))


def _agents_sdk(tool: Any) -> FunctionTool:
    context_class = importlib.import_module("agents.tool_context").ToolContext

    async def run(_: Any, arguments: dict[str, Any]) -> Any:
        text = json.dumps(arguments)
        context = context_class(_NoContext(), tool_name=tool.name, tool_call_id="call", tool_arguments=text)
        output = await tool.on_invoke_tool(context, text)
        if isinstance(output, str) and output.startswith("An error occurred while running the tool"):
            raise ToolError(output)  # the SDK's default report of an exception
        return output.text if type(output).__name__ == "ToolOutputText" else output

    return _tool(tool.name, tool.description, tool.params_json_schema, run, getattr(tool, "__wrapped__", None))


def _pydantic_ai(tool: Any) -> FunctionTool:
    package, function = importlib.import_module("pydantic_ai"), tool.function_schema

    async def run(_: Any, arguments: dict[str, Any]) -> Any:
        try:
            values = function.validator.validate_json(json.dumps(arguments))
        except ValidationError as invalid:
            raise argument_error(invalid) from None
        context = package.RunContext(deps=_NoContext(), model=None, usage=package.RunUsage(), tool_name=tool.name)
        try:
            output = await function.call(values, context)
        except package.ModelRetry as retry:
            raise ToolError(retry.message) from None
        return output.return_value if isinstance(output, package.ToolReturn) else output

    return _tool(tool.name, tool.description or "", function.json_schema, run, tool.function)


def _tool(name: str, description: str, schema: dict[str, Any], run: Any, wraps: Any = None) -> FunctionTool:
    parameters = {"additionalProperties": False} | {key: value for key, value in schema.items() if key != "description"}
    return FunctionTool(name, description.strip(), parameters, run, wraps)


# By package and class. A reader returns a tool, or the objects that may hold some.
_READERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("smolagents", "Tool"): _smolagents,
    ("langchain_core", "BaseTool"): _langchain,
    ("llama_index", "BaseTool"): _llama_index,
    ("agents", "FunctionTool"): _agents_sdk,
    ("agents", "Agent"): lambda agent: agent.tools,
    ("pydantic_ai", "Tool"): _pydantic_ai,
    ("pydantic_ai", "FunctionToolset"): lambda toolset: toolset.tools.values(),
    ("pydantic_ai", "Agent"): lambda agent: agent.toolsets,
}
