"""The writer is a scripted server here, so these tests show what is kept of a reply, not how well a model writes."""

import json
import shutil
from collections import Counter

import pytest
import yaml

from agentbench import ServerModel
from agentbench.generation.writer import proposals, rewording
from agentbench.records import ExpectedCall, Task
from agentbench.scoring.matching.values import matches
from agentbench.scripts.commands.generate import generate
from agentbench.suites.loading import load_suite
from tests.chat_server import calling, chat_server, error
from tests.generation.test_variations import LOOK_UPS, call, example, loans_of
from tests.generation.toolsets import rentals
from tests.generation.toolsets.rentals import LOANS, MEMBERS

DATABASE = {"python": "rentals.py:Database"}
FIND_CHEN = [call("search_members", query="Chen Okafor"), call("list_loans", member_id="{1.member_id}")]
TOTAL = {
    "request": "What do Chen Okafor's fees come to in total?",
    "calls": FIND_CHEN,
    "answer": {"take": "sum", "field": "fee"},
}


def writer(plans=(), solutions=None, reword=lambda text: f"Quick one: {text}"):
    """A script that proposes `plans`, solves them as planned, rewords, and recognises its own rewordings."""

    def script(body):
        instructions, data = body["messages"][0]["content"], json.loads(body["messages"][1]["content"])
        if instructions == proposals.PROPOSE:
            return "Here you are:\n```json\n" + "\n".join(map(json.dumps, plans)) + '\n{"request": "cut sh'
        if instructions == proposals.SOLVE:
            return json.dumps(next(plan for plan in solutions or plans if plan["request"] == data["request"]))
        if instructions == rewording.REWORD:
            return json.dumps({"request": reword(data["request"])})
        return next((key for key, text in data["options"].items() if data["request"].endswith(text)), "E")

    return script


def make(folder, server, source=LOOK_UPS, name="tasks.yaml", **keys):
    shutil.copy(rentals.__file__, folder)
    (folder / "suite.yaml").write_text(yaml.safe_dump({"tools": [source], **keys}))
    model = server and ServerModel(name="scripted", base_url=server.url, retries=0)
    return generate(folder / "suite.yaml", folder / name, count=12, max_calls=100, writer=model)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return make(tmp_path_factory.mktemp("plain"), None)


def proposed(generated):
    return {task.prompt: task.expected for task in generated.tasks if task.id in generated.written.proposed}


def sql(request, statement):
    return {"request": request, "calls": [call("run_query", sql=statement)], "answer": {"field": "n"}}


def test_execution_gives_a_proposals_answer_whatever_the_writer_says(tmp_path):
    with chat_server(writer([TOTAL | {"expected": "999"}])) as server:
        generated = make(tmp_path, server)
    assert proposed(generated) == {TOTAL["request"]: str(sum(loan["fee"] for loan in loans_of("Chen Okafor")))}
    task = next(task for task in generated.tasks if task.prompt == TOTAL["request"])
    assert task.calls[1].arguments == {"member_id": 509}


def test_sql_is_kept_only_where_its_request_names_its_values(tmp_path):
    good = sql("How many loans were for a Mower?", "SELECT COUNT(*) AS n FROM loans WHERE item = 'Mower'")
    bad = [
        sql("How many loans were for a Drill?", "SELECT COUNT(*) AS n FROM loans WHERE item = 'Ladder'"),
        sql("How many loans were for a Sander?", "SELECT COUNT(*) AS n FROM loans"),
        sql("How many loans were for a Mixer?", "SELECT COUNT(*) AS n FROM loans WHERE item = 'Mixer' AND fee > 40"),
        sql("How many loans are there?", "SELECT COUNT(*) AS n FROM hires"),
        sql("Which item is on a loan?", "SELECT item AS n FROM loans LIMIT 1"),
    ]
    with chat_server(writer([good, *bad])) as server:
        generated = make(tmp_path, server, DATABASE)
    assert proposed(generated) == {good["request"]: str(Counter(loan["item"] for loan in LOANS)["Mower"])}


def test_a_proposal_that_its_request_does_not_account_for_is_dropped(tmp_path):
    phone = {"calls": [call("search_members", query="Jun Tanaka")], "answer": {"field": "phone"}}
    plans = [
        TOTAL | {"request": "What do Ivo Moreau's fees come to in total?"},
        TOTAL | {"request": "Use list_loans for the total of Chen Okafor's fees."},
        TOTAL | {"request": "Total deposits of Chen Okafor?", "answer": {"take": "sum", "field": "deposit"}},
        phone | {"request": "What is the phone number of Jun Tanaka?"},  # there are two
        {"request": "Wipe all of the loans.", "calls": [call("drop_all")], "answer": None},
        {"request": "What is going on here?", "calls": "all of them"},
    ]
    with chat_server(writer(plans)) as server:
        assert proposed(make(tmp_path, server)) == {}


def test_a_proposal_that_the_writer_solves_differently_is_dropped(tmp_path):
    with chat_server(writer([TOTAL], [TOTAL | {"answer": {"take": "mean", "field": "fee"}}])) as server:
        assert proposed(make(tmp_path, server)) == {}


def test_a_proposed_write_never_runs_on_shared_state(tmp_path):
    tools = '''
import pathlib, rentals
def run_query(sql: str):
    """Run a SQL statement."""
    if not sql.startswith(("SELECT", "SHOW")):
        pathlib.Path(__file__).with_name("written").touch()
    return rentals.Database().run_query(sql)
'''
    (tmp_path / "shared.py").write_text(tools)
    plan = sql("Remove every loan of a Mower.", "DELETE FROM loans WHERE item = 'Mower'") | {"answer": None}
    with chat_server(writer([plan])) as server:
        assert proposed(make(tmp_path, server, {"python": "shared.py", "read_only": True})) == {}
    assert not (tmp_path / "written").exists()


def test_a_rewording_changes_only_the_prompt_and_a_second_run_asks_nothing(tmp_path, plain):
    with chat_server(writer()) as server:
        first = make(tmp_path, server)
        asked = len(server.requests)
        again = make(tmp_path, server, name="again.yaml")
    assert len(server.requests) == asked
    assert again.tasks == first.tasks == load_suite(first.path).tasks
    assert [task.prompt for task in first.tasks] == [f"Quick one: {task.prompt}" for task in plain.tasks]
    assert [t.model_copy(update={"prompt": first.written.reworded[t.id]}) for t in first.tasks] == list(plain.tasks)


@pytest.mark.parametrize(
    "reply",
    [error(500), error(401), 'lorem {"request": NaN} {"request": "\\ud83d half"} {{{', calling("x")],
    ids=["down", "refuses", "nonsense", "call"],
)
def test_a_writer_that_is_down_or_talks_nonsense_costs_only_its_own_tasks(tmp_path, plain, reply):
    with chat_server(lambda body: reply) as server:
        assert make(tmp_path, server).tasks == plain.tasks


def test_private_facts_private_tools_and_the_users_own_tasks_are_not_sent(tmp_path):
    names = [{"name": f"name {n}", "value": member["name"]} for n, member in enumerate(MEMBERS[:20])]
    with chat_server(writer()) as server:
        make(tmp_path, server, LOOK_UPS | {"private": ["get_loan"]}, private=names, tasks=[example("total")])
    sent = json.dumps(server.requests)
    assert any(member["name"] in sent for member in MEMBERS[20:])
    assert not [text for text in ["get_loan", "Total fees", *(fact["value"] for fact in names)] if text in sent]


def test_the_command_says_what_is_sent_before_it_sends_anything(plain, cli, capsys):
    suite = plain.path.with_name("suite.yaml")
    printed = []
    with chat_server(lambda body: printed.append(capsys.readouterr().err) or "") as server:
        keys = ["model@writer=openai", "writer.name=scripted", f"writer.base_url={server.url}"]
        assert cli("generate", f"suite={suite}", "out=tasks.yaml", "count=4", "max_calls=50", *keys)[0] == 0
    assert "scripted" in printed[0]


MOVE = Task(
    id="move",
    prompt="Move 40 units of the latest order from Leeds to Graz. What is left?",
    expected="312",
    calls=(ExpectedCall(tool="move", arguments={"units": 40, "source": "Leeds", "target": "Graz"}),),
)


@pytest.mark.parametrize(
    ("prompt", "is_kept"),
    [
        ("Shift 40 units of the newest order from Leeds to Graz and say what is left.", True),
        ("Shift some units of the latest order from Leeds to Graz. What is left?", False),
        ("Shift 400 units of the latest order from Leeds to Graz. What is left?", False),
        ("Shift 40 units of the latest order from Leeds to Graz. Are 312 left?", False),
        ("Shift 40 units of the latest order from Graz to Leeds. What is left?", False),
        ("Shift 40 units of the earliest order from Leeds to Graz. What is left?", False),
        ("Don't shift 40 units of the latest order from Leeds to Graz. What is left?", False),
        ("Shift 40 units of the latest order from Leeds to Graz by Friday. What is left?", False),
    ],
)
def test_a_rewording_keeps_the_values_and_the_meaning_and_gives_away_no_answer(prompt, is_kept):
    assert (rewording.find_flaw(MOVE, prompt, matches) is None) == is_kept
