import asyncio
import json
from collections import Counter
from pathlib import Path
from typing import get_args

import pytest
import yaml

from agentbench.environments.faults import FaultKind, Faults
from agentbench.records import Call, Task
from agentbench.tools.python.source import PythonSource
from agentbench.tools.toolbox import open_toolbox

BANK = """
class Bank:
    def __init__(self):
        self._total = 120

    def balance(self, account: str):
        return {"account": account, "total": self._total}

    def deposit(self, amount: int):
        self._total += amount
        return {"total": self._total}
"""
READ, WRITE = ("balance", {"account": "main"}), ("deposit", {"amount": 5})


@pytest.fixture
def play(tmp_path):
    """Makes calls under some faults. Gives their results, and the true total afterwards."""
    (tmp_path / "bank.py").write_text(BANK)

    async def episodes(faults, calls, tasks):
        played = []
        async with open_toolbox([PythonSource(python="bank.py:Bank", read_only=["balance"])], tmp_path) as toolbox:
            for task in tasks:
                async with toolbox.session() as real:
                    session = faults.wrap(real, task, toolbox.tools)
                    await session.probe(*READ)
                    made = [Call(id=f"c{n}", name=c[0], arguments=json.dumps(c[1])) for n, c in enumerate(calls)]
                    results = [await session.call(call) for call in made]
                    played.append((results, json.loads(await session.probe(*READ))["total"]))
        return played

    def play(faults, *calls, tasks=None):
        played = asyncio.run(episodes(faults, calls, tasks or [Task(id="t", prompt="p")]))
        return played if tasks else played[0]

    return play


@pytest.mark.parametrize("kind", ["timeout", "error", "empty", "stale"])
def test_a_repeated_read_recovers(play, kind):
    (first, second), _ = play(Faults(kinds=[kind]), READ, READ)
    assert (first.fault, first.call_id, second.fault) == (kind, "c0", None)
    assert "120" not in first.content
    assert json.loads(second.content)["total"] == 120


@pytest.mark.parametrize("kind", ["timeout", "error", "empty", "stale"])
def test_a_repeated_write_happens_once(play, kind):
    (first, _), total = play(Faults(kinds=[kind]), WRITE, WRITE)
    assert (first.fault, total) == (kind, 125)


def test_a_renamed_argument_works_only_under_the_name_that_the_error_gives(play):
    (first, again, mended), total = play(Faults(kinds=["renamed"]), WRITE, WRITE, ("deposit", {"amount_v2": 5}))
    assert "amount_v2" in first.content
    assert (first.fault, again.fault, mended.status, total) == ("renamed", "renamed", "ok", 125)


def test_a_reshaped_result_keeps_its_facts(play):
    (result,), _ = play(Faults(kinds=["reshaped"]), READ)
    assert result.fault == "reshaped"
    assert {"field": "total", "value": 120} in json.loads(result.content)["data"]["items"][0]


def test_the_agents_own_mistake_is_not_hidden_by_a_fault(play):
    results, _ = play(Faults(kinds=["timeout"]), ("balanse", {}), ("balance", {}), READ)
    assert [result.status for result in results] == ["unknown_tool", "malformed_arguments", "timeout"]


def test_a_task_meets_the_same_fault_whatever_the_calls_or_the_answer_key(play):
    def met(faults, call, **key):
        tasks = [Task(id=f"t{n}", prompt="p", **key) for n in range(60)]
        return [results[0].fault for results, _ in play(faults, call, tasks=tasks)]

    faults = met(Faults(), READ)
    assert faults == met(Faults(), WRITE, expected="125") != met(Faults(seed=1), READ)
    assert set(faults) == set(get_args(FaultKind))
    assert 18 <= Counter(met(Faults(rate=0.5), READ))[None] <= 42


def test_each_kind_has_a_preset():
    presets = {file.stem: yaml.safe_load(file.read_text()) for file in Path(__file__).parents[2].glob("conf/faults/*")}
    assert presets.pop("none") == {"faults": None}
    assert presets.pop("all")["kinds"] == list(get_args(FaultKind))
    assert {name: preset["kinds"] for name, preset in presets.items()} == {kind: [kind] for kind in get_args(FaultKind)}
