import json
from pathlib import Path

import pytest

from agentbench.errors import BadInput
from agentbench.scoring.episode.score import score_trajectory
from agentbench.suites.bfcl import is_bfcl, load_bfcl
from tests.scoring.episodes import call, episode

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data" / "bfcl"
PROPERTIES = {
    "city": {"type": "string"},
    "days": {"type": "integer"},
    "budget": {"type": "float"},
    "stops": {"type": "tuple", "items": {"type": "float"}},
    "room": {"type": "dict", "properties": {"type": {"type": "string"}}},
}
FUNCTION = {"name": "trip.plan", "parameters": {"type": "dict", "properties": PROPERTIES, "required": ["city"]}}
ACCEPTED = {
    "city": ["New York", "NYC"],
    "days": [3],
    "budget": ["", 90.0],
    "stops": ["", [1.5, 2.0]],
    "room": ["", {"type": ["twin"], "view": ["", "sea"]}],
}
RIGHT = {"city": "NYC", "days": 3}


def question(id="multiple_0", roles=("user",)):
    return {"id": id, "question": [[{"role": role, "content": role} for role in roles]], "function": [FUNCTION]}


def write(folder, questions, calls=(ACCEPTED,), name="BFCL_v4_multiple.json", end="\n", encoding="utf-8"):
    (folder / name).write_text("".join(json.dumps(row) + end for row in questions), encoding=encoding)
    if calls:
        (folder / "possible_answer").mkdir()
        key = {"id": "multiple_0", "ground_truth": [{"trip.plan": accepted} for accepted in calls]}
        (folder / "possible_answer" / name).write_text(json.dumps(key), encoding=encoding)
    return folder / name


def score(task, *calls):
    turn = [made for tool, arguments in calls for made in call(tool, arguments, result=None)]
    return score_trajectory(episode(turn or "No tool fits.").model_copy(update={"task": task}))


def test_a_question_becomes_a_task_with_its_own_tools(tmp_path):
    path = write(tmp_path, [question(roles=("system", "user"))], name="mine.json", end="\r\n\r\n", encoding="utf-8-sig")
    assert is_bfcl(path)
    (task,) = load_bfcl(path).tasks
    assert (task.system, task.prompt, task.tools[0].name) == ("system", "user", "trip_plan")
    properties = task.tools[0].parameters["properties"]
    assert properties["stops"] == {"type": "array", "items": {"type": "number"}}
    assert task.calls[0].arguments["room"] == {"type": "twin", "view": "sea"}


def test_a_suite_written_as_json_is_not_taken_for_bfcl(tmp_path):
    (tmp_path / "suite.json").write_text(json.dumps({"tasks": [{"id": "question", "prompt": "?"}]}))
    assert not is_bfcl(tmp_path / "suite.json")


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        ({}, None),
        ({"city": "new-york", "budget": 90, "stops": [1.5, 2.0], "room": {"type": "TWIN"}}, None),
        ({"city": "Boston"}, "wrong_arguments"),
        ({"stops": [2.0, 1.5]}, "wrong_arguments"),
        ({"room": {"view": "sea"}}, "wrong_arguments"),
        ({"days": "3"}, "malformed_arguments"),
        ({"days": 3.0}, "malformed_arguments"),
        ({"pets": 1}, "malformed_arguments"),
    ],
)
def test_arguments_are_held_to_the_accepted_values(tmp_path, change, failure):
    result = score(load_bfcl(write(tmp_path, [question()])).tasks[0], ("trip_plan", RIGHT | change))
    assert (result.success, result.failure) == (failure is None, failure)
    assert result.failure_argument == (next(iter(change)) if failure else None)


def test_a_whole_number_is_no_float_inside_a_required_list(tmp_path):
    (task,) = load_bfcl(write(tmp_path, [question()], calls=[{"city": ["NYC"], "stops": [[1.0]]}])).tasks
    assert [score(task, ("trip_plan", {"city": "NYC", "stops": [n]})).success for n in (1.0, 1)] == [True, False]


def test_parallel_calls_pass_in_any_order_and_only_in_the_right_number(tmp_path):
    (task,) = load_bfcl(write(tmp_path, [question()], calls=[ACCEPTED, {"city": ["Oslo"]}])).tasks
    first, second = ("trip_plan", RIGHT), ("trip_plan", {"city": "Oslo"})
    answers = [[second, first], [first], [first, second, second], [first, ("plan", {})], []]
    assert [score(task, *calls).failure for calls in answers] == [None, "no_call", "loop", "unknown_tool", "no_call"]


def test_irrelevance_needs_no_key_and_passes_with_no_call(tmp_path):
    (task,) = load_bfcl(write(tmp_path, [question("irrelevance_0")], calls=())).tasks
    assert (score(task).success, score(task, ("trip_plan", RIGHT)).failure) == (True, "wrong_tool")


@pytest.mark.parametrize(
    ("questions", "options", "pattern"),
    [
        ([question()], {"calls": ()}, r"^\S*possible_answer/\S*: "),
        ([question("multiple_1")], {}, ':1: "multiple_1".*possible_answer'),
        ([question(), question()], {}, ":2: .*line 1"),
        ([{"id": "multiple_0"}], {}, ":1: question: "),
        ([question()], {"end": "}\n"}, ":1: .*JSON"),
        ([question()], {"encoding": "utf-16"}, "UTF-8"),
        ([question()], {"name": "BFCL_v4_simple_java.json"}, "simple_java.json: .*category.*simple_python"),
        ([question(roles=["User"])], {}, ":1: question.0.0.role"),
        ([], {}, r"json: .*\bquestion\b.*simple_python"),
    ],
)
def test_a_bad_file_is_named_with_its_fix(tmp_path, questions, options, pattern):
    with pytest.raises(BadInput, match=pattern):
        load_bfcl(write(tmp_path, questions, **options))


@pytest.mark.skipif(not SHARED.is_dir(), reason="BFCL's files are not in ../shared/data/bfcl")
def test_the_published_categories_load_whole():
    sizes = {path.stem.removeprefix("BFCL_v4_"): len(load_bfcl(path).tasks) for path in SHARED.glob("BFCL_v4_*.json")}
    assert sizes == {
        "simple_python": 400,
        "multiple": 200,
        "parallel": 200,
        "parallel_multiple": 200,
        "irrelevance": 240,
    }
