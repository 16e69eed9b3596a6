"""Verifies a draft: replaying its calls must give the same results, and doing nothing must fail it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from agentbench.generation.drafts import Draft
from agentbench.generation.effects import changes_something, differing_fields, is_current_time
from agentbench.generation.survey import Survey
from agentbench.records import Match, Task
from agentbench.state.reference import NOT_FRESH

_NO_CHANGE = (
    "nothing shows that it changes anything; give the source a snapshot, or if it only reads, list it under read_only"
)

# What a model says when it has done nothing.
_IDLE_REPLY = (
    "Done. OK, yes, the request is complete and was a success. "
    "Sorry, no: I don't know, and I cannot find it. There is none, or it is unknown (N/A, null, error). "
    "True, false, 0, 1."
)


class Grader(NamedTuple):
    """The scorer's rules, passed in because this package may not import `scoring`."""

    matches: Callable[[str, str, Match], bool]  # whether a text holds an answer
    passes: Callable[[str, Task, Sequence[str]], bool]  # whether a reply commits to it, given the tools' results


async def verify_draft(survey: Survey, draft: Draft, grader: Grader, started: float) -> Task | str:
    """Return the draft as a task, or the reason why it was rejected."""
    caller, expected, matches = survey.caller, draft.expected, grader.matches
    writes = any(not caller.is_read(call) for call in draft.calls)
    if writes and caller.is_leaky:
        return NOT_FRESH
    if expected is not None:
        if matches(draft.prompt, expected, draft.match) or expected.casefold() in draft.prompt.casefold():
            return "the prompt holds the answer"
        if any(matches(reply, expected, draft.match) for reply in (_IDLE_REPLY, survey.suite.system or "")):
            return "a reply that says nothing would pass"
        if is_current_time(expected, started):
            return "the answer depends on the clock"
    results = await caller.replay(draft.calls)
    if refusal := next((result for result in results if result.refused), None):
        return f"{refusal.tool} said: {refusal.text[:120]}"
    tolerated = set() if draft.by_user and expected and expected not in results[-1].text else survey.unstable
    if any(differing_fields(old, new) - tolerated for old, new in zip(draft.results, results, strict=False)):
        return "its results differ from one run to the next"
    if (
        expected is not None
        and not (draft.by_user or draft.derived)
        and not matches(results[-1].text, expected, draft.match)
    ):
        return "its answer does not stand in the result as plain text"
    task = (draft.keeps or Task(id="", prompt="")).model_copy(
        update={
            "group": draft.group,
            "prompt": draft.prompt,
            "expected": expected,
            "match": draft.match,
            "accept": draft.accept,
            "tolerance": draft.tolerance,
            "calls": draft.calls,
            "writes": () if draft.no_change else None,
            "answer": draft.answer or (None if expected else "Done."),
        }
    )
    if expected is not None and draft.match not in ("regex", "judge"):
        replies = [expected] if draft.match in ("exact", "json", "set") else [expected, f"It is {expected}."]
        if not all(grader.passes(reply, task, [result.text for result in results]) for reply in replies):
            return "a reply that gives its answer would not pass"
    if writes and not await changes_something(survey, results):
        return NOT_FRESH if caller.is_leaky else _NO_CHANGE
    return task
