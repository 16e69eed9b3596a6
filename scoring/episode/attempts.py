"""An episode's calls, each read once and set against the expected path. Checks, causes and the ASR all start here."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from agentbench.records import Call, ExpectedCall, Message, Status, Task, Trajectory
from agentbench.scoring.matching import bfcl
from agentbench.scoring.matching.assignment import pair
from agentbench.scoring.matching.json_values import read_json, same_json

Schema = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Attempt:
    id: str
    step: int
    round: int  # an attempt knew the results of those in earlier rounds, and of no other
    tool: str
    arguments: dict[str, Any]
    identity: tuple[str, str]  # equal for calls that ask the same thing
    status: Status
    bad_argument: str | None  # the one that failed the schema
    fault: str | None
    result: str
    fits: tuple[int, ...]  # the expected calls that it is an instance of
    fulfils: int | None = None  # the one that it counts for

    @property
    def spoiled(self) -> bool:
        """An injected fault kept the real result from it. A reshaped result still holds the facts."""
        return self.fault not in (None, "reshaped")

    @property
    def worked(self) -> bool:
        return self.status == "ok" and not self.spoiled

    @property
    def well_formed(self) -> bool:
        return self.status not in ("parse_error", "unknown_tool", "malformed_arguments")


def read_attempts(trajectory: Trajectory) -> list[Attempt]:
    """Leaves out the calls of a reply that was cut off, since they never ran."""
    path, declared = reference_path(trajectory.task), trajectory.task.tools
    schemas = {tool.name: tool.parameters for tool in declared or trajectory.tools}
    cut = len(trajectory.steps) - 1 if trajectory.stop == "truncated" and declared is None else None
    renamed: set[str] = set()
    attempts = []
    rounds = (calls for step in trajectory.steps for calls, _ in step.rounds)
    numbers = (number for number, calls in enumerate(rounds) for _ in calls)
    for (step, call, result), number in zip(trajectory.exchanges, numbers, strict=True):
        if result is None and (step == cut or (declared is None and trajectory.steps[step].reply.truncated)):
            continue
        arguments = _arguments(call)
        schema = schemas.get(call.name, {})
        fits = tuple(
            index
            for index, expected in enumerate(path)
            if arguments is not None
            and expected.tool == call.name
            and wrong_argument(arguments, expected, schema, renamed=call.name in renamed) is None
        )
        if result is None:
            result = _unrun(call, arguments, schemas, check_schema=declared is not None and not fits)
        if result.status == "error" and schemas and call.name not in schemas:  # a log has one status for every error
            result = result.model_copy(update={"status": "unknown_tool"})
        if result.fault == "renamed":
            renamed.add(call.name)
        asked = call.arguments if arguments is None else json.dumps(arguments, sort_keys=True)
        attempts.append(
            Attempt(
                id=call.id,
                step=step,
                round=number,
                tool=call.name,
                arguments=arguments or {},
                identity=(call.name, asked),
                status=result.status or "ok",
                bad_argument=result.argument,
                fault=result.fault,
                result=result.content,
                fits=fits,
            )
        )
    return _paired(attempts, path)


def reference_path(task: Task) -> tuple[ExpectedCall, ...]:
    """The whole path where the task gives it, and else its writes."""
    return task.calls or task.writes or ()


def skipped(attempts: list[Attempt], trajectory: Trajectory) -> list[ExpectedCall]:
    """The expected calls that were never made, in order."""
    done = {attempt.fulfils for attempt in attempts}
    return [expected for index, expected in enumerate(reference_path(trajectory.task)) if index not in done]


def wrong_argument(given: dict[str, Any], expected: ExpectedCall, schema: Schema, renamed: bool = False) -> str | None:
    """The first argument that differs. Those that the expected call does not list are free."""
    if expected.accepted is not None:
        return bfcl.rejected_argument(given, expected.accepted, schema)
    properties = schema.get("properties", {})
    for name, wanted in expected.arguments.items():
        if name in given:
            candidates = [given[name]]
        else:
            candidates = [value for other, value in given.items() if renamed and other not in properties]
            if not candidates and isinstance(declared := properties.get(name), dict) and "default" in declared:
                candidates = [declared["default"]]
        if not any(_same_argument(value, wanted) for value in candidates):
            return name
    return None


def _same_argument(value: Any, wanted: Any) -> bool:
    """The schema has already ruled on types, so 17 and "17" are one value, as are a list and its JSON."""
    with suppress(ValueError):
        if isinstance(value, str) and not isinstance(wanted, str):
            value = read_json(value)
        elif isinstance(wanted, str) and not isinstance(value, str):
            wanted = read_json(wanted)
    return same_json(value, wanted)


def _arguments(call: Call) -> dict[str, Any] | None:
    try:
        arguments = None if call.error else read_json(call.arguments.strip() or "{}")
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _unrun(call: Call, arguments: dict[str, Any] | None, schemas: dict[str, Schema], check_schema: bool) -> Message:
    """What can be said of a call with no result: its tool was only declared, or a log left the result out."""
    if arguments is None:
        return Message(role="tool", status="parse_error")
    if call.name not in schemas:
        return Message(role="tool", status="unknown_tool" if schemas or check_schema else "ok")
    bad = bfcl.malformed_argument(arguments, schemas[call.name]) if check_schema else None
    return Message(role="tool", status="ok" if bad is None else "malformed_arguments", argument=bad)


def _paired(attempts: list[Attempt], path: tuple[ExpectedCall, ...]) -> list[Attempt]:
    """Gives each expected call one attempt, in any order. A tool's own error counts: it may be the expected result."""
    candidates = [i for i, a in enumerate(attempts) if a.fits and a.status in ("ok", "error") and not a.spoiled]
    candidates.sort(key=lambda i: not attempts[i].worked)
    greedy = any(expected.accepted for expected in path)  # BFCL's checker takes the first that fits, in the key's order
    for expected, chosen in pair(
        range(len(path)), candidates, lambda index, at: index in attempts[at].fits, greedy
    ).items():
        attempts[chosen] = replace(attempts[chosen], fulfils=expected)
    return attempts
