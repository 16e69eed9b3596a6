"""One step of an external agent, pieced together from its tool calls, its reports and its next request."""

from collections.abc import Sequence
from contextlib import suppress

from agentbench.agents.external.endpoint import StepReport
from agentbench.environments.environment import StepResult
from agentbench.errors import ToolError
from agentbench.inputs.json_text import json_or_text
from agentbench.records import Call, Message, Stop, Tool
from agentbench.tools.arguments import Checker, parse_arguments


class StepLog:
    def __init__(self, number: int, calls: Sequence[Call], offered: Sequence[Tool]) -> None:
        self.calls = {call.id: call for call in calls}
        self.code: str | None = None
        self.output: Message | None = None
        self.answer: str | None = None
        self._number, self._offered = number, {tool.name: tool for tool in offered}
        self._results: dict[str, Message] = {}
        self._others: list[Message] = []

    @property
    def waiting(self) -> list[Call]:
        return [call for call in self.calls.values() if call.id not in self._results]

    @property
    def running_code(self) -> bool:
        return self.code is not None and self.output is None

    def begin(self, call: Call) -> Call:
        """Return the call to run for this request: one of the reply's, or else a new one, as made from code."""
        in_reply = self.calls.get(call.id)
        if in_reply is None or in_reply.name != call.name or in_reply.id in self._results:
            call = call.model_copy(update={"id": f"step{self._number}-{len(self.calls) + 1}"})
        elif in_reply.error or json_or_text(in_reply.arguments) == json_or_text(call.arguments):
            return in_reply
        self.calls[call.id] = call  # the record holds what ran, also where the agent converted an argument
        return call

    def finish(self, result: Message) -> None:
        self._results[result.call_id or ""] = result

    def add_report(self, report: StepReport) -> None:
        self.code = self.code if report.code is None else report.code
        self.answer = self.answer if report.answer is None else report.answer
        if report.status and report.call_id is None:
            self.output = Message(role="user", content=report.content, status=report.status)
        elif report.status and report.call_id in self.calls and report.call_id not in self._results:
            self.finish(Message(role="tool", call_id=report.call_id, status=report.status, content=report.content))

    def add_messages(self, messages: Sequence[Message]) -> None:
        """Record what the next request adds. The model reads that text, so it replaces any result recorded before."""
        for message in messages:
            if message.role == "tool" and (call := self.calls.get(message.call_id or "")):
                known = self._results.get(call.id) or self._classify_refusal(call, message)
                self.finish(known.model_copy(update={"content": message.content}))
            elif not self.output or message.content != self.output.content:
                self._others.append(message)

    def interrupt(self, ending: Message) -> None:
        """Give this result to whatever was under way."""
        for call in self.waiting:
            self.finish(ending.model_copy(update={"role": "tool", "call_id": call.id}))
        if self.running_code:
            self.output = ending

    def result(self, stop: Stop | None = None, error: str | None = None) -> StepResult:
        return StepResult(
            calls=tuple(self.calls.values()),
            observations=(*(self._results[id] for id in self.calls if id in self._results), *self._others),
            stop=stop,
            error=error,
            code="" if self.code is None and self.output else self.code,
            output=self.output,
            answer=self.answer,
        )

    def _classify_refusal(self, call: Call, result: Message) -> Message:
        """Give a status to a call that the agent itself refused, in its own words, before running it."""
        if call.error or call.name not in self._offered:
            return result.model_copy(update={"status": "parse_error" if call.error else "unknown_tool"})
        with suppress(ValueError):
            try:
                Checker(self._offered[call.name].parameters).check(parse_arguments(call.arguments))
            except ToolError as error:
                return result.model_copy(update={"status": "malformed_arguments", "argument": error.argument})
        return result
