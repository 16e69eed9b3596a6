"""Fits a risk score (logistic regression and extra trees) with scikit-learn, and exports it as plain data."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from agentbench.scoring.risk.features import Features, channel
from agentbench.scoring.risk.model import Columns, Forest, RiskModel

_MIN_RUNS = 3  # that a feature must appear in
_SIGNAL_SCALE = 0.07  # of a standardised signal, next to an n-gram channel of unit norm
_TREES = 100
_FOREST_NGRAMS = 100  # the forest sees only this many n-grams of each channel, the commonest
_FOLDS = 3


def fit(runs: Sequence[Features], bad: NDArray[np.bool_]) -> RiskModel:
    counts = Counter(name for features in runs for name in features)
    columns = _columns(runs, counts)
    if not columns.names or bad.all() or not bad.any():
        return _constant_model(float((bad.sum() + 1) / (bad.size + 2)))
    indices, linear_values, forest_values = zip(*map(columns.encode, runs), strict=True)
    csr_indices = np.concatenate(indices).astype(np.int32), np.cumsum([0, *map(len, indices)], dtype=np.int32)
    shape = len(runs), len(columns.names)
    logistic = LogisticRegression(C=2, max_iter=1000, tol=1e-3)
    logistic.fit(sparse.csr_array((np.concatenate(linear_values), *csr_indices), shape), bad)
    forest_columns = _forest_columns(columns.names, counts)
    trees = ExtraTreesClassifier(_TREES, min_samples_leaf=2, max_features=0.1, random_state=0)
    trees.fit(sparse.csr_array((np.concatenate(forest_values), *csr_indices), shape)[:, forest_columns].toarray(), bad)
    return RiskModel(
        columns=columns,
        weights=logistic.coef_[0].round(6).tolist(),
        intercept=logistic.intercept_[0],
        forest=_export_forest(trees, forest_columns),
    )


def held_out_risks(runs: Sequence[Features], bad: NDArray[np.bool_], tasks: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return out-of-fold risks: each run is scored by a model that was fitted without its task."""
    risks = np.zeros(len(runs))
    for fold in np.unique(tasks % _FOLDS):
        held_out = tasks % _FOLDS == fold
        model = fit(list(compress(runs, ~held_out)), bad[~held_out])
        risks[held_out] = [model.risk(run) for run in compress(runs, held_out)]
    return risks


def _columns(runs: Sequence[Features], counts: Counter[str]) -> Columns:
    names = sorted(name for name, count in counts.items() if count >= _MIN_RUNS)

    def scale(name: str) -> float:
        if channel(name):
            return 1 + math.log(len(runs) / counts[name])
        std = float(np.log1p([features.get(name, 0) for features in runs]).std())
        return _SIGNAL_SCALE / max(std, 0.3)  # the floor keeps a rare signal from dominating

    return Columns(names=tuple(names), scales=tuple(round(scale(name), 6) for name in names))


def _forest_columns(names: Sequence[str], counts: Counter[str]) -> NDArray[np.intp]:
    forest_columns, taken = [], Counter[str]()
    for column in sorted(range(len(names)), key=lambda column: -counts[names[column]]):
        text_channel = channel(names[column])
        if text_channel is None or taken[text_channel] < _FOREST_NGRAMS:
            forest_columns.append(column)
            taken[text_channel or ""] += 1
    return np.array(forest_columns, dtype=np.intp)


def _export_forest(forest: ExtraTreesClassifier, forest_columns: NDArray[np.intp]) -> Forest:
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    rights = [np.where(t.children_right > 0, t.children_right + root, 0) for t, root in zip(trees, roots, strict=True)]
    return Forest(
        roots=roots.tolist(),
        column=np.concatenate([forest_columns[np.maximum(tree.feature, 0)] for tree in trees]).tolist(),
        cut=np.concatenate([tree.threshold for tree in trees]).round(4).tolist(),
        right=np.concatenate(rights).tolist(),
        risk=np.concatenate([tree.value[:, 0, 1] for tree in trees]).round(4).tolist(),
    )


def _constant_model(risk: float) -> RiskModel:
    return RiskModel(
        columns=Columns(names=(), scales=()),
        weights=(),
        intercept=math.log(risk / (1 - risk)),
        forest=Forest(roots=(0,), column=(0,), cut=(0.0,), right=(0,), risk=(risk,)),
    )
