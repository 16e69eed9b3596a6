"""Adapts an external agent process to the Policy and Environment protocols, so that `run_episode` can drive it.

As the policy, the adapter has the model answer the agent's pending chat request. As the environment, it sends that
reply to the agent, and serves its tool calls until it makes another chat request or exits.
"""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import count
from typing import Any

from agentbench.agents.external.endpoint import (
    AgentRequest,
    ChatRequest,
    Response,
    StepReport,
    completion,
    error_response,
    read_request,
)
from agentbench.agents.external.responder import ChatResponder, extends
from agentbench.agents.external.step_log import StepLog
from agentbench.environments.environment import StepResult, Transition
from agentbench.environments.tools import ToolEnvironment
from agentbench.episode import Policy
from agentbench.errors import Outage
from agentbench.models.server.messages import write_message
from agentbench.records import Call, Message, Reply, Stop, Tool
from agentbench.sandboxes.box import Process, Result
from agentbench.tools.results import result_to_value
from agentbench.traces.messages import read_message
from agentbench.traces.source import SHAPE_ERRORS


class ExternalAgentAdapter:
    tools: tuple[Tool, ...] = ()
    opening: tuple[Message, ...] = ()
    in_code = False

    def __init__(
        self, name: str, process: Process, new_policy: Callable[[], Policy], inner: ToolEnvironment, max_calls: int
    ) -> None:
        self._name, self._process, self._inner, self._max_calls = name, process, inner, max_calls
        self._responder = ChatResponder(new_policy)
        self._step_numbers = count(1)

    async def await_first_request(self, tools: Sequence[Tool], wait: float) -> None:
        """Take the opening and the tools from the first chat request. A failure before it is never the model's."""
        try:
            async with asyncio.timeout(wait):
                while (request := await self._receive()) and not isinstance(request, ChatRequest):
                    await self._send(error_response(ValueError("the model has not been asked yet")))
        except TimeoutError:
            late = f"{self._name} did not ask the model within {wait:g} seconds"
            raise Outage(f"{late}; lower concurrency, or raise agent.start_seconds") from None
        if not isinstance(request, ChatRequest):
            raise Outage(self._describe_exit(await self._process.wait(), "before it asked the model"))
        self._chat = request
        self.opening, self.in_code = request.messages, not request.tools
        self.tools = tuple(({tool.name: tool for tool in (*request.tools, *tools)}).values())

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        return await self._responder.reply(self._chat)

    async def step(self, reply: Reply) -> StepResult:
        # A later request's schemas may be the model's work, and applying a schema can fetch a URL.
        known = {tool.name: tool for tool in self.tools}
        offered = [known.get(tool.name) or Tool(name=tool.name) for tool in self._chat.tools]
        log = StepLog(next(self._step_numbers), reply.message.calls, offered)
        try:
            await self._send_reply(reply)
            return await self._serve(log)
        except Outage as outage:  # the calls that were made before it are recorded
            return log.result("outage", str(outage))

    async def transition(self, stop: Stop | None) -> Transition:
        return Transition(stop=stop)

    async def outcome(self) -> dict[str, Any]:
        return {}

    async def state(self) -> tuple[str, ...]:
        await self._process.kill()  # so that nothing changes under the checks
        return await self._inner.state()

    async def _send_reply(self, reply: Reply) -> None:
        written = write_message(reply.message, None)
        echo = read_message(written)[0]
        self._responder.note_sent(reply.message, echo.message if isinstance(echo, Reply) else echo)
        await self._send(completion(written, reply, self._chat.stream))

    async def _serve(self, log: StepLog) -> StepResult:
        """Serve the agent's calls and reports until it asks the model again, exits or runs out of time."""
        clock = self._inner.clock
        while not clock.out_of_time:
            with clock.charging():
                try:
                    request = await asyncio.wait_for(self._receive(), clock.seconds_left)
                except TimeoutError:
                    break
                if isinstance(request, Call):  # never cancelled: a tool has its own limit, and may be writing
                    await self._call(log, request)
                elif isinstance(request, StepReport):
                    log.add_report(request)
                    await self._send(Response("{}"))
            if request is None:
                return self._after_exit(log, await self._process.wait())
            if isinstance(request, ChatRequest):
                log.add_messages(_new_messages(request.messages, self._chat.messages))
                self._chat = request
                return log.result()
        log.interrupt(Message(role="user", status="timeout", content="Stopped: out of time."))
        return log.result("max_seconds")

    async def _call(self, log: StepLog, call: Call) -> None:
        if len(log.calls) - len(log.waiting) >= self._max_calls:  # a loop in code must not fill the record
            result = Message(role="tool", status="error", content=f"Error: one reply may make {self._max_calls} calls")
        else:
            log.finish(result := await self._inner.session.call(log.begin(call)))
        answer = {"status": result.status, "content": result.content, "value": result_to_value(result.content)}
        await self._send(Response(json.dumps(answer)))

    def _after_exit(self, log: StepLog, result: Result) -> StepResult:
        """Decide whose doing the exit was. Its status says little: pi can exit with 0 after a request has failed."""
        if log.running_code or (log.waiting and result.status > 128):  # what the model ran has killed it
            error = self._describe_exit(result, "while it ran what the model wrote")
            log.interrupt(Message(role="user", status="error", content=error))
            return log.result("answer", error)
        if log.answer is None and (result.status or log.calls or log.output):
            return log.result("outage", self._describe_exit(result, "with no answer"))
        return log.result("answer")

    def _describe_exit(self, result: Result, when: str) -> str:
        lines = [line for line in result.stderr.splitlines() if line[:1].strip()]  # a stack's frames are indented
        last_lines = "\n".join(lines[-3:])[-1000:]
        return f"{self._name} ended {when} (exit status {result.status}){': ' if last_lines else ''}{last_lines}"

    async def _receive(self) -> AgentRequest | None:
        while line := await self._process.readline():
            if not line.endswith(b"\n"):
                if not self._process.running:
                    break
                raise Outage(f"{self._name} sent a request of more than 16 MB")
            try:
                frame = json.loads(line)
                return read_request(frame["path"], frame["body"])
            except SHAPE_ERRORS as error:
                await self._send(error_response(error))
        return None

    async def _send(self, response: Response) -> None:
        await self._process.write(json.dumps(asdict(response)) + "\n")


def _new_messages(messages: Sequence[Message], before: Sequence[Message]) -> list[Message]:
    """Return what a request tells the model that the one before did not."""
    added = messages[len(before) :] if extends(messages, before) else [m for m in messages if m not in before]
    return [message for message in added if message.role != "assistant"]
