"""Finds the tools in a module, a class or an object."""

import inspect
from functools import partial
from types import ModuleType
from typing import Any

from agentbench.tools.python.worker.frameworks import is_framework_class, read_framework_tools
from agentbench.tools.python.worker.functions import FunctionTool, read_function


def tools_of_module(module: ModuleType) -> list[FunctionTool]:
    """Return what `__all__` lists, or else the public functions and tool objects. Imported functions are left out."""
    exported = vars(module).get("__all__")
    public = [name for name in (vars(module) if exported is None else exported) if not name.startswith("_")]
    members: dict[str, Any] = {name: getattr(module, name, None) for name in public}
    objects = {
        id(item): item
        for member in members.values()
        for item in (member if isinstance(member, list | tuple) else [member])
    }
    # An agent and a list may hold the same tool.
    framework_tools = list(
        {tool.name: tool for item in objects.values() for tool in read_framework_tools(item)}.values()
    )
    names, wrapped = {tool.name for tool in framework_tools}, {id(tool.wraps) for tool in framework_tools}
    functions = [
        read_function(name, member)
        for name, member in members.items()
        if name not in names and id(member) not in wrapped and not is_framework_class(type(member))
        if (function := _unwrap(member)) and (exported is not None or _belongs_to(function, module))
    ]
    return functions + framework_tools


def _unwrap(member: Any) -> Any:
    """Return the function behind any decorators, or None."""
    if not callable(member) or isinstance(member, type):
        return None
    try:
        inner = inspect.unwrap(member.func if isinstance(member, partial) else member)
    except Exception:  # a proxy or a client that answers to any attribute
        return None
    return inner if inspect.isfunction(inner) or inspect.ismethod(inner) else None


def _belongs_to(function: Any, module: ModuleType) -> bool:
    """Count submodules too, since a package's __init__ gathers its functions from them."""
    return f"{function.__module__}.".startswith(f"{module.__name__}.")


def tools_of_class(cls: type) -> list[FunctionTool]:
    """Return the public methods, inherited ones included, except `close` and those of a library's base class."""
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if base.__module__.partition(".")[0] not in {"builtins", "pydantic", "abc", "typing", "collections"}:
            members |= vars(base)
    functions = []
    for name, member in members.items():
        if name.startswith("_") or isinstance(member, type) or (name == "close" and has_close_hook(cls)):
            continue
        if isinstance(member, staticmethod | classmethod):
            functions.append(read_function(name, getattr(cls, name)))
        elif inspect.isfunction(_unwrap(member)):
            functions.append(read_function(name, member, method=True))
    return functions


def has_close_hook(cls: type) -> bool:
    """Return whether `close` is a teardown method. One that takes arguments, as in close(ticket), is a tool."""
    close = getattr(cls, "close", None)
    return inspect.isfunction(close) and len(inspect.signature(close).parameters) == 1


def tools_of_object(name: str, member: Any) -> list[FunctionTool]:
    """Return the tools of what `file.py:name` names, where that is not a class."""
    if tools := read_framework_tools(member):
        return tools
    if isinstance(member, list | tuple):
        return [tool for item in member for tool in tools_of_object(getattr(item, "__name__", name), item)]
    if _unwrap(member):
        return [read_function(name, member)]
    return [read_function(tool.name, getattr(member, tool.name)) for tool in tools_of_class(type(member))]
