"""Decides what the writer may be shown. Secrets, private facts and what only private tools return are held back."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from agentbench.generation.results import ToolResult
from agentbench.generation.survey import Survey
from agentbench.generation.variations.catalog import is_distinctive
from agentbench.generation.variations.mentions import fold
from agentbench.inputs.json_text import leaves
from agentbench.records import Task
from agentbench.secrets import REDACTED, find_secrets, redact

SAMPLE_ROWS = 3  # of one result, in one question
_SAMPLE_CHARACTERS = 200  # of one value
_PRIVATE_FIELD = re.compile(
    r"(?:passw(?:or)?d|secret|token|(?:api|access|private)_?key|credential)s?(?:_?hash)?$", re.I
)


class Disclosure:
    def __init__(self, survey: Survey, private_values: Iterable[str]) -> None:
        """`private_values` are those of the suite's `private` facts."""
        self._survey = survey
        self.private_tools = {name for name, signature in survey.signatures.items() if signature.tool.private}
        self._declared = {fold(value) for value in private_values if value.strip()}
        results = list(survey.caller.results.values())
        private = {fold(value) for r in results if r.tool in self.private_tools for value in _values(r)}
        public = {fold(value) for r in results if r.tool not in self.private_tools for value in _values(r)}
        self._hidden = private - public

    def allows(self, data: Any) -> bool:
        """Tell whether JSON data holds nothing that must stay here."""
        texts = [fold(value) for _, value in leaves(data)]
        joined = "\n".join(texts)
        has_secret = REDACTED in joined or any(find_secrets(data)) or redact(raw := json.dumps(data)) != raw
        return not (has_secret or self._hidden.intersection(texts) or any(value in joined for value in self._declared))

    def allows_task(self, task: Task) -> bool:
        calls = task.calls or ()
        if self.private_tools.intersection(call.tool for call in calls):
            return False
        prompt = fold(task.prompt)
        return self.allows([task.prompt, *(c.arguments for c in calls)]) and not any(v in prompt for v in self._hidden)

    def sample(self, result: ToolResult, turn: int) -> dict[str, Any] | None:
        """Return a call with a few rows, others at each turn, less the fields that are private, secret or unstable."""
        if result.tool in self.private_tools or not self.allows(result.arguments):
            return None
        shown: dict[str, Any] = {}
        for table in (table for table in result.tables if table.shape != "nested"):
            kept = [
                {
                    ".".join(key) or "value": value[:_SAMPLE_CHARACTERS] if isinstance(value, str) else value
                    for key, value in row.items()
                    if table.field(key) not in self._survey.unstable and not _PRIVATE_FIELD.search(".".join(key))
                    if self.allows({".".join(key): value})
                }
                for row in table.rows[turn * SAMPLE_ROWS % len(table.rows) :][:SAMPLE_ROWS]
            ]
            shown |= kept[0] if table.shape == "record" else {".".join(table.path) or "rows": kept}
        return {"arguments": result.arguments, "result": shown} if shown else None


def _values(result: ToolResult) -> Iterator[Any]:
    """Yield a result's distinctive values, but not those that only repeat its arguments."""
    passed = {fold(value) for _, value in leaves(result.arguments)}
    return (value for _, _, value in result.cells if is_distinctive(value) and fold(value) not in passed)
