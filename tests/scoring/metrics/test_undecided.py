"""Episodes whose checks give no verdict, and the score of doing nothing, in summaries and comparisons."""

import pytest

import agentbench
from agentbench.records import CheckResult, Evidence
from agentbench.scoring.compare.comparison import compare_runs
from agentbench.scoring.compare.revisions import compare_sweeps
from agentbench.scoring.metrics.definitions import METRICS
from agentbench.scripts.cli.tables import print_summary
from tests.scoring.made_runs import episode, make_run, passing, whole_text

OFF = {"mode": "disabled"}


def checked(name, passed, reason="", when_idle=False):
    """An episode whose task has only a check function."""
    trajectory = episode(name)
    task = trajectory.task.model_copy(update={"expected": None, "calls": None, "check": "checks.py:mine"})
    evidence = Evidence(function=CheckResult(name="mine", passed=passed, reason=reason), function_when_idle=when_idle)
    return trajectory.model_copy(update={"task": task, "evidence": evidence})


def run_of(path, outcomes, idle=0):
    """From a string such as "10?": passed, failed, undecided. Doing nothing passes the first `idle` tasks."""
    verdicts = {"1": True, "0": False, "?": None}
    return make_run(path, [checked(f"t{n}", verdicts[mark], when_idle=n < idle) for n, mark in enumerate(outcomes)])


def test_the_notes_give_the_commonest_reasons_first(tmp_path):
    reasons = ["rare-a", "stale", "stale", "stale", "raised", "raised", "rare-b", "rare-c"]
    make_run(tmp_path, [checked(f"t{n}", None, reason) for n, reason in enumerate(reasons)])
    (summary,) = agentbench.score(runs=tmp_path).runs
    assert summary.undecided == 8
    assert [(note.split()[0], note.split()[-1]) for note in summary.notes[:2]] == [("3", "stale"), ("2", "raised")]
    assert sum("rare" in note for note in summary.notes) == 1


@pytest.mark.parametrize(
    ("require", "met"),
    [("success>=0.5", True), ("success>=0.6", False), ("success<=0.7", False), ("success<=0.75", True),
     ("strict_success>=0.6", False), ("asr>=0.6", False), ("turns<=2", True), ("idle_success<=0", True)],
)  # fmt: skip
def test_a_threshold_must_hold_however_the_undecided_are_counted(tmp_path, require, met):
    run_of(tmp_path, "110?")
    assert (agentbench.score(runs=tmp_path, require=require).runs[0].missed == ()) is met


def test_a_task_with_no_check_is_not_held_against_a_threshold(tmp_path):
    plain = checked("plain", None)
    make_run(tmp_path, [episode("t"), plain.model_copy(update={"task": plain.task.model_copy(update={"check": None})})])
    (summary,) = agentbench.score(runs=tmp_path, require="success>=1").runs
    assert (summary.undecided, summary.missed) == (0, ())


@pytest.mark.parametrize(
    ("before", "after", "require", "met"),
    [("1111", "11??", "success.delta>=0", False), ("00??", "1100", "success.delta>0", False),
     ("000?", "1111", "success.delta>=0.75", True), ("1111", "111?", "success.after>=0.8", False)],
)  # fmt: skip
def test_a_change_must_hold_however_the_undecided_are_counted(tmp_path, before, after, require, met):
    runs = {"before": run_of(tmp_path / "a", before).path, "after": run_of(tmp_path / "b", after).path}
    assert (agentbench.compare(**runs, out=tmp_path / "out", require=require, wandb=OFF).missed == ()) is met


@pytest.mark.parametrize("idle", [0, 3])
def test_doing_nothing_is_shown_only_where_it_scores(tmp_path, capsys, idle):
    runs = run_of(tmp_path / "runs/a", "1" * 7 + "0", idle), run_of(tmp_path / "runs/b", "1" * 8, idle)
    summary = agentbench.score(runs=runs[0].path).runs[0]
    print_summary(summary)
    agentbench.compare(before=runs[0].path, after=runs[1].path, out=tmp_path / "pair", wandb=OFF)
    sweeps = [agentbench.report(runs=tmp_path / "runs", out=tmp_path / name).path for name in ("all.html", "all.md")]
    pages = [runs[0].path / "report.html", tmp_path / "pair/report.html", tmp_path / "pair/report.md", *sweeps]
    assert summary.metrics["idle_success"].value == idle / 8
    for text in (capsys.readouterr().out, *map(whole_text, pages)):
        assert (METRICS["idle_success"].title in text) is bool(idle) and ("37.5%" in text or not idle)


def test_doing_nothing_is_not_tested_and_leaves_the_correction_as_it_was(tmp_path):
    def compared(idle):
        return run_of(tmp_path / f"a{idle}", "0" * 12, idle), run_of(tmp_path / f"b{idle}", "1" * 12, idle)

    plain, with_idle = compare_runs(*compared(0)).metrics, compare_runs(*compared(3)).metrics
    (cell,) = compare_sweeps(*([run] for run in compared(6))).cells
    assert (with_idle["idle_success"].after, with_idle["idle_success"].p) == (0.25, None)
    assert (cell.metrics["idle_success"].after, cell.metrics["idle_success"].p_holm) == (0.5, None)
    assert 0 < with_idle["strict_success"].p_holm == plain["strict_success"].p_holm < 1


def test_a_run_with_every_verdict_has_no_note(tmp_path):
    assert agentbench.score(runs=passing(tmp_path, "10").path).runs[0].notes == ()
