"""Asks an LLM judge or adversary, and caches its answers in the run folder, so that scoring again needs no model."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Generic, TypeVar

from agentbench.errors import BadInput, ContextFull, Outage
from agentbench.files import digest, write_json
from agentbench.models.model import Model, Policies
from agentbench.versioned import read_versioned

FORMAT = 1
_MAX_OUTAGES = 3  # in a row. Each has been retried already, so the server is down
_SAVE_BACKOFF = 20  # answers are saved as they come, but saving takes at most 1/20 of the time

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class LlmCache(Generic[Answer]):
    """One model's answers, by the digest of each question. With no model, the answers of the last one used."""

    def __init__(self, path: Path, role: str, model: Model | None, instructions: Sequence[str]) -> None:
        self._path, self._model = path, model
        self._file_key = "judges" if role == "judge" else "models"
        self._by_model: dict[str, dict[str, Answer]] = {}
        if path.exists():
            with read_versioned(path, FORMAT, f"delete it, and score again with the {role}") as stored:
                self._by_model = {name: dict(answers) for name, answers in stored[self._file_key].items()}
        self.session = AsyncExitStack()  # `async with` this keeps the model loaded from its first use
        self._policies: Policies | None = None
        self._next_save = 0.0
        self.in_use = bool(model or self._by_model)
        name = _cache_key(model, instructions) if model else next(reversed(self._by_model), "")
        self.answers = self._by_model.pop(name, {})
        self._by_model[name] = self.answers  # moved to the end, since the last in the file is the last used

    async def fill(
        self, questions: Sequence[Question], ask: Callable[[Policies, Question], Awaitable[Answer | None]], warning: str
    ) -> list[Question]:
        """Ask the questions, within `session`, and return those left unanswered. `warning` logs their count and why."""
        assert self._model is not None
        pending, outages = iter(questions), 0
        reason = "its reply was neither yes nor no"  # the one way to be left unanswered without an error

        async def work(policies: Policies) -> None:
            nonlocal reason, outages
            while outages < _MAX_OUTAGES and (question := next(pending, None)):
                try:
                    if (answer := await ask(policies, question)) is not None:
                        self.answers[digest(question)] = answer
                        if time.monotonic() > self._next_save:
                            self._save()
                    outages = 0
                except (Outage, ContextFull) as error:
                    reason, outages = str(error), outages + isinstance(error, Outage)

        try:
            if questions:
                self._policies = self._policies or await self.session.enter_async_context(self._model.open())
                async with asyncio.TaskGroup() as group:
                    for _ in range(self._model.concurrency):
                        group.create_task(work(self._policies))
        except* (Outage, BadInput) as errors:  # the run's episodes are done, and their other scores still stand
            reason = str(errors.exceptions[0])
        finally:
            self._save()
        if unanswered := [question for question in questions if digest(question) not in self.answers]:
            logging.getLogger("agentbench").warning(warning, len(unanswered), len(questions), reason)
        return unanswered

    def _save(self) -> None:
        began = time.monotonic()
        write_json(self._path, {"format": FORMAT, self._file_key: self._by_model})
        self._next_save = began + _SAVE_BACKOFF * (time.monotonic() - began)


def quote_as_data(data: object) -> str:
    """Dump data as JSON for a prompt. With < escaped, it cannot spell a chat template's special tokens."""
    return json.dumps(data, ensure_ascii=False).replace("<", "\\u003c")


def _cache_key(model: Model, instructions: Sequence[str]) -> str:
    """Name a model by everything that could change its answers."""
    settings = model.model_dump(mode="json", exclude={"price", "retries", "timeout", "api_key_env"})
    return f"{model.name} {digest([type(model).__name__, settings, *instructions])}"
