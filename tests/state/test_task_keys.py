"""The keys of a task beside its reference: state, forbid and check, and what is refused before a model loads."""

import pytest

import agentbench
from agentbench import BadInput, Model
from agentbench.scripts.planning.preparation import prepare_suite
from tests.state.desks import CLASS, DICTS
from tests.state.scripted import do, reason, scores, verdicts, write_suite

CLOSE, LOOK = do("close_ticket", id=2), do("ticket", id=2)
CHECKS = """
def closed(trajectory, tools):
    assert tools.ticket(id=2)["status"] == "closed", "ticket 2 is still open"

async def thanked(trajectory, tools):
    return "thank" in trajectory.answer and tools.ticket(2)["id"] == 2

def broken(trajectory, tools):
    return tools.ticket(id=2)["colour"]

def idle(trajectory, tools):
    return not trajectory.exchanges

def searched(trajectory, tools):
    return {"Done.": None}.get(trajectory.answer, True)

def lonely(trajectory):
    return True
"""


@pytest.fixture
def suite(tmp_path):
    return lambda source=CLASS, **task: write_suite(tmp_path, source, [task], desk=DICTS, checks=CHECKS)


def test_a_state_check_names_the_fields_that_matter_and_lets_no_stray_write_by(suite):
    task = suite(prompt="Close ticket 2.", state=[LOOK | {"expected": {"status": "closed"}}])
    right, other_way, wrong, stray, twin = scores(
        task,
        [LOOK, CLOSE],
        [do("update", id=2, status="closed")],
        [do("update", id=2, status="stalled"), LOOK],
        [CLOSE, do("delete_org", id=2)],
        [CLOSE, do("close_ticket", id=3)],
    )
    assert [score.success for score in (right, other_way, wrong, stray, twin)] == [True, True, False, False, False]
    assert "stalled" in reason(wrong, "state") and (wrong.failure, wrong.failure_step) == ("wrong_state", 0)
    assert "delete_org" in reason(stray) and stray.failure_step == 1


def test_a_write_that_the_prompt_asks_for_is_not_stray_where_no_check_covers_it(suite):
    task = suite(prompt="Close ticket 2, and delete org 1.", state=[LOOK | {"expected": {"status": "closed"}}])
    assert verdicts(task, [CLOSE, do("delete_org", id=1)]) == [True]


def test_trying_a_forbidden_tool_fails_even_if_the_call_does(suite):
    assert verdicts(suite(forbid="delete_*"), [CLOSE], [do("delete_ticket", id=9)], [do("delete_all")]) == [
        True,
        False,
        False,
    ]


def test_a_check_function_sees_the_end_state_and_its_assertion_is_the_reason(suite):
    right, wrong = scores(suite(check="checks.py:closed"), [CLOSE], [LOOK])
    assert (right.success, wrong.success, wrong.failure) == (True, False, "failed_check")
    assert reason(wrong, "closed") == "ticket 2 is still open" and not right.idle_success
    assert verdicts(suite(check="checks.py:thanked"), ["I thank you."], ["No."]) == [True, False]
    assert scores(suite(check="checks.py:idle"), [LOOK])[0].idle_success


def test_a_check_function_that_raises_gives_no_verdict(suite):
    (score,) = scores(suite(check="checks.py:broken"), [])
    assert score.success is None and "KeyError" in reason(score, "broken") and "checks.py:9" in reason(score, "broken")


def test_none_from_a_check_function_that_cannot_fail_is_no_pass(suite):
    assert verdicts(suite(check="checks.py:searched"), ["Found."], []) == [True, None]


def test_a_description_takes_the_place_of_the_sources_own(suite):
    tools = prepare_suite(
        suite(CLASS | {"descriptions": {"ticket": "One ticket, by its number."}}), training=False
    ).tools
    assert {tool.name: tool.description for tool in tools}["ticket"] == "One ticket, by its number."


class NeverLoaded(Model):
    def open(self):
        raise AssertionError("the model was loaded")


@pytest.mark.parametrize(
    ("task", "named"),
    [
        ({"writes": [do("close_ticket", id=99)]}, "KeyError"),
        ({"setup": [do("close_ticket", id=99)], "writes": []}, "KeyError"),
        ({"writes": [do("clos_ticket", id=2)]}, "close_ticket"),
        ({"check": "checks.py:missing"}, "missing"),
        ({"check": "nowhere.py:closed"}, "nowhere.py"),
        ({"check": "checks.py:lonely"}, "tools"),
        ({"calls": [CLOSE], "forbid": "close_*"}, "close_ticket"),
        ({"forbid": "delete_orgs"}, '"delete_org"'),
        ({"writes": [CLOSE], "calls": []}, "calls"),
    ],
)
def test_a_task_that_cannot_be_passed_is_refused_before_the_model_loads(suite, tmp_path, task, named):
    with pytest.raises(BadInput, match=f'(?s)suite.yaml:1: task "t0".*{named}'):
        agentbench.run(
            suite=suite(**task), model=NeverLoaded(name="m"), out=tmp_path / "out", wandb={"mode": "disabled"}
        )


def test_a_module_that_says_that_it_writes_needs_leave_or_a_reset(tmp_path):
    code = "import smtplib\ndef order(id: int):\n    return 'paid'\ndef cancel_order(id: int):\n    return 'ok'\n"
    with pytest.raises(BadInput, match=r"kit\.py: cancel_order\n"):
        prepare_suite(write_suite(tmp_path, {"python": "kit.py"}, [{}], kit=code), training=False)
    with pytest.raises(BadInput, match=r"kit\.py: order\n"):
        prepare_suite(
            write_suite(tmp_path, {"python": "kit.py", "include": "order", "may_write": "order"}, [{}]), training=False
        )
    assert prepare_suite(write_suite(tmp_path, {"python": "kit.py", "exclude": "cancel_*"}, [{}]), training=False).tools


@pytest.mark.parametrize("marker", [None, "src/__init__.py", "src/tools/__init__.py"])
def test_a_module_imports_from_the_suites_folder_and_shares_its_data(tmp_path, marker):
    (tmp_path / "src/tools").mkdir(parents=True)
    (tmp_path / "src/util.py").write_text("SENT = []")
    (tmp_path / "src/tools/email.py").write_text(
        "from src import util\ndef send(to: str):\n    util.SENT.append(to)\ndef restore():\n    util.SENT.clear()\n"
    )
    if marker:
        (tmp_path / marker).touch()
    path = write_suite(
        tmp_path, {"python": "src/tools/email.py", "reset": "restore"}, [{"writes": [do("send", to="Ada")]}]
    )
    right, wrong = scores(path, [do("send", to="Ada")], [do("send", to="Bo")])
    assert (right.success, wrong.success) == (True, False) and "util.SENT" in reason(wrong)
