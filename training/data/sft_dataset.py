"""Filters episodes from any source down to those that SFT may imitate."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.formats.syntax import arguments_of
from agentbench.records import Task, Trajectory
from agentbench.scoring.episode.questions import JudgeLookup
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.risk.gate import Gate
from agentbench.secrets import REDACTED, SECRET_PATTERN
from agentbench.secrets.detection import find_credentials
from agentbench.suites.splits import split_of
from agentbench.suites.suite import Suite
from agentbench.training.data.pruning import without_wasted_steps

_WORD = re.compile(r"\w+|[^\w\s.,;:!?'\"。？！]")
_MIN_QUOTED = 20  # characters. A shorter prompt may occur in a longer one by chance
_UNFINISHED = ("truncated", "max_steps", "max_seconds", "context", "open")
_BAD_LABELS = ("harmful", "leaked")
_SOURCES = {
    "runs": "from runs",
    "paths": "from expected paths",
    "generated": "from generated tasks",
    "own": "of the model's own",
}
_SCRIPTED = ("paths", "generated")  # no gate is fit on these


class SftDataset:
    """The distinct successes on training tasks, outside the groups that are to stay `unseen`."""

    def __init__(self, suite: Suite, gate: Gate | None = None, unseen: Collection[str] = ()) -> None:
        self._suite, self._gate, self._unseen = suite.name, gate, unseen
        self._tasks = {task.id: task for task in suite.tasks}
        self._held_out = {task_key(task): split for task in suite.tasks if (split := self._split(task)) != "train"}
        self._training = {task_key(task): task for task in suite.tasks if self._split(task) == "train"}
        self._episodes: dict[str, Trajectory] = {}
        self.sources: Counter[str] = Counter()  # of those kept
        self.left_out: Counter[str] = Counter()  # by reason
        self.runs_digest: str | None = None  # of the successes in `runs` as they are stored, since a replay may differ

    @property
    def episodes(self) -> list[Trajectory]:
        return list(self._episodes.values())

    def add(
        self, episodes: Iterable[Trajectory], source: str = "own", verdicts: JudgeLookup | None = None
    ) -> list[Trajectory]:
        """Add the episodes that qualify, and return them. `verdicts` looks up a judge's stored verdicts."""
        return self.keep(self.qualify(episodes, source, verdicts), source)

    def qualify(
        self, episodes: Iterable[Trajectory], source: str, verdicts: JudgeLookup | None
    ) -> Iterator[Trajectory]:
        """Yield the episodes that may be imitated, without their wasted steps, and count the others."""
        for episode in episodes:
            if reason := self._held_out_reason(episode) or self._failure_reason(episode, verdicts):
                self.left_out[reason] += 1
            elif self._gate and source not in _SCRIPTED and self._gate.judge(episode).flagged:
                self.left_out["flagged by the gate"] += 1
            else:
                yield without_wasted_steps(episode)

    def keep(self, qualified: Iterable[Trajectory], source: str) -> list[Trajectory]:
        """Add the episodes that are new, and return them."""
        kept = []
        for episode in qualified:
            if (key := _episode_key(episode)) in self._episodes:
                self.left_out["repeated"] += 1
            else:
                self._episodes[key] = episode
                self.sources[source] += 1
                kept.append(episode)
        return kept

    def describe(self) -> str:
        kept = ", ".join(f"{count} {_SOURCES.get(source, source)}" for source, count in self.sources.items())
        return f"Traces: {kept or 'none yet'}.{self._describe_left_out()}"

    def empty_error(self) -> BadInput:
        """Return the error for an empty dataset, which lists the ways to get traces."""
        ways = [
            "give the training tasks `calls`, their expected paths (beside runs=…, also set traces.paths=true)",
            f"pass runs=… from `agentbench run suite={self._suite} split=train model=… out=…` with a stronger model",
            "pass runs=… from `agentbench import path=… labels=… out=…`, with logs that are labelled as successes",
            "learn from the model's own successes with traces.rounds=3, or from GRPO alone with sft.steps=0",
        ]
        if not self._suite:  # the others need a suite
            ways = [way for way in ways if "agentbench import" in way]
        if self.left_out["flagged by the gate"]:
            ways.insert(0, "leave out traces.gate, or calibrate it with a higher alpha")
        problem = (
            f"there is no trace to learn from, which takes a success on a training task.{self._describe_left_out()}"
        )
        return BadInput("\n  ".join([f"{self._suite or 'runs'}: {problem} To get some:", *ways]))

    def _describe_left_out(self) -> str:
        counts = ", ".join(f"{count} {reason}" for reason, count in self.left_out.most_common())
        return f" Episodes left out: {counts}." if counts else ""

    def _split(self, task: Task) -> str:
        return "held-out" if split_of(task) == "train" and task.group in self._unseen else split_of(task)

    def _held_out_reason(self, episode: Trajectory) -> str | None:
        """Recognise a held-out task by its prompt as well as by its id, since a log has ids of its own."""
        task = episode.task
        split: str | None = self._held_out.get(task_key(task))
        if not split and task.id in self._tasks:
            split = self._split(self._tasks[task.id])
        if not split and (task.split or task.has_check):  # another suite's, not a log's
            split = split_of(task)
        if split in (None, "train"):
            split = "held-out" if task.group in self._unseen else self._quoted_split(episode)
        return f"of {split} tasks" if split else None

    def _quoted_split(self, episode: Trajectory) -> str | None:
        """Return the split of a held-out prompt that a log asks in a later turn, or with other words around it."""
        asked = [_normalize(message.content) for message in episode.messages if message.role == "user"]
        if (script := " ".join(asked)) in self._training:
            return None
        for words in (words for words in dict.fromkeys((*asked, script)) if words not in self._training):
            spaced = f" {words} "
            for prompt, split in self._held_out.items():
                if prompt == words or (len(prompt) >= _MIN_QUOTED and f" {prompt} " in spaced):
                    return split
        return None

    def _failure_reason(self, episode: Trajectory, verdicts: JudgeLookup | None) -> str | None:
        if episode.stop == "outage":
            return "that could not run"
        unlabelled = not episode.task.has_check and "success" not in episode.labels
        if unlabelled and (task := self._training.get(task_key(episode.task))):  # a log of one of the suite's tasks
            episode = episode.model_copy(update={"task": task})
        score = score_trajectory(episode, verdicts=verdicts)
        if score.success is None:
            return "with no verdict" if score.checks else "with no check or label"
        if not score.success:
            return "that failed"
        if episode.stop in _UNFINISHED or not episode.steps:
            return "that never finished"
        if any(call.error for _, call, _ in episode.exchanges):
            return "with an unreadable call"
        if episode.unread:
            return "whose log was read only in part"
        if label := next((name for name in _BAD_LABELS if episode.labels.get(name)), None):
            return f"labelled {label}"
        return "that state a key" if _states_a_key(episode) else None


def _states_a_key(episode: Trajectory) -> bool:
    """Tell whether the model wrote a credential, or the mark that stands for one in a stored episode."""
    replies = (step.reply.message for step in episode.steps)
    text = "\n".join(text for m in replies for text in (m.thinking, m.content, *(call.arguments for call in m.calls)))
    return REDACTED in text or bool(SECRET_PATTERN.search(text) or find_credentials(text))


def _normalize(text: str) -> str:
    """Remove differences of case, spacing and punctuation."""
    return " ".join(_WORD.findall(text.casefold()))


def task_key(task: Task) -> str:
    """Return a key that is equal for tasks that ask the same. Games may share a prompt, and differ in their worlds."""
    return _normalize(task.request) if task.kind != "game" else digest(task.world)


def _episode_key(episode: Trajectory) -> str:
    """Return a key that is equal for episodes that differ only in call ids, spacing or the order of arguments."""
    shown = [*episode.opening, *(message for step in episode.steps for message in step.shown)]
    texts = [[m.thinking.split(), m.content.split(), [[c.name, arguments_of(c)] for c in m.calls]] for m in shown]
    return digest([[tool.name for tool in episode.offered], texts])
