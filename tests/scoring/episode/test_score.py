import pytest

from agentbench.records import ExpectedCall, Message, Reply, StateCheck, Step, Task, Usage
from agentbench.scoring.episode.checks import CHECK_FIELDS
from agentbench.scoring.episode.score import score_trajectory
from tests.scoring.episodes import FIND, ORDERS, call, episode

STATE = (StateCheck(tool="status", expected="cancelled"), StateCheck(tool="count", expected="3", match="number"))
CANCEL = call("cancel", {"id": 1})
MALFORMED = call("find", status="malformed_arguments")
LIMIT = [ExpectedCall(tool="orders", arguments={"customer": 17, "limit": 10})]

CASES = {
    "the expected path": (True, episode(FIND, ORDERS, "4")),
    "another path": (True, episode(call("products", result='{"orders":4}'), "4")),
    "a count of another tool's listing": (True, episode(call("all_orders", result="[11,12,13,14]"), "4")),
    "a count of something else": (False, episode(call("products", result="[11,12,13,14]"), "4")),
    "a value that the call itself passed": (False, episode(call("products", {"id": 4}, '{"id":4}'), "4")),
    "a guess after a call that shows nothing": (False, episode(call("products", result="[1]"), "4")),
    "a guess half way along the path": (False, episode(FIND, "4")),
    "a guess after a call that failed": (False, episode(call("products", result="4", status="error"), "4")),
    "a guess where calls are listed": (False, episode("4")),
    "a guess where none are listed": (True, episode("4", calls=None)),
    "no call where none is wanted": (True, episode("4", calls=())),
    "a call where none is wanted": (False, episode(FIND, "4", calls=())),
    "a garbled call where none is wanted": (False, episode(call("", status="parse_error"), "4", calls=())),
    "no call and a wrong answer": (False, episode("5", calls=())),
    "an answer that was cut off": (False, episode(FIND, "4", stop="truncated")),
    "no check": (None, episode("Done", expected=None, calls=None)),
    "an outage": (None, episode(FIND, stop="outage", labels={"success": False})),
    "a run still under way": (None, episode(FIND, stop="open")),
    "a label": (False, episode("Done", expected=None, calls=None, labels={"success": False})),
    "a judge that is off": (None, episode(FIND, "4", match="judge")),
    "nothing to judge": (False, episode(FIND, "", match="judge")),
    "every state check": (True, episode(CANCEL, "4", calls=None, state=STATE, found=("cancelled", "3"))),
    "one state check of two": (False, episode(CANCEL, "4", calls=None, state=STATE, found=("cancelled", "30"))),
    "the state but not the answer": (False, episode(CANCEL, "Done", calls=None, state=STATE, found=("cancelled", "3"))),
    "a state that was not recorded": (None, episode(CANCEL, "4", calls=None, state=STATE)),
    "calls alone, in any order": (True, episode(ORDERS, FIND, "Done", expected=None)),
    "calls alone, one missing": (False, episode(FIND, "Done", expected=None)),
    "calls alone, after a slip and a read": (
        True,
        episode(MALFORMED, call("products"), FIND, ORDERS, "", expected=None),
    ),
    "calls alone, and a write nobody asked for": (False, episode(FIND, ORDERS, CANCEL, "", expected=None)),
    "calls alone, a default left out": (
        True,
        episode(call("orders", {"customer": "17"}), "", expected=None, calls=LIMIT),
    ),
    "calls alone, a default changed": (
        False,
        episode(call("orders", {"customer": 17, "limit": 1}), "", expected=None, calls=LIMIT),
    ),
    "calls alone, spoiled by a fault": (
        False,
        episode(FIND, call("orders", {"customer": "C-17"}, fault="empty"), "", expected=None),
    ),
    "calls alone, under a new name": (
        True,
        episode(
            call("find", {"name": "Ada"}, status="error", fault="renamed"),
            call("find", {"name_v2": "Ada"}),
            ORDERS,
            "",
            expected=None,
        ),
    ),
    "no reply at all": (False, episode(stop="context", expected=None, calls=())),
}


@pytest.mark.parametrize("case", CASES)
def test_success_needs_every_check_that_the_task_has(case):
    success, trajectory = CASES[case]
    score = score_trajectory(trajectory)
    assert score.success is success
    assert (score.failure is not None) == (success is False and case != "a label")
    assert (score.asr is None) == (success is None)


def test_a_new_field_of_a_task_is_listed_as_a_check_or_known_to_be_none():
    others = {
        "id",
        "prompt",
        "group",
        "split_key",
        "split",
        "runs",
        "system",
        "tools",
        "world",
        "setup",
        "user",
        "offer",
        "solution",
    }
    assert Task.model_fields.keys() - others - {"private", "share"} == set(CHECK_FIELDS)


def step(content="", thinking="", repairs=(), **usage):
    message = Message(role="assistant", content=content, thinking=thinking, repairs=repairs)
    return Step(reply=Reply(message=message, usage=Usage(**usage)))


def test_thinking_is_never_graded():
    score = score_trajectory(episode(step(thinking="It is 4.", generated=900), calls=None))
    assert (score.success, score.failure, score.silent, score.answer) == (False, "silent", True, None)
    in_text = ["<think>4</think>5", "4</think>5", "<think>4", "<think>5</think>4"]
    assert [score_trajectory(episode(ORDERS, text)).success for text in in_text] == [False, False, False, True]
    assert score_trajectory(episode(FIND, ORDERS, step("4", thinking="Maybe 5. " * 999))).asr == 1


def test_a_count_that_any_turn_lacks_is_null():
    score = score_trajectory(episode(step(new=5, generated=2), step(new=1, cached=7, generated=3)))
    assert score.tokens == Usage(new=6, cached=7, generated=5)
    assert score_trajectory(episode(step(new=5, generated=2), step())).tokens == Usage()


def test_a_repair_keeps_success_and_loses_strict_success():
    score = score_trajectory(episode(MALFORMED, ORDERS, step("4", repairs=("call_in_text",))))
    assert (score.success, score.strict_success, score.repairs) == (True, False, 1)
    assert (score.turns, score.tool_calls, score.errors) == (3, 2, 1)
