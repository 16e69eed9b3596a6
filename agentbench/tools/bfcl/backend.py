"""One episode's instances of BFCL's classes, and BFCL's comparison with a reference. It runs in a worker process.

Methods are called directly, with arguments as data. BFCL's own executor, which passes calls to `eval`, is not used.
"""

import importlib
import json
import sys
from collections import Counter
from copy import deepcopy
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from agentbench.errors import ToolError
from agentbench.tools.bfcl.layout import CODE, PACKAGE, tool_files

_MAX_QUOTED = 120  # characters of a value in a reason


def _import_classes() -> dict[str, type]:
    """Import from the source's folder, which leads `sys.path` for now, even if another copy is installed."""
    spec = PathFinder.find_spec(PACKAGE)
    assert spec and spec.origin
    sys.modules[PACKAGE] = module_from_spec(spec)
    names = [".".join((PACKAGE, *CODE.parts, file.stem)) for file in tool_files(Path(spec.origin).parent)]
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    return {member.__name__: member for member in members if isinstance(member, type) and member.__module__ in names}


_CLASSES = _import_classes()


class _World:
    """The instances of one scenario, and the result of every call that they have answered."""

    def __init__(self, states: dict[str, dict[str, Any]], long_context: bool) -> None:
        self.results: list[str] = []
        self.instances = {}
        for name, state in states.items():
            instance = _CLASSES[name]()
            if hasattr(instance, "_load_scenario"):
                instance._load_scenario(deepcopy(state), long_context=long_context)
            self.instances[name] = deepcopy(instance)  # a long context puts module-level records into the state

    def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """Return the result, and whether the method returned it and did not raise."""
        owner = next((instance for instance in self.instances.values() if hasattr(instance, tool)), None)
        try:
            if owner is None:
                raise LookupError(f'the scenario has no tool "{tool}"')
            result, returned = _as_text(getattr(owner, tool)(**deepcopy(arguments))), True
        except Exception as error:
            result, returned = str(error), False
        self.results.append(result)
        return result, returned


class Backend:
    def __init__(self) -> None:
        self.load_scenario({})

    def load_scenario(self, states: dict[str, dict[str, Any]], long_context: bool = False) -> None:
        """Make an instance of each named class, in its starting state."""
        self._scenario = states, long_context
        self._world = _World(*self._scenario)

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """Call a method of the scenario's instances."""
        result, returned = self._world.call(tool, arguments)
        if not returned:
            raise ToolError(result)
        return result

    def compare_with_reference(self, earlier: list[dict[str, Any]], turn: list[dict[str, Any]]) -> list[str]:
        """Play the reference on new instances, and list the differences.

        Public attributes must be equal, and each result of the turn's calls must be among the episode's so far.
        """
        reference = _World(*self._scenario)
        for call in (*earlier, *turn):
            reference.call(call["tool"], call["arguments"])
        problems = [
            _describe(f"{name}.{attribute}", actual, expected)
            for name, instance in reference.instances.items()
            for attribute, expected in vars(instance).items()
            if not attribute.startswith("_")
            and (actual := getattr(self._world.instances[name], attribute, None)) != expected
        ]
        unused = Counter(self._world.results)
        for call, result in zip(turn, reference.results[len(earlier) :], strict=True):
            unused[result] -= 1
            if unused[result] < 0:
                arguments = ", ".join(f"{name}={value!r}" for name, value in call["arguments"].items())
                problems.append(f"No call returned what {call['tool']}({_cut(arguments)}) does: {_cut(result)}.")
        return problems


def _as_text(result: Any) -> str:
    """Write a result as BFCL does, since results are compared as text: a dict as JSON if it can be, else by `str`."""
    try:
        return json.dumps(result) if type(result) is dict else str(result)
    except (TypeError, ValueError):
        return str(result)


def _describe(path: str, actual: Any, expected: Any) -> str:
    """Follow two unequal values down to the first place where they differ."""
    if type(actual) is type(expected):
        ours, theirs = _parts(actual), _parts(expected)
        for key in (*theirs, *ours):
            if key not in ours:
                return f"{path}.{key} is missing, and should be {_cut(repr(theirs[key]))}."
            if key not in theirs:
                return f"{path}.{key} should not be there, and is {_cut(repr(ours[key]))}."
            if ours[key] != theirs[key]:
                return _describe(f"{path}.{key}", ours[key], theirs[key])
    return f"{path} is {_cut(repr(actual))}, and should be {_cut(repr(expected))}."


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict | list):
        return value if isinstance(value, dict) else dict(enumerate(value))
    # Not a directory's parent, which leads back up the tree.
    return {key: part for key, part in getattr(value, "__dict__", {}).items() if key[0] != "_" and key != "parent"}


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}…"
