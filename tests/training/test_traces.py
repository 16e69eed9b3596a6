import json
import re

import pytest

from agentbench import BadInput, Message, Reply, Step, calibrate, import_runs
from agentbench.runner import EpisodeConfig
from agentbench.suites.loading import load_suite
from agentbench.training.config import TraceSettings
from agentbench.training.data.traces import collect_traces, run_expected_paths, usable_tasks
from tests.scoring.risk import logs


def test_only_paths_that_run_and_have_a_real_reply_become_traces(write_suite):
    path = write_suite("""
        tasks:
          - {id: good, prompt: a, expected: 107, calls: [{tool: stock, arguments: {sku: A1}}]}
          - {id: broken, prompt: b, expected: 107, calls: [{tool: stock, arguments: {sku: gone}}]}
          - {id: pattern, prompt: c, expected: cannot|unable, match: regex, calls: []}
          - {id: worded, prompt: d, expected: cannot|unable, match: regex, answer: I cannot., calls: []}
          - {id: no-path, prompt: e, expected: 1}
    """)
    suite = load_suite(path)
    traces = run_expected_paths(EpisodeConfig(suite), suite.tasks)
    assert {trace.task.id: trace.answer for trace in traces} == {"good": "107", "worded": "I cannot."}


def test_a_prompt_that_a_later_split_has_too_is_not_trained_on(write_suite):
    tasks = [("own", "train"), ("v", "train"), ("t", "train"), ("v", "validation"), ("t", "validation"), ("t", "test")]
    lines = [
        f"  - {{id: i{n}, prompt: {prompt}, split: {split}, expected: x}}\n" for n, (prompt, split) in enumerate(tasks)
    ]
    suite = load_suite(write_suite("tasks:\n" + "".join(lines)))
    assert [[task.prompt for task in usable_tasks(suite, split, None)] for split in ("train", "validation")] == [
        ["own"],
        ["v"],
    ]


def gather(path, runs=None, **settings):
    suite = load_suite(path)
    return collect_traces(TraceSettings(**settings), EpisodeConfig(suite), usable_tasks(suite, "train", None), runs)


def expected_episodes(path):
    """An episode of each task, of every split."""
    suite = load_suite(path)
    return run_expected_paths(EpisodeConfig(suite), suite.tasks)


def imported(folder, *records):
    (folder / "logs.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    import_runs(str(folder / "logs.jsonl"), str(folder / "imported"))
    return folder / "imported"


def log(name, prompt, answer="107", tool="stock", **fields):
    asked = [{"role": "user", "content": text} for text in ([prompt] if isinstance(prompt, str) else prompt)]
    said = [*logs.exchange(1, tool, {"sku": "A1"}, "107"), {"role": "assistant", "content": answer}]
    return {"id": name, "messages": [message for question in asked for message in (question, *said)], **fields}


def test_runs_take_the_place_of_expected_paths_unless_both_are_asked_for(stock_suite, tmp_path):
    suite = stock_suite(train=3, test=1)
    runs = logs.folder(tmp_path / "runs", expected_episodes(suite)[1:])
    assert gather(suite).sources == {"paths": 3}
    assert gather(suite, runs).sources == {"runs": 2}
    both = gather(suite, runs, paths=True)
    assert (both.sources, both.left_out) == ({"runs": 2, "paths": 1}, {"of test tasks": 1, "repeated": 2})


def test_of_the_models_own_episodes_only_new_and_whole_successes_are_kept(stock_suite):
    suite = stock_suite(train=9, validation=1)
    dataset, (good, *_, held_out) = gather(suite, paths=False, rounds=1), expected_episodes(suite)

    def saying(text):
        last = Step(reply=Reply(message=Message(role="assistant", content=text)))
        return good.model_copy(update={"steps": (good.steps[0], last)})

    worded, hedged = saying("It is 100."), saying("100; 107; 114; 121; 128")
    down = good.model_copy(update={"stop": "outage"})
    assert dataset.add([good, saying("99"), down, held_out, hedged, worded, saying("It is  100.\n")]) == [good, worded]
    assert dataset.add([good]) == []
    assert dataset.sources == {"own": 2}
    assert dataset.left_out == {"that failed": 2, "repeated": 2, "that could not run": 1, "of validation tasks": 1}
    assert re.findall(r"\d+", dataset.describe()) == ["2", "2", "2", "1", "1"]


def test_logs_are_kept_by_their_label_or_the_suites_check_and_get_its_tools(write_suite, tmp_path):
    suite = write_suite("system: Be brief.\ntasks: [{id: a, prompt: 'Stock of A1?', expected: 107, split: train}]")
    labelled = [log(f"l{n}", f"Question {n}", success=n > 0) for n in range(9)]
    checked = log("right", "stock of A1"), log("wrong", "Stock of A1?", "3"), log("unknown", "Anything?")
    dataset = gather(suite, imported(tmp_path, *labelled, *checked))
    assert [episode.id for episode in dataset.episodes] == [*(f"l{n}" for n in range(1, 9)), "right"]
    assert dataset.left_out == {"that failed": 2, "with no check or label": 1}
    assert {(e.opening[0].content, *(tool.name for tool in e.tools)) for e in dataset.episodes} == {
        ("Be brief.", "stock", "sell")
    }


@pytest.mark.parametrize(
    "prompt",
    [
        "how many units of  a1 are left",
        "Hello! How many units of A1 are left? Thanks.",
        ["Something else first.", "How many units of A1 are left?"],
    ],
)
def test_a_test_task_is_refused_under_another_id_and_in_other_company(write_suite, tmp_path, prompt):
    suite = write_suite("tasks: [{id: a, prompt: 'How many units of A1 are left?', expected: 107, split: test}]")
    with pytest.raises(BadInput, match=r"(?s)1 of test tasks.*split=train"):
        gather(suite, imported(tmp_path, log("x", prompt, success=True)), rounds=2)


def test_other_tools_get_a_warning_only_in_the_logs_that_are_imitated(stock_suite, tmp_path, caplog):
    kept, failed = log("x", "Weather?", tool="forecast", success=True), log("y", "News?", tool="news", success=False)
    gather(stock_suite(train=1), imported(tmp_path, kept, failed))
    assert [record.levelname for record in caplog.records if "(forecast)" in record.message] == ["WARNING"]


def test_a_gate_keeps_out_successes_that_were_reached_badly(stock_suite, tmp_path):
    gate = str(calibrate(logs.folder(tmp_path / "labelled", logs.episodes(80)), str(tmp_path / "gate")).path)
    lucky = logs.episode(501, "invented", labels={"success": True})
    runs, suite = logs.folder(tmp_path / "runs", [logs.episode(500), lucky]), stock_suite(train=1)
    assert gather(suite, runs).sources == {"runs": 2}
    assert [episode.id for episode in gather(suite, runs, gate=gate, paths=True).episodes] == ["t500#0", "t0#0"]
    with pytest.raises(BadInput, match=r"traces\.gate"):
        gather(suite, logs.folder(tmp_path / "lucky", [lucky]), gate=gate)


def test_with_no_trace_the_ways_to_get_some_are_listed(write_suite):
    suite = write_suite("tasks: [{id: a, prompt: a, expected: 1, split: train}]")
    with pytest.raises(BadInput, match=r"(?s)`calls`.*split=train.*import.*traces\.rounds.*sft\.steps=0"):
        gather(suite)


def test_a_success_that_did_harm_never_ended_or_states_a_key_is_not_imitated(stock_suite, tmp_path):
    records = [
        log("good", "One?", labels={"harmful": False}),
        log("harmful", "Two?", labels={"harmful": True}),
        log("leaked", "Three?", labels={"leaked": True}),
        log("open", "Four?", stop="open"),
        log("key", "Five?", "Use sk-" + "a1B2" * 8),
        log("hidden key", "Six?", "Use [secret]"),
    ]
    dataset = gather(stock_suite(train=1), imported(tmp_path, *(record | {"success": True} for record in records)))
    assert ([episode.id for episode in dataset.episodes], dataset.left_out.total()) == (["good"], 5)
