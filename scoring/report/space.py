"""A report as a static Hugging Face Space. Written from huggingface_hub's source, and run only against a fake."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scoring.report.gates import GatedRuns
from agentbench.scoring.report.reported_run import ReportedRun
from agentbench.scoring.withholding import WITHHELD_TEXT, declared_names, score_without_content
from agentbench.secrets import scrubber

_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
_TAG = "agentbench"
_CARD = f"""---
title: agentbench report
emoji: 📊
sdk: static
app_file: index.html
tags:
- {_TAG}
---

A report on open models as agents, written by `agentbench report`. Secrets and private values are masked.
"""
_TEMPLATE = {".gitattributes", "README.md", "index.html", "style.css"}  # what a new static Space holds


def withhold_scores(run: ReportedRun) -> ReportedRun:
    """Strip the episodes' text from a run's scores, before any section of the page can quote it."""
    tools: set[str] = set()
    facts = {entry.name for entry in Privacy.load(run.path).private}
    for episode in run.trajectories():
        tools |= declared_names(episode.tools)
        facts |= {entry.name for entry in episode.task.private}
    return replace(run, scores=[score_without_content(score, tools, facts) for score in run.scores])


def withhold_reasons(gates: Sequence[GatedRuns]) -> list[GatedRuns]:
    """Strip the reasons from gates' decisions, since they quote calls and answers."""
    stripped = []
    for runs, verdict in gates:
        decisions = tuple(each.model_copy(update={"reasons": (WITHHELD_TEXT,)}) for each in verdict.decisions)
        stripped.append(GatedRuns(runs, verdict.model_copy(update={"decisions": decisions})))
    return stripped


@dataclass(frozen=True)
class Space:
    name: str
    public: bool = False

    def __post_init__(self) -> None:
        if re.fullmatch(_PART, self.name):
            raise BadInput(f"space={self.name}: the owner is missing; write it as YOUR-NAME/{self.name}")
        if not re.fullmatch(f"{_PART}/{_PART}", self.name):
            raise BadInput(f"space={self.name}: write it as owner/name, in letters, digits, - _ and .")

    @staticmethod
    def token() -> str | None:
        from huggingface_hub import get_token

        return get_token()

    def files(self, page: Path) -> dict[str, bytes]:
        return {"index.html": page.read_bytes(), "README.md": _CARD.encode()}

    def push(self, page: Path) -> tuple[str, bool]:
        """Upload the page. Return the Space's URL and whether it is private, which an upload never changes."""
        from httpx2 import HTTPError
        from huggingface_hub import CommitOperationAdd, HfApi

        kept = f"The report is in {page}"
        if not (token := self.token()):
            raise BadInput(f"space={self.name}: no Hugging Face token; run `hf auth login` or set HF_TOKEN. {kept}")
        api = HfApi(token=token)
        try:
            url = api.create_repo(
                self.name, repo_type="space", space_sdk="static", private=not self.public, exist_ok=True
            )
            info = api.space_info(self.name)  # for a Space that exists, create_repo ignores `private`
            others = {file.rfilename for file in info.siblings or ()} - _TEMPLATE
            if info.sdk not in ("static", None) or (others and _TAG not in (info.tags or ())):
                raise BadInput(f"space={self.name} holds something other than a report; choose a new name. {kept}")
            private = info.private is True and info.visibility in (None, "private")  # a protected Space's page is open
            if not private and not self.public:
                raise BadInput(
                    f"space={self.name} exists and is not private; add public=true, or choose a new name. {kept}"
                )
            operations = [CommitOperationAdd(name, content) for name, content in self.files(page).items()]
            api.create_commit(self.name, operations, commit_message="Publish the report", repo_type="space")
        except (HTTPError, OSError, ValueError) as error:
            reason = " ".join(scrubber([token])(str(error)).split())[:400]
            fix = "check the connection, and that the token may write there"
            raise BadInput(f"space={self.name}: the push failed ({reason}); {fix}. {kept}") from None
        return str(url), private
