"""A multi-turn file of the Berkeley Function Calling Leaderboard, read as a suite of scripted conversations."""

import ast
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from agentbench.errors import BadInput, suggest
from agentbench.records import ExpectedCall, Task, Turn
from agentbench.suites.suite import Suite
from agentbench.tools.bfcl.layout import CODE, installed_package
from agentbench.tools.bfcl.rows import read_rows
from agentbench.tools.bfcl.source import HIDDEN, LOAD, BfclSource, ToolClass, read_classes

_CHECK = "agentbench.suites.bfcl_check:bfcl"
# These two are BFCL's: what its user says when held-back tools arrive, and the replies after which it ends a turn.
_NEW_TOOLS = "I have updated some more functions you can choose from. What about now?"
STEPS_A_TURN = 21
_MAX_OUTPUT = 1_000_000  # characters. BFCL cuts no result, and long ones are the point of `long_context`
_ONE_RELEASE = "take all of BFCL's files from one release"


class _Message(BaseModel, defer_build=True):
    role: Literal["user"]
    content: str = Field(pattern=r"\S")


class _Question(BaseModel, defer_build=True):
    id: str
    question: list[list[_Message]] = Field(min_length=1)
    involved_classes: list[str] = Field(min_length=1)
    initial_config: dict[str, Any] = {}
    missed_function: dict[int, list[str]] = {}  # a turn's index → the tools that are held back until then


class _Answer(BaseModel, defer_build=True):
    id: str
    ground_truth: list[list[str]]  # each turn's calls, as Python text


def load_multi_turn(path: Path) -> Suite:
    """Read the questions at `path`. The tools come from the package that holds the file, or else the installed one."""
    folder = path.resolve().parent
    questions = list(read_rows(path, _Question))
    if not questions:
        raise BadInput(f"{path}: it holds no question; restore it from BFCL")
    package = next((up for up in folder.parents if (up / CODE).is_dir()), None) or installed_package(str(path))
    classes = read_classes(package)
    answer_file = path.parent / "possible_answer" / path.name
    if not answer_file.is_file():
        raise BadInput(f"{answer_file}: no such file; copy BFCL's possible_answer folder beside {path.name}")
    answers = {answer.id: (place, answer) for place, answer in read_rows(answer_file, _Answer)}
    tasks = []
    for place, question in questions:
        if question.id not in answers:
            raise BadInput(f'{place}: "{question.id}" has no answer in {answer_file}; {_ONE_RELEASE}')
        if unknown := next((name for name in question.involved_classes if name not in classes), None):
            raise BadInput(f'{place}: {package} has no class "{unknown}"; {suggest(unknown, classes)}')
        involved = {name: classes[name] for name in question.involved_classes}
        tasks.append(_task(place, question, involved, _references(*answers[question.id], involved)))
    source = BfclSource(bfcl=os.path.relpath(package, folder), exclude=HIDDEN, max_output=_MAX_OUTPUT)
    places = {question.id: place for place, question in questions}
    return Suite(name=str(path), folder=folder, places=places, tools=(source,), tasks=tuple(tasks))


def _task(
    place: str, question: _Question, classes: Mapping[str, ToolClass], references: list[tuple[ExpectedCall, ...]]
) -> Task:
    if len(references) != len(question.question):
        raise BadInput(f"{place}: it has {len(question.question)} turns, its answer {len(references)}; {_ONE_RELEASE}")
    turns = []
    for index, (messages, calls) in enumerate(zip(question.question, references, strict=True)):
        new_tools = tuple(question.missed_function.get(index, ()))
        if not messages and not new_tools:
            raise BadInput(f"{place}: turn {index + 1} has no message; restore the line from BFCL's file")
        is_checked = calls or index == len(references) - 1  # an episode that is cut off before its last turn fails
        turn = Turn(
            prompt="\n\n".join(message.content for message in messages) or _NEW_TOOLS,
            offer=new_tools,
            max_steps=STEPS_A_TURN,
            demonstration=calls,
            check=_CHECK if is_checked else None,
        )
        turns.append(turn)
    category, _, number = question.id.rpartition("_")
    scenario = {
        "states": {name: question.initial_config.get(name, {}) for name in classes},
        "long_context": "long_context" in category or "composite" in category,
    }
    return Task(
        id=question.id,
        prompt=turns[0].prompt,
        turns=tuple(turns),
        split_key=f"bfcl {number}",  # the variants of one number share a starting state and most of a solution
        offer=tuple(tool.name for each in classes.values() for tool in each.tools),
        setup=(ExpectedCall(tool=LOAD, arguments=scenario),),
    )


def _references(place: str, answer: _Answer, classes: Mapping[str, ToolClass]) -> list[tuple[ExpectedCall, ...]]:
    parameters = {tool.name: each.parameters[tool.name] for each in classes.values() for tool in each.tools}
    try:
        return [tuple(parse_call(text, parameters) for text in turn) for turn in answer.ground_truth]
    except ValueError as error:
        raise BadInput(f"{place}: {error}; {_ONE_RELEASE}") from None


def parse_call(text: str, parameters: Mapping[str, list[str]]) -> ExpectedCall:
    """Read text such as `sort('a.txt')` without running it. `parameters` gives each tool's, in order."""
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Call(func=ast.Name(id=tool), args=values, keywords=keywords) if tool in parameters:
                names = [*parameters[tool][: len(values)], *(keyword.arg for keyword in keywords if keyword.arg)]
                literals = map(ast.literal_eval, (*values, *(keyword.value for keyword in keywords)))
                arguments = dict(zip(names, literals, strict=True))
                return ExpectedCall(tool=tool, arguments=json.loads(json.dumps(arguments, allow_nan=False)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise ValueError(f"{text[:80]!r} is not a call of one of the task's tools with plain values")
