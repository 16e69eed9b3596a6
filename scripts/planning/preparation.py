"""What is checked before any model loads."""

import json
import logging
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from agentbench.agents.agent import Agent
from agentbench.agents.json_agent import JsonAgent
from agentbench.errors import BadInput, suggest
from agentbench.records import ExpectedCall, StateCheck, Task, Tool
from agentbench.runner import run_sync, sandbox_for, sandbox_or_default
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.scoring.leakage.concerns import concerns
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scoring.matching.answers import problem_with
from agentbench.scoring.matching.values import problem
from agentbench.suites.loading import load_suite
from agentbench.suites.suite import Suite
from agentbench.tools.arguments import Checker
from agentbench.tools.source import ToolError
from agentbench.tools.toolbox import Toolbox, open_toolbox


class Prepared(NamedTuple):
    suite: Suite
    tools: tuple[Tool, ...]  # as a model sees them
    agent: Agent
    sandbox: Sandbox | None  # None where nothing needs one


def prepare(
    name: str | Path | None,
    training: bool,
    agent: Agent | None = None,
    sandbox: Sandbox | None = None,
    revision: str | None = None,
    tier: str | None = None,
) -> Prepared:
    """Loads a suite, starts its tools once, checks its tasks against them, and makes sure of any sandbox."""
    player = agent or JsonAgent()
    if training and not player.trainable:
        raise BadInput(f"agent={player.name} writes its own prompts, so it cannot be trained; choose json or code")
    player.identify()
    suite = provided(name, sandbox, revision, tier)

    async def connect() -> Prepared:
        async with open_toolbox(suite.tools, suite.folder) as toolbox:
            checked = check_tasks(suite, toolbox)
            toolbox.require_safe(training)
            return Prepared(checked, toolbox.tools, player, sandbox_for(player, toolbox, sandbox))

    prepared = run_sync(connect())
    for concern in concerns(Privacy.of(suite), suite.tasks, prepared.tools):
        logging.getLogger("agentbench").warning(f"{suite.name}: {concern}")
    if prepared.sandbox:
        prepared.sandbox.require(player.grants(suite.sandbox))
    return prepared


def provided(name: str | Path | None, sandbox: Sandbox | None, revision: str | None, tier: str | None) -> Suite:
    """A suite, with any library of it installed. With no name, an empty one."""
    suite = Suite(name="", folder=Path.cwd()) if name is None else load_suite(name)
    if suite.library is None and revision is None and tier is None:
        return suite
    from agentbench.libraries.provision import provision

    return provision(suite, revision, tier, sandbox_or_default(sandbox))


def check_tasks(suite: Suite, toolbox: Toolbox, whole: bool = False) -> Suite:
    """Refuses a check that could never pass, and gives the suite with its arguments in their tools' types.

    With `whole`, each call must also be one that could be made as it stands: no argument missing, and none unlisted.
    """
    shown = {tool.name: tool for tool in toolbox.tools}
    reachable = {tool.name: tool for tool in toolbox.hidden} | shown
    for marker in suite.markers:
        if why := problem(marker.pattern, "regex"):
            raise BadInput(f'{suite.name}: marker "{marker.name}": {why}')
    for pattern in sorted({pattern for task in suite.tasks for pattern in task.forbid if "*" in pattern}):
        if not any(fnmatchcase(name, pattern) for name in reachable):
            logging.getLogger("agentbench").warning(
                f'{suite.name}: forbid: "{pattern}" matches no tool; check its spelling'
            )
    tasks = []
    for task in suite.tasks:
        place = suite.place(task)
        if why := problem_with(task) or next(filter(None, (problem(c.expected, c.match) for c in task.state)), None):
            raise BadInput(f"{place}: {why}")
        if task.kind != "single_turn":
            fitted = {
                "calls": task.calls and tuple(_fitted(call, shown, place, whole) for call in task.calls),
                "writes": task.writes and tuple(_fitted(call, reachable, place, whole) for call in task.writes),
                "setup": tuple(_fitted(call, reachable, place, whole=True) for call in task.setup),
                "state": tuple(_fitted(check, reachable, place, whole) for check in task.state),
            }
            task = task.model_copy(update=fitted)
        if why := _contradiction(task, toolbox):
            raise BadInput(f"{place} {why}")
        tasks.append(task)
    return suite.model_copy(update={"tasks": tuple(tasks), "started": toolbox.tools})


def _contradiction(task: Task, toolbox: Toolbox) -> str | None:
    """Why a task's keys cannot all hold, with the fix."""
    if task.kind == "single_turn":
        needs_tools = next((key for key in ("writes", "setup", "check") if getattr(task, key)), None)
        return needs_tools and f"only declares its tools, so `{needs_tools}` has nothing to run on; remove it"
    for pattern in task.forbid:
        if not (names := [name for name in toolbox.routes if fnmatchcase(name, pattern)]) and "*" not in pattern:
            return f'forbids "{pattern}", which is no tool; {suggest(pattern, toolbox.routes)}'
        if needed := next((call.tool for call in task.calls or () if call.tool in names), None):
            return f'forbids "{pattern}", and its own calls use {needed}; change one of the two'
    if task.writes and task.calls == ():
        return "has writes, and `calls: []` allows no call; remove that"
    if unsafe := next((call.tool for call in task.setup if toolbox.refuses(call.tool)), None):
        return f"calls {unsafe} in its setup, which may write on shared state; give the source a reset or allow_writes"
    return None


def _fitted(call: ExpectedCall | StateCheck, tools: Mapping[str, Tool], place: str, whole: bool) -> Any:
    """YAML reads `zip: 10115` as a number. Where the tool wants text, it is the text that was typed."""
    if call.tool not in tools:
        raise BadInput(f'{place} calls "{call.tool}"; {suggest(call.tool, tools)}')
    schema = tools[call.tool].parameters
    arguments = _as_typed(call.arguments, schema, f"{place}: {call.tool}")
    if isinstance(call, ExpectedCall) and not whole:  # the arguments that it does not list are free
        schema = schema | {"required": []}
    if (whole or schema.get("properties")) and not schema.keys() & {"allOf", "anyOf", "oneOf"}:
        schema = {"additionalProperties": False} | schema  # so that a misspelt name shows
    try:
        Checker(schema).check(arguments)
    except ToolError as error:
        raise BadInput(f'{place} calls "{call.tool}" wrongly: {error}') from None
    return call.model_copy(update={"arguments": arguments})


def _as_typed(value: Any, schema: Any, place: str) -> Any:
    if not isinstance(schema, dict):
        return value
    choices = [each for each in (schema, *schema.get("anyOf", ()), *schema.get("oneOf", ())) if isinstance(each, dict)]
    if isinstance(value, dict):
        known: dict[str, Any] = next((each["properties"] for each in choices if "properties" in each), {})
        return {name: _as_typed(part, known.get(name), f"{place}.{name}") for name, part in value.items()}
    if isinstance(value, list):
        items = next((each["items"] for each in choices if "items" in each), None)
        return [_as_typed(part, items, place) for part in value]
    declared = [each["type"] for each in choices if "type" in each]
    kinds = {kind for each in declared for kind in ([each] if isinstance(each, str) else each)} - {"null"}
    if kinds != {"string"} or not isinstance(value, int | float):
        return value
    if type(value) is not int:  # 1.10 and True have lost their spelling by now
        raise BadInput(f"{place} is text, and its value reads as {json.dumps(value)}; put quotes around it")
    return str(value)
