"""Which traces SFT reads next: every kind in its turn, and more of those that the model still gets wrong.

A few dozen steps teach the format. After that most of the loss is in a few kinds, such as the long chains and the
choices that depend on a result.
"""

import random
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from agentbench.training.data.segments import Segment

_LEAST, _MOST = 0.25, 3.0  # times its plain share that a kind may get
_MEMORY = 0.4  # what a kind's earlier loss counts against its latest


class TraceSampler:
    def __init__(self, traces: Sequence[Segment], seed: int) -> None:
        self._seed = seed
        self._kinds: dict[str, list[Segment]] = {}
        for trace in random.Random(seed).sample(traces, len(traces)):
            self._kinds.setdefault(trace.kind, []).append(trace)
        self._losses: dict[str, float] = {}
        self._drawn = dict.fromkeys(self._kinds, 0)
        self._owed = dict.fromkeys(self._kinds, 0.0)  # its shares so far, less its draws

    def draw(self, count: int) -> list[Segment]:
        chance = random.Random(f"{self._seed}/{sum(self._drawn.values())}")
        mean = fmean(self._losses.values() or [0.0])
        weights = {kind: len(traces) * self._need(kind, mean) for kind, traces in self._kinds.items()}
        total, found = sum(weights.values()), []
        for _ in range(count):
            self._owed = {kind: owed + weights[kind] / total for kind, owed in self._owed.items()}
            kind = max(self._owed, key=lambda kind: self._owed[kind] + chance.random() / len(self._owed))
            found.append(self._kinds[kind][self._drawn[kind] % len(self._kinds[kind])])
            self._owed[kind] -= 1
            self._drawn[kind] += 1
        return found

    def record(self, trace: Segment, loss: float) -> None:
        """`loss` is the whole trace's, since one wrong token fails it."""
        self._losses[trace.kind] = _MEMORY * self._losses.get(trace.kind, loss) + (1 - _MEMORY) * loss

    @property
    def state(self) -> dict[str, Any]:
        return {"kinds": [[self._losses.get(kind), self._drawn[kind], self._owed[kind]] for kind in self._kinds]}

    def restore(self, state: Mapping[str, Any]) -> None:
        for kind, (loss, drawn, owed) in zip(self._kinds, state["kinds"], strict=True):
            self._drawn[kind], self._owed[kind] = drawn, owed
            if loss is not None:
                self._losses[kind] = loss

    def _need(self, kind: str, mean: float) -> float:
        return min(_MOST, max(_LEAST, (self._losses.get(kind, mean) / mean) ** 0.5)) if mean > 0 else 1.0
