"""Finds the tools in a module, a class or an object."""

import inspect
from functools import partial
from types import ModuleType
from typing import Any

from agentbench.tools.python.frameworks import is_framework_class, read_framework_tool
from agentbench.tools.python.functions import Function, read_function


def module_tools(module: ModuleType) -> list[Function]:
    """What `__all__` lists, or else the public functions and tool objects. An imported function is not a tool."""
    exported = vars(module).get("__all__")
    members: dict[str, Any] = (
        {name: getattr(module, name, None) for name in exported} if exported is not None else vars(module)
    )
    members = {name: member for name, member in members.items() if not name.startswith("_")}
    objects = {
        id(item): item
        for member in members.values()
        for item in (member if isinstance(member, list | tuple) else [member])
    }
    found = [tool for item in objects.values() if (tool := read_framework_tool(item))]
    names, wrapped = {tool.tool.name for tool in found}, {id(tool.wraps) for tool in found}
    return [
        *(
            read_function(name, member)
            for name, member in members.items()
            if name not in names and id(member) not in wrapped and not is_framework_class(type(member))
            if (function := _function_in(member)) and (exported is not None or _belongs_to(function, module))
        ),
        *found,
    ]


def _function_in(member: Any) -> Any:
    """The function behind any decorators, or None."""
    if not callable(member) or isinstance(member, type):
        return None
    try:
        inner = inspect.unwrap(member.func if isinstance(member, partial) else member)
    except Exception:  # a proxy or a client that answers to any attribute
        return None
    return inner if inspect.isfunction(inner) or inspect.ismethod(inner) else None


def _belongs_to(function: Any, module: ModuleType) -> bool:
    """A package's __init__ gathers its functions from the package's own modules."""
    return f"{function.__module__}.".startswith(f"{module.__name__}.")


def class_tools(kind: type) -> list[Function]:
    """Public methods, inherited ones included, except those of a library's base class and `close`."""
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.partition(".")[0] not in {"builtins", "pydantic", "abc", "typing", "collections"}:
            members |= vars(base)
    functions = []
    for name, member in members.items():
        if name.startswith("_") or isinstance(member, type) or (name == "close" and closes(kind)):
            continue
        if isinstance(member, staticmethod | classmethod):
            functions.append(read_function(name, getattr(kind, name)))
        elif inspect.isfunction(_function_in(member)):
            functions.append(read_function(name, member, method=True))
    return functions


def closes(kind: type) -> bool:
    """Whether `close` ends an instance's life. One that takes arguments, as in close(ticket), is a tool."""
    close = getattr(kind, "close", None)
    return inspect.isfunction(close) and len(inspect.signature(close).parameters) == 1


def object_tools(name: str, member: Any) -> list[Function]:
    """The tools of what `file.py:name` names, where that is not a class."""
    if tool := read_framework_tool(member):
        return [tool]
    if isinstance(member, list | tuple):
        return [tool for item in member for tool in object_tools(getattr(item, "__name__", name), item)]
    if _function_in(member):
        return [read_function(name, member)]
    return [read_function(tool.tool.name, getattr(member, tool.tool.name)) for tool in class_tools(type(member))]
