import pytest

from agentbench.generation.results import ToolResult, parse


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ('{"id": 1}\n{"id": 2}', [{"id": 1}, {"id": 2}]),
        ("[(1, 'Ada')]", [(1, "Ada")]),
        ('{"id": 1, "na', None),
        ("""['ada@x.org' "o'neil@x.org"\n 'bo@x.org']""", ["ada@x.org", "o'neil@x.org", "bo@x.org"]),
        ("<ArrowStringArray>\n['ada@x.org', 'a, b']\nLength: 2, dtype: str", ["ada@x.org", "a, b"]),
        ("array([ 1.5, -2. ], dtype=float32)", [1.5, -2]),
        ("[ 3 14]", [3, 14]),
        ('["a\\/b", 1e3]', ["a/b", 1000]),
        ("[555 0100]", "[555 0100]"),
        ("Seat: 12C\nGate: 007", {"seat": "12C", "gate": "007"}),
        ("origin=LIS gate=G4", {"origin": "LIS", "gate": "G4"}),
        ("City: Oslo, Country: Norway", {"city": "Oslo", "country": "Norway"}),
        ("| id | name |\n|---|---|\n| 3 | Ada |", [{"id": 3, "name": "Ada"}]),
        ("* main\n  fix", ["main", "fix"]),
        ("A1: Lamp\nB2: Desk", [{"id": "A1", "name": "Lamp"}, {"id": "B2", "name": "Desk"}]),
        ("The capital of Peru is Lima.", {"capital": "Lima"}),
        ("Order 1042 belongs to customer C7.", {"order id": 1042, "customer id": "C7"}),
        (
            "Commit history:\nCommit: 9f1\nMessage: Fix\n\nCommit: a07\nMessage: Add",
            [{"commit": "9f1", "message": "Fix"}, {"commit": "a07", "message": "Add"}],
        ),
        (
            "commit 9f1\nAuthor: Al B <a@example.com>\n\n    Fix it\n\n--- a/x.py\n+++ b/x.py\n+name: no",
            {"commit": "9f1", "author": "Al B", "author email": "a@example.com", "message": "Fix it"}
            | {"changed files": ["x.py"]},
        ),
    ],
)
def test_a_result_is_read_as_the_data_that_it_lays_out(text, data):
    assert parse(text) == data


@pytest.mark.parametrize("text", ['{"error": "gone"}', '{"ok": false}', "Order 7 not found", "No results.", "null"])
def test_a_failure_that_is_returned_as_a_result_holds_no_facts(text):
    assert ToolResult("tool", {}, text, ok=True).tables == []


@pytest.mark.parametrize("text", ['{"error": null, "id": 3}', "Norway", "No: 12\nName: Ada"])
def test_a_fact_is_not_taken_for_a_failure(text):
    assert ToolResult("tool", {}, text, ok=True).tables
