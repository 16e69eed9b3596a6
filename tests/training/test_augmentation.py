import json
import random
import re

import pytest

from agentbench import Call, LocalModel, Message, Reply, Step, Task, Trajectory
from agentbench.training.data.augmentation import find_augmentations
from agentbench.training.data.samplers import TraceSampler
from agentbench.training.data.segments import encode_traces

TEAMS = [{"id": 1, "name": "Search"}, {"id": 2, "name": "Growth"}, {"id": 3, "name": "Mobile"}]
TICKETS = [{"id": n, "opened": f"2024-{day}T09:30:00"} for n, day in ((4, "03-09"), (5, "11-17"), (6, "01-02"))]
SHAPES = {
    "compact": lambda rows: json.dumps(rows, separators=(",", ":")),
    "indented, in a page": lambda rows: json.dumps({"next": None, "items": rows}, indent=2),
    "a block a row": lambda rows: "\n".join(map(json.dumps, rows)),
}


def trace(prompt, *calls, answer="Done.", system=None):
    steps = [
        Step(
            reply=Reply(
                message=Message(role="assistant", calls=(Call(id="c", name=tool, arguments=json.dumps(given)),))
            ),
            observations=(Message(role="tool", call_id="c", content=got if isinstance(got, str) else json.dumps(got)),),
        )
        for tool, given, got in calls
    ]
    steps.append(Step(reply=Reply(message=Message(role="assistant", content=answer))))
    opening = (*([Message(role="system", content=system)] if system else []), Message(role="user", content=prompt))
    return Trajectory(id="e", task=Task(id="t", prompt=prompt), opening=opening, steps=tuple(steps), stop="answer")


def draws(original):
    (augmentation,) = find_augmentations([original])
    return [augmentation.draw(random.Random(seed)) for seed in range(30)]


def rows_of(varied):
    return [json.loads(row) for row in re.findall(r"{[^{}]*}", varied.steps[0].observations[0].content)]


def passed(varied):
    return next(iter(json.loads(varied.steps[1].reply.message.calls[0].arguments).values()))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_row_that_is_picked_by_name_moves_and_gets_a_new_id_which_the_call_follows(shape):
    calls = ("list_teams", {}, SHAPES[shape](TEAMS)), ("archive_team", {"teamId": 2}, "ok")
    places, ids = set(), set()
    for varied in draws(trace("Archive the Growth team.", *calls)):
        rows = rows_of(varied)
        assert sorted(row["name"] for row in rows) == ["Growth", "Mobile", "Search"]
        assert len({row["id"] for row in rows}) == 3
        places.add(rows.index({"id": passed(varied), "name": "Growth"}))
        ids.add(passed(varied))
    assert places == {0, 1, 2} and len(ids) > 20


def test_the_latest_row_is_still_the_latest_on_new_dates_and_the_answer_repeats_its_date():
    calls = ("list_tickets", {"user_id": 9}, TICKETS), ("close", {"ticket_id": 5}, "ok")
    days, places = set(), set()
    for varied in draws(trace("Close user 9's latest ticket.", *calls, answer="Closed ticket 5 of 2024-11-17.")):
        latest = max(rows_of(varied), key=lambda row: row["opened"])
        user = json.loads(varied.steps[0].reply.message.calls[0].arguments)["user_id"]
        assert passed(varied) == latest["id"]
        assert varied.opening[0].content == f"Close user {user}'s latest ticket."
        assert varied.answer == f"Closed ticket {latest['id']} of {latest['opened'][:10]}."
        days.add(latest["opened"])
        places.add(rows_of(varied).index(latest))
    assert places == {0, 1, 2} and len(days) > 20


@pytest.mark.parametrize(
    ("prompt", "given", "keys"),
    [
        ("Close the latest ticket of November.", {}, {}),
        ("Close the latest ticket of 2024.", {}, {}),
        ("Close the latest ticket, and say how old it is.", {}, {}),
        ("Close the latest ticket from the last 30 days.", {}, {}),
        ("Close the latest ticket.", {"since": "2024-01-01"}, {}),
        ("Close the latest ticket.", {}, {"system": "Today is 2024-12-01."}),
        ("Close the latest ticket.", {}, {"answer": "Closed that of November 17."}),
    ],
)
def test_dates_stay_where_anything_refers_to_the_calendar(prompt, given, keys):
    original = trace(prompt, ("list_tickets", given, TICKETS), ("close", {"ticket_id": 5}, "ok"), **keys)
    for varied in draws(original):
        assert {row["opened"] for row in rows_of(varied)} == {row["opened"] for row in TICKETS}


@pytest.mark.parametrize(
    ("prompt", "rows", "picked"),
    [
        ("Close the top hit.", TEAMS, 1),
        ("Close the newest one.", TEAMS, 3),  # by its place, or by its id
        ("Close the second one, which may be Growth.", TEAMS, 2),
        ("Close the one after Search.", TEAMS, 2),
        ("Close the latest one.", [{**TICKETS[n], "name": str(n)} for n in (2, 0, 1)], 5),  # the tool sorts them
    ],
)
def test_a_list_keeps_its_order_where_that_may_be_what_decides(prompt, rows, picked):
    for varied in draws(trace(prompt, ("search", {}, rows), ("close", {"id": picked}, "ok"))):
        assert [row["name"] for row in rows_of(varied)] == [row["name"] for row in rows]


@pytest.mark.parametrize(
    ("prompt", "result", "given", "keys"),
    [
        ("Add 2 seats to Growth.", {"id": 2}, {"team_id": 2}, {}),
        ("Archive Growth.", {"id": 2}, {"team": 2}, {}),
        ("Archive Growth.", {"id": 2}, {"team_ids": [2]}, {}),
        ("Archive Growth.", {"id": 2}, {"path": "/teams/2"}, {}),
        ("Archive Growth's parent.", {"id": 2, "parent": 2}, {"team_id": 2}, {}),
        ("Archive our own team.", "ok", {"team_id": 2}, {}),  # only the weights can hold it
        ("Archive our own team.", {"id": 2}, {"team_id": 2}, {"system": "We are team 2."}),
        ("Archive Growth, and count its members.", {"id": 2}, {"team_id": 2}, {"answer": "There are 2."}),
    ],
)
def test_an_id_stays_where_the_same_number_may_mean_something_else(prompt, result, given, keys):
    original = trace(prompt, ("find", {}, result), ("archive", given, "ok"), **keys)
    assert all(varied.messages == original.messages for varied in draws(original))


def test_an_id_keeps_its_leading_zeros_in_a_result_that_python_printed():
    calls = ("find", {}, "{'event_id': '00000147'}"), ("delete", {"event_id": "00000147"}, "ok")
    varied = draws(trace("Delete the review.", *calls))
    assert len(set(map(passed, varied))) > 20
    for each in varied:
        assert re.fullmatch(r"00000[1-9]\d\d", passed(each))
        assert each.steps[0].observations[0].content == f"{{'event_id': '{passed(each)}'}}"


def test_sft_draws_new_data_each_time_and_the_same_again_for_its_seed(tiny):
    template = LocalModel(name=tiny).template()
    original = trace("Archive the Growth team.", ("list_teams", {}, TEAMS), ("archive_team", {"team_id": 2}, "ok"))
    (segment,) = encode_traces([original], template, 4096).segments
    drawn = TraceSampler([segment], 0).draw(5)
    assert len(set(drawn)) == 5 and drawn == TraceSampler([segment], 0).draw(5)
    (tight,) = encode_traces([original], template, len(segment.ids)).segments
    assert max(len(each.ids) for each in TraceSampler([tight], 0).draw(20)) == len(segment.ids)
