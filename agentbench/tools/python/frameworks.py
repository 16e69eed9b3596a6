"""Tool objects of smolagents, LangChain and LlamaIndex. None of the three is imported here: the user's module did."""

from collections.abc import Callable
from typing import Any

from agentbench.records import Tool
from agentbench.tools.python.functions import FunctionTool
from agentbench.tools.source import ToolError


def read_framework_tool(member: Any) -> FunctionTool | None:
    reader = _reader(type(member))
    return reader(member) if reader else None


def is_framework_class(member: Any) -> bool:
    return isinstance(member, type) and _reader(member) is not None


def _reader(cls: type) -> Callable[[Any], FunctionTool] | None:
    bases = ((str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__)
    return next((_READERS[base] for base in bases if base in _READERS), None)


def _smolagents(tool: Any) -> FunctionTool:
    # `nullable` marks an optional input, and the types beyond JSON's are "any", "image" and "audio".
    required = [name for name, schema in tool.inputs.items() if not schema.get("nullable")]
    schema = {"properties": tool.inputs, "required": required}
    return FunctionTool(_tool(tool.name, tool.description, schema), lambda _, arguments: tool(**arguments))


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
    return FunctionTool(_tool(tool.name, tool.description, schema), run, only_async, wraps)


def _llama_index(tool: Any) -> FunctionTool:
    def run(_: Any, arguments: dict[str, Any]) -> Any:
        output = tool(**arguments)
        if output.is_error:
            raise ToolError(output.content)
        return output.content

    record = _tool(tool.metadata.get_name(), tool.metadata.description, tool.metadata.get_parameters_dict())
    return FunctionTool(record, run, wraps=getattr(tool, "real_fn", None))


def _tool(name: str, description: str, schema: dict[str, Any]) -> Tool:
    parameters = {"additionalProperties": False} | {key: value for key, value in schema.items() if key != "description"}
    return Tool(name=name, description=description.strip(), parameters=parameters)


_READERS: dict[tuple[str, str], Callable[[Any], FunctionTool]] = {
    ("smolagents", "Tool"): _smolagents,
    ("langchain_core", "BaseTool"): _langchain,
    ("llama_index", "BaseTool"): _llama_index,
}
