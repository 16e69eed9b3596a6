import json

import pytest

from agentbench.errors import BadInput
from agentbench.records import StateCheck
from agentbench.scripts.commands.score import score, show
from agentbench.store import Run
from tests.scoring.made_runs import episode, make_run, passing


@pytest.mark.parametrize(
    ("outcomes", "require", "status"),
    [("110", None, 0), ("110", "success>=0.6", 0), ("110", "success>=0.7", 1), ("1-", None, 3), ("0-", "success>0", 3)],
)
def test_the_exit_status_tells_missed_thresholds_from_unfinished_episodes(tmp_path, outcomes, require, status):
    passing(tmp_path, outcomes)
    assert show(score(str(tmp_path), require=require)) == status
    assert {"scores.jsonl", "summary.json", "report.html"} < {path.name for path in tmp_path.iterdir()}


def test_the_table_has_intervals_the_parts_of_the_asr_and_the_range_of_each_figure(tmp_path, capsys):
    passing(tmp_path, "1110--")
    show(score(str(tmp_path)))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "Success 75.0% 50.0% to 83.3% 11.8% to 99.6%" in lines
    assert "Silent failures 0.0% 0.0% to 33.3% 0.0% to 77.7%" in lines
    for title in ("Strict success", "Turns", "Tokens", "Time", "Errors", "Tool accuracy", "Coherence", "Recovery –"):
        assert any(line.startswith(title) for line in lines), title


def test_markup_and_escape_codes_in_a_name_stay_text(tmp_path, capsys):
    passing(tmp_path, "1", model={"name": "[/red]:smile:\x1b[2J"})
    show(score(str(tmp_path)))
    assert r"[/red]:smile:\x1b[2J" in capsys.readouterr().out


def test_every_run_under_a_folder_is_scored_once(tmp_path):
    passing(tmp_path / "a", "1"), passing(tmp_path / "b", "0")
    assert [each.metrics["success"].value for each in score([str(tmp_path), str(tmp_path / "a")]).runs] == [1, 0]


def suite_file(path, *tasks):
    path.write_text(json.dumps({"tasks": [{"prompt": episode(task["id"]).task.prompt} | task for task in tasks]}))
    return str(path)


def test_corrected_checks_grade_a_copy_and_leave_the_run_alone(tmp_path, caplog):
    run = passing(tmp_path / "run", "001-")
    suite = suite_file(
        tmp_path / "s.yaml", {"id": "t0", "expected": "4"}, {"id": "t1", "expected": "4", "prompt": "Reworded"}
    )
    for _ in range(2):
        (copy,) = score(str(run.path), suite=suite, out=str(tmp_path / "copy")).runs
        assert (copy.metrics["success"].value, copy.episodes, copy.unfinished) == (pytest.approx(2 / 3), 4, 1)
    assert any("3" in message.split() and suite in message for message in caplog.messages)
    assert next(Run.open(copy.path).trajectories()).task.expected == "4"
    assert score(str(run.path)).runs[0].metrics["success"].value == pytest.approx(1 / 3)


def test_a_state_check_may_expect_something_else_but_not_ask_something_else(tmp_path):
    stored = episode("t0")
    task = stored.task.model_copy(update={"state": (StateCheck(tool="count", expected="5"),)})
    run = str(make_run(tmp_path / "run", [stored.model_copy(update={"task": task, "state": ("6",)})]).path)
    same = suite_file(tmp_path / "a.yaml", {"id": "t0", "state": [{"tool": "count", "expected": "6"}]})
    other = suite_file(tmp_path / "b.yaml", {"id": "t0", "state": [{"tool": "total", "expected": "6"}]})
    assert score(run, suite=same, out=str(tmp_path / "a")).runs[0].metrics["success"].value == 1
    with pytest.raises(BadInput, match="t0"):
        score(run, suite=other, out=str(tmp_path / "b"))
    assert not (tmp_path / "b").exists()


def test_regrading_needs_a_new_folder_and_the_run_s_own_suite(tmp_path):
    run = str(passing(tmp_path / "run", "1").path)
    same, other = suite_file(tmp_path / "a.yaml", {"id": "t0"}), suite_file(tmp_path / "b.yaml", {"id": "x"})
    for keys, value in [
        ({"suite": same}, "out=FOLDER"),
        ({"out": str(tmp_path / "copy")}, "suite=…"),
        ({"suite": same, "out": run}, "regraded:"),
        ({"suite": other, "out": str(tmp_path / "copy")}, r"b\.yaml"),
    ]:
        with pytest.raises(BadInput, match=value):
            score(run, **keys)
