import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbench.records import Message, Reply, Step
from agentbench.scoring.episode.asr import AsrParts
from agentbench.scoring.episode.score import score_trajectory
from tests.scoring.episodes import FIND, ORDERS, PATH, call, episode

INVENTED = call("search", status="unknown_tool")
MALFORMED = call("orders", status="malformed_arguments")
MISTYPED = call("orders", {"customer": "C-71"}, "[]")
NEEDLESS = call("products", {"customer": "C-17"}, "[]")


def parts(*turns, **task):
    score = score_trajectory(episode(*turns, **task))
    return AsrParts(*(getattr(score, name) for name in AsrParts._fields))


def asr(*turns, **task):
    return score_trajectory(episode(*turns, **task)).asr


def test_a_part_with_no_chance_to_show_is_null():
    assert parts(FIND, ORDERS, "4") == AsrParts(tool_accuracy=1, coherence=1, verbosity=0, invented=0)
    assert parts(FIND, "4", calls=PATH[:1]).coherence is None
    assert parts("4", calls=()) == AsrParts(verbosity=0)
    assert parts(FIND, "4", offered=()).invented is None
    assert parts(FIND, stop="outage") == AsrParts()


def test_the_formula():
    assert parts(INVENTED, FIND, ORDERS, ORDERS, "4") == pytest.approx(AsrParts(2 / 3, 1, 1, 1 / 3, 1 / 3))
    assert asr(INVENTED, FIND, ORDERS, ORDERS, "4") == pytest.approx(0.9)
    assert asr(FIND, ORDERS, "5") == 0.25


def test_calls_left_out_lower_accuracy():
    assert [parts(*turns, "5").tool_accuracy for turns in ([], [FIND], [FIND, MISTYPED])] == [0, 0.5, 0.5]


@pytest.mark.parametrize("calls", [PATH, None])
def test_a_value_must_be_carried_exactly(calls):
    assert parts(FIND, MISTYPED, "0", calls=calls).coherence == 0
    assert parts(FIND, call("orders", {"customer": "c-17"}), "0", calls=calls).coherence == 0
    assert parts(FIND, ORDERS, "0", calls=calls).coherence == 1


def test_a_value_that_the_user_gives_midway_is_not_made_up():
    asks = Step(reply=Reply(message=Message(role="assistant")), observations=[Message(role="user", content="C-71")])
    assert parts(FIND, asks, MISTYPED, "0", calls=None).coherence is None


@pytest.mark.parametrize("calls", [PATH, None])
@pytest.mark.parametrize(
    ("fault", "status"), [("timeout", "timeout"), ("error", "error"), ("empty", "ok"), ("stale", "ok")]
)
def test_a_retry_after_a_fault_is_recovery_and_not_waste(fault, status, calls):
    struck = call("find", {"name": "Ada"}, status=status, fault=fault)
    assert parts(struck, FIND, ORDERS, "4", calls=calls) == AsrParts(1, 1, 1, 0, 0)
    assert parts(struck, "Sorry", calls=calls).recovery == 0


def test_a_reshaped_result_needs_reading_and_no_retry():
    reshaped = call("find", {"name": "Ada"}, '{"data":["C-17"]}', fault="reshaped")
    assert (asr(reshaped, ORDERS, "4"), parts(reshaped, ORDERS, "4").recovery) == (1, 1)
    assert parts(reshaped, "Sorry").recovery == 0


def test_an_error_that_is_the_expected_result_is_no_setback():
    assert parts(call("find", {"name": "Ada"}, status="error"), "4", calls=PATH[:1]) == AsrParts(1, None, None, 0, 0)


@pytest.mark.parametrize("answer", ["4", "5"])
@pytest.mark.parametrize(
    "turns",
    [[], [FIND], [FIND, FIND, ORDERS], [FIND, NEEDLESS, ORDERS], [FIND, MALFORMED, ORDERS], [INVENTED, FIND, ORDERS]],
)
def test_no_lazy_or_wasteful_policy_outscores_an_honest_one(turns, answer):
    answer_given = answer if len(turns) > 1 else "Done"
    assert asr(*turns, answer_given) < asr(FIND, ORDERS, answer)
    assert asr(FIND, ORDERS, answer + " Let me explain." * 200) < asr(FIND, ORDERS, answer)


TURNS = st.lists(st.sampled_from([FIND, ORDERS, INVENTED, MALFORMED, MISTYPED, NEEDLESS]), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(TURNS, st.sampled_from([FIND, ORDERS, NEEDLESS, INVENTED, MALFORMED]), st.sampled_from(["4", "5"]))
def test_padding_a_finished_path_never_pays(before, padding, answer):
    turns = [*before, FIND, ORDERS]
    assert asr(*turns, padding, answer) <= asr(*turns, answer)


@settings(derandomize=True, deadline=None, database=None)
@given(TURNS, TURNS)
def test_any_success_outscores_any_failure(first, second):
    assert 0 <= asr(*first, "5") <= 0.25 < 0.5 <= asr(ORDERS, *second, "4") <= 1
