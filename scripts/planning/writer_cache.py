"""Asks `generate`'s writer, and caches its replies beside the suite files that it helps to write."""

from collections.abc import Sequence
from pathlib import Path

from agentbench.files import digest
from agentbench.generation.writer.messages import Question
from agentbench.generation.writer.writer import INSTRUCTIONS
from agentbench.models.model import Model, Policies
from agentbench.records import Message
from agentbench.scoring.llm_cache import LlmCache, quote_as_data

FILE = "writer-replies.json"


class WriterCache(LlmCache[str]):
    def __init__(self, folder: Path, writer: Model) -> None:
        super().__init__(folder / FILE, "writer", writer, INSTRUCTIONS)
        self._is_down = False

    async def ask(self, questions: Sequence[Question]) -> list[str | None]:
        """Return each reply, or None where there is none. A writer that answered nothing is not asked again."""
        uncached = {key: question for question in questions if (key := digest(question)) not in self.answers}
        if uncached and not self._is_down:
            warning = "The writer gave no reply to %d of %d questions; the other tasks do not need it: %s"
            unanswered = await self.fill(list(uncached.values()), _ask, warning)
            self._is_down = len(unanswered) == len(uncached)
        return [self.answers.get(digest(question)) for question in questions]


async def _ask(policies: Policies, question: Question) -> str:
    history = [
        Message(role="system", content=question.instructions),
        Message(role="user", content=quote_as_data(question.data)),
    ]
    reply = await policies(0).reply(history, ())
    return reply.raw or reply.message.content  # a plan's JSON may have been taken for a tool call
