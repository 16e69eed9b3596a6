"""Runs the tasks' reference solutions in the sandbox, to show that the tasks can be solved."""

from collections.abc import Sequence

from agentbench.records import Task
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.scoring.episode.state_checks import state_passes
from agentbench.scoring.matching.answers import grade_answer
from agentbench.scripts.checking.findings import CheckFinding
from agentbench.scripts.cli.progress import progress
from agentbench.state.watch import SetupFailed, Watcher
from agentbench.suites.suite import Suite
from agentbench.tools.toolbox import Toolbox

_MAX_EXCERPT = 400  # characters, from the end of an output


async def try_solutions(tasks: Sequence[Task], suite: Suite, toolbox: Toolbox, sandbox: Sandbox) -> list[CheckFinding]:
    """Return an error for each task whose solution fails."""
    if not tasks:
        return []
    findings = []
    with progress("Solutions", len(tasks)) as advance:
        for task in tasks:
            if reason := await _run_solution(task, suite, toolbox, sandbox):
                message = f"{suite.place(task)}: {reason}"
                findings.append(CheckFinding(task_id=task.id, level="error", kind=reason, message=message))
            advance()
    if any(source.reset for source in suite.tools):  # the hook runs as a session starts: leave no setup behind
        async with sandbox.open(suite.sandbox) as box, toolbox.session(box):
            pass
    return findings


async def _run_solution(task: Task, suite: Suite, toolbox: Toolbox, sandbox: Sandbox) -> str | None:
    """Run a solution, grade its output as the answer, and apply the state checks. Return why it fails, if it does."""
    assert task.solution is not None
    async with sandbox.open(suite.sandbox) as box, toolbox.session(box) as session:
        try:
            await Watcher(session, task).set_up()
        except SetupFailed as failure:
            return str(failure)
        result = await box.run(["bash", "-eo", "pipefail", "-c", task.solution])
        if result.timed_out:
            return f"its solution did not end in {sandbox.timeout:g} seconds; raise sandbox.timeout"
        if result.out_of_memory:
            return f"its solution used more than {sandbox.memory_mb:,} MB; raise sandbox.memory_mb"
        if result.status:
            return f"its solution ends with exit status {result.status}: {_tail(result.stderr or result.stdout)}"
        judged = task.match == "judge"  # which takes a model
        if task.expected is not None and not judged and not grade_answer(result.stdout.strip(), task).passed:
            return f'its solution should print "{task.expected}", but prints: {_tail(result.stdout)}'
        for check in task.state:
            state = await session.probe(check.tool, check.arguments)
            if check.match != "judge" and not state_passes(check, state):
                return f'its solution should leave "{check.expected}" for {check.tool}, which returns: {_tail(state)}'
    return None


def _tail(text: str) -> str:
    return text.strip()[-_MAX_EXCERPT:] or "nothing"
