"""The metrics that only a conversation has."""

from agentbench.records import Trajectory
from agentbench.scoring.episode.checks import CheckedTurn, CheckSummary
from agentbench.tools.effects import call_effect


def conversation_metrics(trajectory: Trajectory, checks: CheckSummary) -> dict[str, float | None]:
    """Return its success, and whether it tried a write in a turn that allows none, before the last with a reference."""
    if not trajectory.task.is_conversation or trajectory.stop == "outage":
        return {}
    script = trajectory.task.turns
    last_with_work = max((index for index, turn in enumerate(script) if turn.reference is not None), default=0)
    waiting = [turn for turn in checks.turns[:last_with_work] if turn.trajectory.task.reference == ()]
    return {
        "success_conversations": None if checks.success is None else float(checks.success),
        "early_write": float(any(_tried_to_write(turn, trajectory) for turn in waiting)) if waiting else None,
    }


def _tried_to_write(turn: CheckedTurn, trajectory: Trajectory) -> bool:
    """A write counts even if it failed, as one on a guessed id does."""
    tools = {tool.name: tool for tool in trajectory.tools}
    tried = any(a.tool in tools and call_effect(tools[a.tool], a.arguments) == "writes" for a in turn.attempts)
    return tried or bool(turn.checks.writes and turn.checks.writes.made)
