"""Asks an LLM judge or adversary, and caches its answers in the run folder, so that scoring again needs no model."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Generic, TypeVar, cast

from agentbench.errors import BadInput, ContextFull, Outage
from agentbench.files import digest, write_json
from agentbench.models.model import Model, Policies
from agentbench.versioned import read_versioned

FORMAT = 1
_MAX_OUTAGES = 3  # in a row. Each has been retried already, so the server is down
_SAVE_BACKOFF = 20  # answers are saved as they come, but saving takes at most 1/20 of the time
_SPECIAL_TOKEN = re.compile(r"<|\[(?=/?[A-Z_]{3,}\])")  # how <|im_end|> and [/INST] begin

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
        name = cache_key(model, instructions) if model else next(reversed(self._by_model), "")
        self.answers = self._by_model.pop(name, {})
        self._by_model[name] = self.answers  # moved to the end, since the last in the file is the last used
        self.errors: dict[str, Outage | ContextFull | None] = {}  # by digest. None where the reply could not be read
        self.down: Outage | BadInput | None = None  # set where the last `fill` could not use the model at all

    async def fill(
        self, questions: Sequence[Question], ask: Callable[[Policies, Question], Awaitable[Answer | None]], warning: str
    ) -> list[Question]:
        """Ask the questions, within `session`, and return those left unanswered. `warning` logs their count and why."""
        assert self._model is not None
        pending, outages, failed = iter(questions), 0, 0
        reason = "its reply could not be read, twice"  # the one way to be left unanswered without an error
        self.down = None

        async def work(policies: Policies) -> None:
            nonlocal reason, outages, failed
            while not self.down and (question := next(pending, None)):
                try:
                    if (answer := await ask(policies, question)) is None:
                        self.errors[digest(question)] = None
                    else:
                        self.answers[digest(question)] = answer
                        if time.monotonic() > self._next_save:
                            self._save()
                    outages = 0
                except (Outage, ContextFull) as error:
                    reason, self.errors[digest(question)] = str(error), error
                    if isinstance(error, Outage):
                        outages, failed = outages + 1, failed + 1
                        self.down = error if outages >= _MAX_OUTAGES or failed == len(questions) else self.down

        try:
            if questions:
                policies = await self._open(self._model)
                async with asyncio.TaskGroup() as group:
                    for _ in range(self._model.concurrency):
                        group.create_task(work(policies))
        except* (Outage, BadInput) as errors:  # the run's episodes are done, and their other scores still stand
            self.down = cast(Outage | BadInput, errors.exceptions[0])
            reason = str(self.down)
        finally:
            self._save()
        if unanswered := [question for question in questions if digest(question) not in self.answers]:
            logging.getLogger("agentbench").warning(warning, len(unanswered), len(questions), reason)
        return unanswered

    async def _open(self, model: Model) -> Policies:
        if self._policies is None:
            self._policies = await self.session.enter_async_context(model.open())
            self.session.callback(setattr, self, "_policies", None)
        return self._policies

    def _save(self) -> None:
        began = time.monotonic()
        write_json(self._path, {"format": FORMAT, self._file_key: self._by_model})
        self._next_save = began + _SAVE_BACKOFF * (time.monotonic() - began)


def quote_as_data(data: object) -> str:
    """Dump data as JSON for a prompt, escaped so that it cannot spell a chat template's special tokens."""
    return _SPECIAL_TOKEN.sub(lambda start: f"\\u{ord(start[0]):04x}", json.dumps(data, ensure_ascii=False))


def cache_key(model: Model, instructions: Sequence[str] = ()) -> str:
    """Name a model by everything that could change its answers."""
    settings = model.model_dump(mode="json", exclude={"price", "retries", "timeout", "api_key_env"})
    return f"{model.name} {digest([type(model).__name__, settings, *instructions])}"
