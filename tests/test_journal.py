import json
import os
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

import agentbench
from tests.chat_server import calling, chat_server, error, results

TOOLS = '''
import pathlib, uuid

HERE = pathlib.Path(__file__).parent

class Counter:
    def __init__(self):
        self.total = 0

    def add(self, n: int) -> int:
        """Adds."""
        self.total += n
        return self.total

    def unique(self) -> str:
        """Never the same."""
        return uuid.uuid4().hex

def record(n: int) -> int:
    """Appends to a real file."""
    with (HERE / "ledger").open("a") as file:
        file.write(f"{n} ")
    return n
'''


@pytest.fixture
def run(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    tools = "tools: [{python: 'tools.py:Counter'}, {python: 'tools.py:record', allow_writes: true}]"
    (tmp_path / "suite.yaml").write_text(f"{tools}\ntasks: [{{id: a, prompt: Count., expected: Done}}]")

    def call(server, out="out", **settings):
        model = agentbench.ServerModel(name="scripted", base_url=server.url, retries=0)
        settings = {"suite": tmp_path / "suite.yaml", "max_steps": 30, "wandb": {"mode": "disabled"}} | settings
        return agentbench.run(model=model, out=tmp_path / out, **settings)

    return call


def script(down_after, other=None):
    """Adds one fourteen times, but for the calls in `other`. The server is down once, after so many results."""
    down = [down_after]

    def reply(body):
        done = len(results(body))
        if done in down:
            return down.clear() or error(503)
        return "Done" if done == 14 else (other or {}).get(done) or calling("add", n=1)

    return reply


def stored(folder):
    (episode,) = agentbench.Run.open(folder).trajectories()
    return episode


def timeless(episode):
    return episode.model_dump(exclude={"seconds": True, "steps": {"__all__": {"seconds"}}})


def test_a_game_that_is_killed_on_day_300_goes_on_from_that_week_and_ends_as_it_would_have(run, tmp_path):
    victims = []

    def player(body):
        """Its moves hang on all that it reads and on its seed."""
        draw = zlib.crc32(json.dumps([body["messages"], body["seed"]]).encode())
        if len(server.requests) == 2 * 43 and victims:
            os.kill(victims.pop().pid, signal.SIGKILL)
        return calling("end_week") if results(body) else calling("set_prices", basic=20 + draw % 20)

    with chat_server(player) as server:
        settings = "suite=startup", "limit=1", "model=openai", "model.name=scripted", f"model.base_url={server.url}"
        command = [Path(sys.executable).with_name("agentbench"), "run", *settings, "model.temperature=1"]
        victims.append(process := subprocess.Popen([*command, "wandb.mode=disabled", f"out={tmp_path / 'out'}"]))
        assert process.wait(120) == -signal.SIGKILL
        (steps,) = (tmp_path / "out" / "steps").iterdir()
        with steps.open("ab") as file:
            file.write(b'{"format":1,"heard":[{"ro')
        model = agentbench.ServerModel(name="scripted", base_url=server.url, temperature=1)
        asked = {}
        for out in ("out", "whole"):
            server.requests.clear()
            agentbench.run(suite="startup", limit=1, model=model, out=tmp_path / out, wandb={"mode": "disabled"})
            asked[out] = list(server.requests)
    resumed, whole = stored(tmp_path / "out"), stored(tmp_path / "whole")
    assert len(whole.outcome["cash"]) == 501
    assert {result.status for _, _, result in whole.exchanges} == {"ok"}
    assert timeless(resumed) == timeless(whole)
    assert asked["out"] == asked["whole"][2 * 43 - 1 :]
    assert not (tmp_path / "out" / "steps").exists()


def test_after_an_outage_the_world_is_rebuilt_and_the_time_already_spent_still_counts(run, tmp_path):
    with chat_server(script(12)) as server:
        assert run(server).unfinished == 1
        (steps,) = (tmp_path / "out" / "steps").iterdir()
        entries = [json.loads(line) | {"seconds": 100} for line in steps.read_text().splitlines()]
        steps.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
        with pytest.raises(agentbench.BadInput, match=r"seed\D+0\D+1"):
            run(server, seed=1)
        server.requests.clear()
        assert run(server).metrics["success"].value == 1
    episode = stored(tmp_path / "out")
    assert len(server.requests) == 3
    assert [result.content for _, _, result in episode.exchanges] == [str(n) for n in range(1, 15)]
    assert [step.seconds > 100 for step in episode.steps] == [True] * 12 + [False] * 3
    assert episode.seconds > 1200


def test_summaries_are_replayed_too(run, tmp_path):
    down = [True]

    def reply(body):
        if "tools" not in body:
            return f"summary {zlib.crc32(str(body).encode())}"
        total = int((results(body) or [0])[-1])
        return "Done" if total == 14 else (down.clear() or error(503)) if total == 12 and down else calling("add", n=1)

    context = agentbench.SummaryContext(steps=4, keep=1)
    with chat_server(reply) as server:
        run(server, context=context)
        server.requests.clear()
        run(server, context=context)
        assert len(server.requests) == 3 + 1
        run(server, "whole", context=context)
    assert timeless(stored(tmp_path / "out")) == timeless(stored(tmp_path / "whole"))


def test_the_model_plays_on_from_where_a_result_differs(run, tmp_path, caplog):
    with chat_server(script(12, {4: calling("unique")})) as server:
        run(server)
        server.requests.clear()
        run(server)
    assert len(server.requests) == 15 - 5
    assert results(server.requests[0])[-1] == stored(tmp_path / "out").exchanges[4][2].content
    assert any(record.levelname == "WARNING" and " 5 " in record.message for record in caplog.records)


def test_a_write_on_shared_state_is_never_replayed(run, tmp_path, caplog):
    calls = {4: calling("record", n=7)}
    with chat_server(script(12, calls)) as server:
        run(server)
        calls.clear()
        server.requests.clear()
        run(server)
    assert (tmp_path / "ledger").read_text() == "7 "
    assert len(server.requests) == 15
    assert any("a#0" in message and "record" in message for message in caplog.messages)


def test_a_few_steps_are_given_up_for_new_settings_and_never_replayed_under_them(run):
    with chat_server(script(3)) as server:
        run(server)
        server.requests.clear()
        run(server, seed=1)
    assert len(server.requests) == 15
