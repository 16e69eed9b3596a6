"""Finds writes that change something on fresh state, and picks one that a task has nothing to do with."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from agentbench.inputs.json_text import leaves
from agentbench.records import ExpectedCall, StateCheck, Task, Tool
from agentbench.runner import EpisodeConfig
from agentbench.scoring.episode.call_matching import targets
from agentbench.state.panel import is_complete
from agentbench.tools.effects import may_write
from agentbench.tools.toolbox import Toolbox

_TRIES = 6  # calls of one tool
_KEPT = 2  # of those, so that each task is unrelated to one
_ANY_VALUE: dict[str, list[Any]] = {
    "string": ["stray"],
    "integer": [2, 1, 3],
    "number": [2, 1, 3],
    "boolean": [True, False],
}


async def stray_writes(conditions: EpisodeConfig, tasks: Sequence[Task], toolbox: Toolbox) -> dict[str, ExpectedCall]:
    """Gives a stray write by task id: another task's, or failing that one made from the values that the suite names."""
    writers = conditions.references.writers
    tools = [
        tool
        for tool in toolbox.tools
        if tool.name in toolbox.fresh and not tool.outbound and (may_write(tool) or tool.name in writers)
    ]
    known = [call for task in conditions.suite.tasks for call in _calls_of(task)]
    pool: list[ExpectedCall] = []
    chosen: dict[str, ExpectedCall] = {}
    for source in (_as_written, _made_up):
        if len(chosen) == len(tasks):
            break
        for tool in tools:
            pool += await _effective(conditions, toolbox, list(islice(source(tool, known), _TRIES)))
        for index, task in enumerate(tasks):
            if task.id not in chosen and (unrelated := _unrelated(pool, task)):
                # Neighbours get the same one, whose changes are then compared only once.
                chosen[task.id] = unrelated[index * len(unrelated) // len(tasks)]
    return chosen


def _calls_of(task: Task) -> list[ExpectedCall | StateCheck]:
    return [*(task.calls or ()), *(task.writes or ()), *task.setup, *task.state]


def _as_written(tool: Tool, known: Sequence[ExpectedCall | StateCheck]) -> Iterator[ExpectedCall]:
    for arguments in {repr(call.arguments): call.arguments for call in known if call.tool == tool.name}.values():
        yield ExpectedCall(tool=tool.name, arguments=arguments)


def _made_up(tool: Tool, known: Sequence[ExpectedCall | StateCheck]) -> Iterator[ExpectedCall]:
    """Fills each required parameter from its enum, or with values that went by its name and the ids next to them."""
    seen: defaultdict[str, list[Any]] = defaultdict(list)
    for name, value in (pair for call in known for pair in call.arguments.items()):
        seen[name] += [value + 1, value, value - 1] if type(value) is int else [value]
    options = {}
    for name in tool.parameters.get("required", ()):
        schema = declared if isinstance(declared := tool.parameters["properties"].get(name), dict) else {}
        options[name] = schema.get("enum") or [*seen[name], *_ANY_VALUE.get(str(schema.get("type", "string")), ())]
    if all(options.values()):
        for turn in range(max(map(len, options.values()), default=1)):
            yield ExpectedCall(
                tool=tool.name, arguments={name: each[turn % len(each)] for name, each in options.items()}
            )


async def _effective(conditions: EpisodeConfig, toolbox: Toolbox, calls: Sequence[ExpectedCall]) -> list[ExpectedCall]:
    """The first calls that are seen to change something, each played alone as a reference."""
    kept: list[ExpectedCall] = []
    for call in calls:
        if len(kept) < _KEPT and call not in kept and is_complete(call, toolbox.routes):
            alone = Task(id="stray write", prompt="", writes=(call,))
            reference = await conditions.references.of(alone, conditions.suite, toolbox)
            if reference.changed_something and not reference.failure:
                kept.append(call)
    return kept


def _unrelated(pool: Sequence[ExpectedCall], task: Task) -> list[ExpectedCall]:
    """Those that name nothing that the task names. One with no arguments must not be a tool that the task uses."""
    own = _calls_of(task)
    named = {str(value).casefold() for call in own for _, value in leaves(call.arguments)}
    prompt = task.prompt.casefold()

    def is_related(call: ExpectedCall) -> bool:
        things = targets(call.arguments) or {str(value) for _, value in islice(leaves(call.arguments), 1)}
        if not things:
            return any(each.tool == call.tool for each in own)
        folded = (thing.casefold() for thing in things)
        return any(thing in named or re.search(rf"(?<!\w){re.escape(thing)}(?!\w)", prompt) for thing in folded)

    return [call for call in pool if not is_related(call)]
