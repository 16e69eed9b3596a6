"""A file of the Berkeley Function Calling Leaderboard, read as a suite. Multi-turn files go to bfcl_multi_turn.py."""

import logging
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from agentbench import limits
from agentbench.errors import BadInput, suggest
from agentbench.records import ExpectedCall, Task
from agentbench.suites.bfcl_multi_turn import load_multi_turn
from agentbench.suites.suite import Suite
from agentbench.tools.bfcl.layout import installed_package
from agentbench.tools.bfcl.rows import Function, legal_name, read_rows

PREFIX = "bfcl:"  # before a category, it names that file of the installed package
OMITTED = ""  # among an argument's accepted values: it may be left out
_OTHER_CHECKERS = ("java", "memory", "web_search", "format_sensitivity", "live_relevance", "exec_")
_SUPPORTED = "simple_python, multiple, parallel, parallel_multiple, irrelevance or a multi_turn category"


class _Turn(BaseModel, defer_build=True):
    role: Literal["system", "user", "assistant"]
    content: str


class _Question(BaseModel, defer_build=True):
    id: str
    question: list[list[_Turn]] = Field(min_length=1)
    function: list[Function]


class _Answer(BaseModel, defer_build=True):
    id: str
    ground_truth: list[dict[str, dict[str, list[Any]]]]


def is_bfcl(path: Path) -> bool:
    """Detect a BFCL file by its name, or a renamed copy by the keys on its first line."""
    if path.suffix.lower() not in (".json", ".jsonl") or not path.is_file():
        return False
    if path.name.lower().startswith("bfcl_v"):
        return True
    first = _first_line(path)
    is_our_format = b'"tasks"' in first or (b'"prompt"' in first.lower() and b'"question"' not in first)
    is_question = b'"question"' in first and (b'"function"' in first or b'"involved_classes"' in first)
    return not is_our_format and (is_question or b'"ground_truth"' in first)


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(limits.MB).lstrip(b"\xef\xbb\xbf \r\n").partition(b"\n")[0]


def load_installed(name: str) -> Suite:
    """Load a category of the installed `bfcl-eval`, named as in bfcl:multi_turn_base."""
    data = installed_package(f"suite={name}") / "data"
    files = {PREFIX + file.stem.split("_", 2)[2]: file for file in sorted(data.glob("BFCL_v*_*.json"))}
    if name not in files:
        raise BadInput(f"suite={name}: {data} has no such category; {suggest(name, files)}")
    return load_bfcl(files[name]).model_copy(update={"name": name})


def load_bfcl(path: Path) -> Suite:
    if path.parent.name == "possible_answer":
        raise BadInput(f"{path}: these are BFCL's answers; give the questions, {path.parent.parent / path.name}")
    if any(category in path.stem.lower() for category in _OTHER_CHECKERS) and path.name.lower().startswith("bfcl_v"):
        raise BadInput(f"{path}: this BFCL category needs a checker that agentbench lacks; choose {_SUPPORTED}")
    if b'"involved_classes"' in _first_line(path) or path.match("BFCL_v*_multi_turn_*"):
        return load_multi_turn(path)
    questions = list(read_rows(path, _Question))
    answer_file = path.parent / "possible_answer" / path.name
    answers = {answer.id: answer for _, answer in read_rows(answer_file, _Answer)} if answer_file.is_file() else None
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


def _task(place: str, question: _Question, calls: tuple[ExpectedCall, ...]) -> Task | None:
    turns = question.question[0]
    if len(question.question) > 1 or [turn.role for turn in turns] not in (["user"], ["system", "user"]):
        return None
    tools = tuple(function.to_tool() for function in question.function)
    if unknown := {call.tool for call in calls} - {tool.name for tool in tools}:
        raise BadInput(f'{place}: its answer calls "{min(unknown)}", which it lacks; take both files from one release')
    system = turns[0].content if len(turns) == 2 else None
    return Task(id=question.id, prompt=turns[-1].content, system=system, tools=tools, calls=calls)


def _to_call(name: str, accepted: dict[str, list[Any]]) -> ExpectedCall:
    return ExpectedCall(tool=legal_name(name), arguments=_first_accepted(accepted), accepted=accepted)


def _first_accepted(accepted: Any) -> Any:
    """Pick one right value, to train on. In BFCL's answers, a nested object also lists each field's options."""
    if isinstance(accepted, list):
        return [_first_accepted(item) for item in accepted]
    if not isinstance(accepted, dict) or not all(isinstance(values, list) for values in accepted.values()):
        return accepted
    present = {name: [value for value in values if value != OMITTED] for name, values in accepted.items()}
    return {name: _first_accepted(values[0]) for name, values in present.items() if values}
