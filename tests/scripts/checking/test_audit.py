import json

import pytest
import yaml

from agentbench.scripts.commands.check import check, show

DESK = """
class Desk:
    def __init__(self):
        owners = {1: "Ada", 2: "Bruno", 3: "Chen"}
        fields = {"status": "open", "priority": "low"}
        self.tickets = {n: {"id": n, **fields, "owner": owner, "tags": []} for n, owner in owners.items()}

    def get_ticket(self, id: int):
        return self.tickets[id]

    def owner(self, id: int):
        return {"owner": self.tickets[id]["owner"]}

    def set_priority(self, id: int, priority: str):
        self.tickets[id]["priority"] = priority

    def shelve(self, id: int):
        self.tickets[id]["status"] = "shelved"
"""
CHECKS = """
def never(trajectory, tools):
    assert False

def polite(trajectory, tools):
    return "please" in (trajectory.answer or "")

def meddles(trajectory, tools):
    tools.set_level(9)
"""
LAMP = """
from pathlib import Path

_FILE = Path(__file__).with_name("level")

def restore():
    _FILE.write_text("0")

def get_level():
    return int(_FILE.read_text())

def set_level(level: int):
    _FILE.write_text(str(level))
"""


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


URGENT = [call("set_priority", id=1, priority="urgent")]
READ = call("get_ticket", id=1)


@pytest.fixture
def checked(tmp_path):
    def run(*tasks, source=None):
        for name, text in {"desk.py": DESK, "checks.py": CHECKS, "lamp.py": LAMP, "level": "0"}.items():
            (tmp_path / name).write_text(text)
        tasks = [{"id": f"t{n}", "prompt": "See to the priority of ticket 1.", **task} for n, task in enumerate(tasks)]
        suite = {"tools": [source or {"python": "desk.py:Desk"}], "tasks": tasks}
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
        return check(suite=tmp_path / "suite.yaml")

    return run


def test_sound_tasks_draw_no_finding_and_an_observed_writer_is_shown_as_one(checked):
    result = checked(
        {"writes": URGENT, "state": [READ | {"expected": {"priority": "urgent"}}]},
        {"calls": [call("shelve", id=2)], "prompt": "Shelve ticket 2."},
        {"calls": [READ], "expected": "Ada", "prompt": "Who owns ticket 1?"},
        {"calls": [call("owner", id=3)], "expected": "Chen", "prompt": "Who owns ticket 3?"},
        {"writes": []},
        {"writes": [], "expected": "Paris"},
        {"writes": URGENT, "check": "checks.py:polite", "answer": "Anything else, please ask."},
    )
    assert (result.findings, result.replayed, show(result)) == ((), 7, 0)
    assert [tool.name for tool in result.tools if tool.writes] == ["set_priority", "shelve"]


@pytest.mark.parametrize(
    ("task", "evidence"),
    [
        ({"expected": "Ada"}, "id=2"),  # nothing forbids a write
        ({"forbid": ["shelve"]}, "writes: []"),
        ({"writes": [], "expected": ".+", "match": "regex", "answer": "Ada"}, '"Done."'),
        ({"state": [READ | {"expected": "urgent"}]}, "{priority: urgent}"),
        ({"state": [READ | {"expected": "shelved"}], "writes": [call("shelve", id=1)]}, "{status: shelved}"),
        ({"state": [READ | {"expected": {"status": "open"}}]}, "`setup`"),
        ({"state": [READ | {"expected": {"status": "open"}}], "writes": URGENT}, "`setup`"),
    ],
)
def test_a_loose_task_is_named_and_leaves_the_status_0(checked, task, evidence):
    result = checked(task, {"writes": [call("shelve", id=2)], "prompt": "Shelve ticket 2."})
    assert (list(result.loose), result.errors, show(result)) == (["t0"], {}, 0)
    assert evidence in result.loose["t0"]


def test_a_stray_write_is_made_up_where_no_task_has_one(checked):
    assert list(checked({"expected": "Ada"}).loose) == ["t0"]


@pytest.mark.parametrize(
    "task",
    [
        {"writes": [call("shelve", id=9)]},
        {"calls": [call("get_ticket", id=9)], "expected": "Ada"},
        {"writes": [call("set_priority", id=1, priority="low")]},
        {"writes": URGENT, "setup": [call("shelve", id=9)]},
        {"writes": URGENT, "state": [READ | {"expected": {"priority": "high"}}]},
        {"writes": URGENT, "check": "checks.py:missing"},
        {"writes": URGENT, "check": "checks.py:never"},
        {"calls": [READ], "expected": "Ada", "answer": "Bruno"},
    ],
)
def test_a_reference_that_fails_or_changes_nothing_is_an_error(checked, task):
    result = checked(task, {"writes": URGENT})
    assert (list(result.errors), show(result)) == (["t0"], 2)


def test_tasks_that_share_a_flaw_are_all_named_in_a_few_lines(checked, capsys):
    result = checked(*[{"state": [READ | {"expected": "urgent"}]}] * 30)
    show(result)
    printed = capsys.readouterr().out
    assert len(result.loose) == 30 and all(task_id in printed for task_id in result.loose)
    assert printed.count("{priority: urgent}") == 3


@pytest.mark.parametrize(
    "task",
    [
        {"writes": [call("set_level", level=5)]},
        {"expected": "5", "setup": [call("set_level", level=5)]},
        {"calls": [call("get_level")], "state": [call("set_level", level=5) | {"expected": "null"}]},
        {"calls": [call("get_level")], "check": "checks.py:meddles"},
    ],
)
def test_shared_state_is_never_written_even_with_leave(checked, tmp_path, task):
    source = {"python": "lamp.py", "read_only": ["get_level"], "allow_writes": True}
    result = checked(task, {"calls": [call("get_level")], "expected": "0"}, source=source)
    assert (result.replayed, result.skipped, (tmp_path / "level").read_text()) == (1, 1, "0")


def test_reset_state_is_played_and_left_as_the_hook_leaves_it(checked, tmp_path):
    source = {"python": "lamp.py", "read_only": ["get_level"], "reset": "restore"}
    result = checked({"writes": [call("set_level", level=5)]}, {"expected": "Paris"}, source=source)
    assert (result.replayed, list(result.loose), result.errors) == (2, ["t1"], {})
    assert json.loads((tmp_path / "level").read_text()) == 0
