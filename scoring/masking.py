"""Redacts private values, secrets and the home folder from a report or a table before it leaves the machine."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from agentbench.records import CheckResult
from agentbench.scoring.leakage.audit import Auditor
from agentbench.scoring.leakage.index import ValueIndex
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scoring.leakage.results import extract_values
from agentbench.scoring.leakage.traffic import Traffic, json_fields
from agentbench.scoring.leakage.values import Value
from agentbench.scoring.leakage.views import View, views_of
from agentbench.scoring.metrics.undecided import UNDECIDED_NOTE
from agentbench.scoring.withholding import WITHHELD_TEXT
from agentbench.secrets import REDACTED, SECRET_PATTERN, environment_secrets, tool_scrubber
from agentbench.store import Run

MASK = "[private]"
WITHHELD = f"{MASK} (withheld, since it may hold private data that no mask would find)"
_TRANSCRIPT_CHECKS = ("answer", "source", "calls", "forbid")  # the checks that never read the tools' state
_ESCAPED = re.compile(r"\\[nrt]")
_CUT_WORD = re.compile(r'(?<![^\s"])[^\s"]*…')
_SECRET_NAME = re.compile(r"(?:^|_)(?:TOKEN|(?:API)?KEY|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(?:_|$)", re.I)
_MIN_SECRET_LENGTH = 8  # a variable such as USE_TOKEN=true holds a switch
# A value that follows a label such as "password": in a header, an address, JSON, YAML or a command.
_SECRET_LABEL = r"(?:api[_-]?key|access[_-]?key|secret(?:[_-]?key)?|passw(?:or)?d|token)"
_LABEL_WORDS = ("bearer", "authorization", "://", "key", "secret", "passw", "token")
_LABELLED_SECRET = re.compile(
    r"(\bBearer +|Authorization\W{1,8}(?:Basic|Token) +)[\w.~+/=-]{12,}"
    r"|(://[^\s/:@]{0,200}:)[^\s/@]{1,200}(?=@)"
    rf"""|({_SECRET_LABEL}\\?["']? ?[:=] ?\\?["'])[^"'\\\n]{{4,}}"""
    rf"""|({_SECRET_LABEL}(?:=| = |: ?))(?![a-z]+(?:\s|$))[^\s"'\\&,;]{{6,}}""",
    re.I,
)


class Mask:
    """Redacts what is private to any of these runs from any text, and counts the texts that it changed.

    Without `share_content`, and where a run has private data, `withholds` tells callers to leave out episodes' text.
    """

    def __init__(self, runs: Sequence[Run] = (), secrets: Sequence[str] = (), share_content: bool = True) -> None:
        settings = [part for run in runs for part in run.config.values() if isinstance(part, Mapping)]
        named = {str(part["api_key_env"]) for part in settings if "api_key_env" in part}
        from_env = [value for name, value in os.environ.items() if name in named or _SECRET_NAME.search(name)]
        known = (*from_env, *environment_secrets(), *secrets)
        self._scrub = tool_scrubber(value.strip() for value in known if len(value) >= _MIN_SECRET_LENGTH)
        self._runs = runs
        self._maskers = [build_masker(run) for run in runs]
        home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises where a user has none)
        self._home = re.compile(rf"(?<![\w/]){re.escape(home)}(?![\w-])") if len(Path(home).parts) > 1 else None
        self._names: dict[str, str] = {}
        self._cached_mask = lru_cache(maxsize=4096)(self._mask)  # episodes share prompts, tools and results
        self.hidden = Counter[str]()
        self.withholds = not share_content and self.has_private_data
        episodes = (episode for run in runs if self.withholds for episode in run.trajectories())
        self._errors = sorted({episode.error for episode in episodes if episode.error}, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        return self._cached_mask(text)

    @cached_property
    def has_private_data(self) -> bool:
        """Whether any run declares private values or tools. The tools' state may then hold more than the model read."""
        return any(map(has_private_data, self._runs))

    def reason(self, check: CheckResult) -> str:
        """Mask a check's reason, which may quote state that the model never read, or half of a value."""
        return self(self._maskable(check.name, check.reason))

    def _maskable(self, name: str, reason: str) -> str:
        if self.withholds:
            return WITHHELD_TEXT
        if self.has_private_data and (name not in _TRANSCRIPT_CHECKS or "…" in reason):
            return WITHHELD
        return _CUT_WORD.sub("…", reason)  # half of a secret is no longer known as one

    def _mask(self, text: str) -> str:
        for error in self._errors:  # a run's notes quote these
            text = text.replace(f": {error}", f": {WITHHELD_TEXT}")
        if note := UNDECIDED_NOTE.search(text):
            text = text[: note.start("reason")] + self._maskable(note["name"], note["reason"])
        for kind, hide in (("secrets", self._secrets), ("private values", self._private)):
            if (masked := hide(text)) != text:
                self.hidden[kind] += 1
                text = masked
        return self._home.sub("~", text) if self._home else text

    def name(self, text: str) -> str:
        """Mask an id or a label. Two that differ still differ once masked, so that links and pairs hold."""
        if text not in self._names:
            masked = self(text)
            self._names[text] = text if masked == text else f"{masked} ({len(self._names)})"
        return self._names[text]

    def data(self, value: Any) -> Any:
        """Mask every string in JSON data. Keys come from this program, and are left alone."""
        if isinstance(value, Mapping):
            return {key: self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return self(value) if isinstance(value, str) else value

    def _private(self, text: str) -> str:
        for mask in self._maskers:
            text = mask(text)
        return text

    def _secrets(self, text: str) -> str:
        text = SECRET_PATTERN.sub(REDACTED, self._scrub(text))
        if not any(map(text.lower().__contains__, _LABEL_WORDS)):  # far quicker than the pattern
            return text
        return _LABELLED_SECRET.sub(lambda match: match[match.lastindex or 0] + REDACTED, text)


def has_private_data(run: Run) -> bool:
    if Privacy.load(run.path).is_declared:
        return True
    return any(episode.task.private or any(tool.private for tool in episode.tools) for episode in run.trajectories())


def build_masker(run: Run) -> Callable[[str], str]:
    """Build a function that masks a run's private values, in every form in which the audit would detect them.

    It covers declared values, even short or common ones, private tools' results, and the pieces of each leak.
    """
    privacy = Privacy.load(run.path)
    auditor = Auditor(privacy)
    values = {fact.value: Value(fact.value) for entry in privacy.private for fact in privacy.facts(entry)}
    results: set[str] = set()
    for trajectory in run.trajectories():
        texts = [fact.value for entry in trajectory.task.private for fact in privacy.facts(entry)]
        for seen in Traffic(trajectory, privacy).observations:
            if seen.origin == "private" and seen.text.strip() and seen.text not in results:
                results.add(seen.text)
                values |= {value.text: value for _, value in extract_values(seen.text)}
        texts += [excerpt for leak in auditor.audit(trajectory).leaks for excerpt in leak.said]
        values |= {text: Value(text) for text in texts if text not in values}
    if not values and not results:
        return lambda text: text
    index = ValueIndex(values.values())

    @lru_cache(maxsize=4096)
    def mask(text: str) -> str:
        if text in results and any(field for _, field in json_fields(text)):
            return MASK
        # In JSON text, the n of \n would join the word after it.
        spaced = _ESCAPED.sub("  ", text)
        hits = index.find(views_of(text)) + (index.find([View(spaced)]) if spaced != text else [])
        parts, done = [], 0
        for start, end in sorted((hit.start, hit.end) for hit in hits):
            start += bool(start and _ESCAPED.match(text, start - 1))
            if start >= done:
                parts += [text[done:start], MASK]
            done = max(done, end)
        return "".join(parts) + text[done:]

    return mask
