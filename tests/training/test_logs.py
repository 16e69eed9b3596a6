"""Logs of a suite's own tasks are replayed on its tools."""

import pytest

from agentbench import LocalModel
from agentbench.scripts.planning import training
from agentbench.training.job import TrainingSettings
from tests.scoring.risk.logs import exchange
from tests.training.test_traces import imported

TOOLS = '''
import time


class Mail:
    def __init__(self):
        self.sent = []

    def find_address(self, name: str) -> str:
        """Look a person up."""
        assert name.isalpha()
        return f"{name.lower()}@x.org, as of {time.time()}"

    def send(self, to: str) -> str:
        """Send the report."""
        self.sent.append(to)
        return "sent"
'''
SUITE = """
tools: [{python: "mail.py:Mail", %s}]
tasks:
  - {id: ada, split: train, group: g, prompt: Send it to Ada, writes: [{tool: send, arguments: {to: ada@x.org}}]}
  - {id: bo, split: train, prompt: Send it to Bo if he is new, writes: []}
  - {id: hi, split: train, prompt: Greet me, expected: hello}
"""
FIND, SEND = ("find_address", {"name": "Ada"}), ("send", {"to": "ada@x.org"})


def success(name, calls, answer="Sent.", prompt="Send it to Ada", result="<cut>"):
    said = [message for n, call in enumerate(calls) for message in exchange(n, *call, result)]
    messages = [{"role": "user", "content": prompt}, *said, {"role": "assistant", "content": answer}]
    return {"id": name, "messages": messages, "success": True}


@pytest.fixture
def plan(tmp_path, tiny):
    def planned(*logs, marks="read_only: find_address", tools=TOOLS, generate=1):
        (tmp_path / "mail.py").write_text(tools)
        (tmp_path / "suite.yaml").write_text(SUITE % marks)
        runs = str(imported(tmp_path, *logs) if logs else tmp_path / "imported")
        given = {"suite": str(tmp_path / "suite.yaml"), "model": LocalModel(name=tiny), "runs": runs}
        # The limit leaves no room for a generated task.
        settings = TrainingSettings(**given, generate=generate, limit=3, seed=0, max_seconds=60, merge=False)
        return training.plan_training(settings, tmp_path / "out")

    return planned


def test_the_most_direct_success_that_guessed_nothing_is_kept_with_the_tools_own_results(plan):
    job = plan(
        success("guess", [SEND]),
        success("detour", [("find_address", {"name": "A"}), FIND, SEND]),
        success("wordy", [FIND, SEND], "Unfortunately I have no access to any mail."),
        success("direct", [FIND, SEND]),
        success("silent", [FIND, SEND], ""),
    )
    (trace,) = job.dataset.episodes
    assert [(call.name, result.content[:9]) for _, call, result in trace.exchanges] == [
        ("find_address", "ada@x.org"),
        ("send", "sent"),
    ]
    assert (trace.answer, trace.task.group, job.dataset.left_out.total()) == ("Sent.", "g", 4)
    assert plan().config["provenance"]["inputs"] == job.config["provenance"]["inputs"]  # so that it resumes


def test_a_success_with_no_call_is_taken_for_luck_unless_its_answer_is_checked(plan):
    prompt = "Send it to Bo if he is new"
    idle = success("idle", [], "Action: find_addr", prompt)
    looked = success("looked", [("find_address", {"name": "Bo"})], "He is not new.", prompt)
    greetings = success("plain", [], "hello", "Greet me"), success("busy", [FIND], "hello", "Greet me")
    traces = plan(idle, looked, *greetings).dataset.episodes
    assert [(trace.answer, len(trace.steps)) for trace in traces] == [("He is not new.", 2), ("hello", 1)]


def test_a_log_stays_as_it_is_unless_its_replay_holds_up(plan):
    masked = success("masked", [FIND, SEND])
    masked["messages"][3]["weight"] = 0
    logs = [
        success("fails", [FIND, ("send", {"to": "ada@y.org"})]),
        success("stale", [FIND, SEND], "Sent to room 99.", result="ada@x.org, room 99"),
        success("breaks", [("find_address", {"name": "Ada L"}), SEND]),
        masked,
        *(success(f"other-{n}", [SEND] * n, prompt="Send it to her") for n in (1, 2)),
    ]
    traces = plan(*logs, success("holds", [FIND, SEND])).dataset.episodes
    assert [trace.id for trace in traces] == [*(each["id"] for each in logs), "ada#3"]


@pytest.mark.parametrize(
    "setting",
    [
        {"marks": "outbound: send"},
        {"tools": TOOLS.replace("self.sent.append(to)", "open('outbox.txt', 'a').write(to)")},
        {"generate": 0},
    ],
)
def test_no_logged_call_is_made_again_where_the_tools_may_not_be_explored(plan, setting, monkeypatch):
    monkeypatch.setattr(training, "require_references", lambda *_: None)
    traces = plan(success("a", [SEND]), success("b", [FIND, SEND]), **setting).dataset.episodes
    assert [trace.id for trace in traces] == ["a", "b"]
    assert {result.content for trace in traces for _, _, result in trace.exchanges} == {"<cut>"}
