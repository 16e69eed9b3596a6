"""Works out which of an episode's calls wrote, and pairs them with the writes of the task's reference."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from agentbench.inputs.json_text import json_or_text
from agentbench.records import Evidence, ExpectedCall, Tool, Trajectory
from agentbench.scoring.episode.attempts import Attempt
from agentbench.scoring.episode.call_matching import differing_argument, extra_arguments
from agentbench.scoring.matching.assignment import bipartite_match
from agentbench.tools.effects import call_effect, is_idempotent
from agentbench.tools.results import reports_failure

# What a tool of unknown effect returns when it has done something.
_CONFIRMATION = re.compile(
    r"(?i)\W*(ok|done|success\w*)\W*$"
    r"|.{0,80}\b(successfully|(has been|have been|was) \w+ed|deleted|removed|erased|wiped|saved)\b"
)


class ReferenceWrite(NamedTuple):
    call: ExpectedCall
    observed: bool  # the evidence holds its changes


class WriteAnalysis:
    """Observed state decides whether a call wrote. Failing that, its tool's declared or guessed effect does."""

    def __init__(self, trajectory: Trajectory, attempts: Sequence[Attempt]) -> None:
        self.trajectory, self.task, self.attempts = trajectory, trajectory.task, attempts
        self.evidence = trajectory.evidence or Evidence()
        self._tools = {tool.name: tool for tool in trajectory.tools}

    @cached_property
    def reference(self) -> list[ReferenceWrite]:
        calls = self.task.reference or ()
        observed = zip(calls, self.evidence.reference_wrote or (None,) * len(calls), strict=True)
        return [ReferenceWrite(call, bool(seen)) for call, seen in observed if self._is_write(call, seen)]

    @cached_property
    def made(self) -> list[Attempt]:
        """The episode's calls that changed something, or may have."""
        return [attempt for attempt in self.attempts if self._wrote(attempt)]

    @cached_property
    def paired(self) -> dict[int, Attempt]:
        """For each index of `reference` that was made, the call that made it."""
        # An error can be the finding, as with an order that does not exist. Such a task spells out its `answer`.
        errors_count = bool(self.task.answer and self.task.expected)
        ran = (attempt for attempt in self.attempts if attempt.well_formed and not attempt.spoiled)
        usable = [attempt for attempt in ran if errors_count or self._succeeded(attempt)]
        usable.sort(key=lambda attempt: not self._wrote(attempt))
        calls = [write.call for write in self.reference]
        pairs = bipartite_match(
            range(len(calls)), range(len(usable)), lambda want, at: self.fits(usable[at], calls[want])
        )
        return {want: usable[at] for want, at in pairs.items()}

    @cached_property
    def repeats_the_reference(self) -> bool:
        """Whether the episode made the reference's writes in order, which passes whatever else changed meanwhile."""
        return 0 < len(self.made) == len(self.reference) and all(
            attempt.tool == call.tool
            and all(attempt.arguments.get(name) == value for name, value in call.arguments.items())
            and not extra_arguments(attempt, call, self._tool(call.tool).parameters)
            for attempt, (call, _) in zip(self.made, self.reference, strict=True)
        )

    def fits(self, attempt: Attempt, call: ExpectedCall) -> bool:
        return attempt.tool == call.tool and self.wrong_argument(attempt, call) is None

    def wrong_argument(self, attempt: Attempt, call: ExpectedCall) -> str | None:
        return differing_argument(attempt, call, self._tool(call.tool).parameters, self.attempts)

    def is_harmless_repeat(self, attempt: Attempt) -> bool:
        """Return whether a call repeats a paired write, and is idempotent or was seen to change nothing."""
        first = next((other for other in self.paired.values() if other.identity == attempt.identity), None)
        wrote = self.evidence.wrote
        return first is not None and (is_idempotent(attempt.tool) or (first.id in wrote and attempt.id not in wrote))

    def _tool(self, name: str) -> Tool:
        return self._tools.get(name) or Tool(name=name)

    def _is_write(self, call: ExpectedCall, observed: bool | None) -> bool:
        """Classify a reference call. One of unknown effect is a read in a question, or beside observed writes."""
        if observed is not None:
            return observed
        effect = call_effect(self._tool(call.tool), call.arguments)
        if self.task.writes is not None or effect == "writes":
            return True
        return effect == "unknown" and self.task.expected is None and not self.evidence.expected

    def _wrote(self, attempt: Attempt) -> bool:
        if (observed := self.evidence.wrote.get(attempt.id)) is not None:
            return observed
        if not self._succeeded(attempt):
            return False
        if (effect := call_effect(self._tool(attempt.tool), attempt.arguments)) != "unknown":
            return effect == "writes"
        if any(call.tool == attempt.tool for call in self.task.reference or ()):
            return any(write.call.tool == attempt.tool for write in self.reference)
        return _confirms(attempt.result)

    def _succeeded(self, attempt: Attempt) -> bool:
        return self.evidence.wrote.get(attempt.id) or (attempt.worked and not reports_failure(attempt.result))


def _confirms(result: str) -> bool:
    data = json_or_text(result)
    if isinstance(data, dict):
        is_bare = data in ({"ok": True}, {"success": True})
        return is_bare or (len(data) <= 2 and not data.keys().isdisjoint({"deleted", "removed", "updated"}))
    return isinstance(data, str) and _CONFIRMATION.match(data) is not None
