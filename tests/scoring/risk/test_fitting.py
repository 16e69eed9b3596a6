import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score

from agentbench.scoring.risk.fitting import _export_forest, fit, held_out_risks
from agentbench.scoring.risk.metrics import measure_gate
from agentbench.scoring.risk.thresholds import Sample


def test_the_stored_forest_gives_what_scikit_learn_s_does():
    random = np.random.default_rng(0)
    rows = random.integers(4, size=(80, 6)).astype(np.float32)
    trees = ExtraTreesClassifier(10, min_samples_leaf=2, random_state=0).fit(
        rows, rows[:, 0] + random.normal(size=80) > 2
    )
    walks = map(_export_forest(trees, np.arange(6)).attribute, rows)
    assert [start + parts.sum() for start, parts in walks] == pytest.approx(trees.predict_proba(rows)[:, 1], abs=1e-3)


def test_held_out_risks_cannot_profit_from_a_task_s_own_labels():
    tasks = np.repeat(np.arange(30), 4)
    runs, bad = [{f"only in {task}": 1.0} for task in tasks], np.random.default_rng(0).random(30)[tasks] < 0.5
    assert roc_auc_score(bad, list(map(fit(runs, bad).risk, runs))) > 0.95
    assert roc_auc_score(bad, held_out_risks(runs, bad, tasks)) < 0.65


def test_with_nothing_to_learn_from_every_run_gets_the_same_risk():
    assert fit([{}] * 6, np.arange(6) < 3).risk({"steps": 2}) == 0.5


def test_an_error_raises_the_risk_even_if_no_fitting_run_had_one():
    bad = np.arange(20) < 5
    model = fit([{"steps": 2 + 5 * failed} for failed in bad], bad)
    clean = model.risk({"steps": 2})
    assert model.risk({"steps": 2, "read_error": 1}) == pytest.approx(1 - (1 - clean) / 2)
    assert model.risk({"steps": 2, "harmless": 1}) == clean


def test_figures_count_every_task_alike():
    sample = Sample.of([0.1, 0.2, 0.9, 0.3, 0.3, 0.3], [False, True, True, False, False, True], "aaabbc")
    metrics = measure_gate(sample, sample.risk < 0.5)
    assert (metrics.accepted.value, metrics.joint_risk.value) == pytest.approx((8 / 9, 4 / 9))
    assert metrics.accepted_risk.low < metrics.accepted_risk.value == pytest.approx(1 / 2)
    assert metrics.auroc == pytest.approx(roc_auc_score(sample.bad, sample.risk, sample_weight=sample.weight))
    assert measure_gate(sample, sample.risk < 0).accepted_risk.value is None
