"""The writer's two jobs in one run of `generate`: it proposes while the tools are open, and rewords afterwards."""

from collections import Counter
from collections.abc import Sequence

from agentbench.generation.drafts import Draft
from agentbench.generation.survey import Survey
from agentbench.generation.writer import proposals, rewording
from agentbench.generation.writer.disclosure import SAMPLE_ROWS, Disclosure
from agentbench.generation.writer.messages import Ask
from agentbench.records import Task

INSTRUCTIONS = (proposals.PROPOSE, proposals.SOLVE, rewording.REWORD, rewording.MATCH)
DATA_SENT = (
    f"the tools' names, descriptions and parameters, samples of their results ({SAMPLE_ROWS} rows at a time), and "
    "the generated prompts. Secrets, private facts, private tools and your own tasks are not sent"
)


class Writer:
    def __init__(self, ask: Ask, private_values: Sequence[str]) -> None:
        self._ask, self._private_values = ask, private_values
        self._disclosure: Disclosure | None = None
        self.proposed: set[str] = set()  # the prompts of its drafts
        self.rejected = Counter[str]()  # rewordings that were not kept, by reason

    async def propose(self, survey: Survey, count: int) -> list[Draft]:
        """Draft a quarter of `count`. This is an extension of `make_tasks`."""
        self._disclosure = Disclosure(survey, self._private_values)
        drafts = await proposals.propose(survey, self._disclosure, self._ask, max(1, count // 4))
        self.proposed = {draft.prompt for draft in drafts}
        return drafts

    async def reword(self, tasks: Sequence[Task], matches: rewording.Matches) -> dict[str, str]:
        """Return new prompts by task id, for the tasks that it did not write and may be shown."""
        if self._disclosure is None:  # a source dropped out before it was known what is private
            return {}
        plain = [task for task in tasks if task.prompt not in self.proposed and not task.is_conversation]
        shown = list(filter(self._disclosure.allows_task, plain))
        return await rewording.reword(shown, self._ask, matches, self.rejected)
