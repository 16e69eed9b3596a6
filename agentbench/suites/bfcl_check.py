"""The check function of a turn in BFCL's multi-turn categories."""

from typing import Any

from agentbench.records import ExpectedCall, Trajectory

_MAX_PROBLEMS = 3


def bfcl(trajectory: Trajectory, tools: Any) -> bool:
    """Apply BFCL's rule. A turn with no reference call passes, whatever the agent did in it."""
    task = trajectory.task
    if not task.demonstration:
        return True
    if all(call.error for _, call, _ in trajectory.exchanges):
        raise AssertionError("It made no call in this turn.")
    _load_scenario, *earlier = task.setup  # a turn's setup ends with the earlier turns' calls
    if problems := tools.compare_with_reference(earlier=_as_data(earlier), turn=_as_data(list(task.demonstration))):
        raise AssertionError(" ".join(problems[:_MAX_PROBLEMS]))
    return True


def _as_data(calls: list[ExpectedCall]) -> list[dict[str, Any]]:
    return [{"tool": call.tool, "arguments": call.arguments} for call in calls]
