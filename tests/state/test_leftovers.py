"""What an earlier episode or run left behind is never credited."""

import pytest

from tests.state.desks import DICTS, FILE
from tests.state.scripted import do, reason, scores, verdicts, write_suite

CLOSE, LOOK = do("close_ticket", id=2), do("ticket", id=2)
CLOSED = [LOOK | {"expected": {"status": "closed"}}]
SHARED = {"python": "desk.py", "allow_writes": True, "exclude": ["restore"]}
ON_DISK = FILE + "\nif not FILE.exists():\n    restore()\n"


def test_a_state_check_that_an_earlier_run_satisfied_gives_no_success(tmp_path):
    suite = write_suite(tmp_path, SHARED, [{"state": CLOSED}], desk=ON_DISK)
    assert verdicts(suite, [], [CLOSE]) == [False, True]
    (later,) = scores(suite, [])
    assert later.success is None and "fresh" in reason(later, "state")


def test_claiming_what_an_earlier_run_did_gives_no_success(tmp_path):
    suite = write_suite(tmp_path, SHARED, [{"state": CLOSED, "expected": "closed"}], desk=ON_DISK)
    assert verdicts(suite, [CLOSE, "It is closed."], ["It is closed."]) == [True, None]


def test_on_shared_state_only_an_episodes_own_write_passes(tmp_path):
    suite = write_suite(tmp_path, SHARED, [{"writes": [CLOSE], "state": CLOSED}], desk=ON_DISK)
    assert verdicts(suite, [LOOK], [CLOSE]) == [False, True]
    assert verdicts(suite, [], [LOOK], [CLOSE], [do("delete_org", id=1)]) == [False, None, True, False]


def test_data_that_a_class_shares_in_memory_is_fresh_for_each_episode(tmp_path):
    code = "SHARED = {}\n" + DICTS.replace(
        "        self.orgs =", "        self.tickets = SHARED.setdefault(0, self.tickets)\n        self.orgs ="
    )
    suite = write_suite(tmp_path, {"python": "desk.py:Desk"}, [{"writes": [CLOSE]}], desk=code)
    assert verdicts(suite, [], [LOOK], [LOOK, "It was closed already."], [CLOSE]) == [False, False, False, True]


@pytest.mark.parametrize("steps", [[], [LOOK]])
def test_a_reference_that_changes_nothing_does_not_let_doing_nothing_pass(tmp_path, steps):
    suite = write_suite(
        tmp_path, {"python": "desk.py:Desk"}, [{"setup": [CLOSE], "writes": [CLOSE]}, {"writes": [CLOSE]}], desk=DICTS
    )
    assert True not in verdicts(suite, steps)
    assert verdicts(suite, [*steps, CLOSE]) == [True]


def test_a_reset_that_misses_a_table_is_found(tmp_path):
    code = """
    import pathlib
    TICKET, GONE = (pathlib.Path(__file__).with_name(name) for name in ("ticket", "gone"))
    def restore():
        TICKET.write_text("open")
    def get_org(id: int):
        return None if GONE.exists() else "Acme"
    def delete_org(id: int):
        GONE.touch()
    """
    suite = write_suite(
        tmp_path, {"python": "kit.py", "reset": "restore"}, [{"writes": [do("delete_org", id=1)]}], kit=code
    )
    assert verdicts(suite, [], [do("get_org", id=1), "It is gone already."]) == [False, None]


def test_episodes_take_turns_where_each_instance_writes_one_file_afresh(tmp_path):
    code = """
    import json, pathlib, time
    FILE = pathlib.Path(__file__).with_name("data.json")
    class Desk:
        def __init__(self):
            FILE.write_text('{"1": "open", "2": "open"}')
        def list_tickets(self):
            time.sleep(0.01)
            return json.loads(FILE.read_text())
        def close_ticket(self, id: int):
            FILE.write_text(json.dumps(self.list_tickets() | {str(id): "closed"}))
    """
    suite = write_suite(tmp_path, {"python": "desk.py:Desk"}, [{"writes": [CLOSE]}], desk=code)
    assert verdicts(suite, *[[CLOSE, CLOSE], [do("list_tickets")]] * 4, concurrency=8) == [True, False] * 4
