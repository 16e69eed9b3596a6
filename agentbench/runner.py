"""Runs many episodes at once."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from agentbench.agents.agent import Agent, World
from agentbench.agents.context import Context, ContextPolicy
from agentbench.agents.json_agent import JsonAgent
from agentbench.environments.faults import Faults
from agentbench.environments.tools import tool_environment
from agentbench.episode import Policy, episode_id
from agentbench.errors import Outage
from agentbench.files import digest
from agentbench.journal import Journal
from agentbench.models.model import Policies
from agentbench.records import Task, Tool, Trajectory
from agentbench.sandboxes.auto import DefaultSandbox
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.state.evidence import EvidenceCollector
from agentbench.state.reference import References
from agentbench.store import steps_file
from agentbench.suites.suite import Suite
from agentbench.tools.effects import effect
from agentbench.tools.toolbox import Toolbox, open_toolbox

T = TypeVar("T")


@dataclass(frozen=True)
class EpisodeConfig:
    """What episodes are played under, whoever plays them."""

    suite: Suite
    max_steps: int = 10
    max_seconds: float = 600
    faults: Faults | None = None
    agent: Agent = field(default_factory=JsonAgent)
    sandbox: Sandbox | None = None  # used only where the agent or a tool source needs one
    context: Context | None = None  # shortens a long history
    references: References = field(default_factory=References, compare=False)  # filled as the tasks are first played


def step_limit(suite: Suite, chosen: int | None) -> int:
    return chosen or suite.max_steps or EpisodeConfig.max_steps


def sandbox_for(agent: Agent, toolbox: Toolbox, chosen: Sandbox | None) -> Sandbox | None:
    """None where nothing needs one."""
    return sandbox_or_default(chosen) if agent.needs_sandbox or toolbox.needs_sandbox else None


def sandbox_or_default(sandbox: Sandbox | None) -> Sandbox:
    return sandbox or DefaultSandbox()


def tools_of(suite: Suite) -> tuple[Tool, ...]:
    """As a model sees them. This starts its sources, and stops them again."""

    async def listed() -> tuple[Tool, ...]:
        async with open_toolbox(suite.tools, suite.folder) as toolbox:
            return toolbox.tools

    return run_sync(listed())


async def run_episodes(
    conditions: EpisodeConfig,
    episodes: Sequence[tuple[Task, int]],
    policy_for: Callable[[Task, int], Policy],
    concurrency: int,
    keep: Callable[[Trajectory], None],
    steps: Path | None = None,
) -> None:
    """Plays each (task, repeat), and hands its trajectory to `keep` as soon as it ends.

    `policy_for` is asked once for each context of an episode. Until an episode ends, its steps are kept in the folder
    `steps`, and one that has some there goes on from them.
    """
    suite, agent, waiting = conditions.suite, conditions.agent, iter(episodes)
    async with open_toolbox(suite.tools, suite.folder) as toolbox:
        sandbox, grants = sandbox_for(agent, toolbox, conditions.sandbox), agent.grants(suite.sandbox)
        shared = {tool.name for tool in toolbox.tools if effect(tool) != "reads"} - toolbox.fresh
        if sandbox and (suite.sandbox.network or not sandbox.isolates):
            steps = None  # code may write outside its box unseen, so it is never replayed

        @asynccontextmanager
        async def world(
            task: Task, collector: EvidenceCollector, journal: Journal | None, stack: AsyncExitStack
        ) -> AsyncIterator[World]:
            """What it opens stays open on `stack`, for the checks that follow the episode."""
            box = await stack.enter_async_context(sandbox.open(grants)) if sandbox else None
            session = await stack.enter_async_context(collector.session(box))
            environment = await tool_environment(
                task, session, toolbox.tools, suite.system, conditions.faults, conditions.max_seconds
            )
            if journal:
                environment.session = journal.session(environment.session, shared)
            yield World(environment, box)

        async def play_one(task: Task, repeat: int) -> None:
            name = episode_id(task, repeat)
            journal = Journal(steps_file(steps, name), name) if steps else None
            collector = EvidenceCollector(task, suite, toolbox, conditions.references)

            def model() -> Policy:
                return journal.policy(policy_for(task, repeat)) if journal else policy_for(task, repeat)

            try:
                async with AsyncExitStack() as stack:
                    opened = world(task, collector, journal, stack)
                    trajectory = await agent.play(
                        task, repeat, lambda: ContextPolicy(model, conditions.context), opened, conditions.max_steps
                    )
                    trajectory = await collector.attach(trajectory)
            except Outage as outage:  # the agent has played by now, since it catches an outage of its own
                trajectory = trajectory.model_copy(update={"stop": "outage", "error": str(outage)})
            keep(journal.timed(trajectory) if journal else trajectory)
            if journal and trajectory.stop != "outage":
                journal.discard()

        async def work() -> None:
            for task, repeat in waiting:
                await play_one(task, repeat)
                await asyncio.sleep(0)  # Ctrl-C is heard only while something waits, and an episode need not

        async with asyncio.TaskGroup() as workers:
            for _ in range(1 if toolbox.serial else min(concurrency, len(episodes))):
                workers.create_task(work())


def seeded_policies(policies: Policies, seed: int) -> Callable[[Task, int], Policy]:
    """Gives each context of an episode a seed that depends on no order or batch, in the 31 bits that servers take."""
    given: Counter[tuple[str, int]] = Counter()

    def policy_for(task: Task, repeat: int) -> Policy:
        earlier = given[task.id, repeat]
        given[task.id, repeat] += 1
        return policies(int(digest([seed, task.id, repeat, *([earlier] if earlier else [])]), 16) % 2**31)

    return policy_for


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to its end from plain code, also in a notebook, whose own event loop is already running."""
    try:
        return _on_a_thread(work) if _in_event_loop() else asyncio.run(work)
    except BaseExceptionGroup as group:  # a task group's first error is the cause, and callers catch it by its type
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
    raise error


def _on_a_thread(work: Coroutine[Any, Any, T]) -> T:
    started: Future[asyncio.Task[T]] = Future()

    async def stoppable() -> T:
        started.set_result(asyncio.create_task(work))
        return await started.result()

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, stoppable()).result()
        except KeyboardInterrupt:  # a notebook's stop button reaches only the main thread
            task = started.result()
            if not task.done():
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
