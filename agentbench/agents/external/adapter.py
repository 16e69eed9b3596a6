"""Turns an agent's own loop inside out, so that `run_episode` can drive it.

To the one loop this is both players. As the policy it answers the agent's waiting chat request. As the environment it
hands that reply over, and serves the agent until its next chat request or its end.
"""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from agentbench.agents.external.endpoint import Chat, Report, Request, Response, completion, read_request, refusal
from agentbench.agents.external.history import Conversation, extends
from agentbench.agents.external.step_log import StepLog
from agentbench.environments.tools import ToolEnvironment
from agentbench.episode import Policy
from agentbench.errors import Outage
from agentbench.models.server.messages import write_message
from agentbench.records import Call, Message, Reply, Stop, Tool, Trajectory
from agentbench.sandboxes.box import Process, Result
from agentbench.tools.results import value_of
from agentbench.traces.messages import read_message
from agentbench.traces.source import MISSHAPEN


class HostedEpisode:
    tools: tuple[Tool, ...] = ()
    opening: tuple[Message, ...] = ()

    def __init__(self, name: str, new_policy: Callable[[], Policy], max_calls: int) -> None:
        self._name, self._conversation, self._max_calls = name, Conversation(new_policy), max_calls
        self._logs: list[StepLog] = []
        self._error: str | None = None
        self._in_code = False

    async def start(self, process: Process, environment: ToolEnvironment, tools: Sequence[Tool], wait: float) -> None:
        """Waits for the first chat request. Nothing before it is the model's doing."""
        self._process, self._environment, self._seconds_left = process, environment, environment.seconds_left
        try:
            async with asyncio.timeout(wait):
                while (request := await self._receive()) and not isinstance(request, Chat):
                    await self._send(refusal(ValueError("the model has not been asked yet")))
        except TimeoutError:
            late = f"{self._name} did not ask the model within {wait:g} seconds"
            raise Outage(f"{late}; lower concurrency, or raise agent.start_seconds") from None
        if not isinstance(request, Chat):
            raise Outage(self._ending(await process.wait(), "before it asked the model"))
        self._chat, self.opening, self._in_code = request, request.messages, not request.tools
        self.tools = tuple(({tool.name: tool for tool in (*request.tools, *tools)}).values())

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        self._reply = await self._conversation.reply(self._chat)
        return self._reply

    async def step(self, message: Message) -> tuple[tuple[Message, ...], Stop | None]:
        """Gives no observations: `complete` adds them, with the calls that were not in the reply."""
        # A later request's schemas may be the model's work, and applying a schema can fetch a URL.
        known = {tool.name: tool for tool in self.tools}
        offered = [known.get(tool.name) or Tool(name=tool.name) for tool in self._chat.tools]
        self._logs.append(log := StepLog(len(self._logs) + 1, message.calls, offered))
        written = write_message(message, None)
        echo = read_message(written)[0]
        self._conversation.gave(message, echo.message if isinstance(echo, Reply) else echo)
        await self._send(completion(written, self._reply, self._chat.stream))
        while self._seconds_left > 0:
            began = time.perf_counter()
            try:
                request = await asyncio.wait_for(self._receive(), self._seconds_left)
            except TimeoutError:
                break
            if isinstance(request, Call):  # never cancelled: a tool has its own limit, and may be writing
                await self._call(log, request)
            elif isinstance(request, Report):
                log.report(request)
                await self._send(Response("{}"))
            self._seconds_left -= time.perf_counter() - began
            if request is None:
                return (), self._ended(log, await self._process.wait())
            if isinstance(request, Chat):
                log.hear(_news(request.messages, self._chat.messages))
                self._chat = request
                return (), None
        log.interrupt(Message(role="user", status="timeout", content="Stopped: out of time."))
        return (), "max_seconds"

    async def follow(self, stop: Stop) -> tuple[tuple[Message, ...], Stop | None]:
        return (), stop

    async def outcome(self) -> dict[str, Any]:
        return {}

    async def state(self) -> tuple[str, ...]:
        await self._process.kill()  # so that nothing changes under the checks
        return await self._environment.state()

    def complete(self, trajectory: Trajectory) -> Trajectory:
        logged = [log.complete(step) for log, step in zip(self._logs, trajectory.steps, strict=False)]
        steps = (*logged, *trajectory.steps[len(logged) :])  # a reply that was cut off never reached the agent
        return trajectory.model_copy(
            update={"steps": steps, "in_code": self._in_code, "error": trajectory.error or self._error}
        )

    async def _call(self, log: StepLog, call: Call) -> None:
        if len(log.calls) - len(log.waiting) >= self._max_calls:  # a loop in code must not fill the record
            result = Message(role="tool", status="error", content=f"Error: one reply may make {self._max_calls} calls")
        else:
            log.finish(result := await self._environment.session.call(log.begin(call)))
        answer = {"status": result.status, "content": result.content, "value": value_of(result.content)}
        await self._send(Response(json.dumps(answer)))

    def _ended(self, log: StepLog, result: Result) -> Stop:
        """The exit status alone says little: pi can exit with 0 after a request has failed."""
        if log.running_code or (log.waiting and result.status > 128):  # what the model ran has killed it
            self._error = self._ending(result, "while it ran what the model wrote")
            log.interrupt(Message(role="user", status="error", content=self._error))
        elif log.answer is None and (result.status or log.calls or log.output):
            raise Outage(self._ending(result, "with no answer"))
        return "answer"

    def _ending(self, result: Result, when: str) -> str:
        lines = [line for line in result.stderr.splitlines() if line[:1].strip()]  # a stack's frames are indented
        said = "\n".join(lines[-3:])[-1000:]
        return f"{self._name} ended {when} (exit status {result.status}){': ' if said else ''}{said}"

    async def _receive(self) -> Request | None:
        while line := await self._process.readline():
            if not line.endswith(b"\n"):
                if not self._process.running:
                    break
                raise Outage(f"{self._name} sent a request of more than 16 MB")
            try:
                frame = json.loads(line)
                return read_request(frame["path"], frame["body"])
            except MISSHAPEN as error:
                await self._send(refusal(error))
        return None

    async def _send(self, response: Response) -> None:
        await self._process.write(json.dumps(asdict(response)) + "\n")


def _news(messages: Sequence[Message], before: Sequence[Message]) -> list[Message]:
    """What a request tells the model that the one before did not."""
    added = messages[len(before) :] if extends(messages, before) else [m for m in messages if m not in before]
    return [message for message in added if message.role != "assistant"]
