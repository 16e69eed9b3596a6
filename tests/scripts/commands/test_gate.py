import json
import re

import pytest

from agentbench import BadInput, calibrate, gate
from agentbench.scoring.report.gate_page import HEADERS
from tests.scoring.risk.logs import episode, episodes, folder


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    root = tmp_path_factory.mktemp("gate")
    return str(calibrate(folder(root / "runs", episodes(80)), str(root / "gate")).path)


@pytest.fixture
def judged(stored, tmp_path):
    def judge(runs, in_order=False, **config):
        return gate(stored, folder(tmp_path / "runs", runs, **config), str(tmp_path / "out"), in_order)

    return judge


def test_every_episode_gets_a_decision_and_only_new_tasks_count(judged):
    new = [episode(200), episode(201, "error"), episode(202, success=False), episode(203, labels={})]
    verdict = judged([*episodes(5), *new, episode(204, stop="outage")])
    rows = [json.loads(line) for line in (verdict.path / "decisions.jsonl").read_text().splitlines()]
    assert [(row["id"], row["accept"]) for row in rows[5:]] == [
        (f"t{200 + n}#0", accept) for n, accept in enumerate([True, False, True, True, False])
    ]
    assert rows[5]["risk"] < verdict.threshold <= rows[6]["risk"]
    metrics = verdict.figures
    assert (metrics.accepted.value, metrics.joint_risk.value, metrics.accepted_risk.value) == (3 / 4, 1 / 3, 1 / 2)
    assert verdict.guaranteed
    assert re.findall(r"\d+", verdict.basis) == ["4", "4", "3", "5", "1"]  # runs, tasks, labelled, seen, outages
    assert json.loads((verdict.path / "risk.json").read_text())["figures"]["accepted"]["value"] == 3 / 4


def test_its_own_tasks_give_no_metric(judged):
    verdict = judged(episodes(20))
    assert (verdict.figures.accepted.value, verdict.drift, verdict.guaranteed) == (None, None, False)
    assert "run split=test" in verdict.guarantee


def test_runs_of_another_policy_are_judged_with_no_guarantee(judged):
    verdict = judged(episodes(10, 200), model={"name": "m", "temperature": 1.0})
    assert not verdict.guaranteed and "sampling" in verdict.guarantee
    assert all(decision.caveat.startswith("no guarantee") for decision in verdict.decisions)


def test_failures_that_leave_no_trace_raise_the_risk_alarm_only(judged):
    verdict = judged(episodes(60, 200, success=False))
    assert verdict.drift.risk_alarm and not verdict.drift.scores_alarm
    assert not verdict.guaranteed


def test_without_labels_drift_in_a_log_is_found_after_it_begins(judged):
    verdict = judged([*episodes(100, 200, labels={}), *episodes(100, 400, faulty=1, labels={})], in_order=True)
    assert 100 < verdict.drift.scores_alarm < 160
    assert (verdict.drift.risk_alarm, verdict.figures.joint_risk.value) == (None, None)
    assert (verdict.drift.tasks, verdict.drift.labelled) == (200, 0)


def test_an_order_by_topic_is_not_taken_for_drift(judged):
    assert judged(sorted(episodes(150, 200), key=lambda run: run.labels["success"])).guaranteed


def test_text_from_a_log_stays_text_in_the_terminal_and_the_page(cli, stored, tmp_path):
    folder(tmp_path / "runs", [episode(200, "invented", id="[/b]<img src=x>"), episode(201)])
    status, printed = cli("gate", f"gate={stored}", "runs=runs", "out=out")
    assert status == 0
    assert re.match(r"\D*1\D+2\D+1\D+\[/b\]<img src=x>", printed)  # accepted, all, flagged
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<img src=x>" not in page
    assert all(part in page for part in ("&lt;img src=x&gt;", "P1", *HEADERS, "<svg"))


def test_a_wrong_folder_is_refused_and_left_as_it_was(stored, tmp_path):
    runs = folder(tmp_path / "runs", episodes(2))
    with pytest.raises(BadInput, match=r"^gate=.*agentbench calibrate"):
        gate(runs, runs, str(tmp_path / "out"))
    for out in (runs, stored):
        with pytest.raises(BadInput, match=re.escape(out)):
            gate(stored, runs, out)
    assert not (tmp_path / "runs" / "decisions.jsonl").exists()
