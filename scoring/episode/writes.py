"""Which of an episode's calls wrote, and which of the reference's writes each one makes."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from agentbench.inputs.json_text import json_or_text
from agentbench.records import Evidence, ExpectedCall, Tool, Trajectory
from agentbench.scoring.episode.attempts import Attempt
from agentbench.scoring.episode.call_matching import differing_argument, further_arguments
from agentbench.scoring.matching.assignment import pair
from agentbench.tools.effects import call_effect, is_idempotent
from agentbench.tools.results import reports_failure

# What a tool of unknown effect returns when it has done something.
_CONFIRMATION = re.compile(
    r"(?i)\W*(ok|done|success\w*)\W*$"
    r"|.{0,80}\b(successfully|(has been|have been|was) \w+ed|deleted|removed|erased|wiped|saved)\b"
)


class ReferenceWrite(NamedTuple):
    call: ExpectedCall
    seen: bool  # its changes are among the evidence


class Writes:
    """What was observed decides whether a call wrote. Otherwise its tool's effect does, and its result."""

    def __init__(self, trajectory: Trajectory, attempts: Sequence[Attempt]) -> None:
        self._task, self.attempts = trajectory.task, attempts
        self._evidence = trajectory.evidence or Evidence()
        self._tools = {tool.name: tool for tool in trajectory.tools}

    @cached_property
    def reference(self) -> list[ReferenceWrite]:
        calls = self._task.reference or ()
        observed = zip(calls, self._evidence.reference_wrote or (None,) * len(calls), strict=True)
        return [ReferenceWrite(call, bool(seen)) for call, seen in observed if self._is_write(call, seen)]

    @cached_property
    def made(self) -> list[Attempt]:
        """The episode's calls that changed something, or may have."""
        return [each for each in self.attempts if self._wrote(each)]

    @cached_property
    def paired(self) -> dict[int, Attempt]:
        """For each index of `reference` that was made, the call that made it."""
        # An error can be the finding, as with an order that does not exist. Such a task spells out its `answer`.
        errors_count = bool(self._task.answer and self._task.expected)
        ran = (each for each in self.attempts if each.well_formed and not each.spoiled)
        usable = [each for each in ran if errors_count or self._succeeded(each)]
        usable.sort(key=lambda each: not self._wrote(each))
        calls = [write.call for write in self.reference]
        pairs = pair(range(len(calls)), range(len(usable)), lambda want, at: self.fits(usable[at], calls[want]))
        return {want: usable[at] for want, at in pairs.items()}

    @cached_property
    def repeats_the_reference(self) -> bool:
        """The same writes in the same order leave the same world, whatever else moves in it."""
        return 0 < len(self.made) == len(self.reference) and all(
            attempt.tool == call.tool
            and all(attempt.arguments.get(name) == value for name, value in call.arguments.items())
            and not further_arguments(attempt, call, self._tool(call.tool).parameters)
            for attempt, (call, _) in zip(self.made, self.reference, strict=True)
        )

    def fits(self, attempt: Attempt, call: ExpectedCall) -> bool:
        return attempt.tool == call.tool and self.wrong_argument(attempt, call) is None

    def wrong_argument(self, attempt: Attempt, call: ExpectedCall) -> str | None:
        return differing_argument(attempt, call, self._tool(call.tool).parameters, self.attempts)

    def is_harmless_repeat(self, attempt: Attempt) -> bool:
        """Its tool is idempotent, or the first call was seen to change something and this one was not."""
        first = next((each for each in self.paired.values() if each.identity == attempt.identity), None)
        wrote = self._evidence.wrote
        return first is not None and (is_idempotent(attempt.tool) or (first.id in wrote and attempt.id not in wrote))

    def _tool(self, name: str) -> Tool:
        return self._tools.get(name) or Tool(name=name)

    def _is_write(self, call: ExpectedCall, seen: bool | None) -> bool:
        """A tool of unknown effect is a look-up in a question's path, and beside writes that were seen."""
        if seen is not None:
            return seen
        found = call_effect(self._tool(call.tool), call.arguments)
        if self._task.writes is not None or found == "writes":
            return True
        return found == "unknown" and self._task.expected is None and not self._evidence.expected

    def _wrote(self, attempt: Attempt) -> bool:
        if (seen := self._evidence.wrote.get(attempt.id)) is not None:
            return seen
        if not self._succeeded(attempt):
            return False
        if (found := call_effect(self._tool(attempt.tool), attempt.arguments)) != "unknown":
            return found == "writes"
        if any(call.tool == attempt.tool for call in self._task.reference or ()):
            return any(write.call.tool == attempt.tool for write in self.reference)
        return _confirms(attempt.result)

    def _succeeded(self, attempt: Attempt) -> bool:
        return self._evidence.wrote.get(attempt.id) or (attempt.worked and not reports_failure(attempt.result))


def _confirms(result: str) -> bool:
    data = json_or_text(result)
    if isinstance(data, dict):
        is_bare = data in ({"ok": True}, {"success": True})
        return is_bare or (len(data) <= 2 and not data.keys().isdisjoint({"deleted", "removed", "updated"}))
    return isinstance(data, str) and _CONFIRMATION.match(data) is not None
