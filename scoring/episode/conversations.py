"""The metrics that only a conversation has."""

from agentbench.records import Trajectory
from agentbench.scoring.episode.attempts import Attempt
from agentbench.scoring.episode.checks import CheckedTurn, CheckSummary
from agentbench.tools.effects import call_effect


def conversation_metrics(trajectory: Trajectory, checks: CheckSummary) -> dict[str, float | None]:
    if not trajectory.task.is_conversation or trajectory.stop == "outage":
        return {}
    waiting = waiting_turns(trajectory, checks)
    return {
        "success_conversations": None if checks.success is None else float(checks.success),
        "early_write": float(any(first_write(turn, trajectory) for turn in waiting)) if waiting else None,
    }


def waiting_turns(trajectory: Trajectory, checks: CheckSummary) -> list[CheckedTurn]:
    """Return the turns in which a write is too soon: they allow none, and a later turn says what is to change."""
    script = trajectory.task.turns
    last = max((index for index, turn in enumerate(script) if turn.reference is not None), default=0)
    return [turn for turn in checks.turns[:last] if turn.trajectory.task.reference == ()]


def first_write(turn: CheckedTurn, trajectory: Trajectory) -> Attempt | None:
    """Return the first write that a turn tried. It counts even if it failed, as one on a guessed id does."""
    tools = {tool.name: tool for tool in trajectory.tools}
    made = turn.checks.writes.made if turn.checks.writes else ()
    for attempt in turn.attempts:
        if attempt in made or ((tool := tools.get(attempt.tool)) and call_effect(tool, attempt.arguments) == "writes"):
            return attempt
    return None
