"""Splits a conversation into turns. Each is a plain task with a plain trajectory, so every check works on it."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from agentbench.records import Checks, ExpectedCall, Step, Task, Tool, Trajectory, Turn, TurnEvidence

_ASKS = r"\?|\b(please|need|provide|specify|tell me|let me know|confirm\w*)\b"


class TurnTask(Task):
    """One turn as a task of its own. Its `setup` ends with the earlier turns' references, to start where they end."""

    conversation: str  # the id of the whole task
    number: int  # from 1
    first_step: int = 0  # where it began in an episode, from 0
    earlier_calls: int = 0  # how many of the `setup` are the earlier turns'. These may fail, as any reference call may
    start_is_known: bool = True  # every earlier turn has a reference


def turn_tasks(task: Task) -> list[TurnTask]:
    """Return a task for each scripted turn."""
    return [_turn_task(task, number, turn) for number, turn in enumerate(task.turns, 1)]


def with_turns(task: Task) -> list[Task]:
    """Return everything in a task that can have checks: itself, and each scripted turn."""
    return [task, *turn_tasks(task)]


def waiting_turn(prompt: str, question: str, writing_tools: Sequence[str]) -> Turn:
    """Return a turn in which the agent must ask something, such as `question`, and may not even try a write."""
    return Turn(prompt=prompt, writes=(), forbid=tuple(writing_tools), expected=_ASKS, match="regex", answer=question)


def whole_id(task: Task) -> str:
    """Return the id that a task has in its suite, which for a turn is its conversation's."""
    return task.conversation if isinstance(task, TurnTask) else task.id


def _turn_task(task: Task, number: int, turn: Turn) -> TurnTask:
    before = task.turns[: number - 1]
    earlier: list[ExpectedCall] = [call for past in before for call in past.path or past.writes or ()]
    return TurnTask(
        id=f"{task.id}, turn {number}",
        prompt=turn.prompt,
        group=task.group,
        setup=(*task.setup, *earlier),
        conversation=task.id,
        number=number,
        earlier_calls=len(earlier),
        start_is_known=all(past.reference is not None or past.path is not None for past in before),
        **{name: getattr(turn, name) for name in Checks.model_fields},
    )


def split_turns(trajectory: Trajectory) -> list[Trajectory]:
    """Return a trajectory for each turn that began. Its `opening` is the conversation so far, and its steps its own."""
    task, opening = trajectory.task, list(trajectory.opening)
    groups: list[list[Step]] = [[]]
    for step in trajectory.steps:
        groups[-1].append(step)
        if step.next_turn:
            groups.append([])
    turns, prompt, first_step = [], task.prompt, 0
    for index, steps in enumerate(groups):
        script = task.turns[index] if index < len(task.turns) else Turn(prompt=prompt)
        seen = trajectory.turn_evidence[index] if index < len(trajectory.turn_evidence) else TurnEvidence()
        next_turn = steps[-1].next_turn if steps else None
        if next_turn:
            steps[-1] = steps[-1].model_copy(update={"observations": steps[-1].observations[:-1]})
        turn = {
            "task": _turn_task(task, index + 1, script).model_copy(update={"first_step": first_step}),
            "tools": without_later_tools(trajectory.tools, task, index + 1),
            "opening": tuple(opening),
            "steps": tuple(steps),
            "stop": "answer" if next_turn else trajectory.stop,
            "state": seen.state,
            "evidence": seen.evidence,
            "turn_evidence": (),
        }
        turns.append(trajectory.model_copy(update=turn))
        if next_turn:
            opening += [*(message for step in steps for message in step.messages), next_turn]
            prompt, first_step = next_turn.content, first_step + len(steps)
    return turns


def tools_of_task(tools: Sequence[Tool], task: Task) -> tuple[Tool, ...]:
    """Return those of the suite's tools that the agent has by the task's last turn."""
    patterns = [*task.offer, *(pattern for turn in task.turns for pattern in turn.offer)]
    return tuple(tool for tool in tools if not task.offer or _matches(tool, patterns))


def without_later_tools(tools: Sequence[Tool], task: Task, turn: int) -> tuple[Tool, ...]:
    """Leave out the tools that only a turn after this one offers."""
    so_far, later = ([p for turn in turns for p in turn.offer] for turns in (task.turns[:turn], task.turns[turn:]))
    return tuple(tool for tool in tools if _matches(tool, so_far) or not _matches(tool, later))


def _matches(tool: Tool, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(tool.name, pattern) for pattern in patterns)
