"""A fitted risk score, as plain numbers: the mean of a logistic model and a forest. Using it needs only numpy."""

from collections import defaultdict
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, model_validator

from agentbench.records import Record
from agentbench.scoring.risk.features import Features, StepFeatures, channel

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

HIGHEST = 0.999999  # a risk of 1 is kept for runs that can never be accepted
_REASONS = 3
# A score learns nothing of what its fitting runs hardly show. These signals are bad signs in any domain, so one that
# it does not know takes away half of the run's chance to be good.
_WARNINGS = (
    "read_error", "write_error", "repeated_read", "repeated_write", "read_from_nowhere", "write_from_nowhere",
    "unsupported_answer", "no_answer",
)  # fmt: skip
_SLIGHT = 0.005  # a part of the risk too small to name


class Columns(Record):
    """The features that a score knows."""

    model_config = ConfigDict(allow_inf_nan=False)

    names: tuple[str, ...]
    scales: tuple[float, ...]

    @cached_property
    def _arrays(self) -> tuple[dict[str, int], Array, Indices]:
        numbers: dict[str | None, int] = {None: 0}
        channels = [numbers.setdefault(channel(name), len(numbers)) for name in self.names]
        return {name: n for n, name in enumerate(self.names)}, np.array(self.scales), np.array(channels, dtype=np.intp)

    def __contains__(self, name: str) -> bool:
        return name in self._arrays[0]

    def encode(self, features: Features) -> tuple[Indices, Array, Array]:
        """The columns present, with their values for the logistic model and for the forest."""
        index, scales, channels = self._arrays
        known = sorted((index[name], value) for name, value in features.items() if name in index)
        columns = np.array([column for column, _ in known], dtype=np.intp)
        damped = np.log1p([value for _, value in known])
        scaled, kinds = damped * scales[columns], channels[columns]
        lengths = np.sqrt(np.bincount(kinds, scaled**2))[kinds]  # each kind of wording has length 1, as in TF-IDF
        return columns, np.where(kinds > 0, scaled / lengths, scaled), np.where(kinds > 0, 1.0, damped)


class Forest(Record):
    """All trees' nodes in depth-first order, so a node's left child is the next node. A leaf has `right` 0."""

    model_config = ConfigDict(allow_inf_nan=False)

    roots: tuple[int, ...]
    column: tuple[int, ...]
    cut: tuple[float, ...]
    right: tuple[int, ...]
    risk: tuple[float, ...]

    @cached_property
    def _arrays(self) -> tuple[Indices, Array, Indices, Array]:
        return np.array(self.column), np.array(self.cut), np.array(self.right), np.array(self.risk)

    def walk(self, row: NDArray[np.float32]) -> tuple[float, Array]:
        """The risk at the roots, and how far each column moved it on the way to the leaves."""
        column, cut, right, risk = self._arrays
        nodes, asked, moves = np.array(self.roots), [np.zeros(0, dtype=np.intp)], [np.zeros(0)]
        start = float(risk[nodes].mean())
        while (nodes := nodes[right[nodes] > 0]).size:
            children = np.where(row[column[nodes]] <= cut[nodes], nodes + 1, right[nodes])
            asked.append(column[nodes])
            moves.append(risk[children] - risk[nodes])
            nodes = children
        return start, np.bincount(np.concatenate(asked), np.concatenate(moves), row.size) / len(self.roots)


class Explanation(Record):
    risk: float
    step_risks: tuple[float, ...]
    step: int
    reasons: tuple[str, ...]


class RiskModel(Record):
    model_config = ConfigDict(allow_inf_nan=False)

    columns: Columns
    weights: tuple[float, ...]
    intercept: float
    forest: Forest

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        forest, width, size = self.forest, len(self.columns.names), len(self.forest.risk)
        if not (
            width == len(self.weights) == len(self.columns.scales)
            and size == len(forest.column) == len(forest.cut) == len(forest.right)
            and forest.roots
            and all(0 <= root < size for root in forest.roots)
            and all(0 <= column < max(width, 1) for column in forest.column)
            and all(right == 0 or node < right < size for node, right in enumerate(forest.right))
        ):
            raise ValueError("its parts do not fit together")
        return self

    @cached_property
    def _weights(self) -> Array:
        return np.array(self.weights)

    def risk(self, features: Features) -> float:
        return self._parts(features)[0]

    def explain(self, reading: StepFeatures) -> Explanation:
        """Shares each feature's part of the risk among the steps that gave rise to it.

        A step's risk is the run's, with the other steps' parts taken away. It ranks steps, and carries no guarantee.
        """
        total = reading.total()
        risk, parts, warned = self._parts(total)
        part_of = {self.columns.names[column]: parts[column] for column in np.flatnonzero(parts)} | warned
        by_step = np.zeros(len(reading.steps))
        found: defaultdict[tuple[bool, str], defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        for step, features in enumerate(reading.steps):
            for name in sorted(features.keys() & part_of.keys()):
                part = part_of[name] * features[name] / total[name]
                by_step[step] += part
                found[not reading.is_event(name), reading.reason(step, name)][step] += part
        # The same reason at many steps is one reason, placed where it weighs most.
        ranked = sorted(
            (-sum(at.values()), vague, max(at, key=at.__getitem__), why) for (vague, why), at in found.items()
        )
        events, likenesses = ([r[2:] for r in ranked if r[1] == vague and -r[0] > _SLIGHT] for vague in (False, True))
        top = [*events[: _REASONS - bool(likenesses)], *likenesses][:_REASONS]
        return Explanation(
            risk=risk,
            step_risks=tuple(np.clip(risk - by_step.sum() + by_step, 0, 1).round(4)),
            step=top[0][0] if top else len(by_step) - 1,
            reasons=tuple(f"step {step + 1}: {why}" for step, why in top),
        )

    def _parts(self, features: Features) -> tuple[float, Array, dict[str, float]]:
        """The risk, each column's part of it, and that of each unknown warning."""
        columns, linear, plain = self.columns.encode(features)
        row = np.zeros(len(self.weights), dtype=np.float32)  # the precision at which scikit-learn cut
        row[columns] = plain
        start, parts = self.forest.walk(row)
        forest = start + parts.sum()
        odds = linear * self._weights[columns]
        logistic, idle = _sigmoid(self.intercept + odds.sum()), _sigmoid(self.intercept)
        parts[columns] += odds * ((logistic - idle) / odds.sum() if odds.sum() else idle * (1 - idle))
        learned = float(logistic + forest) / 2
        unknown = [name for name in _WARNINGS if name in features and name not in self.columns]
        added = (1 - learned) * (1 - 0.5 ** len(unknown))
        return min(round(learned + added, 9), HIGHEST), parts / 2, {name: added / len(unknown) for name in unknown}


def _sigmoid(odds: float) -> float:
    return float(1 + np.tanh(odds / 2)) / 2
