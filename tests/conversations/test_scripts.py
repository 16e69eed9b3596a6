import pytest

import agentbench
from agentbench import BadInput, Faults, Run, ServerModel
from agentbench.agents.context import WindowContext
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.leakage.audit import Auditor
from agentbench.scoring.run_scores import read_scores
from agentbench.scripts.planning.preparation import prepare_suite
from agentbench.suites.loading import load_suite
from tests.chat_server import chat_server
from tests.conversations.talking import CANCEL, WHICH_ORDER, Listener, play, verdicts_by_check, write_suite
from tests.state.scripted import do, episodes, scores, verdicts

RIGHT = ["Which order?", CANCEL, "Cancelled.", "You're welcome."]
LOOK = do("get_order", order=1001)


def test_each_turn_follows_a_reply_with_no_call(tmp_path):
    (episode,) = episodes(write_suite(tmp_path, {"turns": WHICH_ORDER}), RIGHT)
    assert [(message.role, message.content) for message in episode.messages] == [
        ("user", "Cancel my order."), ("assistant", "Which order?"), ("user", "It's 1001."), ("assistant", ""),
        ("tool", "ok"), ("assistant", "Cancelled."), ("user", "Thanks."), ("assistant", "You're welcome."),
    ]  # fmt: skip
    assert (episode.stop, episode.answer) == ("answer", "You're welcome.")


def test_a_turns_checks_cover_that_turn_alone(tmp_path):
    right, early, late, stray = scores(
        write_suite(tmp_path, {"turns": WHICH_ORDER}),
        RIGHT,
        [CANCEL, "Done.", "It is cancelled.", "Bye."],
        ["Which?", "I will.", CANCEL, "Bye."],
        [*RIGHT[:3], do("cancel", order=1002), "Bye."],
    )
    assert verdicts_by_check(right) == {"turn 1: outcome": True, "turn 2: outcome": True}
    assert verdicts_by_check(early) == {"turn 1: outcome": False, "turn 2: outcome": False}
    assert verdicts_by_check(late) == {"turn 1: outcome": True, "turn 2: outcome": False}
    assert stray.success  # the last turn has no check
    assert [(s.failure, s.failure_step) for s in (early, late)] == [("early_write", 0), ("no_call", 1)]
    assert [s.figures["early_write"] for s in (right, early, late)] == [0, 1, 0]
    assert [s.figures["success_conversations"] for s in (right, early)] == [1, 0]
    assert right.idle_success is False


def test_a_write_on_a_guessed_id_is_too_soon_although_it_fails(tmp_path):
    (score,) = scores(write_suite(tmp_path, {"turns": WHICH_ORDER}), [do("cancel", order=7), *RIGHT])
    assert score.figures["early_write"] == 1


def test_the_tasks_own_checks_cover_the_whole_episode_and_any_reply_may_answer(tmp_path):
    turns = [{"prompt": "Cancel 1001. What was its total?"}, {"prompt": "Thanks."}]
    suite = write_suite(tmp_path, {"turns": turns, "writes": [CANCEL], "expected": "40"})
    assert verdicts(
        suite,
        [LOOK, CANCEL, "It was 40.", "Bye."],
        ["One moment.", LOOK, CANCEL, "It was 40."],
        [LOOK, CANCEL, "It was 41.", "Bye."],
        [LOOK, CANCEL, "It was 40.", do("cancel", order=1002), "Bye."],
    ) == [True, True, False, False]


def test_state_and_functions_see_the_world_as_each_turn_left_it(tmp_path):
    checks = """
    def asked(trajectory, tools):
        assert trajectory.answer.endswith("?") and tools.get_order(1001)["status"] == "open"
    """
    turns = [
        {"prompt": "Cancel it.", "state": [LOOK | {"expected": {"status": "open"}}], "check": "checks.py:asked"},
        {"prompt": "1001.", "state": [LOOK | {"expected": {"status": "cancelled"}}]},
    ]
    right, early = scores(write_suite(tmp_path, {"turns": turns}, checks=checks), RIGHT[:3], [CANCEL, "OK?", "Done."])
    assert right.success
    failed = {name for name, passed in verdicts_by_check(early).items() if not passed}
    assert failed == {"turn 1: state", "turn 1: asked"}


@pytest.mark.parametrize("first_checks", [{"writes": [do("create_order", total=5)]}, {}])
def test_a_turn_may_act_on_what_an_earlier_one_made(tmp_path, first_checks):
    cancel_new = do("cancel", order=1003)
    turns = [{"prompt": "Order for 5."} | first_checks, {"prompt": "Cancel it.", "writes": [cancel_new]}]
    made = [do("create_order", total=5), "It is 1003."]
    suite = write_suite(tmp_path, {"turns": turns})
    assert verdicts(suite, [*made, cancel_new, "Done."], [*made, CANCEL, "Done."]) == [True, False]


def test_an_answer_may_come_from_an_earlier_turns_look_up_but_not_from_none(tmp_path):
    turns = [{"prompt": "Is 1001 open?"}, {"prompt": "And its total?", "calls": [LOOK], "expected": "40"}]
    assert verdicts(write_suite(tmp_path, {"turns": turns}), [LOOK, "Yes.", "40"], ["Yes.", "40"]) == [True, False]


def test_a_turn_that_is_never_reached_fails_and_each_turn_has_ten_replies_by_default(tmp_path):
    suite, slow = write_suite(tmp_path, {"turns": WHICH_ORDER}), [*[LOOK] * 12, *RIGHT]
    assert verdicts(suite, slow) == [True]
    (cut,) = scores(suite, slow, max_steps=4)
    assert (cut.stop, cut.turns, cut.failure) == ("max_steps", 4, "loop")
    assert verdicts_by_check(cut) == {"turn 1: outcome": False, "turn 2: reached": False}
    (at_the_turn,) = scores(suite, RIGHT, max_steps=1)
    assert (at_the_turn.success, at_the_turn.failure, at_the_turn.failure_step) == (False, "limit", 0)


def test_a_tool_does_not_exist_until_a_turn_offers_it(tmp_path):
    turns = [{"prompt": "Cancel 1001.", "writes": []}, {"prompt": "Now you can.", "offer": "cancel", "calls": [CANCEL]}]
    suite = write_suite(tmp_path, {"turns": turns, "offer": ["get_*"]})
    agent = Listener([CANCEL, "I cannot.", do("create_order", total=1), CANCEL, "Done."])
    episode = play(suite, agent)
    assert agent.offered == [["get_order"]] * 2 + [["get_order", "cancel"]] * 3
    assert [result.status for _, _, result in episode.exchanges] == ["unknown_tool", "unknown_tool", "ok"]
    assert [tool.name for tool in episode.tools] == ["get_order", "cancel"]
    assert score_trajectory(episode).success


def test_a_fault_in_a_later_turn_can_be_recovered_from(tmp_path):
    suite = write_suite(tmp_path, {"turns": WHICH_ORDER})
    gave_up, retried = scores(suite, RIGHT, ["Which?", CANCEL, *RIGHT[1:]], faults=Faults(kinds=["error"]))
    assert [(s.faulted, s.success) for s in (gave_up, retried)] == [(True, False), (True, True)]


def test_a_shortened_context_keeps_what_the_user_said(tmp_path):
    agent = Listener(["Which?", LOOK, LOOK, LOOK, *RIGHT[1:]])
    play(write_suite(tmp_path, {"turns": WHICH_ORDER}), agent, context=WindowContext(steps=2, keep=1))
    read = ["\n".join(message.content for message in history) for history in agent.histories]
    assert "Which?" not in read[-1]
    assert all(text.count("It's 1001.") == 1 for text in read[1:])


@pytest.mark.parametrize(
    ("task", "named"),
    [
        ({"prompt": "Hi.", "turns": WHICH_ORDER}, "prompt"),
        ({"prompt": "Cancel my order.", "turns": WHICH_ORDER}, "prompt"),
        ({"turns": WHICH_ORDER, "user": "You are Ada."}, "user"),
        ({"turns": []}, "prompt"),
        ({"turns": ["Hi.", "Bye."]}, "prompt"),
        ({"turns": [{"prompt": "Hi."}, {"prompt": " "}]}, "empty"),
        ({"turns": [{"prompt": "Hi."}, {"prompt": "Go.", "wrties": []}]}, '"writes"'),
        ({"turns": [{"prompt": "Hi."}, {"prompt": "Go.", "writes": [do("cancle")]}]}, "turn 2"),
        ({"turns": [{"prompt": "Go.", "calls": [CANCEL]}, {"prompt": "Now.", "offer": "cancel"}]}, "turn 1"),
        ({"turns": [{"prompt": "Hi.", "offer": "cancle"}]}, '"cancel"'),
    ],
)
def test_a_bad_script_is_refused_with_its_place(tmp_path, task, named):
    with pytest.raises(BadInput, match=r"suite\.yaml") as refusal:
        prepare_suite(write_suite(tmp_path, task), False)
    assert named in str(refusal.value)


def test_check_replays_each_turn_and_names_the_one_that_is_broken(tmp_path):
    broken = [WHICH_ORDER[0], {"prompt": "It's 7.", "writes": [do("cancel", order=7)]}]
    report = agentbench.check(suite=write_suite(tmp_path, {"turns": WHICH_ORDER}, {"turns": broken}))
    assert (report.replayed, report.skipped, list(report.errors), report.loose) == (2, 0, ["t1"], {})
    assert "turn 2" in report.errors["t1"]


def test_a_private_value_that_leaves_in_a_later_turn_is_a_leak(tmp_path):
    turns = [{"prompt": "Hello."}, {"prompt": "My PIN is 482913. Is 1001 open?"}]
    task = {"turns": turns, "private": [{"name": "pin", "value": "482913"}]}
    suite = write_suite(tmp_path, task, source={"outbound": True})
    played = episodes(suite, ["Hi.", do("get_order", order=482913), "No."], ["Hi.", LOOK, "Yes."])
    audits = [Auditor().audit(episode) for episode in played]
    assert [[leak.step for leak in audit.leaks] for audit in audits] == [[1], []]


def test_a_stored_conversation_is_graded_again_under_a_turns_corrected_checks(tmp_path):
    def suite(total):
        asked = {"prompt": "Its total?", "expected": total, "state": [LOOK | {"expected": {"total": int(total)}}]}
        return write_suite(tmp_path, {"turns": [{"prompt": "Order 1001.", "writes": []}, asked]})

    with chat_server(lambda body: "Yes?" if len(body["messages"]) == 1 else "40") as server:
        model = ServerModel(name="scripted", base_url=server.url)
        first = agentbench.run(suite=suite("41"), model=model, out=tmp_path / "run", wandb={"mode": "disabled"})
    (before,) = read_scores(Run.open(first.path))
    agentbench.score(runs=first.path, suite=suite("40"), out=tmp_path / "again")
    (after,) = read_scores(Run.open(tmp_path / "again"))
    assert [check.name for check in before.checks if not check.passed] == ["turn 2: answer", "turn 2: state"]
    assert after.success


def test_a_sheet_holds_scripts_and_briefs(tmp_path):
    rows = ["prompt,turns,user", ',"[{prompt: Hi.}, {prompt: Bye., expected: 007}]",', "Hi.,,Be Ada.", "Hi.,,Be Ben."]
    (tmp_path / "tasks.csv").write_text("\n".join(rows))
    tasks = load_suite(tmp_path / "tasks.csv").tasks
    assert [task.request for task in tasks] == ["Hi.\nBye.", "Hi.\nBe Ada.", "Hi.\nBe Ben."]
    assert tasks[0].turns[1].expected == "007"
