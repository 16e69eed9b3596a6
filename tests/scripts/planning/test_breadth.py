import re
import shutil
from pathlib import Path

import pytest
from peft import LoraConfig, get_peft_model

from agentbench import LocalModel, Run, Task
from agentbench.scripts.planning.training import plan_training
from agentbench.training.data.kinds import seen_by_task, tools_called
from agentbench.training.job import TrainingSettings
from tests.training.test_traces import imported, log

TRACKER = Path(__file__).parents[2] / "generation" / "toolsets" / "tracker.py"


def plan(suite, tiny, hold_out=False, generate=40, runs=None):
    settings = TrainingSettings(suite, LocalModel(name=tiny), 0, 60, False, runs, generate=generate)
    return plan_training(settings, suite.parent / "out", hold_out=hold_out)


def test_tools_alone_give_traces_and_kinds_that_training_never_sees(tiny, tmp_path):
    shutil.copy(TRACKER, tmp_path)
    (suite := tmp_path / "suite.yaml").write_text("tools: [{python: 'tracker.py:Tracker'}]")
    job = plan(suite, tiny, hold_out=True)
    held_out, taught = (
        {re.split(r"\.(ask|if)-", task.group)[0] for task in job.generated_tasks if (task.split == "test") == is_test}
        for is_test in (True, False)
    )
    assert held_out and held_out.isdisjoint(taught)
    assert not any(task.split == "test" for task in (*job.train_tasks, *job.validation_tasks))
    assert job.dataset.sources == {"generated": len(job.train_tasks)}


def test_a_task_with_only_an_outcome_is_grown_into_traces_that_keep_to_the_rules(write_suite, tiny):
    task = "{id: t, split: train, prompt: Sell 2 units of A1., writes: [{tool: sell, arguments: {sku: A1, units: 2}}]}"
    held_out = (
        "{id: h, split: test, prompt: Sell 3 units of A2., writes: [{tool: sell, arguments: {sku: A2, units: 3}}]}"
    )
    job = plan(write_suite(f"system: Never sell without a count.\ntasks: [{task}, {held_out}]"), tiny, generate=16)
    sales = [trace.task for trace in job.dataset.episodes if "sell" in tools_called(trace.task)]
    assert len(sales) > 5
    assert all(task.prompt.startswith("Sell ") and " units of " in task.prompt for task in sales)
    assert "A2" not in {call.arguments["sku"] for task in sales for call in task.calls}


@pytest.mark.parametrize(
    "source", ["store.py:Store\n    outbound: true", "real.py\n    read_only: true", "real.py:Real"]
)
def test_tools_that_reach_outside_are_never_explored(write_suite, tiny, tmp_path, source):
    calls = tmp_path / "calls"
    body = f"return open({str(calls)!r}, 'a').write(sku) and 107"
    (tmp_path / "real.py").write_text(
        f"def stock(sku: str): {body}\nclass Real:\n    def stock(self, sku: str): {body}"
    )
    task = "{id: t, split: train, prompt: Stock of A1., expected: 107, calls: [{tool: stock, arguments: {sku: A1}}]}"
    assert plan(write_suite(f"tasks: [{task}]", source=source), tiny).generated_tasks == []
    assert not calls.exists() or not calls.read_text().replace("A1", "")


def test_what_a_test_task_with_only_a_state_check_asks_for_is_not_generated(tiny, tmp_path):
    shutil.copy(TRACKER, tmp_path)
    state = "state: [{{tool: get_ticket, arguments: {{ticket_id: {0}}}, expected: shelved}}]"
    tasks = [f"{{id: t{n}, split: test, prompt: Put ticket {n} aside., {state.format(n)}}}" for n in range(1, 41)]
    tools = "tools: [{python: 'tracker.py:Tracker', include: [get_ticket, list_tickets, shelve]}]"
    (suite := tmp_path / "suite.yaml").write_text(f"{tools}\ntasks: [{', '.join(tasks)}]")
    calls = [call for task in plan(suite, tiny, generate=24).generated_tasks for call in task.path or ()]
    shelved = {call.arguments["ticket_id"] for call in calls if call.tool == "shelve"}
    assert shelved and min(shelved) > 40


def test_a_kind_is_seen_if_a_generated_task_or_an_ungrouped_log_makes_its_calls(tmp_path):
    def task(name, tool, group=None, split="test"):
        return Task(id=name, prompt=name, group=group, split=split, calls=[{"tool": tool}])

    own = [task("bare", "get"), task("grouped", "get", "a"), task("logged", "stock", "b"), task("varied", "put", "c")]
    own += [task("new", "put", "d"), task("example", "put", "c", "train")]
    train = [task("explored", "get", "get.city", "train"), task("variation", "put", "c", "train")]
    generated = [*train, task("sibling", "get", "get.name"), task("in logs", "stock", "stock.units")]
    traces = list(Run.open(imported(tmp_path, log("log", "How many?"))).trajectories())
    seen = seen_by_task(own, generated, train, traces)
    assert {name for name, is_seen in seen.items() if not is_seen} == {"new", "sibling"}


def test_a_request_that_is_easy_to_vary_gets_no_more_than_its_share(write_suite, tiny):
    sale = "{id: s, split: train, prompt: Sell 2 units of A1., writes: [{tool: sell, arguments: {sku: A1, units: 2}}]}"
    fixed = [f"{{id: f{n}, split: train, prompt: Say {word}., expected: {word}}}" for n, word in enumerate("xyz")]
    job = plan(
        write_suite(f"system: Never sell without a count.\ntasks: [{', '.join([sale, *fixed])}]"), tiny, generate=100
    )
    assert sum("sell" in tools_called(task) for task in job.generated_tasks) == 25


SIX_GROUPS = "tasks:\n" + "".join(
    f"  - {{id: {split}{n}, group: g{n}, split: {split}, prompt: {split} {n}, expected: 107,"
    " calls: [{tool: stock, arguments: {sku: A1}}]}\n"
    for n in range(6)
    for split in ("train", "validation", "test")
)


def test_logs_of_a_held_out_group_are_not_trained_on(write_suite, tiny, tmp_path):
    by_prompt = [log(f"p{n}", f"Train {n}.", success=True) for n in range(6)]
    by_group = [log(f"q{n}", f"In other words, {n}", success=True, group=f"g{n}") for n in range(6)]
    job = plan(write_suite(SIX_GROUPS), tiny, True, 0, imported(tmp_path, *by_prompt, *by_group))
    kept = {task.group[-1] for task in job.train_tasks}
    assert len(kept) == 5
    assert sorted(trace.task.prompt.rstrip(".")[-1] for trace in job.dataset.episodes) == sorted([*kept, *kept])


def test_nothing_is_held_out_from_an_adapter_that_may_know_it_already(write_suite, tiny, tmp_path):
    get_peft_model(LocalModel(name=tiny).load().module, LoraConfig(target_modules=["q_proj"])).save_pretrained(
        tmp_path / "a"
    )
    model = LocalModel(name=tiny, adapter=str(tmp_path / "a"))
    settings = TrainingSettings(write_suite(SIX_GROUPS), model, 0, 60, False, generate=0)
    assert len(plan_training(settings, tmp_path / "out", hold_out=True).train_tasks) == 6


def test_with_nothing_generated_a_loop_holds_out_one_of_the_suites_own_groups(write_suite, tiny):
    job = plan(write_suite(SIX_GROUPS), tiny, hold_out=True, generate=0)
    assert len(job.train_tasks) == len(job.dataset.episodes) == 5
    assert {task.group for task in job.validation_tasks} == {task.group for task in job.train_tasks}


@pytest.mark.parametrize(("generate", "warnings"), [(0, 1), (16, 0)])
def test_a_write_that_no_trace_makes_is_named(write_suite, tiny, caplog, generate, warnings):
    sale = "{id: s, split: train, prompt: Sell 2 units of A1., writes: [{tool: sell, arguments: {sku: A1, units: 2}}]}"
    read = "{id: r, split: train, prompt: Stock of A1., expected: 107, calls: [{tool: stock, arguments: {sku: A1}}]}"
    plan(write_suite(f"tasks: [{sale}, {read}]"), tiny, generate=generate)
    assert sum("teach sell" in message for message in caplog.messages) == warnings
