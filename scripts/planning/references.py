"""Plays the tasks' references before any model loads, and names those that cannot serve."""

import asyncio
import logging
from collections.abc import Sequence
from typing import NamedTuple

from agentbench.errors import BadInput
from agentbench.records import Task
from agentbench.runner import EpisodeConfig, run_sync
from agentbench.scoring.episode.state_checks import holds, state_reason
from agentbench.scoring.metrics.summary import counted
from agentbench.scripts.cli.progress import progress
from agentbench.state.reference import NOT_FRESH, Reference
from agentbench.tools.toolbox import Toolbox, open_toolbox

log = logging.getLogger("agentbench")
_AT_ONCE = 4
_MOST_NAMED = 10


class Flaw(NamedTuple):
    message: str
    fatal: bool  # no episode could pass, or none could be judged


def require_references(conditions: EpisodeConfig, tasks: Sequence[Task]) -> None:
    """Raises `BadInput` for a task that no agent could pass, and warns of one whose verdicts may be null."""

    async def examine() -> dict[str, Flaw]:
        async with open_toolbox(conditions.suite.tools, conditions.suite.folder) as toolbox:
            return await reference_flaws(conditions, tasks, toolbox)

    flaws = (
        list(run_sync(examine()).values()) if any(task.reference or task.setup or task.check for task in tasks) else []
    )
    for fatal in (False, True):
        messages = [flaw.message for flaw in flaws if flaw.fatal == fatal]
        if (more := len(messages) - _MOST_NAMED) > 0:
            messages[_MOST_NAMED:] = [f"And {counted(more, 'more task')}: `agentbench check` names them all."]
        if messages and fatal:
            raise BadInput("\n".join(messages))
        for message in messages:
            log.warning(message)
    if conditions.references.leaky:
        log.warning(
            f"{conditions.suite.name}: {NOT_FRESH}. Until then the calls decide, and some verdicts may be null."
        )


async def reference_flaws(conditions: EpisodeConfig, tasks: Sequence[Task], toolbox: Toolbox) -> dict[str, Flaw]:
    """By task id. What the references show stays in `conditions`, for the episodes."""
    suite, references, waiting = conditions.suite, conditions.references, iter(tasks)
    flaws: dict[str, Flaw] = {}

    async def work() -> None:
        for task in waiting:
            try:
                if task.check:
                    references.function(task, suite)
                if flaw := _flaw(task, await references.of(task, suite, toolbox)):
                    flaws[task.id] = flaw._replace(message=f"{suite.place(task)}: {flaw.message}")
            except BadInput as error:
                flaws[task.id] = Flaw(str(error), fatal=True)
            advance()

    with progress("References", len(tasks)) as advance:
        await asyncio.gather(*(work() for _ in range(1 if toolbox.serial else _AT_ONCE)))
    if references.sessions and toolbox.serial:  # a reset hook runs as a session starts: leave no write behind
        async with toolbox.session():
            pass
    return {task.id: flaws[task.id] for task in tasks if task.id in flaws}


def _flaw(task: Task, reference: Reference) -> Flaw | None:
    if reference.problem:
        return Flaw(f"{reference.problem}; mend that", fatal=reference.problem.startswith("its setup"))
    # An error can be the finding, as with an order that does not exist. Such a task spells out its `answer`.
    if reference.failure and not (task.answer and task.expected):
        return Flaw(f"{reference.failure}; correct the call", fatal=task.writes is not None)
    if reference.idle:
        return Flaw(
            f"{reference.idle}; correct the call, add a `setup`, or write `writes: []` if nothing is to change", False
        )
    for check, result in zip(task.state, reference.state, strict=False):
        if check.match != "judge" and not holds(check, result):
            return Flaw(f"after its own reference, {state_reason(check, result, False)} Correct one of the two", False)
    return None
