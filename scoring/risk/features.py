"""One run's features, step by step. Each comes with the reason to show if it causes a flag."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

Features = Mapping[str, float]  # a hashed n-gram is named `~channel:hash`; any other name is a hand-written signal


class StepFeatures:
    def __init__(self) -> None:
        self.steps: list[defaultdict[str, float]] = [defaultdict(float)]
        self.reasons: dict[tuple[int, str], str] = {}  # by step, and signal or channel
        self.continuous: set[str] = set()  # the continuous signals, which nearly every run has

    def add_event(self, signal: str, reason: str, amount: float = 1) -> None:
        """Add to a signal that marks an event, such as a failed call."""
        if amount:
            self.steps[-1][signal] += amount
            self.reasons.setdefault((len(self.steps) - 1, signal), reason)

    def add_amount(self, signal: str, subject: str, amount: float) -> None:
        """Add to a continuous signal. Too little may be as bad as too much, so its reason names no direction."""
        self.continuous.add(signal)
        self.add_event(signal, f"{subject} is like that in bad runs", amount)

    def add_ngrams(self, text_channel: str, reason: str, ngrams: Iterable[str]) -> None:
        """Count n-grams by feature hashing, so that a gate does not spell out the logs that it was fitted on."""
        step = self.steps[-1]
        for ngram in ngrams:
            step[f"~{text_channel}:{zlib.crc32(ngram.encode(errors='replace')):x}"] += 1
        self.reasons.setdefault((len(self.steps) - 1, f"~{text_channel}"), reason)

    def reason(self, step: int, feature: str) -> str:
        return self.reasons[step, feature.partition(":")[0] if channel(feature) else feature]

    def is_event(self, feature: str) -> bool:
        """Return whether the feature says what happened, as opposed to what the run resembles."""
        return channel(feature) is None and feature not in self.continuous

    def total(self) -> Features:
        total: defaultdict[str, float] = defaultdict(float)
        for step in self.steps:
            for name, amount in step.items():
                total[name] += amount
        return total


def channel(feature: str) -> str | None:
    """Return the text channel of a hashed n-gram, or None for a signal."""
    return feature[1:].partition(":")[0] if feature.startswith("~") else None


def final_answer(features: Features) -> Features:
    """Keep only the final answer's features, for the baseline gate that ignores the trajectory."""
    return {name: amount for name, amount in features.items() if name.startswith(("~answer:", "answer_length"))}
