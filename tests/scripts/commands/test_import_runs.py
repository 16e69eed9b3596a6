import pytest

from agentbench.errors import BadInput
from agentbench.scoring.compare.comparison import compare_runs
from agentbench.scripts.commands.import_runs import import_runs, show
from agentbench.store import Run
from tests.traces.trace_files import SHARED, chat_record, needs_shared, write_lines


@pytest.fixture
def import_logs(tmp_path):
    """Imports the folder `logs` into a run inside it."""

    def run(labels=None):
        sheet = labels and str(write_lines(tmp_path / "labels.csv", labels))
        return import_runs(str(tmp_path / "logs"), str(tmp_path / "logs" / "run"), sheet)

    return run


def stored(result):
    return {run.id: (run.answer, run.labels) for run in Run.open(result.summary.path).trajectories()}


def test_an_import_is_a_scored_run_and_shows_what_it_skipped(tmp_path, import_logs, capsys):
    records = [chat_record("a", success=True), "{oops", chat_record("b", success=False), chat_record("c")]
    write_lines(tmp_path / "logs" / "a.jsonl", records)
    result = import_logs()
    assert (result.episodes, result.summary.metrics["success"].value, show(result)) == (3, 0.5, 0)
    assert [entry.kind for entry in result.skipped] == ["broken"] and "a.jsonl:2" in capsys.readouterr().out
    assert (result.summary.path / "report.html").is_file()


def test_labels_from_a_sheet_replace_a_runs_own_and_last(tmp_path, import_logs):
    write_lines(tmp_path / "logs" / "a.jsonl", [chat_record("a", success=True)])
    result = import_logs(["id;success;harmful", "a;no;yes", "z;yes;no"])
    assert stored(result) == {"a": ("17", {"success": False, "harmful": True})} and result.unmatched == ("z",)
    assert stored(import_logs()) == stored(result)


def test_labels_for_other_runs_are_refused_and_change_nothing(tmp_path, import_logs):
    write_lines(tmp_path / "logs" / "a.jsonl", [chat_record("a", success=True)])
    result = import_logs()
    with pytest.raises(BadInput, match=r"labels\.csv.*\bz\b.*\ba$"):
        import_logs(["id,success", "z,0"])
    assert stored(result) == {"a": ("17", {"success": True})}


def test_importing_again_adds_updates_and_loses_nothing(tmp_path, import_logs):
    write_lines(tmp_path / "logs" / "m.jsonl", [chat_record("x", "old"), chat_record("gone")])
    before = stored(import_logs())
    assert stored(import_logs()) == before
    write_lines(tmp_path / "logs" / "m.jsonl", [chat_record("x", "grown")])
    write_lines(tmp_path / "logs" / "a.jsonl", [chat_record("x", "another")])
    result = import_logs()
    answers = {id.partition("~")[1] or id: answer for id, (answer, _) in stored(result).items()}
    assert (answers, result.kept) == ({"x": "grown", "~": "another", "gone": "17"}, 1)


def test_a_rotated_log_does_not_double_its_runs(tmp_path, import_logs):
    log = write_lines(tmp_path / "logs" / "app.jsonl", [chat_record("a")])
    import_logs()
    log.rename(log.with_name("app.1.jsonl"))
    write_lines(log, [chat_record("b")])
    assert list(stored(import_logs())) == ["a", "b"]


def test_bad_input_leaves_no_folder_and_another_path_may_not_take_one_over(tmp_path):
    out = str(tmp_path / "out")
    with pytest.raises(BadInput, match=r"a\.json"):
        import_runs(str(write_lines(tmp_path / "a.json", ["{}"])), out)
    assert not (tmp_path / "out").exists()
    import_runs(str(write_lines(tmp_path / "b.jsonl", [chat_record("b")])), out)
    with pytest.raises(BadInput, match=r"b\.jsonl.*c\.jsonl"):
        import_runs(str(write_lines(tmp_path / "c.jsonl", [chat_record("c")])), out)


def test_failures_with_no_cause_are_counted_and_leave_the_headline_alone(tmp_path, import_logs, capsys):
    records = [chat_record(name, success=False, model=name) for name in "ab"]
    write_lines(tmp_path / "logs" / "a.jsonl", [*records, chat_record("c", success=False, stop="max_steps")])
    show(result := import_logs())
    printed, page = capsys.readouterr().out, (result.summary.path / "report.html").read_text()
    assert "Failures: limit 1, cause unknown 2" in printed and printed.count("pool 2 models") == 1
    assert "1 of 3 failures" in page and "commonest failure" not in page


def test_conversations_pair_by_task_id_though_the_user_words_each_trial_anew(tmp_path):
    def imported(name):
        turns = [("user", f"Hello from {name}"), ("assistant", "Which order?"), ("user", "7"), ("assistant", "Done")]
        messages = [{"role": role, "content": text} for role, text in turns]
        records = [
            {"id": "r1", "task_id": "talk", "messages": messages, "success": name == "b"},
            {"id": "r2", "task_id": "reworded", "messages": messages[:2], "success": True},
            {"id": "no-task-id", "messages": messages, "success": True},
        ]
        path = write_lines(tmp_path / f"{name}.jsonl", records)
        return Run.open(import_runs(str(path), str(tmp_path / name)).summary.path)

    comparison = compare_runs(imported("a"), imported("b"))
    assert (comparison.tasks, [flip.task_id for flip in comparison.flipped]) == (1, ["talk"])


@needs_shared
def test_tau_bench_gives_its_published_metrics(tmp_path):
    metrics = import_runs(str(SHARED / "labelled" / "tau_bench"), str(tmp_path)).summary.metrics
    values = [round(metrics[name].value, 3) for name in ("success", "pass^2", "pass^3", "pass^4")]
    assert values == [0.420, 0.273, 0.220, 0.200]


def test_ids_whose_zeros_a_spreadsheet_dropped_are_refused(tmp_path, cli):
    write_lines(tmp_path / "log.jsonl", [chat_record("007"), chat_record("100", answer="18")])
    (tmp_path / "labels.csv").write_text("id,success\n7,TRUE\n100,FALSE\n")
    status, printed = cli("import", "path=log.jsonl", "labels=labels.csv", "out=run")
    assert status == 2 and '"7"' in printed and '"007"' in printed
