"""The features of one run, step by step, each with the reason that it would give for a flag."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

Features = Mapping[str, float]  # a piece of wording is named `~channel:hash`; any other name is a signal's


class StepFeatures:
    def __init__(self) -> None:
        self.steps: list[defaultdict[str, float]] = [defaultdict(float)]
        self.reasons: dict[tuple[int, str], str] = {}  # by step, and signal or channel
        self.graded: set[str] = set()  # signals that nearly every run has, to some degree

    def next_step(self) -> None:
        self.steps.append(defaultdict(float))

    def note(self, signal: str, reason: str, amount: float = 1) -> None:
        if amount:
            self.steps[-1][signal] += amount
            self.reasons.setdefault((len(self.steps) - 1, signal), reason)

    def gauge(self, signal: str, subject: str, amount: float) -> None:
        """Too little of it may be as bad a sign as too much, so its reason names no direction."""
        self.graded.add(signal)
        self.note(signal, f"{subject} is like that in bad runs", amount)

    def wording(self, kind: str, reason: str, pieces: Iterable[str]) -> None:
        """Pieces are hashed, so that a gate does not spell out the logs that it was fitted on."""
        step = self.steps[-1]
        for piece in pieces:
            step[f"~{kind}:{zlib.crc32(piece.encode(errors='replace')):x}"] += 1
        self.reasons.setdefault((len(self.steps) - 1, f"~{kind}"), reason)

    def reason(self, step: int, feature: str) -> str:
        return self.reasons[step, feature.partition(":")[0] if channel(feature) else feature]

    def is_event(self, feature: str) -> bool:
        """Whether it says what happened, rather than what the run resembles."""
        return channel(feature) is None and feature not in self.graded

    def total(self) -> Features:
        total: defaultdict[str, float] = defaultdict(float)
        for step in self.steps:
            for name, amount in step.items():
                total[name] += amount
        return total


def channel(feature: str) -> str | None:
    """The kind of wording that a feature belongs to; None for a signal."""
    return feature[1:].partition(":")[0] if feature.startswith("~") else None


def final_answer(features: Features) -> Features:
    """What a gate that ignores the trajectory has to go on."""
    return {name: amount for name, amount in features.items() if name.startswith(("~answer:", "answer_length"))}
