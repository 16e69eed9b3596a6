import json

import pytest

from agentbench.errors import BadInput
from agentbench.records import Call, Message, Reply, Step, Task, Tool, Trajectory, Usage
from agentbench.scripts.commands.export import export
from agentbench.store import RunWriter, claim
from tests.traces.trace_files import read_clean

CALLS = (Call(id="a", name="stock", arguments='{"sku":"A1"}'), Call(id="b", arguments="{sku", error="cut off"))
RESULTS = (
    Message(role="tool", call_id="a", content="Error: is a product's name \ud83d", status="ok"),
    Message(role="tool", call_id="b", content="Try again.", status="parse_error"),
)


def episode(id, answer="17"):
    calling = Message(role="assistant", thinking="Look.", calls=CALLS)
    return Trajectory(
        id=id,
        task=Task(id="stock", prompt="How many A1?", group="g", expected="17", answer="HIDDEN"),
        tools=(Tool(name="stock", description="Counts.", read_only=True),),
        opening=(Message(role="system", content="Help."), Message(role="user", content="How many A1?")),
        steps=(
            Step(reply=Reply(message=calling, usage=Usage(new=5, cached=9, generated=2)), observations=RESULTS),
            Step(reply=Reply(message=Message(role="assistant", content=answer))),
        ),
        stop="answer",
        seconds=1.5,
    )


def make_run(path, *episodes):
    with claim(path, {"command": "run", "model": {"name": "m"}}) as run:
        writer = RunWriter(run)
        for trajectory in episodes:
            writer.add(trajectory)
    return str(path)


@pytest.mark.parametrize("format", ["chat", "atif"])
def test_an_export_reads_back_whole_with_success_from_its_scores(tmp_path, format):
    originals = [episode("right"), episode("wrong", "18")]
    export(make_run(tmp_path / "run", *originals), str(tmp_path / "out"), format)
    back = read_clean(tmp_path / "out")
    same = {"id", "tools", "opening", "steps", "stop", "seconds"}
    assert [run.model_dump(include=same) for run in back] == [run.model_dump(include=same) for run in originals]
    assert [(run.labels, run.model, run.task.id, run.task.group) for run in back] == [
        ({"success": success}, "m", "stock", "g") for success in (True, False)
    ]
    assert all(b"HIDDEN" not in file.read_bytes() for file in (tmp_path / "out").iterdir())


def test_atif_follows_the_rules_of_its_spec(tmp_path):
    empty = Trajectory(id="down", task=Task(id="t", prompt="?"), stop="outage")
    result = export(make_run(tmp_path / "run", episode("a"), empty), str(tmp_path / "out"), "atif")
    for steps in (json.loads((result.path / name).read_bytes())["steps"] for name in result.files):
        assert [step["step_id"] for step in steps] == list(range(1, max(len(steps), 1) + 1))
        for step in steps:
            calls = {call["tool_call_id"]: call["arguments"] for call in step.get("tool_calls", ())}
            assert step["source"] == "agent" or step.keys() == {"step_id", "source", "message"}
            assert all(isinstance(arguments, dict) for arguments in calls.values())
            assert all(entry["source_call_id"] in calls for entry in step.get("observation", {}).get("results", ()))


def test_the_hub_format_is_a_safely_named_file_a_run(tmp_path):
    ids = ["../../a#0", "A/a", "a/a", "CON", "ü" * 300]
    result = export(make_run(tmp_path / "run", *map(episode, ids)), str(tmp_path / "out"), "hub")
    assert len({name.lower() for name in result.files}) == 5
    files = [[json.loads(line) for line in (result.path / name).read_bytes().splitlines()] for name in result.files]
    assert {(lines[0]["type"], lines[0]["harness"], lines[0]["id"]) for lines in files} == {
        ("session", "agentbench", id) for id in ids
    }
    reply, answer = files[0][3]["message"], files[0][4]["message"]
    assert reply["toolCalls"][0] == {"id": "a", "function": {"name": "stock", "arguments": '{"sku":"A1"}'}}
    assert (reply["reasoningContent"], answer["role"], answer["toolCallId"]) == ("Look.", "tool", "a")


def test_a_dataset_loads_from_disk(tmp_path):
    import datasets

    export(make_run(tmp_path / "run", episode("a"), episode("b", "18")), str(tmp_path / "out"), "datasets")
    table = datasets.load_from_disk(str(tmp_path / "out"))
    assert list(table["success"]) == [True, False]
    assert table[0]["messages"][2]["tool_calls"][0]["function"]["name"] == "stock"


def test_the_same_id_in_two_runs_is_exported_twice(tmp_path):
    runs = [make_run(tmp_path / name, episode("a")) for name in ("one", "two")]
    assert len(export(runs, str(tmp_path / "out"), "atif").files) == 2


def test_an_export_replaces_an_earlier_one_and_nothing_else(tmp_path):
    run, out = make_run(tmp_path / "run", episode("a")), tmp_path / "out"
    export(run, str(out), "hub")
    export(run, str(out), "chat")
    assert [file.name for file in out.glob("[!.]*")] == ["chat.jsonl"]
    (out / "notes.txt").write_text("mine")
    with pytest.raises(BadInput, match=r"notes\.txt"):
        export(run, str(out))
    with pytest.raises(BadInput, match='"datasets"'):
        export(run, str(tmp_path / "other"), "dataset")
