"""One step of someone else's agent, pieced together from its tool calls, its reports and its next request."""

from collections.abc import Sequence
from contextlib import suppress

from agentbench.agents.external.endpoint import Report
from agentbench.inputs.json_text import json_or_text
from agentbench.records import Call, Message, Step, Tool
from agentbench.tools.arguments import Checker, parse_arguments
from agentbench.tools.source import ToolError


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
        """The call to run for this request: one of the reply's, or else one more, as made from code."""
        own = self.calls.get(call.id)
        if own is None or own.name != call.name or own.id in self._results:
            call = call.model_copy(update={"id": f"step{self._number}-{len(self.calls) + 1}"})
        elif own.error or json_or_text(own.arguments) == json_or_text(call.arguments):
            return own
        self.calls[call.id] = call  # the record holds what ran, also where the agent converted an argument
        return call

    def finish(self, result: Message) -> None:
        self._results[result.call_id or ""] = result

    def report(self, report: Report) -> None:
        self.code = self.code if report.code is None else report.code
        self.answer = self.answer if report.answer is None else report.answer
        if report.status and report.call_id is None:
            self.output = Message(role="user", content=report.content, status=report.status)
        elif report.status and report.call_id in self.calls and report.call_id not in self._results:
            self.finish(Message(role="tool", call_id=report.call_id, status=report.status, content=report.content))

    def hear(self, messages: Sequence[Message]) -> None:
        """Takes what the next request adds. Its text is what the model reads, so it takes the place of any other."""
        for message in messages:
            if message.role == "tool" and (call := self.calls.get(message.call_id or "")):
                known = self._results.get(call.id) or self._turned_down(call, message)
                self.finish(known.model_copy(update={"content": message.content}))
            elif not self.output or message.content != self.output.content:
                self._others.append(message)

    def interrupt(self, ending: Message) -> None:
        """Gives this result to whatever was under way."""
        for call in self.waiting:
            self.finish(ending.model_copy(update={"role": "tool", "call_id": call.id}))
        if self.running_code:
            self.output = ending

    def complete(self, step: Step) -> Step:
        message = step.reply.message.model_copy(update={"calls": tuple(self.calls.values())})
        return Step(
            reply=step.reply.model_copy(update={"message": message}),
            observations=(*(self._results[id] for id in self.calls if id in self._results), *self._others),
            seconds=step.seconds,
            code="" if self.code is None and self.output else self.code,
            output=self.output,
            answer=self.answer,
        )

    def _turned_down(self, call: Call, result: Message) -> Message:
        """An agent checks a call before it runs it, and words its refusal in its own way."""
        if call.error or call.name not in self._offered:
            return result.model_copy(update={"status": "parse_error" if call.error else "unknown_tool"})
        with suppress(ValueError):
            try:
                Checker(self._offered[call.name].parameters).check(parse_arguments(call.arguments))
            except ToolError as error:
                return result.model_copy(update={"status": "malformed_arguments", "argument": error.argument})
        return result
