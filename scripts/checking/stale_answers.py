"""Finds expected answers that the reference's results no longer hold."""

import json
from collections.abc import Iterator, Sequence

from agentbench.inputs.json_text import json_or_text
from agentbench.records import Match, Task
from agentbench.scoring.matching.values import matches


def is_stale(task: Task, results: Sequence[str]) -> bool:
    # A pattern or a judge's rubric describes a reply, as for a refusal, and need not be in any result.
    describes_a_reply = task.match == "judge" or (task.match == "regex" and task.answer)
    return task.expected is not None and bool(results) and not describes_a_reply and not holds_answer(task, results)


def holds_answer(task: Task, results: Sequence[str]) -> bool:
    """An answer is taken from a result, so it need not be the whole of one."""
    if task.expected is None or task.match == "judge":
        return False
    if task.match == "set" and isinstance(members := json_or_text(task.expected), list):
        return all(any(matches(result, str(member)) for result in results) for member in members)
    kinds: list[Match] = [task.match] if task.match in ("regex", "json") else [task.match, "substring"]
    keys = (task.expected, *task.accept)
    return any(
        matches(text, key, kind) or _is_near(text, key, task.tolerance)
        for text in (*results, *_values(results))
        for key in keys
        for kind in kinds
    )


def _is_near(text: str, key: str, tolerance: float | None) -> bool:
    try:
        return tolerance is not None and abs(float(text) - float(key)) <= tolerance
    except ValueError:
        return False


def _values(results: Sequence[str]) -> Iterator[str]:
    """Each value inside the results that are JSON, and each list's length."""
    waiting = [json_or_text(result) for result in results]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            yield str(len(value))
        if isinstance(value, dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)
        yield value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
