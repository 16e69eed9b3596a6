"""A candidate task, before it is verified."""

from dataclasses import dataclass

from agentbench.generation.results import ToolResult
from agentbench.records import ExpectedCall, Match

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
    by_user: bool = False
