"""Grades a reply by the answer that it commits to."""

from collections.abc import Sequence
from typing import NamedTuple

from agentbench.records import Task
from agentbench.scoring.matching import matches


class Grade(NamedTuple):
    passed: bool
    reason: str  # in words, with the expected answer beside the given one


def grade_answer(reply: str, task: Task, results: Sequence[str] = ()) -> Grade:
    """`results` are the episode's successful tool results, which show what else the reply could have named."""
    assert task.expected is not None
    passed = any(matches(reply, expected, task.match) for expected in (task.expected, *task.accept))
    return Grade(passed, f'Expected "{task.expected}"; the reply gives "{reply[:200]}".')
