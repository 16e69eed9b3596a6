"""What is hidden before a report or a table leaves the machine: private values, secrets and the home folder."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from agentbench.records import CheckResult
from agentbench.scoring.leakage.masking import MASK, masker
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scoring.metrics.undecided import TOLD
from agentbench.secrets import HIDDEN, SHAPES, environment_secrets, scrubber
from agentbench.store import Run

WITHHELD = f"{MASK} (withheld, since it may hold private data that no mask would find)"
_OF_THE_TRANSCRIPT = ("answer", "source", "calls", "forbid")  # the checks that never read the tools' state
_CUT_WORD = re.compile(r'(?<![^\s"])[^\s"]*…')
_SECRET_NAME = re.compile(r"(?:^|_)(?:TOKEN|(?:API)?KEY|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(?:_|$)", re.I)
_SHORTEST_SECRET = 8  # a variable such as USE_TOKEN=true holds a switch
# A value that what stands before it calls a secret: in a header, an address, JSON, YAML or a command.
_CALLED = r"(?:api[_-]?key|access[_-]?key|secret(?:[_-]?key)?|passw(?:or)?d|token)"
_ANNOUNCING = ("bearer", "authorization", "://", "key", "secret", "passw", "token")
_ANNOUNCED = re.compile(
    r"(\bBearer +|Authorization\W{1,8}(?:Basic|Token) +)[\w.~+/=-]{12,}"
    r"|(://[^\s/:@]{0,200}:)[^\s/@]{1,200}(?=@)"
    rf"""|({_CALLED}\\?["']? ?[:=] ?\\?["'])[^"'\\\n]{{4,}}"""
    rf"""|({_CALLED}(?:=| = |: ?))(?![a-z]+(?:\s|$))[^\s"'\\&,;]{{6,}}""",
    re.I,
)


class Mask:
    """Hides what is private to any of these runs, wherever it stands, and counts the texts that it changed."""

    def __init__(self, runs: Sequence[Run] = (), secrets: Sequence[str] = ()) -> None:
        named = {value for run in runs for value in _variables(run.config)}
        held = [value for name, value in os.environ.items() if name in named or _SECRET_NAME.search(name)]
        self._known = scrubber(
            value.strip() for value in (*held, *environment_secrets(), *secrets) if len(value) >= _SHORTEST_SECRET
        )
        self._runs = runs
        self._maskers = [masker(run) for run in runs]
        home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises where a user has none)
        self._home = re.compile(rf"(?<![\w/]){re.escape(home)}(?![\w-])") if len(Path(home).parts) > 1 else None
        self._names: dict[str, str] = {}
        self._masked = lru_cache(maxsize=4096)(self._mask)  # episodes share prompts, tools and results
        self.hidden = Counter[str]()

    def __call__(self, text: str) -> str:
        return self._masked(text)

    @cached_property
    def has_private_data(self) -> bool:
        """Whether any run declares private values or tools. The tools' state may then hold more than the model read."""
        declared = (Privacy.load(run.path) for run in self._runs)
        if any(each.private or each.private_tools or each.prompts for each in declared):  # prompts: any private source
            return True
        episodes = (each for run in self._runs for each in run.trajectories())
        return any(each.task.private or any(tool.private for tool in each.tools) for each in episodes)

    def reason(self, check: CheckResult) -> str:
        """Mask a check's reason, which may quote state that the model never read, or half of a value."""
        return self(self._maskable(check.name, check.reason))

    def _maskable(self, name: str, reason: str) -> str:
        if self.has_private_data and (name not in _OF_THE_TRANSCRIPT or "…" in reason):
            return WITHHELD
        return _CUT_WORD.sub("…", reason)  # half of a secret is no longer known as one

    def _mask(self, text: str) -> str:
        if note := TOLD.search(text):
            text = text[: note.start("reason")] + self._maskable(note["name"], note["reason"])
        for kind, hide in (("secrets", self._secrets), ("private values", self._private)):
            if (masked := hide(text)) != text:
                self.hidden[kind] += 1
                text = masked
        return self._home.sub("~", text) if self._home else text

    def name(self, text: str) -> str:
        """An id or a label. Two that differ still do once masked, so that links and pairs hold."""
        if text not in self._names:
            masked = self(text)
            self._names[text] = text if masked == text else f"{masked} ({len(self._names)})"
        return self._names[text]

    def data(self, value: Any) -> Any:
        """JSON data, with every text in it masked. Its keys are the program's own."""
        if isinstance(value, Mapping):
            return {key: self.data(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(each) for each in value]
        return self(value) if isinstance(value, str) else value

    def _private(self, text: str) -> str:
        for mask in self._maskers:
            text = mask(text)
        return text

    def _secrets(self, text: str) -> str:
        text = SHAPES.sub(HIDDEN, self._known(text))
        if not any(map(text.lower().__contains__, _ANNOUNCING)):  # far quicker than the pattern
            return text
        return _ANNOUNCED.sub(lambda found: found[found.lastindex or 0] + HIDDEN, text)


def _variables(config: Mapping[str, Any]) -> list[str]:
    """The environment variables that a run was told hold its keys."""
    return [str(part["api_key_env"]) for part in config.values() if isinstance(part, Mapping) and "api_key_env" in part]
