"""Keeps a suite's answers and secrets from the teacher that writes a Skill, and out of what it writes."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import regex

from agentbench.inputs.json_text import leaves
from agentbench.limits import PATTERN_SECONDS
from agentbench.records import StateCheck, Task, Tool, Trajectory
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scoring.matching.json_values import read_json
from agentbench.scoring.matching.values import matches
from agentbench.secrets import scrubber
from agentbench.suites.suite import Suite

MASK = "<value>"
_NUMBERING = r"^[ \t#*>-]*(?:step )?\d+[.):](?!\d)"
_FEWEST_TO_RESPELL = 3  # characters: a shorter answer, such as 1, is spelt out in ordinary prose


class Screen:
    """An answer that every student is shown anyway, such as a status in a tool's description, is let through."""

    def __init__(self, suite: Suite, tools: Sequence[Tool], successes: Iterable[Trajectory]) -> None:
        privacy, entries = Privacy.of(suite), [*suite.private, *(each for task in suite.tasks for each in task.private)]
        private = [fact.value for entry in entries for fact in privacy.facts(entry)]
        self._scrub = scrubber([*private, *(os.environ.get(name, "") for name in suite.sandbox.env)])
        keys = [text for task in suite.tasks for text in _keys(task)]
        answers = {text.strip() for text in (*keys, *(text for each in successes for text in _matched(each)))}
        shown = " ".join([suite.system or "", *(tool.model_dump_json(include={"name", "description", "parameters"})
                                               for tool in tools)])  # fmt: skip
        self._answers = [
            text
            for text in sorted(answers, key=lambda text: (-len(text), text))
            if re.search(r"\w", text) and not (_is_word(text) and re.search(_pattern(text), shown, re.IGNORECASE))
        ]
        hidden = [*(_spaced(text) for text in private if text), *map(_pattern, self._answers)]
        self._hidden = re.compile(f"(?P<kept>{_NUMBERING}|{MASK})|{'|'.join(hidden) or '(?!)'}", re.I | re.MULTILINE)

    def mask(self, text: str) -> str:
        return self._hidden.sub(lambda found: found["kept"] or MASK, self._scrub(text).replace("[secret]", MASK))

    def clean(self, text: str) -> str:
        """Also drops each line that would be graded as an answer in another spelling, such as 1,200 for 1200."""
        text = self.mask(text)
        left = [key for key in self._answers if len(key) >= _FEWEST_TO_RESPELL and matches(text, key)]
        return "\n".join(line for line in text.split("\n") if not any(matches(line, key) for key in left))


def _keys(task: Task) -> Iterator[str]:
    checks: list[Task | StateCheck] = [task, *task.state]
    yield task.answer or ""
    for check in checks:
        expected = check.expected or ""
        if check.match == "regex":  # only one that spells its answer out
            bare = re.sub(r"\\b|^\^|\$$", "", expected)
            expected = "" if re.search(r"\\\w|(?<!\\)[\[({*+?|]", bare) else bare.replace("\\", "")
        yield expected
        if check.match == "json":
            with suppress(ValueError):
                yield from (str(leaf) for _, leaf in leaves(read_json(expected)) if not isinstance(leaf, bool))


def _matched(success: Trajectory) -> Iterator[str]:
    """What a pattern found in the teacher's own answer."""
    if success.task.match == "regex" and success.task.expected and success.answer:
        with suppress(TimeoutError):
            if found := regex.search(success.task.expected, success.answer, regex.IGNORECASE, timeout=PATTERN_SECONDS):
                yield found[0]


def _is_word(text: str) -> bool:
    return not any(character.isdigit() for character in text)


def _spaced(text: str) -> str:
    return r"\s+".join(map(re.escape, text.split()))


def _pattern(answer: str) -> str:
    """Not inside a longer word or number. One character must stand free, unlike that in `argv[1]` or `-n 1`."""
    if len(answer) == 1 and answer.isascii():
        return rf"(?<![^\s*`\"'=:])(?<!-\w ){re.escape(answer)}(?![\w\])]|[.,]\d)"
    return rf"(?<![A-Za-z0-9])(?<!\d\.){_spaced(answer)}(?![A-Za-z0-9]|\.\d)"
