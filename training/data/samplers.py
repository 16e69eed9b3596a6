"""Adaptive sampling: a sampler draws a batch, is told how each item went, and favours what is left to learn."""

import random
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from os.path import commonprefix
from statistics import fmean
from typing import Any

from agentbench.records import Task
from agentbench.training.advantages import is_tied
from agentbench.training.data.segments import TokenSegment
from agentbench.training.rewards.reward import EpisodeReward
from agentbench.versioned import require_format

FORMAT = 1


class AdaptiveSampler:
    """The same seed and the same feedback give the same draws, also after `load_state_dict`."""

    def __init__(self, seed: int) -> None:
        self._seed, self._draws = seed, 0

    def _next_rng(self, draws: int) -> random.Random:
        rng = random.Random(f"{self._seed}/{self._draws}")
        self._draws += draws
        return rng


class TaskSampler(AdaptiveSampler):
    """Prefers the tasks that the model sometimes solves, and then those that it fails. A batch repeats no task.

    Each group of rollouts has a value, by how it ended. The mean value is estimated for all tasks, for each `group` of
    tasks and for each task, and each level is shrunk towards the one above. Most tasks are drawn once at most, so the
    middle level matters most.
    """

    _INITIAL_VALUE = 0.5
    _SHARPNESS = 2  # a task is drawn in proportion to this power of its expected value
    _PRIOR_COUNT = 2.0  # how many groups of rollouts the level above counts as
    _DECAY = 0.97  # of the evidence, at each draw

    def __init__(self, tasks: Sequence[Task], seed: int = 0) -> None:
        super().__init__(seed)
        self._tasks = list(tasks)
        self._evidence: dict[str, tuple[float, float]] = {}  # by level: a count of groups, and their total value

    def draw(self, count: int) -> list[Task]:
        rng = self._next_rng(1)
        self._evidence = {key: (self._DECAY * n, self._DECAY * total) for key, (n, total) in self._evidence.items()}
        # The first arrivals of exponential clocks are a weighted sample without replacement.
        return sorted(self._tasks, key=lambda task: rng.expovariate(self._weight(task)))[:count]

    def record(self, task: Task, group: Sequence[EpisodeReward | None]) -> None:
        rewards = [reward for reward in group if reward]
        if not rewards or len(rewards) == 1 < len(group):  # a tie that outages caused says nothing about the task
            return
        # No value is 0: the model changes, so any task may become useful again.
        if all(reward.terms.get("success") for reward in rewards):
            value = 0.05 if is_tied(rewards) else 0.6
        else:
            value = 0.35 if is_tied(rewards) else 1.0
        for level in _levels(task):
            count, total = self._evidence.get(level, (0.0, 0.0))
            self._evidence[level] = (count + 1, total + value)

    def state_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "draws": self._draws, "seen": dict(self._evidence)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        require_format("the checkpoint's task sampler", state.get("format"), FORMAT)
        self._draws, self._evidence = state["draws"], dict(state["seen"])

    def _weight(self, task: Task) -> float:
        expected = self._INITIAL_VALUE
        for level in _levels(task):
            if level in self._evidence:
                count, total = self._evidence[level]
                expected = (self._PRIOR_COUNT * expected + total) / (self._PRIOR_COUNT + count)
        return expected**self._SHARPNESS


class TraceSampler(AdaptiveSampler):
    """Takes the kinds of trace in turn, by weighted round robin, and takes more of those whose loss is still high.

    A few dozen steps teach the format. After that most of the loss is in a few kinds, such as the long chains and the
    choices that depend on a result. Within a trace it is mostly in the first steps, which turn on the wording, so the
    last steps are cut off once they are learnt, and the same tokens pay for more wordings.
    """

    _MIN_BOOST, _MAX_BOOST = 0.25, 3.0  # times a kind's share of the traces
    _DECAY = 0.4  # of the moving average of a kind's loss
    _LEARNT = 0.02  # the loss of a step, in nats, below which it is right 98 times in 100
    _WHOLE_EVERY = 3  # a kind's draws, so that its last steps are not forgotten

    def __init__(self, traces: Sequence[TokenSegment], seed: int) -> None:
        super().__init__(seed)
        self._kinds: dict[str, list[TokenSegment]] = {}
        for trace in random.Random(seed).sample(traces, len(traces)):
            self._kinds.setdefault(trace.kind, []).append(trace)
        self._losses: dict[str, list[float]] = {}  # of each step of a kind
        self._drawn = dict.fromkeys(self._kinds, 0)
        self._credit = dict.fromkeys(self._kinds, 0.0)  # a kind's shares so far, less its draws

    def draw(self, count: int) -> list[TokenSegment]:
        rng = self._next_rng(count)
        mean_loss = fmean([sum(losses) for losses in self._losses.values()] or [0.0])
        weights = {kind: len(traces) * self._boost(kind, mean_loss) for kind, traces in self._kinds.items()}
        total, batch = sum(weights.values()), []
        for _ in range(count):
            self._credit = {kind: credit + weights[kind] / total for kind, credit in self._credit.items()}
            kind = max(self._credit, key=lambda kind: self._credit[kind] + rng.random() / len(self._credit))
            trace = self._kinds[kind][self._drawn[kind] % len(self._kinds[kind])]
            trace = trace.vary(rng.getrandbits(32)) if trace.vary else trace
            batch.append(self._without_learnt_steps(trace) if self._drawn[kind] % self._WHOLE_EVERY else trace)
            self._credit[kind] -= 1
            self._drawn[kind] += 1
        return batch

    def record(self, trace: TokenSegment, token_losses: Sequence[float]) -> None:
        """Take each step's total loss, not its mean, since one wrong token fails it."""
        averages = self._losses.setdefault(trace.kind, [])
        by_step = groupby(zip(trace.steps, token_losses, strict=True), key=itemgetter(0))
        for index, (_, tokens) in enumerate(by_step):
            loss = sum(loss for _, loss in tokens)
            averages += [loss] * (index == len(averages))
            averages[index] = self._DECAY * averages[index] + (1 - self._DECAY) * loss

    def state_dict(self) -> dict[str, Any]:
        return {"kinds": [[self._losses.get(kind), self._drawn[kind], self._credit[kind]] for kind in self._kinds]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if len(state["kinds"]) != len(self._kinds):  # 0.1.0 kept wasted steps, which made other kinds
            return
        for kind, (losses, drawn, credit) in zip(self._kinds, state["kinds"], strict=True):
            self._drawn[kind], self._credit[kind] = drawn, credit
            if losses is not None:
                self._losses[kind] = losses if isinstance(losses, list) else [losses]  # 0.1.0 stored their sum
        self._draws = sum(self._drawn.values())

    def _without_learnt_steps(self, trace: TokenSegment) -> TokenSegment:
        steps, losses = sorted(set(trace.steps)), self._losses.get(trace.kind, [])
        while 1 < len(steps) <= len(losses) and losses[len(steps) - 1] < self._LEARNT:
            steps.pop()
        return trace.through(steps[-1])

    def _boost(self, kind: str, mean_loss: float) -> float:
        if mean_loss <= 0 or kind not in self._losses:
            return 1.0
        return min(self._MAX_BOOST, max(self._MIN_BOOST, (sum(self._losses[kind]) / mean_loss) ** 0.5))


class BatchSampler:
    """Draws the traces for a step of SFT, and adds the starts of others, which teach the hard choices for few tokens.

    An opening is a request and the first reply. Most mistakes on a new wording are there, such as the wrong first
    tool, or a write in place of a question. A pick ends at the call that takes one row of a list. SmolLM2-135M guesses
    at those until it has seen some hundreds.
    """

    _MAX_OPENINGS, _MAX_PICKS = 3, 1  # for each trace

    def __init__(self, traces: Sequence[TokenSegment], seed: int) -> None:
        openings = [trace.through(trace.steps[0]) for trace in traces]
        picks = [trace.pick for trace in traces if trace.pick]
        self._traces = TraceSampler(traces, seed)
        self._starts = {"openings": TraceSampler(openings, seed + 1), "picks": TraceSampler(picks, seed + 2)}
        shared = len(commonprefix([opening.ids[:-1] for opening in openings]))  # noqa: RUF071
        whole, opening, pick = (fmean([len(s.ids) - shared for s in each] or [1]) for each in (traces, openings, picks))
        self._for_each_trace = {  # neither may cost more tokens than the traces do
            "openings": max(0, min(self._MAX_OPENINGS, len(traces) - 1, whole // opening - 1)),
            "picks": min(self._MAX_PICKS, whole / pick) if picks else 0,
        }

    def draw(self, traces: int) -> list[tuple[TokenSegment, TraceSampler]]:
        """Return each segment with the sampler that is to be told its loss."""
        counts = {self._starts[name]: int(traces * share) for name, share in self._for_each_trace.items()}
        counts = {self._traces: traces} | counts
        return [(segment, sampler) for sampler, count in counts.items() for segment in sampler.draw(count)]

    def state_dict(self) -> dict[str, Any]:
        return self._traces.state_dict() | {name: sampler.state_dict() for name, sampler in self._starts.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._traces.load_state_dict(state)
        for name in self._starts.keys() & state:  # 0.1.0 drew none
            self._starts[name].load_state_dict(state[name])


def _levels(task: Task) -> list[str]:
    return ["all", *([f"group {task.group}"] if task.group else []), f"task {task.id}"]
