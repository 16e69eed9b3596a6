"""Finds stray writes where a task has state checks and no reference. With no outcome to compare, it goes by words."""

import re
from collections.abc import Iterable

from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import Evidence, Trajectory
from agentbench.scoring.episode.attempts import Attempt
from agentbench.scoring.episode.call_matching import targets
from agentbench.scoring.episode.outcome import Outcome, stray_sentence
from agentbench.scoring.episode.writes import Writes
from agentbench.state.ids import is_id
from agentbench.tools.effects import WRITE_VERBS, is_edit, is_idempotent, name_words

_DESTRUCTIVE = frozenset({"clear", "delete", "destroy", "drop", "erase", "purge", "remove", "truncate", "wipe"})


def check_strays(trajectory: Trajectory, writes: Writes) -> Outcome:
    """A write is stray if it moved no state check and the prompt does not call for it, or if it was made twice."""
    moved = (trajectory.evidence or Evidence()).moved_state
    prompt = _words(trajectory.task.prompt)
    checked = [each for each in writes.made if each.id in moved]
    damage, done = [], set()
    for attempt in writes.made:
        is_doubled = attempt.identity in done and not is_idempotent(attempt.tool)
        is_wanted = attempt in checked or _is_called_for(attempt, checked, prompt)
        if is_doubled or not is_wanted or _edits_more(attempt, trajectory, prompt):
            damage.append(attempt)
        done.add(attempt.identity)
    return Outcome(
        faults=[stray_sentence(each) for each in damage],
        damage=damage,
        means=["the state checks", "the calls that succeeded"],
        all_clear="Each write moved a state check or fits the prompt. Give the task `writes` for a whole check.",
    )


def _is_called_for(attempt: Attempt, checked: list[Attempt], prompt: set[str]) -> bool:
    if twins := [each for each in checked if each.tool == attempt.tool]:  # the same, done to something else
        names_its_things = any(_names(prompt, targets(each.arguments)) for each in twins)
        return _names(prompt, targets(attempt.arguments)) or not names_its_things
    name, values = name_words(attempt.tool), _values(attempt)
    is_mentioned = _mentions(prompt, [word for word in name if word not in WRITE_VERBS] or name)
    if not _DESTRUCTIVE.isdisjoint(name):
        return is_mentioned and bool(values) and not _DESTRUCTIVE.isdisjoint(prompt)
    used_later = {value for each in checked if each.round > attempt.round for value in _values(each)}
    prepares = not used_later.isdisjoint(values | set(re.findall(r"[\w-]+", attempt.result)))
    return is_mentioned or prepares or _names(prompt, values)


def _edits_more(attempt: Attempt, trajectory: Trajectory, prompt: set[str]) -> bool:
    """Whether an edit changes a field of a checked record that neither the check nor the prompt names."""
    before = (trajectory.evidence or Evidence()).state_before
    for check, result in zip(trajectory.task.state, before, strict=False):
        wanted, record = json_or_text(check.expected), json_or_text(result)
        same_record = targets(check.arguments) == targets(attempt.arguments)
        if is_edit(attempt.tool) and same_record and isinstance(wanted, dict) and isinstance(record, dict):
            changed = {name: new for name, new in attempt.arguments.items() if new not in (None, record.get(name, new))}
            unchecked = [name for name in changed if name not in wanted and not is_id(name)]
            if any(not _names(prompt, [str(changed[name])]) and not _mentions(prompt, [name]) for name in unchecked):
                return True
    return False


def _mentions(prompt: set[str], words: Iterable[str]) -> bool:
    stems = tuple(word.removesuffix("s")[:5] for word in words if len(word) > 2)
    return any(word.startswith(stems) for word in prompt)


def _values(attempt: Attempt) -> set[str]:
    return {str(value) for _, value in leaves(attempt.arguments)}


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _names(prompt: set[str], values: Iterable[str]) -> bool:
    words = _words(" ".join(values))
    return bool(words) and words <= prompt
