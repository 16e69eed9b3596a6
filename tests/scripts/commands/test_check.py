import json

import pytest
import yaml

from agentbench.models.server.model import ServerModel
from agentbench.scripts.commands.check import check, show
from tests.chat_server import chat_server

TOOLS = '''
from pathlib import Path

def stock(sku: str) -> dict:
    """How many are in [bold]stock[/bold]."""
    return {"sku": sku, "count": {"A1": 17, "B2": 100}[sku], "bins": ["north", "south", "east"]}

def purge() -> str:
    Path(__file__).with_name("purged").touch()
    return "done"

def audit() -> str:
    return "clean"
'''


@pytest.fixture
def suite(tmp_path):
    def write(*tasks):
        (tmp_path / "depot.py").write_text(TOOLS)
        source = {"python": "depot.py", "read_only": ["stock"], "exclude": ["audit"]}
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump({"tools": [source], "system": "Be brief.", "tasks": tasks}))
        return str(tmp_path / "suite.yaml")

    return write


def task(id, expected, tool="stock", arguments=None, **keys):
    call = {"tool": tool, "arguments": {"sku": "A1"} if arguments is None else arguments}
    return {"id": id, "prompt": "How many A1?", "expected": expected, "calls": [call], **keys}


def test_shows_the_tools_and_the_request_and_calls_no_model(suite, capsys):
    with chat_server(lambda body: "17") as server:
        result = check(suite=suite(task("a", "17")), model=ServerModel(name="m", base_url=server.url))
    *tools, system, user = map(json.loads, result.prompt.splitlines())
    assert [tool["function"]["name"] for tool in tools] == ["stock", "purge"]
    assert (system["content"], user["content"], server.requests) == ("Be brief.", "How many A1?", [])
    assert show(result) == 0
    printed = capsys.readouterr().out
    assert "[bold]stock[/bold]" in printed and str(result.tokens) in printed.split()


def test_a_named_format_shows_the_tools_inside_the_prompt(suite):
    result = check(
        suite=suite(task("a", "17")), model=ServerModel(name="m", base_url="http://localhost/v1", format="prompted")
    )
    assert "stock(sku: str)" in json.loads(result.prompt.splitlines()[0])["content"]


def test_lists_exactly_the_stale_answers(suite, capsys):
    fresh = [
        task("text", "17"),
        task("exact", "north", match="exact"),
        task("number", "17.0", match="number"),
        task("length", "3", match="number"),
        task("pattern", "^1[0-9]$", match="regex"),
        task("part", ["north", "south", "east"]),
    ]
    stale = [task("old", "10", arguments={"sku": "B2"}), task("gone", "5", arguments={"sku": "C3"})]
    result = check(suite=suite(*fresh, *stale))
    assert (list(result.stale), result.replayed) == (["old", "gone"], 8)
    assert list(result.errors) == ["gone"]
    assert show(check(suite=suite(stale[0]))) == 0
    assert '"count":100' in capsys.readouterr().out


def test_never_makes_a_call_that_may_write(suite, tmp_path):
    result = check(suite=suite(task("a", "done", "purge", {})))
    assert (result.replayed, result.skipped, result.at_risk) == (0, 1, ("purge",))
    assert not (tmp_path / "purged").exists()


def test_replay_can_be_turned_off(suite):
    assert check(suite=suite(task("old", "10")), replay=False).stale == {}


@pytest.mark.parametrize(
    ("broken", "values"),
    [
        (task("a", "17", "stok"), ['"stok"', '"stock"']),
        (task("a", "17", arguments={"code": "A1"}), ['"stock"', '"code"']),
        (task("a", "17", "audit", {}), ['"audit"']),
        (task("a", "17", state=[{"tool": "audt", "expected": "clean"}]), ['"audt"', '"audit"']),
        (task("a", "many", match="number"), ["many", "number"]),
    ],
)
def test_a_check_that_no_agent_could_pass_is_an_error_with_its_place(suite, broken, values, capsys):
    path = suite(broken)
    assert show(check(suite=path)) == 2
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith(f"{path}:") and all(value in last for value in ('"a"', *values))


def test_a_suite_with_no_tasks_still_shows_its_tools(suite, capsys):
    assert show(check(suite=suite())) == 0
    assert "agentbench generate" in capsys.readouterr().out


def test_a_task_with_no_check_is_named(suite):
    assert check(suite=suite({"id": "open", "prompt": "Hello"})).unchecked == ("open",)


def test_every_broken_task_is_listed_and_the_others_are_still_replayed(suite):
    result = check(suite=suite(task("a", "17", "stok"), task("b", "17"), task("c", "17", arguments={})))
    assert (list(result.errors), result.replayed) == (["a", "c"], 1)
