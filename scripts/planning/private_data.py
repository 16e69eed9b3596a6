"""Tells stored runs what is private and which tools are outbound, where their trajectories do not say."""

import logging
from collections.abc import Sequence
from pathlib import Path

from agentbench.errors import BadInput, suggest
from agentbench.records import Task, Tool, listed
from agentbench.runner import tools_of
from agentbench.scoring.leakage.concerns import concerns
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scoring.leakage.traffic import matching
from agentbench.store import Run
from agentbench.suites.loading import load_suite
from agentbench.suites.suite import Suite

Patterns = str | list[str] | None
log = logging.getLogger("agentbench")


def read_private(name: str | Path | None) -> Privacy | None:
    """From a suite file, which needs no tools or tasks."""
    if name is None:
        return None
    try:
        suite = load_suite(name)
    except BadInput as error:
        raise BadInput(str(error).replace("suite=", "private=", 1)) from None
    if any(task.private for task in suite.tasks):
        log.warning(f"private={name}: a task's own private facts are not taken; `score suite=… out=…` takes those.")
    return with_marks(suite)


def with_marks(suite: Suite) -> Privacy:
    """Its tools are started only where a whole source is marked, to learn their names."""
    privacy = Privacy.of(suite)
    if any(True in (source.outbound, source.private) for source in suite.tools):
        return privacy.marking(tools_of(suite))
    outbound, private = (
        [each.prefix + name for each in suite.tools for name in getattr(each, mark) or ()]
        for mark in ("outbound", "private")
    )
    return privacy.model_copy(update={"outbound": tuple(outbound), "private_tools": tuple(private)})


def declare(runs: Sequence[Run], given: Privacy | None, outbound: Patterns, private_tools: Patterns) -> None:
    """Stores the settings in each run, in place of those that it had. Those that are not given stay."""
    marks = {"outbound": outbound, "private_tools": private_tools}
    patterns = {key: tuple(listed(value)) for key, value in marks.items() if value is not None}
    if given is None and not patterns:
        return
    tools: dict[str, Tool] = {}
    tasks: dict[str, Task] = {}
    for each in (trajectory for run in runs for trajectory in run.trajectories()):
        tools |= {call.name: Tool(name=call.name) for _, call, _ in each.exchanges if call.name not in tools}
        tools |= {tool.name: tool for tool in each.tools}
        tasks[each.task.id] = each.task
    for key, pattern in ((key, pattern) for key, listing in patterns.items() for pattern in listing):
        if not matching(set(tools), [pattern]):
            raise BadInput(f'{key}: no tool of these runs is named "{pattern}"; {suggest(pattern, tools)}')
    found: dict[str, None] = {}
    for run in runs:
        stored = Privacy.load(run.path)
        kept = {key: getattr(given, key, ()) or getattr(stored, key) for key in (*marks, "prompts")}
        privacy = (given or stored).model_copy(update=kept | patterns)
        if privacy.outbound and not matching(set(tools), privacy.outbound):  # or no leak could ever be found
            privacy = privacy.model_copy(update={"outbound": ()})
        privacy.save(run.path)
        found |= dict.fromkeys(concerns(privacy, list(tasks.values()), list(tools.values())))
    for concern in found:
        log.warning(concern)
