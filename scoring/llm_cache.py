"""Questions put to a model while scoring. The run folder keeps its answers, so that scoring again needs no model."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Generic, TypeVar

from agentbench.errors import BadInput, ContextFull, Outage
from agentbench.files import digest, write_json
from agentbench.models.model import Model, Policies
from agentbench.versioned import read_versioned

FORMAT = 1
_MOST_OUTAGES = 3  # in a row. Each has been retried already, so the server is down
_SPACING = 20  # answers are saved as they come, unless that would take more than one part in so many of the time

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class LlmCache(Generic[Answer]):
    """One model's, by the digest of each question. With no model, those of the last one used."""

    def __init__(self, path: Path, role: str, model: Model | None, instructions: Sequence[str]) -> None:
        self._path, self._model = path, model
        self._key = "judges" if role == "judge" else "models"
        self._all = self._read(role)
        self._stack = AsyncExitStack()
        self._policies: Policies | None = None
        self._next_save = 0.0
        self.in_use = bool(model or self._all)
        name = _identity(model, instructions) if model else next(reversed(self._all), "")
        self._all[name] = self.known = self._all.pop(name, {})  # the last in the file is the last used

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Within this the model is loaded once, when it is first needed."""
        async with self._stack:
            yield

    async def gather(
        self, wanted: Sequence[Question], ask: Callable[[Policies, Question], Awaitable[Answer | None]]
    ) -> tuple[int, str | None]:
        """Within `opened`. Gives the number of questions that are left with no answer, and any last error."""
        model, pending = self._model, iter(wanted)
        if model is None:
            return len(wanted), None
        reason, outages = None, 0

        async def work(policies: Policies) -> None:
            nonlocal reason, outages
            while outages < _MOST_OUTAGES and (question := next(pending, None)):
                try:
                    if (answer := await ask(policies, question)) is not None:
                        self.known[digest(question)] = answer
                        if time.monotonic() > self._next_save:
                            self._save()
                    outages = 0
                except (Outage, ContextFull) as error:
                    reason, outages = str(error), outages + isinstance(error, Outage)

        try:
            if wanted:
                policies = self._policies = self._policies or await self._stack.enter_async_context(model.open())
                async with asyncio.TaskGroup() as group:
                    for _ in range(model.concurrency):
                        group.create_task(work(policies))
        except* (Outage, BadInput) as errors:  # the run's episodes are done, and their other scores still stand
            reason = str(errors.exceptions[0])
        finally:
            self._save()
        return sum(digest(question) not in self.known for question in wanted), reason

    def _save(self) -> None:
        began = time.monotonic()
        write_json(self._path, {"format": FORMAT, self._key: self._all})
        self._next_save = began + _SPACING * (time.monotonic() - began)

    def _read(self, role: str) -> dict[str, dict[str, Answer]]:
        if not self._path.exists():
            return {}
        with read_versioned(self._path, FORMAT, f"delete it, and score again with the {role}") as stored:
            return {name: dict(answers) for name, answers in stored[self._key].items()}


def quoted(data: object) -> str:
    """As JSON. With < escaped, it cannot spell a chat template's own tokens."""
    return json.dumps(data, ensure_ascii=False).replace("<", "\\u003c")


def _identity(model: Model, instructions: Sequence[str]) -> str:
    """Changes with whatever could change an answer."""
    settings = model.model_dump(mode="json", exclude={"price", "retries", "timeout", "api_key_env"})
    return f"{model.name} {digest([type(model).__name__, settings, *instructions])}"
