"""Keeps held-out tasks out of training: each request belongs to one split, whatever its wording."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from agentbench.generation.drafts import Draft
from agentbench.generation.survey import Survey
from agentbench.generation.variations.mentions import fold, whole
from agentbench.records import ExpectedCall, Split, Task
from agentbench.suites.splits import split_of

LEAKS = "it would share a request or a record with a task of another split"


class Claims:
    """Which split each request belongs to. A request is known by its writes, or by the call that gives its answer."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._requests: dict[str, set[Split]] = defaultdict(set)
        self._trained: set[str] = set()  # every call on a training task's path
        self._held_out_text = "\n".join(task.request for task in survey.suite.tasks if split_of(task) != "train")
        self._train_text = "\n".join(task.request for task in survey.suite.tasks if split_of(task) == "train")
        # What a task with only a `state`, a `check` or a rubric asks for is known by the things that it names.
        self._unreferenced_text = "\n".join(
            f"{task.request} {[check.arguments for check in task.state]}"
            for task in survey.suite.tasks
            if split_of(task) != "train" and task.expected is None and task.reference is None and not _calls(task)
        )
        for task in survey.suite.tasks:
            self.claim(task, split_of(task))

    def claim(self, task: Task | Draft, split: Split, things: Iterable[str] = ()) -> None:
        for key in [*self._request_keys(task), *things]:
            self._requests[key].add(split)
        if split == "train":
            self._trained.update(self._call_keys(_calls(task), task.expected))

    def allows(self, task: Task | Draft, split: Split, things: Iterable[str] = ()) -> bool:
        """Tell whether a task can join a split without repeating, or showing the answer of, a task of another."""
        keys = [*self._request_keys(task), *things]
        if split == "train":
            subjects = (value for call in self._deciding_calls(task) for _, value in self._subject(call))
            if any(subject and _names(self._unreferenced_text, subject) for subject in subjects):
                return False
            keys += [*self._call_keys(_calls(task), task.expected), f"answer {fold(task.expected)}"]
        elif self._trained.intersection(keys):
            return False
        return all(self._requests.get(key, set()) <= {split} for key in keys)

    def is_held_out_elsewhere(self, thing: str, split: Split) -> bool:
        """Tell whether one of the user's tasks names a thing, and the two would be on both sides of training."""
        return _names(self._held_out_text if split == "train" else self._train_text, thing)

    def is_taken(self, task: Task) -> bool:
        """Tell whether a task could clash with a claimed one, in some split that it may be given."""
        keys = self._request_keys(task)
        return any(key in self._requests or key in self._trained for key in keys) or not self.allows(task, "train")

    def _deciding_calls(self, task: Task | Draft) -> list[ExpectedCall]:
        calls = [call for call in _calls(task) if call.tool in self._survey.signatures]
        return [call for call in calls if not self._survey.caller.is_read(call)] or calls[-1:]

    def _request_keys(self, task: Task | Draft) -> list[str]:
        has_only_an_answer = isinstance(task, Task) and task.reference is None and task.expected is not None
        answers = [f"answer {fold(task.expected)}"] if has_only_an_answer else []
        text = task.request if isinstance(task, Task) else task.prompt
        return [f"prompt {fold(text)}", *answers, *self._call_keys(self._deciding_calls(task), task.expected)]

    def _call_keys(self, calls: Sequence[ExpectedCall], expected: str | None) -> list[str]:
        """Name a call by its subject, and a read with no argument by what is asked of it."""
        known = (call for call in calls if call.tool in self._survey.signatures)
        return [f"{call.tool} {self._subject(call) or fold(expected)}" for call in known]

    def _subject(self, call: ExpectedCall) -> list[tuple[str, str]]:
        """Return the arguments that name the record that a write changes, or else all of them."""
        ids = {p.name for p in self._survey.signatures[call.tool].parameters if p.kind} & call.arguments.keys()
        named = sorted(ids if ids and not self._survey.caller.is_read(call) else call.arguments)
        return [(name, fold(call.arguments[name])) for name in named]


def _names(text: str, thing: str) -> bool:
    return thing.casefold() in text.casefold() and bool(whole(thing).search(text))


def _calls(task: Task | Draft) -> list[ExpectedCall]:
    if isinstance(task, Draft):
        return list(task.calls)
    return [call for part in (task, *task.turns) for call in (*(part.calls or ()), *(part.writes or ()))]
