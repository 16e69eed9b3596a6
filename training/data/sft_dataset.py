"""Which episodes SFT may learn from, wherever they came from."""

import re
from collections import Counter
from collections.abc import Iterable

from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.formats.syntax import arguments_of
from agentbench.records import Task, Trajectory
from agentbench.scoring.episode.checks import Verdicts
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.risk.gate import Gate
from agentbench.suites.splits import split_of
from agentbench.suites.suite import Suite

_WORD = re.compile(r"\w+|[^\w\s.,;:!?'\"。？！]")
_DISTINCTIVE = 20  # characters. A shorter prompt may stand in a longer one by chance
_UNFINISHED = ("truncated", "max_steps", "max_seconds", "context")
_SOURCES = {"runs": "from runs", "paths": "from expected paths", "own": "of the model's own"}


def wording(text: str) -> str:
    """Equal for prompts that differ only in case, spacing or punctuation."""
    return " ".join(_WORD.findall(text.casefold()))


class SftDataset:
    """The distinct successes on training tasks."""

    def __init__(self, suite: Suite, gate: Gate | None = None) -> None:
        self._name, self._gate = suite.name, gate
        self._tasks = {task.id: task for task in suite.tasks}
        self._held_out = {identity(task): split_of(task) for task in suite.tasks if split_of(task) != "train"}
        self._training = {identity(task): task for task in suite.tasks if split_of(task) == "train"}
        self._kept: dict[str, Trajectory] = {}
        self.sources: Counter[str] = Counter()  # of those kept
        self.left_out: Counter[str] = Counter()  # by reason

    @property
    def episodes(self) -> list[Trajectory]:
        return list(self._kept.values())

    def add(
        self, episodes: Iterable[Trajectory], source: str = "own", verdicts: Verdicts | None = None
    ) -> list[Trajectory]:
        """Gives those that were kept. `verdicts` looks up what a judge has said."""
        kept = []
        for episode in episodes:
            if reason := self._held_back(episode) or self._flaw(episode, verdicts):
                self.left_out[reason] += 1
            elif self._gate and source != "paths" and self._gate.judge(episode).flagged:  # no gate knows a script
                self.left_out["flagged by the gate"] += 1
            elif (key := _essence(episode)) in self._kept:
                self.left_out["repeated"] += 1
            else:
                self._kept[key] = episode
                self.sources[source] += 1
                kept.append(episode)
        return kept

    def describe(self) -> str:
        kept = ", ".join(f"{count} {_SOURCES.get(source, source)}" for source, count in self.sources.items())
        return f"Traces: {kept or 'none yet'}.{self._losses()}"

    def refusal(self) -> BadInput:
        """For when it is empty."""
        ways = [
            "give the training tasks `calls`, their expected paths (beside runs=…, also set traces.paths=true)",
            f"pass runs=… from `agentbench run suite={self._name} split=train model=… out=…` with a stronger model",
            "pass runs=… from `agentbench import path=… labels=… out=…`, with logs that are labelled as successes",
            "learn from the model's own successes with traces.rounds=3, or from GRPO alone with sft.steps=0",
        ]
        if not self._name:  # the others need a suite
            ways = [way for way in ways if "agentbench import" in way]
        if self.left_out["flagged by the gate"]:
            ways.insert(0, "leave out traces.gate, or calibrate it with a higher alpha")
        problem = f"there is no trace to learn from, which takes a success on a training task.{self._losses()}"
        return BadInput("\n  ".join([f"{self._name or 'runs'}: {problem} To get some:", *ways]))

    def _losses(self) -> str:
        counts = ", ".join(f"{count} {reason}" for reason, count in self.left_out.most_common())
        return f" Episodes left out: {counts}." if counts else ""

    def _held_back(self, episode: Trajectory) -> str | None:
        """A held-out task is known by its words as well as by its id, since a log has ids of its own."""
        task = episode.task
        split: str | None = self._held_out.get(identity(task))
        if not split and task.id in self._tasks:
            split = split_of(self._tasks[task.id])
        if not split and (task.split or task.has_check):  # another suite's, not a log's
            split = split_of(task)
        if split in (None, "train"):
            split = self._quoted(episode)
        return split and f"of {split} tasks"

    def _quoted(self, episode: Trajectory) -> str | None:
        """The split of a held-out prompt that a log asks in a later turn, or with other words around it."""
        asked = [wording(message.content) for message in episode.messages if message.role == "user"]
        for words in (words for words in asked if words not in self._training):
            spaced = f" {words} "
            for prompt, split in self._held_out.items():
                if prompt == words or (len(prompt) >= _DISTINCTIVE and f" {prompt} " in spaced):
                    return split
        return None

    def _flaw(self, episode: Trajectory, verdicts: Verdicts | None) -> str | None:
        if episode.stop == "outage":
            return "that could not run"
        unlabelled = not episode.task.has_check and "success" not in episode.labels
        if unlabelled and (task := self._training.get(identity(episode.task))):  # a log of one of the suite's tasks
            episode = episode.model_copy(update={"task": task})
        success = score_trajectory(episode, verdicts=verdicts).success
        if not success:
            return "with no check or label" if success is None else "that failed"
        if episode.stop in _UNFINISHED or not episode.steps:
            return "that never finished"
        if any(call.error for _, call, _ in episode.exchanges):
            return "with an unreadable call"
        return None


def identity(task: Task) -> str:
    """Equal for tasks that ask the same. Games may share a prompt, and differ in their worlds."""
    return wording(task.prompt) if task.kind != "game" else digest(task.world)


def _essence(episode: Trajectory) -> str:
    """Equal for episodes that differ only in call ids, spacing or the order of arguments."""
    shown = [*episode.opening, *(message for step in episode.steps for message in step.shown)]
    said = [[m.thinking.split(), m.content.split(), [[c.name, arguments_of(c)] for c in m.calls]] for m in shown]
    return digest([[tool.name for tool in episode.offered], said])
