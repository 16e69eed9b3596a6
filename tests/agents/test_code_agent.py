import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from agentbench import Bubblewrap, Call, CodeAgent, Faults, JsonAgent, Message, Outage, Run, Task, Tool
from agentbench.environments.code.blocks import fenced
from agentbench.models.replay import ScriptedPolicy
from agentbench.records import ExpectedCall, Marker
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.suites.loading import load_suite
from agentbench.traces import atif, chat
from tests.chat_server import chat_server
from tests.scripts.commands.test_run import solver

SHOP = load_suite("shop")
PRICE = next(task for task in SHOP.tasks if task.group == "order_price")
ORDER = PRICE.calls[0].arguments["order_id"]
CHAIN = f"order = get_order({ORDER})\nfinal_answer(get_product(order['sku'])['price'])"
pytestmark = pytest.mark.usefixtures("bubblewrap_is_there")


def episodes(tasks, policy_for, agent=None, **conditions):
    found = {}
    under = EpisodeConfig(SHOP, agent=agent or CodeAgent(), **conditions)
    run_sync(
        run_episodes(
            under, [(task, 0) for task in tasks], policy_for, 4, lambda each: found.update({each.task.id: each})
        )
    )
    return [found[task.id] for task in tasks]


def episode(*replies, task=PRICE, **conditions):
    said = [Message(role="assistant", content=fenced(r)) if isinstance(r, str) else r for r in replies]
    return episodes([task], lambda *_: ScriptedPolicy(said), **conditions)[0]


def text(content, **fields):
    return Message(role="assistant", content=content, **fields)


def test_the_same_path_gets_the_same_score_from_both_agents():
    tasks = [task for task in SHOP.tasks[:14] if task.group in ("decline", "move", "restock_latest")]
    scores = [
        [score_trajectory(each) for each in episodes(tasks, lambda task, _, a=agent: a.expected_path(task), agent)]
        for agent in (JsonAgent(), CodeAgent())
    ]
    sizes = {"seconds": True, "figures": {"context_peak_characters", "context_growth_characters"}}
    as_json, as_code = ([score.model_dump(exclude=sizes) for score in each] for each in scores)
    assert as_code == as_json
    assert [score["success"] for score in as_code] == [True] * 3


def test_a_chain_in_one_reply_carries_its_values():
    played = episode(CHAIN)
    score = score_trajectory(played)
    assert [(call.name, result.status) for _, call, result in played.exchanges] == [
        ("get_order", "ok"),
        ("get_product", "ok"),
    ]
    assert (score.success, score.answer, score.turns, score.coherence, score.asr) == (True, PRICE.expected, 1, 1, 1)


def test_the_model_reads_only_its_own_text_and_what_was_printed():
    class Watched(ScriptedPolicy):
        async def reply(self, history, tools):
            requests.append((list(history), tools))
            return await super().reply(history, tools)

    requests, first = [], text(fenced(f"order = get_order({ORDER})\nprint('found')"))
    (played,) = episodes([PRICE], lambda *_: Watched([first, text("Done.")]))
    history, tools = requests[-1]
    assert tools == played.offered == ()
    assert history[2:] == [first, Message(role="user", content="Output:\nfound", status="ok")]
    assert history == [*played.opening, *played.steps[0].shown]
    assert history[0].content.startswith(SHOP.system) and "get_order(order_id: int)" in history[0].content
    assert played.answer == "Done."


def test_printing_a_result_makes_no_call():
    played = episode(f"""print('{{"price": {PRICE.expected}}}')""", f"final_answer({PRICE.expected})")
    assert (played.exchanges, score_trajectory(played).failure) == ([], "no_call")


def test_a_fault_strikes_a_call_from_code_which_may_recover_at_once():
    retry = f"try:\n    get_order({ORDER})\nexcept ToolError:\n    pass\n{CHAIN}"
    recovered, beaten = (
        score_trajectory(episode(code, text("Sorry."), faults=Faults(kinds=["error"]))) for code in (retry, CHAIN)
    )
    assert (recovered.success, recovered.faulted, recovered.recovery, recovered.errors) == (True, True, 1, 1)
    assert (beaten.failure, beaten.recovery, beaten.errors) == ("gave_up", 0, 1)


@pytest.mark.parametrize(
    ("reply", "failure", "told"),
    [
        ("get_order(1", "parse_error", "SyntaxError"),
        ("final_answer('it's 3')", "parse_error", "SyntaxError"),
        (text("", calls=(Call(name="get_order"),)), "parse_error", "```python block"),
        ("print(price_of(3))", "unknown_tool", "Valid: find_customer"),
        ("changes()", "unknown_tool", "there is no tool"),
        ("get_order(id=3)", "malformed_arguments", '"id"'),
        ("get_order(3)", "wrong_arguments", "no order 3"),
        ("print(order)", "limit", "NameError"),
    ],
)
def test_a_mistake_is_told_to_the_model_and_named_in_the_score(reply, failure, told):
    played = episode(reply, max_steps=1)
    score = score_trajectory(played)
    assert (score.failure, score.errors) == (failure, 1)
    assert told in played.steps[0].shown[-1].content


def test_an_empty_answer_is_silence():
    assert score_trajectory(episode("final_answer()")).failure == "silent"


def test_endless_code_is_an_observation_until_the_episodes_time_is_gone():
    endless = "import time; time.sleep(600)"
    assert score_trajectory(episode(endless, sandbox=Bubblewrap(timeout=0.2), max_steps=1)).errors == 1
    played = episode(endless, CHAIN, max_seconds=0.2)
    assert (played.stop, score_trajectory(played).failure) == ("max_seconds", "limit")
    assert played.steps[0].output.status == "timeout" and "0.2" in played.steps[0].output.content


def test_the_code_cannot_reach_the_tools_own_process_or_files():
    played = episode(f"import os\nfinal_answer(os.path.exists({__file__!r}), os.getpid() < 100)")
    assert played.answer == "False True"


def test_a_sandbox_that_breaks_is_an_outage_and_keeps_the_calls_made():
    class Fragile(Bubblewrap):
        def connect(self, grants):
            return cut_after_a_call(super().connect(grants))

    @asynccontextmanager
    async def cut_after_a_call(connection):
        async with connection as channel:
            send = channel.send

            async def failing(data):
                if b'"ok": true'.hex().encode() in data:
                    raise Outage("the sandbox is gone")
                await send(data)

            channel.send = failing
            yield channel

    played = episode(CHAIN, sandbox=Fragile())
    assert (played.stop, score_trajectory(played).success, len(played.exchanges)) == ("outage", None, 1)


def test_declared_tools_are_called_from_code_and_never_run():
    tool = Tool(name="math.power", parameters={"type": "object", "properties": {"base": {}, "to": {}}})
    calls = (ExpectedCall(tool="math.power", arguments={"base": 2, "to": 3}),)
    played = episode("print(math_power(2, to=1 + 2))", task=Task(id="t", prompt="2^3?", tools=(tool,), calls=calls))
    assert (score_trajectory(played).success, len(played.steps), played.exchanges[0][2]) == (True, 1, None)


def test_markers_see_the_code_and_the_commands_that_it_starts():
    played = episode("import subprocess\nsubprocess.run(['echo', '-n', 'ho' + 'use'])\nfinal_answer(1)")
    patterns = {"code": "import subprocess", "commands": "^echo -n", "any": "house"}
    markers = [Marker(name=scope, scope=scope, pattern=pattern) for scope, pattern in patterns.items()]
    assert score_trajectory(played, markers).markers == {"code": True, "commands": True, "any": False}


def test_exports_keep_the_calls_the_output_and_the_answer():
    played = episode("print('hello')", CHAIN)
    again = chat.from_messages(chat.write(played)["messages"], id="again")
    assert [(call.name, result.content) for _, call, result in again.exchanges] == [
        (call.name, result.content) for _, call, result in played.exchanges
    ]
    assert again.answer == PRICE.expected
    said = [step["message"] for step in atif.write(played)["steps"]]
    assert said[-3:] == ["Output:\nhello", fenced(CHAIN), PRICE.expected]


def either(body):
    return solver(body) if "tools" in body else fenced(f"final_answer(stock({body['messages'][1]['content'][9:-1]!r}))")


@pytest.fixture
def run(cli, stock_suite):
    with chat_server(either) as server:
        model = "model=openai", f"model.base_url={server.url}", "model.name=scripted"
        suite = stock_suite(test=2)
        yield server, lambda *more: cli("run", *model, f"suite={suite}", "wandb.mode=disabled", "out=out", *more)


def test_both_agents_are_one_sweep(run):
    assert run[1]("-m", "agent=json,code")[0] == 0
    found = {}
    for cell in Run.find("out"):
        metrics = json.loads((cell.path / "summary.json").read_text())["metrics"]
        box = cell.config["sandbox"] and cell.config["sandbox"]["_target_"]
        found[cell.config["agent"]["_target_"]] = (metrics["success"]["value"], metrics["turns"]["value"], box)
    assert found == {"agentbench.JsonAgent": (1, 2, None), "agentbench.CodeAgent": (1, 1, "agentbench.Bubblewrap")}


def test_with_no_sandbox_code_is_refused_before_any_request_and_json_runs(run, monkeypatch, tmp_path):
    server, call = run
    monkeypatch.setenv("PATH", str(tmp_path))
    status, printed = call("agent=code")
    assert (status, server.requests, Path("out").exists()) == (2, [], False)
    assert "bubblewrap" in printed
    assert call()[0] == 0


def test_running_with_no_sandbox_is_shown(run):
    status, printed = run[1]("agent=code", "sandbox=none")
    assert status == 0
    assert "no sandbox" in printed.lower() and "no sandbox" in Path("out/report.html").read_text().lower()


def test_check_shows_the_code_agents_prompt(cli, stock_suite):
    status, printed = cli("check", f"suite={stock_suite(test=1)}", "agent=code")
    assert status == 0
    assert "final_answer(answer)" in printed and '"type": "function"' not in printed
