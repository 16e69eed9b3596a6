"""Weights that make calibration runs resemble unlabelled runs from another setting."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from agentbench.scoring.risk.features import Features

_REGULARITY = 0.05


def outline(features: Features, risk: float) -> Features:
    """The few numbers by which runs are compared: the risk, and the signals that name no tool or word."""
    general = {name: float(np.log1p(value)) for name, value in features.items() if name.isidentifier()}
    return general | {"risk": risk}


def likelihood_ratios(source: Sequence[Features], target: Sequence[Features]) -> NDArray[np.float64]:
    """How much likelier each source run is in the target, up to a factor: the odds of a classifier of the two.

    They are estimates, and right only if a run that looks the same fails as often in both. So they prove nothing.
    """
    rows = StandardScaler().fit_transform(DictVectorizer(sparse=False).fit_transform([*source, *target]))
    in_target = np.arange(len(rows)) >= len(source)
    classifier = LogisticRegression(C=_REGULARITY, class_weight="balanced", max_iter=1000).fit(rows, in_target)
    odds = classifier.decision_function(rows[: len(source)])
    return np.exp(odds - odds.max())
