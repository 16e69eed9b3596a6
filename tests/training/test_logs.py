"""Logs of a suite's own tasks are replayed on its tools."""

import pytest

from agentbench import LocalModel
from agentbench.scripts.planning.training import plan_training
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
"""
FIND, SEND = ("find_address", {"name": "Ada"}), ("send", {"to": "ada@x.org"})


def success(name, calls, answer="Sent.", prompt="Send it to Ada"):
    said = [message for n, call in enumerate(calls) for message in exchange(n, *call, "<cut from the log>")]
    messages = [{"role": "user", "content": prompt}, *said, {"role": "assistant", "content": answer}]
    return {"id": name, "messages": messages, "success": True}


@pytest.fixture
def plan(tmp_path, tiny):
    def planned(*logs, marks="read_only: find_address"):
        (tmp_path / "mail.py").write_text(TOOLS)
        (tmp_path / "suite.yaml").write_text(SUITE % marks)
        runs = str(imported(tmp_path, *logs) if logs else tmp_path / "imported")
        given = {"suite": str(tmp_path / "suite.yaml"), "model": LocalModel(name=tiny), "runs": runs, "generate": 0}
        settings = TrainingSettings(**given, seed=0, max_seconds=60, merge=False)
        return plan_training(settings, tmp_path / "out")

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


def test_a_success_that_never_looked_gives_way_to_one_that_did(plan):
    prompt = "Send it to Bo if he is new"
    idle = success("idle", [], "Action: find_addr", prompt)
    looked = success("looked", [("find_address", {"name": "Bo"})], "He is not new, so I sent nothing.", prompt)
    assert [trace.answer for trace in plan(idle, looked).dataset.episodes] == ["He is not new, so I sent nothing."]


def test_logs_of_other_data_or_other_requests_stay_as_they_are(plan):
    elsewhere = success("elsewhere", [FIND, ("send", {"to": "ada@y.org"})])
    others = [success(f"other-{n}", [SEND] * n, prompt="Send it to her") for n in (1, 2)]
    traces = plan(elsewhere, *others, success("here", [FIND, SEND])).dataset.episodes
    assert [trace.id for trace in traces] == ["elsewhere", "other-1", "other-2", "ada#1"]


def test_no_logged_call_is_made_again_on_a_tool_that_reaches_outside(plan):
    traces = plan(success("a", [SEND]), success("b", [FIND, SEND]), marks="outbound: send").dataset.episodes
    assert [trace.id for trace in traces] == ["a", "b"]
    assert {result.content for trace in traces for _, _, result in trace.exchanges} == {"<cut from the log>"}
