import json
import random
import re

import pytest

from agentbench import Call, LocalModel, Message, Reply, Step, Task, Trajectory
from agentbench.training.data.augmentation import find_augmentation
from agentbench.training.data.samplers import BatchSampler, TraceSampler
from agentbench.training.data.segments import encode_traces

TEAMS = [{"id": 1, "name": "Search"}, {"id": 2, "name": "Growth"}, {"id": 3, "name": "Mobile"}]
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
    return [find_augmentation(original).draw(random.Random(seed)) for seed in range(30)]


def rows_of(varied):
    return [json.loads(row) for row in re.findall(r"{[^{}]*}", varied.steps[0].observations[0].content)]


def passed(varied):
    return next(iter(json.loads(varied.steps[1].reply.message.calls[0].arguments).values()))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_row_that_is_picked_by_name_gets_a_new_place_name_and_id_which_the_call_follows(shape):
    calls = ("list_teams", {}, SHAPES[shape](TEAMS)), ("archive_team", {"teamId": 2}, "ok")
    places, ids, names = set(), set(), set()
    for varied in draws(trace("Archive the Growth team.", *calls, answer="Growth is archived.")):
        rows, name = rows_of(varied), varied.opening[0].content.split()[2]
        assert varied.answer == f"{name} is archived."
        assert sorted(row["name"] for row in rows) == ["Growth", "Mobile", "Search"]
        assert len({row["id"] for row in rows}) == 3
        places.add(rows.index({"id": passed(varied), "name": name}))
        ids.add(passed(varied))
        names.add(name)
    assert places == {0, 1, 2} and len(ids) > 20 and len(names) == 3


@pytest.mark.parametrize(
    ("prompt", "given", "keys"),
    [
        ("Archive the growth team.", {}, {}),
        ("Archive the Growth team.", {"query": "growth"}, {}),
        ("Archive the Growth team.", {}, {"system": "Never archive Mobile."}),
        ("Archive the Growth team.", {}, {"answer": "I told growth@example.com."}),
    ],
)
def test_names_stay_where_one_is_spelt_another_way_or_has_a_rule(prompt, given, keys):
    for varied in draws(trace(prompt, ("list_teams", given, TEAMS), ("archive_team", {"team_id": 2}, "ok"), **keys)):
        assert varied.opening[-1].content == prompt
        assert {"id": passed(varied), "name": "Growth"} in rows_of(varied)


@pytest.mark.parametrize(
    ("prompt", "rows", "picked"),
    [
        ("Close the top hit.", TEAMS, 1),
        ("Close the newest one.", TEAMS, 3),  # by its place, or by its id
        ("Close the second one, which may be Growth.", TEAMS, 2),
        ("Close the one after Search.", TEAMS, 2),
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


@pytest.mark.parametrize("shape", SHAPES)
def test_a_pick_ends_at_its_call_and_keeps_the_named_row_and_some_others(shape):
    calls = ("list_teams", {}, SHAPES[shape](TEAMS)), ("get_team", {"team_id": 2}, {"floor": 7})
    pick = find_augmentation(trace("Which floor is Growth on", *calls, answer="7")).through_pick()
    varied = [pick.draw(random.Random(seed)) for seed in range(30)]
    assert {len(rows_of(each)) for each in varied} == {2, 3}
    for each in varied:
        assert len(each.steps) == 2
        assert {"id": passed(each), "name": each.opening[0].content.split()[3]} in rows_of(each)


def test_an_answer_may_rest_on_every_row_so_it_is_no_pick():
    original = trace("What is team 2, and of how many?", ("list_teams", {}, TEAMS), answer="Growth, of three.")
    assert find_augmentation(original).shuffled and find_augmentation(original).through_pick() is None


def test_a_batch_adds_picks_where_a_trace_has_one(tiny):
    template, listed = LocalModel(name=tiny).template(), ("list_teams", {}, TEAMS)
    sizes = []
    for prompt in ("Archive Growth.", "Archive the middle one."):
        original = trace(prompt, listed, ("archive_team", {"team_id": 2}, "ok " * 50))
        batch = BatchSampler(encode_traces([original], template, 4096).segments, 0).draw(2)
        sizes.append([len(set(segment.steps)) for segment, _ in batch])
    assert sizes == [[3, 3, 2, 2], [3, 3]]
