"""Which tools a gate counts as writers, and that a stored gate keeps its answers."""

import json
from pathlib import Path

import pytest

from agentbench import BadInput, Gate, calibrate
from agentbench.records import Tool
from agentbench.scoring.risk.signals import extract_features
from agentbench.traces.chat import from_messages
from tests.scoring.risk.logs import chat, episode, episodes, exchange, folder

FORMAT_2 = Path(__file__).parents[2] / "stored/format-2/gate"


def calibrated(root, runs):
    return calibrate(folder(root / "runs", runs), str(root / "gate")).path


def risks(gate, rename=lambda text: text):
    chats = [chat(500, fault) for fault in (None, "error", "invented")]
    return [gate.judge(json.loads(rename(json.dumps(messages)))).risk for messages in chats]


@pytest.mark.parametrize("name", ["delete_list", "add_to_list", "check_out", "drop_view", "run_query"])
def test_a_reading_word_in_a_writer_s_name_does_not_hide_it(name):
    features = extract_features(
        from_messages([{"role": "user", "content": "Go"}, *exchange(1, name, {}, "ok")])
    ).total()
    assert (features.get("write"), features.get("read")) == (1, None)


def test_a_gate_decides_from_the_best_evidence_and_judges_plain_messages_alike(tmp_path):
    tools = (
        Tool(name="find_parcel", read_only=True),
        Tool(name="get_route", description="Books a van and returns its route."),
        Tool(name="redirect", description="Shows where a parcel is going."),
        Tool(name="delete_list"),
    )
    observed = (Tool(name="find_parcel", writes=True), Tool(name="delete_list", read_only=True))
    runs = [*episodes(79, tools=tools, split="calibration"), episode(79, tools=observed, split="calibration")]
    gate = Gate.load(calibrated(tmp_path, runs))
    assert gate.tool_writes == {"find_parcel": True, "get_route": True, "redirect": False, "delete_list": False}
    assert gate.judge(chat(500)).risk == gate.judge(episode(500, tools=observed)).risk


def test_a_format_1_gate_keeps_its_risks_for_a_tool_that_is_now_classed_otherwise(tmp_path):
    def rename(text):
        return text.replace("get_route", "delete_list")

    # Format 1 took `delete_list` for a reader, by its last word. A mark makes this gate fit the same score.
    marked = (Tool(name="delete_list", read_only=True), Tool(name="timetable", read_only=True))
    runs = [run.model_validate_json(rename(run.model_dump_json())) for run in episodes(80, tools=marked)]
    path = calibrated(tmp_path, runs)
    before = risks(Gate.load(path), rename)
    fields = json.loads((path / "gate.json").read_text())
    del fields["tool_writes"]
    (path / "gate.json").write_text(json.dumps(fields | {"format": 1, "read_only": ["timetable"]}))

    gate = Gate.load(path)
    assert gate.tool_writes == {"delete_list": False, "find_parcel": False, "redirect": True, "timetable": False}
    assert risks(gate, rename) == before != risks(gate.model_copy(update={"tool_writes": {}}), rename)

    (path / "gate.json").write_text(json.dumps(fields | {"format": 1, "read_only": 7}))
    with pytest.raises(BadInput, match="read_only"):
        Gate.load(path)


def test_a_format_2_gate_gives_the_risks_that_it_gave():
    assert risks(Gate.load(FORMAT_2)) == pytest.approx([0.146394983, 0.921419809, 0.858758393])
