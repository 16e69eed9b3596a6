"""The agent that acts by writing Python, in which the suite's tools are functions."""

import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

from pydantic import PositiveInt

from agentbench.agents.agent import Agent, World
from agentbench.environments.code.blocks import Code, fenced, find_code
from agentbench.environments.code.functions import BUILT_IN, call_source, functions_of
from agentbench.environments.code.interpreter import Ending, Interpreter
from agentbench.episode import Environment, Policy, run_episode
from agentbench.formats import syntax, thinking
from agentbench.formats.signatures import literal
from agentbench.records import Call, Message, Reply, Step, Stop, Task, Tool, Trajectory

_INSTRUCTIONS = """\
Functions:
{functions}
final_answer(answer): End the task with this answer.
To act, reply only with Python in a block:
```python
result = name(arg=value)
print(result)
```
You then see what it printed, and variables are kept. When done, call final_answer in a block."""
_NOT_CODE = "it is not Python in a ```python block"
_UNDEFINED = re.compile(r"NameError: name '(\w+)' is not defined\Z")


class CodeAgent(Agent):
    name = "code"
    needs_sandbox = True
    trainable = True

    max_output: PositiveInt = 20_000  # characters shown of what one reply printed: the start and the end
    max_calls: PositiveInt = 100  # for one reply

    async def play(
        self,
        task: Task,
        repeat: int,
        new_policy: Callable[[], Policy],
        world: AbstractAsyncContextManager[World],
        max_steps: int,
    ) -> Trajectory:
        turns: list[_Turn] = []

        @asynccontextmanager
        async def environment() -> AsyncIterator[Environment]:
            async with world as opened:
                yield _CodeEnvironment(self, opened, turns)

        played = await run_episode(task, repeat, _WithoutTools(new_policy()), environment(), max_steps)
        acted = iter(turns)  # a reply that was cut off was never run
        steps = tuple(step if step.reply.truncated else next(acted).record(step) for step in played.steps)
        return played.model_copy(update={"steps": steps, "in_code": True})

    def prompt(
        self, opening: tuple[Message, ...], tools: tuple[Tool, ...]
    ) -> tuple[tuple[Message, ...], tuple[Tool, ...]]:
        listing = "\n".join(function.signature for function in functions_of(tools).values())
        system = [message.content for message in opening[:1] if message.role == "system"]
        text = "\n".join([*system, _INSTRUCTIONS.format(functions=listing)])
        return (Message(role="system", content=text), *opening[len(system) :]), ()

    def expected_path(self, task: Task) -> Policy:
        return _AsCode(super().expected_path(task))


@dataclass(frozen=True)
class _AsCode:
    """Says in code what another policy says in calls and text."""

    policy: Policy

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        said = (await self.policy.reply(history, tools)).message
        lines = [f"print({call_source(call.name, syntax.arguments_of(call))})" for call in said.calls]
        source = "\n".join(lines) or f"final_answer({literal(said.content)})"
        return Reply(message=Message(role="assistant", content=fenced(source)))


@dataclass(frozen=True)
class _WithoutTools:
    policy: Policy

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        reply = await self.policy.reply(history, ())
        if reply.message.calls:
            text = thinking.split_leading(reply.raw)[1] if reply.raw else reply.message.content
            if find_code(text, BUILT_IN | functions_of(tools).keys()):  # what looked like a call was part of the code
                message = Message(role="assistant", content=text.strip(), thinking=reply.message.thinking)
                return reply.model_copy(update={"message": message})
        return reply


@dataclass
class _Turn:
    """What a reply's code did. The episode loop sees only what it printed, since that is all that the model reads."""

    code: Code | None
    calls: list[Call] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    answer: str | None = None

    def record(self, step: Step) -> Step:
        if self.code is None:
            return step
        made = {"calls": tuple(self.calls), "repairs": (*step.reply.message.repairs, *self.code.repairs)}
        news = tuple(message for message in step.observations if message.clears)
        return Step(
            reply=step.reply.model_copy(update={"message": step.reply.message.model_copy(update=made)}),
            observations=(*self.results, *news),
            seconds=step.seconds,
            code=self.code.source,
            output=next((message for message in step.observations if not message.clears), None),
            answer=self.answer,
        )


class _CodeEnvironment:
    def __init__(self, agent: CodeAgent, world: World, turns: list[_Turn]) -> None:
        assert world.box is not None
        self._world, self._turns, self._numbers = world.environment, turns, count(1)
        self._declared = self._world.task.kind == "single_turn"
        self.tools, self.follow = self._world.tools, self._world.follow
        self.state, self.outcome = self._world.state, self._world.outcome
        self.opening = agent.prompt(self._world.opening, self.tools)[0]
        self._python = Interpreter(world.box, self.tools, self._call, agent.max_output, agent.max_calls)

    async def step(self, message: Message) -> tuple[tuple[Message, ...], Stop | None]:
        turn = _Turn(find_code(message.content, BUILT_IN | self._python.functions.keys()))
        self._turns.append(turn)
        if turn.code is None:
            calls = tuple(call.model_copy(update={"error": _NOT_CODE}) for call in message.calls)
            return await self._world.step(message.model_copy(update={"calls": calls}))
        began, left = time.perf_counter(), self._world.seconds_left
        seconds = min(self._python.box.timeout, left)
        ending = await self._python.run(turn.code.source, seconds, left)
        self._world.seconds_left -= time.perf_counter() - began
        turn.answer = ending.answer
        if (meant := self._meant_call(turn.code.source, ending)) and (result := await self._call(meant)):
            ending = ending if meant.error else ending.model_copy(update={"error": f"{ending.error}\n{result.content}"})
        output = Message(role="user", content=_observation(ending, seconds), status=ending.status)
        if ending.answer is not None or self._declared:
            news, stop = await self.follow("answer")
            return (output, *news) if ending.printed or ending.status != "ok" else news, stop
        news, stop = await self.follow("max_seconds" if self._world.seconds_left <= 0 else None)
        return (output, *news), stop

    async def _call(self, call: Call) -> Message | None:
        call = call.model_copy(update={"id": f"code{next(self._numbers):05}"})
        self._turns[-1].calls.append(call)
        if self._declared:
            return None
        self._turns[-1].results.append(result := await self._world.session.call(call))
        return result

    def _meant_call(self, source: str, ending: Ending) -> Call | None:
        """A call that Python stopped before it was made: its code does not parse, or its function does not exist."""
        called = set(re.findall(r"(?<![\w.])(\w+) *\(", source))
        if ending.status == "parse_error":
            only_answers = "final_answer" in called and called.isdisjoint(self._python.functions)
            return None if only_answers else syntax.broken("", source, ending.error.rpartition("\n")[2])
        undefined = _UNDEFINED.search(ending.error)
        if undefined and undefined[1] in called - {tool.name for tool in self.tools}:
            return Call(name=undefined[1])
        return None


def _observation(ending: Ending, seconds: float) -> str:
    parts = [f"Output:\n{ending.printed.rstrip()}" if ending.printed.strip() else "", ending.error]
    if ending.status == "timeout":
        parts.append(f"Stopped: the code ran for more than {seconds:.3g} seconds.")
    if ending.lost:
        parts.append("Python was started again, so its variables are gone.")
    return "\n".join(filter(None, parts)) or "The code ran, and printed nothing."
