"""A candidate task, before it is verified."""

from dataclasses import dataclass

from agentbench.generation.results import ToolResult
from agentbench.records import ExpectedCall, Match, Split, Task

Entity = tuple[str, str]  # a kind and an identifier: ("order", "1042")


@dataclass(frozen=True, eq=False)
class Draft:
    group: str
    prompt: str
    meaning: str  # the same for every wording of one request
    calls: tuple[ExpectedCall, ...]
    results: tuple[ToolResult, ...]  # the results of the leading calls, when the draft was made
    entities: tuple[Entity, ...]  # the one that the prompt starts from comes first
    expected: str | None = None
    match: Match = "substring"
    cost: float = 0  # a penalty: the higher, the less likely a person is to ask this
    by_user: bool = False  # in the user's own wording
    proposed: bool = False  # by a model
    accept: tuple[str, ...] = ()
    tolerance: float | None = None
    answer: str | None = None  # a right reply, where `expected` is not one
    derived: bool = False  # the answer is worked out from the results, and need not stand in one
    no_change: bool = False  # the right outcome is to leave everything as it is
    split: Split | None = None  # forces the split, for a task that is made from a held-out one
    keeps: Task | None = None  # a user's task whose other keys, such as `setup`, the new task copies
    kind: str = ""  # the kind of request, which a split may hold out; by default, the tools that it calls
    question: str | None = None  # makes a conversation: the agent asks this, and the prompt's last line answers it
