from importlib import metadata

import pytest

from agentbench.agents.smolagents_agent import SmolagentsAgent
from agentbench.errors import BadInput
from agentbench.libraries.provision import provision
from agentbench.scoring.episode.score import score_trajectory
from agentbench.suites.loading import load_suite
from tests.agents.hosting import episode, sandbox_for, statuses

SALE = """
system: You keep the store.
tasks:
  - id: sale
    prompt: Sell two of A1. How many are left?
    expected: 105
    calls: [{tool: sell, arguments: {sku: A1, units: 2}}]
    state: [{tool: stock, arguments: {sku: A1}, expected: 105}]
"""


def test_its_code_calls_the_suites_tools_and_each_slip_is_named(write_suite):
    trajectory, requests = episode(
        SmolagentsAgent(),
        load_suite(write_suite(SALE)),
        "Thought: look first.\n<code>\nleft = stock('A1')\nprint(left)\n</code>\nObservation: 3",
        "I can't say.",
        "<code>sel('A1', 2)</code>",
        "<code>sell('A1', units='two')</code>",
        "<code>sell('A1', 2)\nfinal_answer(left - 2)</code>",
    )
    score = score_trajectory(trajectory)
    assert (score.success, score.answer, score.turns, trajectory.state) == (True, "105", 5, ("105",))
    assert statuses(trajectory) == [
        ("stock", "ok"), ("", "parse_error"), ("sel", "unknown_tool"), ("sell", "malformed_arguments"), ("sell", "ok"),
    ]  # fmt: skip
    system, first = trajectory.opening[0].content, trajectory.steps[0]
    assert "You keep the store." in system
    assert "def sell(sku: string, units: integer)" in system
    assert first.code == "left = stock('A1')\nprint(left)"
    assert "Observation: 3" in first.reply.raw

    # The model reads smolagents' own version of its reply, and the record holds what it read after that.
    _, _, amended, observed = requests[1]["messages"]
    assert "Calling tools:" in amended["content"]
    assert "Observation: 3" not in amended["content"]
    assert observed["content"] == first.output.content
    assert "107" in observed["content"]


def test_a_plan_is_a_step_and_code_that_hangs_is_stopped(write_suite):
    trajectory, requests = episode(
        SmolagentsAgent(planning_interval=5, code_blocks="markdown"),
        load_suite(write_suite(SALE)),
        "1. Wait.<end_plan> And more.",
        "```python\nimport time\nstock('A1')\ntime.sleep(600)\n```",
        max_seconds=3,
    )
    plan, hung = trajectory.steps
    assert (plan.code, plan.reply.message.content) == (None, "1. Wait.")
    assert plan.observations[0].content == requests[1]["messages"][0]["content"]  # the system prompt comes only now
    assert (trajectory.stop, hung.output.status, statuses(trajectory)) == ("max_seconds", "timeout", [("stock", "ok")])


def test_it_uses_a_library_and_sees_no_other_package_of_this_environment(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("AGENTBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "hosted"))
    agent = SmolagentsAgent(imports=("*",))
    trajectory, _ = episode(
        agent,
        provision(load_suite("rainlog"), "v2", "skill", sandbox_for(agent)),
        "<code>import pydantic</code>",
        "<code>import rainlog\nprint(rainlog.load('inputs/hill.rain').total())</code>",
        "<code>final_answer(bash('rainlog total inputs/hill.rain'))</code>",
    )
    assert "No module named 'pydantic'" in trajectory.steps[0].output.content
    assert "351.4" in trajectory.steps[1].output.content
    assert "rainlog total" in trajectory.opening[0].content
    assert score_trajectory(trajectory).success


def test_without_the_package_the_install_command_is_named(monkeypatch):
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter(()))
    with pytest.raises(BadInput, match="pip install 'smolagents"):
        SmolagentsAgent().identify()
