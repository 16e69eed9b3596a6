"""A single-turn file of the Berkeley Function Calling Leaderboard, read as a suite."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from agentbench import limits
from agentbench.errors import BadInput
from agentbench.inputs.json_text import check_depth
from agentbench.inputs.text import read_text
from agentbench.records import ExpectedCall, Task, Tool
from agentbench.suites.suite import Suite

OMITTED = ""  # among an argument's accepted values: it may be left out
_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_OTHER_CHECKERS = ("java", "multi_turn", "memory", "web_search", "format_sensitivity", "live_relevance", "exec_")
_SUPPORTED = "simple_python, multiple, parallel, parallel_multiple or irrelevance"


class _Turn(BaseModel, defer_build=True):
    role: Literal["system", "user", "assistant"]
    content: str


class _Function(BaseModel, defer_build=True):
    name: str
    description: str = ""
    parameters: dict[str, Any]


class _Question(BaseModel, defer_build=True):
    id: str
    question: list[list[_Turn]] = Field(min_length=1)
    function: list[_Function]


class _Answer(BaseModel, defer_build=True):
    id: str
    ground_truth: list[dict[str, dict[str, list[Any]]]]


Row = TypeVar("Row", _Question, _Answer)


def is_bfcl(path: Path) -> bool:
    """Detect a BFCL file by its name, or a renamed copy by the keys on its first line."""
    if path.suffix.lower() not in (".json", ".jsonl") or not path.is_file():
        return False
    if path.name.lower().startswith("bfcl_v"):
        return True
    with path.open("rb") as file:
        first = file.read(limits.MB).lstrip(b"\xef\xbb\xbf \r\n").partition(b"\n")[0]
    is_our_format = b'"tasks"' in first or (b'"prompt"' in first.lower() and b'"question"' not in first)
    return not is_our_format and (b'"ground_truth"' in first or (b'"question"' in first and b'"function"' in first))


def load_bfcl(path: Path) -> Suite:
    if path.parent.name == "possible_answer":
        raise BadInput(f"{path}: these are BFCL's answers; give the questions, {path.parent.parent / path.name}")
    if any(category in path.stem.lower() for category in _OTHER_CHECKERS) and path.name.lower().startswith("bfcl_v"):
        raise BadInput(f"{path}: this BFCL category needs a checker that agentbench lacks; choose {_SUPPORTED}")
    questions = list(_read_rows(path, _Question))
    answer_file = path.parent / "possible_answer" / path.name
    answers = {answer.id: answer for _, answer in _read_rows(answer_file, _Answer)} if answer_file.is_file() else None
    tasks = []
    for place, question in questions:
        calls: tuple[ExpectedCall, ...] = ()
        if "irrelevance" not in question.id:
            if answers is None:
                raise BadInput(f"{answer_file}: no such file; copy BFCL's possible_answer folder beside {path.name}")
            if question.id not in answers:
                raise BadInput(f'{place}: "{question.id}" has no answer in {answer_file}; take both from one release')
            calls = tuple(_to_call(*entry) for call in answers[question.id].ground_truth for entry in call.items())
        if task := _task(place, question, calls):
            tasks.append(task)
    if not tasks:
        raise BadInput(f"{path}: it holds no question of one turn; choose BFCL's {_SUPPORTED}")
    if left_out := len(questions) - len(tasks):
        logging.getLogger("agentbench").warning("%s: left out %d questions of several turns", path, left_out)
    return Suite(name=str(path), folder=path.resolve().parent, tasks=tuple(tasks))


def _read_rows(path: Path, kind: type[Row]) -> Iterator[tuple[str, Row]]:
    lines = read_text(path, "a BFCL file").split("\n")
    first_lines: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        place = f"{path}:{number}"
        try:
            row = kind.model_validate(check_depth(json.loads(line)))
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the line"
            raise BadInput(f"{place}: {where}: {first['msg']}; restore the line from BFCL's file") from None
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise BadInput(f"{place}: this is not JSON ({reason}); a BFCL file has one whole record a line") from None
        if first_lines.setdefault(row.id, number) != number:
            raise BadInput(f'{place}: the id "{row.id}" is also on line {first_lines[row.id]}; remove one of them')
        yield place, row


def _task(place: str, question: _Question, calls: tuple[ExpectedCall, ...]) -> Task | None:
    turns = question.question[0]
    if len(question.question) > 1 or [turn.role for turn in turns] not in (["user"], ["system", "user"]):
        return None
    tools = tuple(
        Tool(name=_legal(tool.name), description=tool.description, parameters=_json_schema(tool.parameters))
        for tool in question.function
    )
    if unknown := {call.tool for call in calls} - {tool.name for tool in tools}:
        raise BadInput(f'{place}: its answer calls "{min(unknown)}", which it lacks; take both files from one release')
    system = turns[0].content if len(turns) == 2 else None
    return Task(id=question.id, prompt=turns[-1].content, system=system, tools=tools, calls=calls)


def _legal(name: str) -> str:
    return name.replace(".", "_")


def _json_schema(node: Any) -> Any:
    """Translate BFCL's Python type names to JSON Schema's."""
    if not isinstance(node, dict):
        return node
    schema = dict(node)
    if isinstance(node.get("type"), str):
        schema["type"] = _TYPES.get(node["type"], node["type"])
    if isinstance(node.get("properties"), dict):
        schema["properties"] = {name: _json_schema(inner) for name, inner in node["properties"].items()}
    if "items" in node:
        schema["items"] = _json_schema(node["items"])
    return schema


def _to_call(name: str, accepted: dict[str, list[Any]]) -> ExpectedCall:
    return ExpectedCall(tool=_legal(name), arguments=_first_accepted(accepted), accepted=accepted)


def _first_accepted(accepted: Any) -> Any:
    """Pick one right value, to train on. In BFCL's answers, a nested object also lists each field's options."""
    if isinstance(accepted, list):
        return [_first_accepted(item) for item in accepted]
    if not isinstance(accepted, dict) or not all(isinstance(values, list) for values in accepted.values()):
        return accepted
    present = {name: [value for value in values if value != OMITTED] for name, values in accepted.items()}
    return {name: _first_accepted(values[0]) for name, values in present.items() if values}
