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

_MAX_RISK = 0.999999  # a risk of 1 is reserved for runs that can never be accepted
_MAX_REASONS = 3
# A score cannot learn a signal that its fitting runs hardly show. These are bad signs in any domain, so each one that
# it has not learned halves the run's probability of being good.
_WARNINGS = (
    "read_error", "write_error", "repeated_read", "repeated_write", "read_from_nowhere", "write_from_nowhere",
    "unsupported_answer", "no_answer",
)  # fmt: skip
_MIN_CONTRIBUTION = 0.005  # a smaller contribution is not given as a reason


class Columns(Record):
    """The feature vocabulary of a score, with each feature's scale."""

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
        """Return the indices of the known features, their values for the logistic model, and for the forest."""
        index, scales, channels = self._arrays
        known = sorted((index[name], value) for name, value in features.items() if name in index)
        columns = np.array([column for column, _ in known], dtype=np.intp)
        damped = np.log1p([value for _, value in known])
        scaled, channel_ids = damped * scales[columns], channels[columns]
        norms = np.sqrt(np.bincount(channel_ids, scaled**2))[
            channel_ids
        ]  # each n-gram channel has unit L2 norm, as in TF-IDF
        return columns, np.where(channel_ids > 0, scaled / norms, scaled), np.where(channel_ids > 0, 1.0, damped)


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

    def attribute(self, row: NDArray[np.float32]) -> tuple[float, Array]:
        """Return the mean risk at the roots, and each column's contribution along the paths (Saabas attribution)."""
        column, cut, right, risk = self._arrays
        nodes, split_columns, deltas = np.array(self.roots), [np.zeros(0, dtype=np.intp)], [np.zeros(0)]
        start = float(risk[nodes].mean())
        while (nodes := nodes[right[nodes] > 0]).size:
            children = np.where(row[column[nodes]] <= cut[nodes], nodes + 1, right[nodes])
            split_columns.append(column[nodes])
            deltas.append(risk[children] - risk[nodes])
            nodes = children
        return start, np.bincount(np.concatenate(split_columns), np.concatenate(deltas), row.size) / len(self.roots)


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
    def _check_shapes(self) -> Self:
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
        return self._attribute(features)[0]

    def explain(self, step_features: StepFeatures) -> Explanation:
        """Attribute the risk to features, and each feature's contribution to the steps that produced it.

        A step's risk is the run's, with the other steps' contributions removed. It ranks steps, with no guarantee.
        """
        total = step_features.total()
        risk, contributions, of_warnings = self._attribute(total)
        contribution_of = {
            self.columns.names[column]: contributions[column] for column in np.flatnonzero(contributions)
        } | of_warnings
        by_step = np.zeros(len(step_features.steps))
        by_reason: defaultdict[tuple[bool, str], defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        for step, features in enumerate(step_features.steps):
            for name in sorted(features.keys() & contribution_of.keys()):
                contribution = contribution_of[name] * features[name] / total[name]
                by_step[step] += contribution
                by_reason[not step_features.is_event(name), step_features.reason(step, name)][step] += contribution
        # The same reason at many steps is one reason, placed where it weighs most.
        ranked = sorted((-sum(at.values()), max(at, key=at.__getitem__), *key) for key, at in by_reason.items())
        notable = [(step, reason, vague) for negated, step, vague, reason in ranked if -negated > _MIN_CONTRIBUTION]
        events = [(step, reason) for step, reason, vague in notable if not vague]
        likenesses = [(step, reason) for step, reason, vague in notable if vague]
        top = [*events[: _MAX_REASONS - 1 if likenesses else _MAX_REASONS], *likenesses][:_MAX_REASONS]
        return Explanation(
            risk=risk,
            step_risks=tuple(np.clip(risk - by_step.sum() + by_step, 0, 1).round(4)),
            step=top[0][0] if top else len(by_step) - 1,
            reasons=tuple(f"step {step + 1}: {reason}" for step, reason in top),
        )

    def _attribute(self, features: Features) -> tuple[float, Array, dict[str, float]]:
        """Return the risk, each column's contribution, and that of each warning that the score has not learned."""
        columns, linear_values, forest_values = self.columns.encode(features)
        row = np.zeros(len(self.weights), dtype=np.float32)  # scikit-learn's trees split on float32
        row[columns] = forest_values
        start, contributions = self.forest.attribute(row)
        forest = start + contributions.sum()
        logits = linear_values * self._weights[columns]
        logistic, prior = _sigmoid(self.intercept + logits.sum()), _sigmoid(self.intercept)
        contributions[columns] += logits * ((logistic - prior) / logits.sum() if logits.sum() else prior * (1 - prior))
        learned = float(logistic + forest) / 2
        unknown = [name for name in _WARNINGS if name in features and name not in self.columns]
        added = (1 - learned) * (1 - 0.5 ** len(unknown))
        return (
            min(round(learned + added, 9), _MAX_RISK),
            contributions / 2,
            {name: added / len(unknown) for name in unknown},
        )


def _sigmoid(logits: float) -> float:
    return float(1 + np.tanh(logits / 2)) / 2
