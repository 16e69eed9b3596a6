import re

import pytest

from agentbench.errors import BadInput
from agentbench.scoring.compare.comparison import Flip, compare_runs
from tests.scoring.made_runs import episode, make_run, passing


@pytest.fixture
def compared(tmp_path):
    def compare(before, after, old=None, new=None, extra=None):
        runs = passing(tmp_path / "a", before, **old or {}), passing(tmp_path / "b", after, **new or {})
        return compare_runs(*runs, extra)

    return compare


def test_a_gain_is_paired_by_task_and_lists_the_flips_worst_first(compared):
    comparison = compared("0" * 10 + "11", "1" * 10 + "10")
    change = comparison.metrics["success"]
    assert (change.delta, change.p) == pytest.approx((9 / 12, 24 / 2**11))
    assert comparison.verdict("success") == "better" and re.search("16.7%.*91.7%", comparison.headline)
    assert len(comparison.flipped) == 11 and comparison.flipped[0] == Flip(task_id="t11", before=1, after=0)
    assert comparison.smallest_change == 0.5


def test_a_few_flips_are_no_clear_change(compared):
    comparison = compared("000011", "111111")
    assert comparison.verdict("success") == "unclear" and comparison.metrics["success"].p == pytest.approx(2 / 2**4)


def test_other_metrics_must_survive_holm_s_correction(compared):
    comparison = compared("000000", "111111")
    strict = comparison.metrics["strict_success"]
    assert strict.p < 0.05 < strict.p_holm
    assert (comparison.verdict("success"), comparison.verdict("strict_success")) == ("better", "unclear")


def test_an_outage_is_no_flip_and_is_counted(compared):
    comparison = compared("111", "1--")
    assert (comparison.metrics["success"].delta, comparison.metrics["success"].tasks, comparison.flipped) == (0, 1, ())
    assert comparison.unfinished == 2 and (comparison.before.notes, len(comparison.after.notes)) == ((), 1)
    assert comparison.after.notes[0] in comparison.warnings[0]


def test_runs_of_different_suites_are_compared_on_what_they_share(compared):
    comparison = compared("11000", "11")
    assert (comparison.tasks, comparison.metrics["success"].before) == (2, 1)
    assert re.findall(r"\d+", comparison.notes[0]) == ["2", "5", "2"]  # shared, before, after


def test_the_same_id_with_another_prompt_is_another_task(tmp_path):
    before = make_run(tmp_path / "a", [episode("t0"), episode("t1", prompt="Refund order 7.")])
    comparison = compare_runs(before, passing(tmp_path / "b", "10"))
    assert comparison.tasks == 1 and re.search(r"\b1 task.*prompt", comparison.notes[1])


def test_runs_that_share_no_task_are_refused(tmp_path):
    with pytest.raises(BadInput, match=r'"x".*"t0"'):
        compare_runs(make_run(tmp_path / "a", [episode("x")]), passing(tmp_path / "b", "1"))


@pytest.mark.parametrize(
    ("new", "warned"),
    [
        ({"model": {"name": "other", "adapter": "x"}, "provenance": {"model": {"revision": "2"}}}, None),
        ({"faults": {"rate": 1, "kinds": ["timeout"]}, "repeats": 3}, None),
        ({"model": {"name": "m", "temperature": 1}, "provenance": {"deterministic": False}}, None),
        ({"agent": {"name": "code"}, "sandbox": {"timeout": 60}}, None),
        ({"model": {"name": "other", "temperature": 1}}, "(model, model.temperature)"),
        ({"max_steps": 3, "provenance": {"tools_hash": "b"}}, "tools"),
    ],
)
def test_a_warning_comes_when_the_user_changed_more_than_one_thing(compared, new, warned):
    notes = compared("1", "1", new=new).notes
    assert [warned in note for note in notes] == ([True] if warned else [])


def test_times_from_different_hardware_get_a_warning(compared):
    old, new = ({"provenance": {"hardware": {"cpu": cpu}}} for cpu in ("EPYC", "M4"))
    assert "hardware" in compared("1", "1", old, new).notes[0]


def test_success_after_a_fault_pairs_the_tasks_that_met_one_in_both_runs(tmp_path):
    before = [episode("both", False, fault="stale"), episode("one", True, fault="reshaped"), episode("none")]
    after = [episode("both", True, fault="reshaped"), episode("one", False), episode("none")]
    metrics = compare_runs(make_run(tmp_path / "a", before), make_run(tmp_path / "b", after)).metrics
    assert (metrics["success_faulted"].tasks, metrics["success_faulted"].delta, metrics["success"].delta) == (1, 1, 0)


def test_further_metrics_join_the_comparison(compared):
    extra = {"risk": {"t0#0": 0.9, "t1#0": 0.7}}, {"risk": {"t0#0": 0.1, "t1#0": 0.3}, "accepted": {"t0#0": True}}
    metrics = compared("00", "11", extra=extra).metrics
    assert metrics["risk"].delta == pytest.approx(-0.6)
    assert (metrics["accepted"].before, metrics["accepted"].after) == (None, 1)
