from pathlib import Path

import pytest

from agentbench.records import Task, Tool
from agentbench.scripts.skill_writing.redaction import Redactor
from agentbench.suites.suite import Suite
from tests.scoring.library_runs import session


@pytest.fixture
def redactor(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok/en-123")
    keys = [("1200", "number"), ("2", "number"), ("New York", "exact"), ("pending", "exact"), (r"\bZX-9\b", "regex")]
    keys += [('{"city": "Oslo"}', "json"), (r"\w+ \d+", "regex")]
    tasks = [Task(id=str(n), prompt="?", expected=text, match=match) for n, (text, match) in enumerate(keys)]
    fields = {"private": [{"name": "codename", "value": "Blue Heron"}], "sandbox": {"env": ["SHOP_TOKEN"]}}
    suite = Suite.model_validate({"name": "s", "folder": Path(), "tasks": tasks, **fields})
    answered = session("t").model_copy(update={"task": Task(id="t", prompt="?", expected=r"1\d", match="regex")})
    return Redactor(suite, [Tool(name="cancel", description="Cancels a pending order.")], [answered])


@pytest.mark.parametrize(
    "leak", ["1200", "2", "new  york", "ZX-9", "Oslo", "17", "BLUE HERON", "tok/en-123", "tok%2Fen-123"]
)
def test_answers_and_secrets_are_masked(redactor, leak):
    assert redactor.clean(f"The answer is {leak}.") == "The answer is <value>."


def test_a_line_that_gives_an_answer_in_another_spelling_is_dropped(redactor):
    assert redactor.clean("Look it up.\nIt is 1,200.\nThen reply.") == "Look it up.\nThen reply."


def test_numbering_code_longer_numbers_and_the_tools_own_words_stay(redactor):
    text = "2. Run `head -n 2` on sys.argv[2], 12000 times, in 2.5 s.\nStep 2: cancel it if pending."
    assert redactor.clean(text) == text
