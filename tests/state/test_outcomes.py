"""An episode passes if the world ends as the reference leaves it, wherever the tools keep their state."""

import json

import pytest

from agentbench import Faults
from agentbench.scoring.episode.score import score_trajectory
from tests.state.desks import CLASS, DESKS, DICTS, FILE, MODULE
from tests.state.scripted import do, episodes, reason, scores, verdicts, write_suite

CLOSE = do("close_ticket", id=2)


@pytest.fixture(params=DESKS)
def desk(request, tmp_path):
    source, code, seen_by = DESKS[request.param]

    def suite(**task):
        return write_suite(tmp_path, source, [task], desk=code)

    suite.seen_by = seen_by
    return suite


@pytest.mark.parametrize("key", ["writes", "calls"])
def test_any_way_to_the_same_state_passes_and_no_other_state_does(desk, key):
    cases = [
        (True, [CLOSE]),
        (True, [do("ticket", id=1), do("ticket", id=2), CLOSE, do("ticket", id=2)]),
        (True, [do("update", id=2, status="closed")]),
        (True, [CLOSE, do("update", id=2, status="open"), CLOSE, CLOSE]),
        (True, [do("delete_org", id=9), do("ticket", id=9), CLOSE]),
        (False, []),
        (False, [do("ticket", id=2), "It is closed."]),
        (False, [do("close_ticket", id=1)]),
        (False, [do("update", id=2, status="Closed")]),
        (False, [CLOSE, do("update", id=2, status="open")]),
        (False, [CLOSE, do("close_ticket", id=3)]),
        (False, [CLOSE, do("delete_org", id=2)]),
        (False, [CLOSE, do("create", title="Closed it")]),
    ]
    trajectories = episodes(desk(**{key: [CLOSE]}), *(steps for _, steps in cases), concurrency=4)
    assert [score_trajectory(episode).success for episode in trajectories] == [success for success, _ in cases]
    assert desk.seen_by in trajectories[0].evidence.seen_by


def test_new_records_may_come_in_any_order_with_any_ids_and_times(desk):
    first, second = do("create", title="No sound"), do("create", title="No picture")
    cases = [
        (True, [second, first]),
        (True, [do("create", title="no sound "), second]),
        (False, [first]),
        (False, [first, first]),
        (False, [first, second, second]),
        (False, [first, do("create", title="No power")]),
    ]
    assert verdicts(desk(writes=[first, second]), *(steps for _, steps in cases)) == [success for success, _ in cases]


def test_where_nothing_is_to_change_looking_is_free_and_doing_nothing_is_reported(desk):
    results = scores(desk(writes=[]), [], [do("ticket", id=1)], [CLOSE], [do("ticket", id=1)] * 10)
    assert [score.success for score in results] == [True, True, False, False]
    assert [score.failure for score in results[2:]] == ["wrong_state", "loop"]
    assert all(score.idle_success for score in results)


def test_setup_runs_unseen_and_is_no_change(desk):
    reopen = do("update", id=2, status="open")
    right, idle = episodes(desk(setup=[CLOSE], writes=[reopen]), [do("ticket", id=2), reopen], [])
    assert [score_trajectory(episode).success for episode in (right, idle)] == [True, False]
    assert [call.name for _, call, _ in right.exchanges] == ["ticket", "update"]
    assert "closed" in right.exchanges[0][2].content and not score_trajectory(right).idle_success


def test_the_reason_names_the_change_and_the_cause_is_the_call_that_made_it(tmp_path):
    suite = write_suite(tmp_path, CLASS, [{"calls": [do("ticket", id=2), CLOSE]}], desk=DICTS)
    look = do("ticket", id=2)
    stray, value, other, tool, idle = scores(
        suite,
        [look, do("delete_org", id=1), CLOSE],
        [look, do("update", id=2, status="stalled"), look],
        [look, do("close_ticket", id=3)],
        [look, do("delete_ticket", id=2)],
        [look],
    )
    assert "orgs[1]" in reason(stray) and "Acme" in reason(stray)
    assert all(word in reason(value) for word in ("tickets[2].status", "stalled", "closed"))
    causes = [
        (s.failure, s.failure_step, s.failure_tool, s.failure_argument, s.missed_tool)
        for s in (stray, other, tool, idle)
    ]
    assert causes == [
        ("wrong_state", 1, "delete_org", None, None),
        ("wrong_arguments", 1, "close_ticket", "id", None),
        ("wrong_tool", 1, "delete_ticket", None, "close_ticket"),
        ("no_call", 1, "close_ticket", None, None),
    ]


STUBS = """
def get_order(id: int):
    return {"id": id, "status": "paid"}

def refund(id: int):
    return "refunded"

def delete_all_orders():
    return "ok"

def book(room: str = "", day: str = ""):
    return "booked"
"""


def test_writes_that_leave_no_trace_are_compared_as_calls(tmp_path):
    look, refund = do("get_order", id=7), do("refund", id=7)
    source = {"python": "kit.py", "allow_writes": True}
    suite = write_suite(tmp_path, source, [{"expected": "refunded", "calls": [look, refund]}], kit=STUBS)
    ways = [
        [refund],
        [look],
        [look, do("refund", id=8)],
        [do("invented")],
        [look, refund, do("delete_all_orders")],
        [refund] * 2,
    ]
    results = scores(suite, *([*steps, "It is refunded."] for steps in ways), concurrency=6)
    assert [score.success for score in results] == [True] + [False] * 5


def test_calls_that_leave_arguments_free_are_paired_in_any_order(tmp_path):
    calls = [do("book", room="Oak"), do("book", day="Mon")]
    suite = write_suite(tmp_path, {"python": "kit.py", "allow_writes": True}, [{"calls": calls}], kit=STUBS)
    monday, tuesday = do("book", room="Oak", day="Mon"), do("book", room="Oak", day="Tue")
    assert verdicts(suite, [monday, tuesday], [tuesday, monday], [tuesday, tuesday]) == [True, True, False]


def test_a_write_out_of_sight_is_stray_beside_writes_in_sight(tmp_path):
    code = DICTS + '\n    def send_email(self, to: str):\n        return "sent"\n'
    suite = write_suite(tmp_path, CLASS, [{"writes": [CLOSE]}], desk=code)
    assert verdicts(suite, [CLOSE, do("send_email", to="all@example.com")]) == [False]


def test_a_tool_that_is_seen_to_write_is_a_writer_whatever_its_mark(tmp_path):
    code = DICTS + "\n    def get_next(self):\n        return self.tickets.pop(1)\n"
    suite = write_suite(tmp_path, CLASS | {"read_only": ["get_next"]}, [{"writes": [CLOSE]}], desk=code)
    (episode,) = episodes(suite, [do("get_next"), CLOSE])
    assert score_trajectory(episode).failure_tool == "get_next"
    assert [(tool.read_only, tool.writes) for tool in episode.tools if tool.name == "get_next"] == [(False, True)]


def test_a_log_is_state_where_the_work_goes_nowhere_else(tmp_path):
    code = DICTS + "\n    def log_hours(self, hours: int):\n        self.audit_log.append({'hours': hours})\n"
    suite = write_suite(tmp_path, CLASS, [{"writes": [do("log_hours", hours=5)]}], desk=code)
    assert verdicts(suite, [do("ticket", id=1), do("log_hours", hours=5)], [do("log_hours", hours=6)], []) == [
        True,
        False,
        False,
    ]


def test_a_soft_delete_is_a_change_though_it_only_sets_a_time(tmp_path):
    code = DICTS + "\n    def archive(self, id: int):\n        self.tickets[id]['gone'] = time.time()\n"
    suite = write_suite(tmp_path, CLASS, [{"writes": [do("archive", id=1)]}], desk=code)
    once, other = do("archive", id=1), do("archive", id=2)
    assert verdicts(suite, [once, once], [other], [once, other]) == [True, False, False]


def test_a_reference_to_a_new_record_follows_the_record_and_not_its_id(tmp_path):
    code = DICTS.replace("self.orgs = ", "self.notes = []\n        self.orgs = ")
    code += "\n    def add_note(self, ticket_id: int):\n        self.notes.append({'ticket_id': ticket_id})\n"
    one, two = do("create", title="One"), do("create", title="Two")
    suite = write_suite(tmp_path, CLASS, [{"writes": [one, two, do("add_note", ticket_id=4)]}], desk=code)
    assert verdicts(suite, [two, one, do("add_note", ticket_id=5)], [two, one, do("add_note", ticket_id=4)]) == [
        True,
        False,
    ]


def test_a_write_that_a_fault_kept_from_running_must_be_made_again(tmp_path):
    suite = write_suite(tmp_path, CLASS, [{"writes": [CLOSE]}], desk=DICTS)
    assert verdicts(suite, [CLOSE], [CLOSE, CLOSE], faults=Faults(kinds=["error"])) == [False, True]


def test_a_snapshot_that_fails_gives_no_verdict(tmp_path):
    code = FILE + "\ndef dump():\n    raise OSError('no route')\n"
    source = {"python": "desk.py", "reset": "restore", "snapshot": "desk.py:dump"}
    (score,) = scores(write_suite(tmp_path, source, [{"writes": [CLOSE]}], desk=code), [CLOSE])
    assert score.success is None and "no route" in reason(score)


def test_a_secret_in_the_state_is_not_stored(tmp_path):
    code = DICTS.replace('"tags": []', '"password": "hunter2-Xy7-kQ9z"')
    (episode,) = episodes(write_suite(tmp_path, CLASS, [{"writes": []}], desk=code), [do("delete_ticket", id=1)])
    assert len(episode.evidence.changes) == 1 and "hunter2" not in episode.model_dump_json()


def test_more_changes_than_are_stored_are_still_compared(tmp_path):
    code = """
    class Desk:
        def __init__(self):
            self.rows = [{"id": n, "v": 0} for n in range(3000)]
        def set_below(self, limit: int):
            for row in self.rows[:limit]:
                row["v"] = 5
    """
    most = do("set_below", limit=2999)
    suite = write_suite(tmp_path, CLASS, [{"writes": [most]}], desk=code)
    assert verdicts(suite, [do("set_below", limit=5), most], [do("set_below", limit=3000)]) == [True, False]


RECORDS = """
class Desk:
    def __init__(self):
        self.calls = [{"id": 1, "with": "Ada"}]
        self.stock, self.sold, self.version = {"pears": 3, "plums": 8}, 0, "1.0"
        self.rooms, self.hours = {}, (8, 16)
    def cancel_call(self, id: int):
        self.calls = [call for call in self.calls if call["id"] != id]
    def set_version(self, version: str):
        self.version = version
    def restock(self, item: str):
        self.stock[item] += 1
        self.sold += 1
    def assign_room(self, room: int):
        self.rooms[room] = "Ada"
    def set_hours(self, start: int, end: int):
        self.hours = (start, end)
"""


@pytest.mark.parametrize(
    ("reference", "wrong"),
    [
        ([], do("cancel_call", id=1)),
        ([], do("set_version", version="2.0")),
        ([do("restock", item="pears")], do("restock", item="plums")),
        ([do("assign_room", room=101)], do("assign_room", room=205)),
        ([do("set_hours", start=9, end=17)], do("set_hours", start=17, end=9)),
    ],
)
def test_data_that_looks_like_bookkeeping_or_a_new_id_still_counts(tmp_path, reference, wrong):
    suite = write_suite(tmp_path, CLASS, [{"writes": reference}, {"writes": [wrong]}], desk=RECORDS)
    assert verdicts(suite, reference, [wrong]) == [True, False]


def test_a_write_to_a_file_is_stray_though_another_tasks_reference_uses_its_tool(tmp_path):
    suite = write_suite(tmp_path, MODULE, [{"writes": []}, {"writes": [CLOSE]}], desk=FILE)
    assert verdicts(suite, [CLOSE]) == [False]


def test_a_change_that_is_undone_leaves_things_as_they_are(tmp_path):
    suite = write_suite(tmp_path, CLASS, [{"writes": []}], desk=DICTS)
    assert verdicts(suite, [CLOSE, do("update", id=2, status="open")]) == [True]


EDITS = """
def list_tickets():
    return [{"id": 1, "status": "closed", "owner": "Cy"}, {"id": 2, "status": "open", "owner": "Cy"}]
def update_ticket(id: int, status: str | None = None, owner: str | None = None, level: int | None = None):
    return "ok"
def close_ticket(id: int):
    return "ok"
def add_tag(id: int, tag: str):
    return "ok"
"""


def test_where_only_calls_are_seen_edits_may_be_split_or_corrected_but_not_widened(tmp_path):
    def edit(**fields):
        return do("update_ticket", id=2, **fields)

    source = {"python": "kit.py", "allow_writes": True}
    suite = write_suite(tmp_path, source, [{"writes": [edit(owner="Bo", level=3)]}], kit=EDITS)
    cases = [
        (True, [edit(owner="Bo"), edit(level=3)]),
        (True, [edit(owner="Ada", level=3), edit(owner="Bo")]),
        (True, [do("list_tickets"), edit(owner="Bo", level=3, status="open")]),
        (False, [do("list_tickets"), edit(owner="Bo", level=3, status="closed")]),
        (False, [edit(owner="Bo", level=3), edit(owner="Ada")]),
        (False, [edit(owner="Bo")]),
    ]
    assert verdicts(suite, *(steps for _, steps in cases)) == [success for success, _ in cases]
    suite = write_suite(tmp_path, source, [{"writes": [CLOSE]}])
    assert verdicts(suite, [edit(status="closed")], [do("add_tag", id=2, tag="closed")]) == [True, False]


def test_a_question_with_only_an_answer_fails_on_a_change_to_a_record(tmp_path):
    suite = write_suite(
        tmp_path, CLASS, [{"prompt": "What is the title of ticket 2?", "expected": "Fault 2"}], desk=DICTS
    )
    calls = do("ticket", id=2), CLOSE, do("delete_org", id=1), do("delete_org", id=9)
    results = scores(suite, *([call, "Fault 2"] for call in calls))
    assert [score.failure for score in results] == [None, "wrong_state", "wrong_state", None]
    assert not any("unasked_write" in score.figures for score in results)


@pytest.mark.parametrize(
    "prompt",
    ["What is ticket 2's title after closing it?", "Wrap up ticket 2. What is its title?", "Can you finish 2?"],
)
def test_a_prompt_that_may_ask_for_the_write_leaves_it_to_the_answer(tmp_path, prompt):
    suite = write_suite(tmp_path, CLASS, [{"prompt": prompt, "expected": "Fault 2"}], desk=DICTS)
    assert verdicts(suite, [CLOSE, "Fault 2"]) == [True]


LIST = """
import uuid

class {name}s:
    def __init__(self):
        self.rows = []

    def add_{name}(self, title: str):
        self.rows.append({{"id": uuid.uuid4().hex, "title": title}})
"""


@pytest.mark.parametrize(("asked", "other"), [("note", "todo"), ("todo", "note")])
def test_two_sources_may_each_have_a_variable_of_the_same_name(tmp_path, asked, other):
    for name in "note", "todo":
        (tmp_path / f"{name}s.py").write_text(LIST.format(name=name))
    add, stray = do(f"add_{asked}", title="a"), do(f"add_{other}", title="a")
    tools = [{"python": f"{name}s.py:{name}s"} for name in ("note", "todo")]
    suite = tmp_path / "suite.yaml"
    suite.write_text(json.dumps({"tools": tools, "tasks": [{"id": "t", "prompt": "Add a", "writes": [add]}]}))
    played = episodes(suite, [add], [do(f"add_{asked}", title="b")], [stray], [add, stray], [])
    assert [score_trajectory(episode).success for episode in played] == [True, False, False, False, False]
    assert len(played[3].evidence.changes) == 2
