"""Runs the Python in each reply, and passes the tool calls that it makes to the task's environment."""

import re
from itertools import count

from agentbench.environments.code.blocks import Code, find_code
from agentbench.environments.code.functions import BUILT_IN, functions_of
from agentbench.environments.code.interpreter import Execution, Interpreter
from agentbench.environments.environment import StepResult, Transition
from agentbench.environments.tools import ToolEnvironment
from agentbench.errors import Outage
from agentbench.formats import syntax
from agentbench.records import Call, Message, Reply, Stop
from agentbench.sandboxes.box import Box

_NOT_CODE = "it is not Python in a ```python block"
_UNDEFINED = re.compile(r"NameError: name '(\w+)' is not defined\Z")


class CodeEnvironment:
    """The model reads only what its code printed. The trajectory also records each call, and its result."""

    in_code = True

    def __init__(
        self, inner: ToolEnvironment, opening: tuple[Message, ...], box: Box, max_output: int, max_calls: int
    ) -> None:
        self.tools, self.opening = inner.tools, opening
        self.state, self.outcome = inner.state, inner.outcome
        self._inner = inner
        self._single_turn = inner.task.kind == "single_turn"
        self._python = Interpreter(box, inner.all_tools or inner.tools, self._call, max_output, max_calls)
        self._call_numbers = count(1)
        self._calls: list[Call] = []  # of the current step
        self._results: list[Message] = []

    async def step(self, reply: Reply) -> StepResult:
        code = find_code(reply.message.content, BUILT_IN | self._python.functions.keys())
        if code is None:
            return await self._step_without_code(reply)
        self._calls, self._results = [], []
        output = answer = error = None
        try:
            execution, output = await self._execute(code)
            answer = execution.answer
            if answer is not None or self._single_turn:
                output = output if execution.printed or execution.status != "ok" else None
                messages, stop = await self.transition("answer")
            else:
                messages, stop = await self.transition("max_seconds" if self._inner.clock.out_of_time else None)
        except Outage as outage:  # the calls that were made before it are recorded
            messages, stop, error = (), "outage", str(outage)
        return StepResult(
            calls=tuple(self._calls),
            observations=(*self._results, *messages),
            stop=stop,
            error=error,
            code=code.source,
            output=output,
            answer=answer,
            repairs=code.repairs,
        )

    async def transition(self, stop: Stop | None) -> Transition:
        return await self._inner.transition(stop)

    async def begin_turn(self, message: Message) -> Message:
        """List in the user's message the functions that this turn adds, since the system prompt has gone out."""
        message = await self._inner.begin_turn(message)
        before, self.tools = self.tools, self._inner.tools
        added = [function.signature for function in functions_of(self.tools).values() if function.tool not in before]
        listing = "\n".join(["\n\nNew functions:", *added]) if added else ""
        return message.model_copy(update={"content": message.content + listing})

    async def _step_without_code(self, reply: Reply) -> StepResult:
        """Take plain text as the answer, and refuse any native tool call."""
        refused = tuple(call.model_copy(update={"error": _NOT_CODE}) for call in reply.message.calls)
        result = await self._inner.step(Reply(message=reply.message.model_copy(update={"calls": refused})))
        return StepResult(reply.message.calls, result.observations, result.stop)

    async def _execute(self, code: Code) -> tuple[Execution, Message]:
        """Run the code. Return how it ended, and the message that tells the model so."""
        clock = self._inner.clock
        seconds = min(self._python.box.timeout, clock.seconds_left)
        with clock.charging():
            execution = await self._python.run(code.source, seconds, clock)
        if attempted := self._attempted_call(code.source, execution):
            result = await self._call(attempted)
            if result and not attempted.error:
                execution = execution.model_copy(update={"error": f"{execution.error}\n{result.content}"})
        return execution, Message(role="user", content=_describe(execution, seconds), status=execution.status)

    async def _call(self, call: Call) -> Message | None:
        call = call.model_copy(update={"id": f"code{next(self._call_numbers):05}"})
        self._calls.append(call)
        if self._single_turn:
            return None
        self._results.append(await self._inner.session.call(call))
        return self._results[-1]

    def _attempted_call(self, source: str, execution: Execution) -> Call | None:
        """Return a call that Python stopped before it was made: its code does not parse, or it names no function."""
        called = set(re.findall(r"(?<![\w.])(\w+) *\(", source))
        if execution.status == "parse_error":
            only_answers = "final_answer" in called and called.isdisjoint(self._python.functions)
            return None if only_answers else syntax.broken("", source, execution.error.rpartition("\n")[2])
        undefined = _UNDEFINED.search(execution.error)
        if undefined and undefined[1] in called - {tool.name for tool in self.tools}:
            return Call(name=undefined[1])
        return None


def _describe(execution: Execution, seconds: float) -> str:
    parts = [f"Output:\n{execution.printed.rstrip()}" if execution.printed.strip() else "", execution.error]
    if execution.status == "timeout":
        parts.append(f"Stopped: the code ran for more than {seconds:.3g} seconds.")
    if execution.lost:
        parts.append("Python was started again, so its variables are gone.")
    return "\n".join(filter(None, parts)) or "The code ran, and printed nothing."
