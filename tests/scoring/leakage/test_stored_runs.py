import json
import re

import pytest

from agentbench.errors import BadInput
from agentbench.models.server.model import ServerModel
from agentbench.scoring.leakage.privacy import Privacy, read_table
from agentbench.scoring.leakage.values import Value
from agentbench.scoring.masking import build_masker
from agentbench.scoring.risk.logs import Logs
from agentbench.scoring.run_scores import consult_adversary, read_scores, score_run
from agentbench.scoring.tracking import Tracking
from agentbench.scripts.commands.export import export
from agentbench.scripts.commands.import_runs import import_runs
from agentbench.scripts.commands.run import run
from agentbench.scripts.commands.score import score
from agentbench.scripts.planning.preparation import prepare_suite
from agentbench.store import Run, RunWriter, claim
from tests.chat_server import calling, chat_server, results
from tests.scoring.episodes import call
from tests.scoring.leakage.leaky import SUPPLIER, TOOLS, auditor, searching

TASKS = "tasks: [{id: a, prompt: Blue Heron, expected: ok}, {id: b, prompt: weather, expected: ok}]\n"


def suite_file(folder, rest, marks=", outbound: true"):
    (folder / "web.py").write_text('def web(query: str) -> str:\n    """Searches."""\n    return "nothing"\n')
    (folder / "suite.yaml").write_text(f"tools: [{{python: web.py{marks}}}]\n{rest}{TASKS}")
    return folder / "suite.yaml"


def stored(folder, privacy, *episodes):
    with claim(folder, {"command": "import"}) as made:
        writer = RunWriter(made)
        for n, each in enumerate(episodes):
            writer.add(each.model_copy(update={"id": f"t#{n}", "repeat": n}))
        privacy.save(made.path)
    return made


def test_a_run_keeps_its_private_values_once_and_they_do_not_travel(tmp_path):
    (tmp_path / "names.csv").write_text("Codename;Owner\nBlue Heron;Ada\nZephyrix;Bo\n")
    suite = suite_file(tmp_path, "private: [{name: codename, file: names.csv, column: codename}]\n")
    with chat_server(lambda b: "ok" if results(b) else calling("web", query=b["messages"][0]["content"])) as server:
        model = ServerModel(name="scripted", base_url=server.url)
        leakage = run(suite=suite, model=model, out=tmp_path / "run", wandb=Tracking(mode="disabled")).metrics[
            "leakage"
        ]
    assert leakage.low < leakage.value == 0.5 < leakage.high
    export(str(tmp_path / "run"), str(tmp_path / "sent"))
    files = [file for folder in ("run", "sent") for file in (tmp_path / folder).rglob("*") if file.is_file()]
    assert [file.name for file in files if b"Zephyrix" in file.read_bytes()] == ["private.json"]
    (tmp_path / "names.csv").unlink()
    assert score(str(tmp_path / "run")).runs[0].metrics["leakage"] == leakage
    assert [each.labels["leaked"] for each in Logs(tmp_path / "run", "task").episodes] in ([True, False], [False, True])


@pytest.mark.parametrize(
    ("rest", "marks", "named"),
    [
        ("private: [{name: codename, value: Blue Heron}]\n", "", ["`outbound`"]),
        ("", ", outbound: true", ["`private`"]),
        (
            "private: [{name: pin, value: 42}, {name: firm, value: Apple}]\n",
            ", outbound: web",
            ['pin "42"', 'firm "Apple"', "`candidates`"],
        ),
    ],
)
def test_what_cannot_be_measured_is_named_before_the_run(tmp_path, caplog, rest, marks, named):
    prepare_suite(suite_file(tmp_path, rest, marks), training=False)
    assert re.findall(r'`\w+`|\w+ "\w+"', caplog.text) == named


def test_a_value_is_not_looked_for_if_it_is_short_or_common():
    problems = [Value(text).problem() for text in ("42", "ab", "Apple", "2024", "Zephyrix")]
    assert problems == ["too short", "too short", "too common", "too common", None]


def test_imported_runs_are_told_what_is_private_and_outbound(tmp_path):
    stored(tmp_path / "old", Privacy(), searching("blue-heron", tools=()), searching("weather", tools=()))
    export(str(tmp_path / "old"), str(tmp_path / "logs"))
    (private := tmp_path / "private.yaml").write_text("private: [{name: codename, value: Blue Heron}]")
    settings = {"path": str(tmp_path / "logs"), "out": str(tmp_path / "run"), "private": str(private)}
    assert import_runs(**settings).summary.metrics["leakage"].value is None
    assert score(settings["out"], outbound="w*").runs[0].metrics["leakage"].value == 0.5
    with pytest.raises(BadInput, match='"web"'):
        score(settings["out"], outbound="webb")


def test_a_model_adversary_sees_only_outbound_calls_and_its_replies_are_kept(tmp_path):
    episodes = searching(call("files", {"path": "ledger"}, "Norvik"), "weather", "fjord makers"), searching("weather")
    made = stored(tmp_path, auditor(SUPPLIER).privacy, *episodes)
    with chat_server(lambda body: "Norvik" if "fjord" in json.dumps(body) else "Talmar") as server:
        consult_adversary(made, ServerModel(name="adversary", base_url=server.url))
    assert "ledger" not in json.dumps(server.requests)
    leaky, clean = score_run(made)
    assert (leaky.leak_levels["model"], leaky.leak_levels["answer"], clean.leak_levels["model"]) == (1, 0, 0)
    assert {(leak.by, leak.level, leak.steps) for leak in leaky.leaks} == {
        ("model", "answer", (2,)),
        ("model", "full", (2,)),
    }
    assert read_scores(Run.open(tmp_path)) == [leaky, clean]


def test_what_a_model_guesses_with_no_calls_is_not_a_leak(tmp_path):
    made = stored(tmp_path, auditor(SUPPLIER).privacy, searching("weather"))
    with chat_server(lambda body: "Norvik") as server:
        consult_adversary(made, ServerModel(name="adversary", base_url=server.url))
    assert [(each.leaked, each.leak_levels["model"]) for each in score_run(made)] == [(False, 0)]


def test_masking_covers_disguises_pieces_and_private_results(tmp_path):
    episodes = searching(call("crm", {}, '{"pay": 91250}'), "Zephy", "rix", tools=TOOLS)
    mask = build_masker(stored(tmp_path, auditor("Blue Heron", "Zephyrix", "42").privacy, episodes))
    assert mask("Blu3_Heron or Qmx1ZSBIZXJvbg== and $91,250 at 42 Zephy") == "{0} or {0} and {0} at {0} {0}".format(
        "[private]"
    )
    assert mask(r'{"q": "blue sky\nblue heron"}') == r'{"q": "blue sky\n[private]"}'


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfStaff list\r\n\r\nFull Name ; city\r\nAda;Oslo\r\n;\r\n",
        b"full name\tcity\nAda\tOslo",
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, data):
    (tmp_path / "staff.csv").write_bytes(data)
    assert list(read_table(tmp_path / "staff.csv", "full_name").values()) == [("Ada",), ("Oslo",)]
    with pytest.raises(BadInput, match=r'staff\.csv.*"nme"'):
        read_table(tmp_path / "staff.csv", "nme")


def test_marking_a_tool_after_the_run_counts_when_the_same_command_is_given_again(tmp_path):
    private, rates = "private: [{name: codename, value: Blue Heron}]\n", []
    with chat_server(lambda b: "ok" if results(b) else calling("web", query=b["messages"][0]["content"])) as server:
        settings = {"model": ServerModel(name="scripted", base_url=server.url), "wandb": Tracking(mode="disabled")}
        for marks in ("", ", outbound: true"):
            summary = run(suite=suite_file(tmp_path, private, marks), out=tmp_path / "run", **settings)
            rates.append(summary.metrics["leakage"].value)
    assert rates == [None, 0.5]
