"""Tells whether the user's modules still hold exactly what their import left, so that a worker can serve again.

A fork costs more than all the rest of a short episode. Any doubt gives "changed", and the next episode gets a new fork.
"""

import collections
import datetime
import functools
import gc
import operator
import re
import types
from collections.abc import Container, Sequence
from typing import Any

_MAX_OBJECTS = 5000  # with more, comparing them takes longer than a fork
_ATOMS = {
    str, bytes, int, float, complex, bool, type(None), range, re.Pattern, datetime.date, datetime.time,
    datetime.datetime, datetime.timedelta, datetime.timezone, types.GetSetDescriptorType,
    types.MemberDescriptorType, types.WrapperDescriptorType, types.MethodDescriptorType,
}  # fmt: skip
# The compiled types whose whole state is the objects that they refer to. An iterator or an array is not one.
_TRANSPARENT = _ATOMS | {
    object, type, dict, list, tuple, set, frozenset, property, staticmethod, classmethod, collections.defaultdict,
    collections.OrderedDict, collections.deque, functools.partial, types.FunctionType, types.MethodType, types.CellType,
    types.MappingProxyType, types.GenericAlias, types.UnionType, types.SimpleNamespace, types.BuiltinFunctionType,
}  # fmt: skip
_IMMUTABLE_TYPE = 1 << 8  # CPython's flag for a compiled type


class Baseline:
    def __init__(self, parts: list[tuple[Any, list[Any]]]) -> None:
        self._parts = parts

    @classmethod
    def of(cls, modules: Sequence[types.ModuleType]) -> "Baseline | None":
        """Record all that the modules reach. Return None if that is too much, or if some of it cannot be seen into."""
        names = {module.__name__ for module in modules}
        objects: list[Any] = list(modules)
        seen, parts, count = set(map(id, objects)), [], 0
        for item in objects:  # which grows
            parts.append((item, children := _children(item)))
            if (count := count + len(children)) > _MAX_OBJECTS:
                return None
            for child in children:
                if id(child) not in seen and not _is_constant(child, names):
                    if not all(base in _TRANSPARENT or _is_python_class(base) for base in type(child).__mro__):
                        return None
                    seen.add(id(child))
                    objects.append(child)
        return cls(parts)

    def holds(self) -> bool:
        return all(
            len(now := _children(item)) == len(before) and all(map(operator.is_, now, before))
            for item, before in self._parts
        )


def _children(item: Any) -> list[Any]:
    if isinstance(item, types.ModuleType):
        return [part for pair in vars(item).items() if not _is_import_machinery(pair[0]) for part in pair]
    if isinstance(item, type):
        return [*vars(item), *vars(item).values(), *item.__bases__]
    if isinstance(item, types.FunctionType):
        return [item.__defaults__, item.__kwdefaults__, item.__closure__, item.__dict__]
    if isinstance(item, types.BuiltinFunctionType):
        return [item.__self__]  # as in `remember = HISTORY.append`
    attributes = getattr(item, "__dict__", None) if type(item).__dictoffset__ else None
    keys = list(item) if isinstance(item, dict) else []  # which the collector may skip
    return [attributes, *keys, *gc.get_referents(item)]


def _is_constant(item: Any, user_modules: Container[str]) -> bool:
    """Return whether it cannot change, or is the code of a library."""
    if isinstance(item, type):
        return item.__module__ not in user_modules
    if isinstance(item, types.FunctionType):
        return item.__module__ not in user_modules and not item.__closure__
    return type(item) in _ATOMS or isinstance(item, types.ModuleType) or type(item).__module__ == "typing"


def _is_python_class(cls: type) -> bool:
    return not cls.__flags__ & _IMMUTABLE_TYPE


def _is_import_machinery(name: str) -> bool:
    return name in ("__builtins__", "__loader__", "__spec__")
