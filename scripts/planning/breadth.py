"""Adds generated tasks to a training, so that the model learns the tools and not only the suite's templates."""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from agentbench.agents.code_agent import CodeAgent
from agentbench.agents.json_agent import JsonAgent
from agentbench.errors import Outage
from agentbench.generation.tasks import UNSEEN, make_tasks, request_group
from agentbench.generation.variations.drafting import Variations
from agentbench.records import Task
from agentbench.runner import run_sync
from agentbench.scripts.checking.grader import suite_grader
from agentbench.scripts.cli.progress import progress
from agentbench.scripts.planning.preparation import PreparedSuite
from agentbench.tools.toolbox import open_toolbox
from agentbench.training.data.kinds import groups_to_hold_out, tools_called

log = logging.getLogger("agentbench")
_ENOUGH = 24  # tasks in a group. A smaller group is grown by varying its tasks
_CALLS_PER_TASK = 8  # for exploring the tools


def generate_tasks(prepared: PreparedSuite, train: Sequence[Task], count: int, seed: int, hold_out: bool) -> list[Task]:
    """Return tasks made from the tools and from `train`. With `hold_out`, some whole kinds go to the test split."""
    if count <= 0 or not (prepared.tools or train) or any(task.kind != "tools" for task in train):
        return []
    if obstacle := obstacle_to_exploring(prepared):
        log.info(f"No tasks are generated for this training, since {obstacle}.")
        return []
    sizes = Counter(task.group for task in train)
    scarce = [task for task in train if task.group is None or sizes[task.group] < _ENOUGH or task.path is None]
    variations = Variations(scarce, shares={"train": 0.9, "validation": 0.1})
    with progress("Generating tasks", None) as advance:
        options = (count, seed, _CALLS_PER_TASK * count, suite_grader(), [variations], variations.is_taken, advance)
        made = run_sync(make_tasks(prepared.suite, *options))
    if made.outage:
        raise Outage(f"the tools stopped answering while tasks were generated (generate=0 skips that): {made.outage}")
    varied = [variations.regroup(task) for task in made.tasks if task.prompt in variations.prompts]
    varied = _balanced(varied, max(_ENOUGH, count // max(1, len({task.group or task.id for task in scarce}))))
    new = [task for task in made.tasks if task.prompt not in variations.prompts]
    held_out = _requests_to_hold_out([*train, *varied], new, seed) if hold_out else set()
    return [_for_training(task, request_group(task.group or "") in held_out) for task in (*varied, *new)]


def _requests_to_hold_out(own: Sequence[Task], new: Sequence[Task], seed: int) -> set[str]:
    """Choose none that takes the path of one of the user's tasks, since it could be that request in other words."""
    new = [task.model_copy(update={"group": request_group(task.group or "")}) for task in new]
    own_paths = set(map(tools_called, own))
    candidates = {task.group for task in new} - {task.group for task in new if tools_called(task) in own_paths}
    return groups_to_hold_out([*own, *new], candidates, seed)


def _balanced(tasks: Sequence[Task], most: int) -> list[Task]:
    """Keep the `most` first of each group, or the request that is easiest to vary would take most of the training."""
    places: dict[str | None, Iterator[int]] = defaultdict(itertools.count)
    return [task for task in tasks if next(places[task.group]) < most]


def _for_training(task: Task, is_held_out: bool) -> Task:
    split = "test" if is_held_out else "validation" if task.split == "validation" else "train"
    group = task.group and task.group.removeprefix(UNSEEN)
    return task.model_copy(update={"id": f"generated.{task.id}", "group": group, "split": split})


def obstacle_to_exploring(prepared: PreparedSuite) -> str | None:
    """Say why exploring is not safe or not of use. It makes thousands of calls that the user did not write."""

    async def shared_tools() -> list[str]:
        async with open_toolbox(prepared.suite.tools, prepared.suite.folder) as toolbox:
            return [tool.name for tool in toolbox.tools if not toolbox.is_disposable(tool.name)]

    if not isinstance(prepared.agent, JsonAgent | CodeAgent):
        return "that takes agent=json or agent=code"
    if not prepared.tools:
        return "the suite has no tools"
    if prepared.suite.library or any(source.needs_sandbox or source.written_keys for source in prepared.suite.tools):
        return "its tools need a sandbox, or the suite holds a key"
    if outbound := [tool.name for tool in prepared.tools if tool.outbound]:
        return f"{outbound[0]} is outbound"
    if shared := run_sync(shared_tools()):
        return f"{shared[0]} may reach real data, and its source has no `reset`"
    return None
