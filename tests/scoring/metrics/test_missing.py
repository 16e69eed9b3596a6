"""What is missing can't flatter: ranges, and the verdicts, ranks and thresholds that rest on them."""

import json
from itertools import product

import pytest

import agentbench
from agentbench.records import Usage
from agentbench.scoring.compare.comparison import compare_runs
from agentbench.scoring.compare.pairing import Pair
from agentbench.scoring.compare.planned_cells import note_unfinished
from agentbench.scoring.compare.revisions import compare_pair
from agentbench.scoring.compare.skill_rule import decide
from agentbench.scoring.metrics.statistics import paired_rate
from agentbench.scoring.metrics.summary import summary_of
from agentbench.scoring.metrics.thresholds import missed
from agentbench.scoring.run_scores import read_scores
from agentbench.scripts.commands import compare
from tests.scoring.made_runs import episode, make_run, passing
from tests.scoring.metrics.test_undecided import OFF, run_of

PRICED = {"name": "m", "price": {"input": 1000, "output": 1000}}  # an episode costs $1.02


def metrics_of(run):
    return summary_of(run, read_scores(run)).metrics


def test_the_summary_has_a_range_only_where_episodes_are_missing(tmp_path):
    whole, holed = passing(tmp_path / "a", "111000"), passing(tmp_path / "b", "111---", model=PRICED)
    agentbench.score(runs=tmp_path)
    first, second = (json.loads((run.path / "summary.json").read_text())["metrics"] for run in (whole, holed))
    assert first["success"].keys() == {"value", "low", "high"}
    assert second["success"] == {"value": 1, "low": first["success"]["low"], "high": 1, "range": [0.5, 1]}
    assert (second["error_rate"]["range"], second["tokens"]["range"]) == ([0, 0.5], [510, None])
    assert second["cost_per_success"]["range"] == [pytest.approx(0.51), None] and second["cost"]["high"] is None


@pytest.mark.parametrize("own_runs", [False, True])
def test_episodes_that_never_began_fill_their_tasks_repeats_first(tmp_path, own_runs):
    begun = [episode("a"), episode("a", repeat=1), episode("b")]
    if own_runs:
        begun = [each.model_copy(update={"task": each.task.model_copy(update={"runs": 2})}) for each in begun]
    planned = {"provenance": {"planned": 5}} if own_runs else {"provenance": {"planned": 6}, "repeats": 2}
    metrics = metrics_of(make_run(tmp_path, begun, **planned))
    assert metrics["success"].range == (0.5, 1)  # a: 1, b: 1/2, and one task that is not known
    assert metrics["pass^2"].range[0] == pytest.approx(1 / 2 if own_runs else 1 / 3)


def test_a_reply_with_no_token_count_is_not_taken_for_an_average_one(tmp_path):
    last = episode("b").steps[-1]
    unmetered = last.model_copy(update={"reply": last.reply.model_copy(update={"usage": Usage()})})
    metrics = metrics_of(make_run(tmp_path, [episode("a"), episode("b").model_copy(update={"steps": (unmetered,)})]))
    assert (metrics["tokens"].range, metrics["success"].range) == ((510, None), None)
    assert missed("tokens<2000", metrics)


@pytest.mark.parametrize(
    ("require", "met"),
    [("success>=0.75", True), ("success>=0.8", False), ("success.high>=1", False), ("error_rate<=0.25", True),
     ("error_rate<=0", False), ("cost<100", False), ("cost>0.7", True), ("cost.high<100", False),
     ("cost_per_success<100", False), ("seconds<1000", False)],
)  # fmt: skip
def test_a_threshold_is_met_only_over_the_whole_range(tmp_path, require, met):
    assert (missed(require, metrics_of(passing(tmp_path, "111-", model=PRICED))) == ()) is met


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [("0" * 8 + "1" * 8, "1" * 8 + "-" * 8, "unclear"), ("0" * 10 + "1-", "1" * 10 + "-0", "better"),
     ("1" * 9 + "--", "0" * 10 + "-", "worse"), ("0" * 6 + "-", "1" * 6 + "0", "unclear")],
)  # fmt: skip
def test_a_change_covers_every_way_that_the_missing_could_end(tmp_path, before, after, verdict):
    comparison = compare_runs(passing(tmp_path / "a", before), passing(tmp_path / "b", after))
    change, marks = comparison.metrics["success"], before + after
    endings = []
    for ending in map(iter, product("01", repeat=marks.count("-"))):
        if len(endings) < 16 or marks.count("-") < 5:
            whole = [[float(next(ending) if mark == "-" else mark)] for mark in marks]
            endings.append(paired_rate(dict(enumerate(whole[: len(before)])), dict(enumerate(whole[len(before) :]))))
    assert all(change.range[0] <= each.delta <= change.range[1] for each in endings)
    assert all(change.low <= each.low and each.high <= change.high and each.p <= change.p for each in endings)
    assert change.range[0] == min(each.delta for each in endings)
    assert (comparison.verdict("success"), change.undecided) == (verdict, verdict == "unclear")
    assert comparison.to_settle is None


def test_tasks_that_never_began_are_paired_with_those_of_the_other_run(tmp_path):
    planned = {"provenance": {"planned": 20}}
    before, after = passing(tmp_path / "a", "0" * 8 + "1" * 10, **planned), passing(tmp_path / "b", "1" * 8, **planned)
    change = compare_runs(before, after).metrics["success"]
    assert (change.delta, change.tasks, change.range, change.p) == (1, 8, (-4 / 20, 10 / 20), 1)


def test_an_outage_outside_the_shared_tasks_leaves_nothing_open(tmp_path):
    change = compare_runs(passing(tmp_path / "a", "00-"), passing(tmp_path / "b", "11")).metrics["success"]
    assert (change.delta, change.range) == (1, None)


def test_an_amount_has_a_verdict_only_if_the_cheaper_run_is_whole(tmp_path):
    def run(name, generated, lost):
        episodes = [episode(n, None if n < lost else True, generated=generated) for n in range(30)]
        return make_run(tmp_path / f"{name}{lost}", episodes)

    assert compare_runs(run("dear", 5000, 1), run("cheap", 5, 0)).verdict("tokens") == "better"
    assert compare_runs(run("dear", 5000, 0), run("cheap", 5, 1)).verdict("tokens") == "unclear"


@pytest.mark.parametrize("require", ["success.high>=0", "success.p>0.05", "success.p_holm>0.05"])
def test_a_wider_interval_does_not_meet_a_threshold_of_no_clear_loss(tmp_path, require):
    metrics = compare_runs(run_of(tmp_path / "a", "1" * 12), run_of(tmp_path / "b", "11" + "?" * 10)).metrics
    assert missed(require, metrics, paired=True)


def test_a_skill_is_not_kept_while_undecided_episodes_could_show_harm(tmp_path):
    def student(name, before, after):
        return compare_pair(Pair(run_of(tmp_path / f"{name}0", before), run_of(tmp_path / f"{name}1", after), name, ""))

    helped = student("a", "0" * 10, "1" * 10)
    decision = decide([helped, student("b", "1" * 10, "1" * 9 + "?")], 0.02)
    assert ([cell.effect for cell in decision.cells], decision.kept) == (["helps", "unclear"], False)
    assert decide([helped, student("c", "1" * 9 + "0", "1" * 9 + "?")], 0.02).kept


def test_fewer_tokens_do_not_help_while_success_may_have_fallen(tmp_path):
    before = make_run(tmp_path / "a", [episode(n, True if n else None, generated=5000) for n in range(30)])
    after = make_run(tmp_path / "b", [episode(n, n > 0) for n in range(30)])
    (cell,) = compare.compare_sweeps([before], [after]).cells
    assert (cell.verdict("tokens"), cell.metrics["success"].delta, cell.effect) == ("better", 0, "unclear")


@pytest.mark.parametrize(
    ("extra", "require", "status"),
    [("11", None, 0), ("11", "success.delta>=0", 1), ("1-", None, 3), (None, "success.delta>=0", 3)],
)
def test_a_sweep_with_a_run_that_was_not_checked_does_not_pass(tmp_path, extra, require, status):
    for side in "ab":
        passing(tmp_path / side / "m", "11")
    if extra:
        passing(tmp_path / "b/other", extra, model={"name": "other"})
    else:
        note_unfinished(tmp_path / "b", {"other": "crashed"})
    result = agentbench.compare(tmp_path / "a", tmp_path / "b", tmp_path / "out", require=require, wandb=OFF)
    assert compare.show(result) == status
