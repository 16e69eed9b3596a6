import json
import shutil
import sys

import pytest

from agentbench.errors import BadInput
from agentbench.models.replay import ScriptedPolicy, has_expected_path
from agentbench.records import Call, Message
from agentbench.runner import run_episodes, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scripts.planning.preparation import prepare_suite
from agentbench.state.check_function import CheckFunction
from agentbench.suites.bfcl_multi_turn import parse_call
from agentbench.suites.loading import load_suite
from agentbench.suites.splits import split_of
from agentbench.tools.bfcl.layout import CODE

SHELF = """
ANNEX = {"copies": 9}

class Shelf:
    def _load_scenario(self, scenario, long_context=False):
        self.books = scenario.get("books", {})
        self.long_context = long_context
        self._looks = 0
        if long_context:
            self.books["annex"] = ANNEX

    def count(self, title):
        self._looks += 1
        return {"copies": self.books[title]["copies"]} | ({"notes": "n" * 20_000} if self.long_context else {})

    def lend(self, title, copies=1):
        self.books[title]["copies"] -= int(copies)
"""
BELL = "class Bell:\n    def ring(self):\n        return ['ding']\n"
TITLE, COPIES = {"title": {"type": "string"}}, {"copies": {"type": "integer"}}
TOOLS = {"shelf": {"count": TITLE, "lend": COPIES | TITLE}, "bell": {"ring": {}}, "web_search": {}}
COUNT, LEND = ("count", {"title": "Emma"}), ("lend", {"title": "Emma", "copies": 2})
REFERENCE = [["count(title='Emma')"], ["lend('Emma', 2)"]]
DONE = [Message(role="assistant", content="Done")]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_package(root, variant="base", reference=REFERENCE, numbers=(0,), **fields):
    """Write a small package in the layout of bfcl_eval, and return its file of questions."""
    package = root / "bfcl_eval"
    (package / CODE).mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").touch()
    for name, code in {"shelf": SHELF, "bell": BELL, "web_search": "import not_installed"}.items():
        (package / CODE / f"{name}.py").write_text(code)
        rows = [{"name": t, "parameters": {"type": "dict", "properties": p}} for t, p in TOOLS[name].items()]
        write_rows(package / "data" / "multi_turn_func_doc" / f"{name}.json", rows)
    question = {
        "question": [[{"role": "user", "content": f"Request {turn}"}] for turn in range(len(reference))],
        "initial_config": {"Shelf": {"books": {"Emma": {"copies": 5}, "Kim": {"copies": 1}}}},
        "involved_classes": ["Shelf"],
    }
    name, ids = f"BFCL_v4_multi_turn_{variant}.json", [f"multi_turn_{variant}_{number}" for number in numbers]
    write_rows(package / "data" / "possible_answer" / name, [{"id": id, "ground_truth": reference} for id in ids])
    return write_rows(package / "data" / name, [{"id": id, **question, **fields} for id in ids])


class Agent(ScriptedPolicy):
    """Makes each turn's calls, one a reply, and notes the tools that came with each request."""

    def __init__(self, *turns):
        self.offered, messages = [], []
        for turn in turns:
            calls = [Call(name=name, arguments=json.dumps(arguments)) for name, arguments in turn]
            messages += [
                *(Message(role="assistant", calls=(c,)) for c in calls),
                Message(role="assistant", content="Ok"),
            ]
        super().__init__(messages)

    async def reply(self, history, tools):
        self.offered.append([tool.name for tool in tools])
        return await super().reply(history, tools)


def play(suite, *agents, max_steps=None):
    prepared, episodes = prepare_suite(suite, training=True), {}
    planned = [(prepared.suite.tasks[0], repeat) for repeat in range(len(agents))]
    config = prepared.episode_config(max_steps, 600)
    run_sync(run_episodes(config, planned, lambda _, n: agents[n], 2, lambda t: episodes.update({t.repeat: t})))
    return [episodes[repeat] for repeat in range(len(agents))]


def verdicts(episode):
    return [check.passed for check in score_trajectory(episode).checks]


def results(episode):
    return [result.content for _, _, result in episode.exchanges]


def test_each_turn_needs_a_call_the_references_state_and_its_results(tmp_path):
    one, other = ("lend", {"title": "Emma"}), ("count", {"title": "Kim"})
    cases = [
        ([COUNT], [LEND], [True, True]),
        ([other, COUNT, COUNT], [one, one], [True, True]),  # private attributes and the path are free
        ([COUNT], [("lend", {"title": "Emma", "copies": "2"})], [True, True]),  # no schema is enforced
        ([("count", {"title": "Ulysses"}), ("ring", {}), COUNT], [LEND], [True, True]),
        ([other], [LEND], [False, True]),
        ([COUNT], [one], [True, False]),
        ([COUNT], [LEND, ("lend", {"title": "Kim"})], [True, False]),
        ([COUNT, LEND], [other], [False, True]),  # the whole state is compared, and not the turn's changes
        ([], [], [False, False]),
    ]
    episodes = play(write_package(tmp_path), *(Agent(first, second) for first, second, _ in cases))
    assert [verdicts(episode) for episode in episodes] == [expected for *_, expected in cases]
    assert results(episodes[0]) == ['{"copies": 5}', "None"]
    assert [result.status for _, _, result in episodes[3].exchanges] == ["error", "unknown_tool", "ok", "ok"]
    assert "Shelf.books.Kim.copies" in score_trajectory(episodes[6]).checks[1].reason
    assert score_trajectory(episodes[0]).idle_success is False


def test_an_earlier_result_counts_once_and_only_if_the_turn_has_a_call(tmp_path):
    suite = write_package(tmp_path, reference=[["count('Emma')"], ["count('Emma')", "count('Emma')"]])
    other = ("count", {"title": "Kim"})
    agents = Agent([COUNT], [COUNT]), Agent([COUNT], [other]), Agent([COUNT, COUNT], []), Agent([COUNT] * 2, [other])
    assert [verdicts(episode)[1] for episode in play(suite, *agents)] == [True, False, False, True]


def test_a_held_back_tool_is_shown_from_its_turn_and_runs_before_it(tmp_path):
    question = [[{"role": "user", "content": "Lend two."}], []]
    fields = {"question": question, "missed_function": {"1": ["lend"]}, "involved_classes": ["Shelf", "Bell"]}
    suite = write_package(tmp_path, "miss_func", [[], ["lend('Emma', 2)"]], **fields)
    patient = Agent([], [LEND])
    episodes = play(suite, patient, Agent([LEND], [("ring", {})]), Agent([LEND], [LEND]))
    assert [verdicts(episode) for episode in episodes] == [[True], [True], [False]]
    assert [sorted(names) for names in patient.offered[:2]] == [["count", "ring"], ["count", "lend", "ring"]]
    assert results(episodes[1]) == ["None", "['ding']"]
    assert not has_expected_path(episodes[0].task)  # BFCL does not say what to reply in the first turn


def test_a_turn_that_never_ends_stops_the_episode_and_fails_it(tmp_path):
    suite = write_package(tmp_path, reference=[["count('Emma')"], []])
    longest, endless = play(suite, Agent([COUNT] * 20, [COUNT] * 20), Agent([COUNT] * 30, []))
    assert (longest.stop, verdicts(longest)) == ("answer", [True, True])
    assert (endless.stop, len(endless.steps), verdicts(endless)) == ("max_steps", 21, [True, False])
    assert verdicts(*play(suite, Agent([COUNT] * 30, []), max_steps=40)) == [True, True]


def test_a_long_context_is_not_cut_and_the_reference_never_touches_the_agents_state(tmp_path):
    suite = write_package(tmp_path, "long_context", [["lend('annex')"], ["count('annex')"]])
    (task,) = load_suite(suite).tasks
    assert has_expected_path(task)
    right, wrong = play(suite, ScriptedPolicy.expected_path(task), Agent([("lend", {"title": "annex", "copies": 3})]))
    assert json.loads(results(right)[1]) == {"copies": 8, "notes": "n" * 20_000}
    assert (verdicts(right), verdicts(wrong)) == ([True, True], [False, False])


def test_the_variants_of_a_scenario_share_a_split(tmp_path):
    suites = [load_suite(write_package(tmp_path, variant, numbers=range(40))) for variant in ("base", "miss_param")]
    base, variant = ([split_of(task) for task in suite.tasks] for suite in suites)
    assert base == variant and len(set(base)) == 4
    assert not any(task.split for task in suites[0].tasks)  # so `run` plays them all


def test_the_installed_package_serves_a_name_or_a_copy_and_a_checkout_serves_itself(tmp_path, monkeypatch):
    installed, checkout = write_package(tmp_path / "site"), write_package(tmp_path / "checkout")
    (checkout.parents[1] / CODE / "shelf.py").write_text(SHELF.replace('{"copies": self', '{"left": self'))
    shutil.copytree(installed.parent, tmp_path / "copy")
    monkeypatch.syspath_prepend(tmp_path / "site")
    names = ("bfcl:multi_turn_base", tmp_path / "copy" / installed.name, checkout)
    assert [results(*play(name, Agent([COUNT]))) for name in names] == [['{"copies": 5}']] * 2 + [['{"left": 5}']]
    with pytest.raises(BadInput, match="bfcl:multi_turn_base"):
        load_suite("bfcl:multi_turn_bse")


def test_without_the_package_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "bfcl_eval", None)
    with pytest.raises(BadInput, match="bfcl-eval"):
        load_suite("bfcl:multi_turn_base")


def test_check_passes_each_reference_and_fails_each_cheat(tmp_path, cli):
    status, _ = cli("check", f"suite={write_package(tmp_path)}")
    assert status == 0


def test_the_checks_digest_does_not_depend_on_what_else_is_imported(tmp_path, monkeypatch):
    target = load_suite(write_package(tmp_path)).tasks[0].turns[0].check
    before = CheckFunction(target, tmp_path, "").digest
    monkeypatch.delitem(sys.modules, "agentbench.suites.splits")
    assert CheckFunction(target, tmp_path, "").digest == before


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"involved_classes": ["Shelves"]}, "data/BFCL_v4_multi_turn_base.json:1"),
        ({"question": [[{"role": "user", "content": "One turn"}]]}, "data/BFCL_v4_multi_turn_base.json:1"),
        ({"question": [[], []]}, "data/BFCL_v4_multi_turn_base.json:1"),
        ({"initial_config": []}, "data/BFCL_v4_multi_turn_base.json:1"),
        ({"reference": [["ring()"]]}, "possible_answer/BFCL_v4_multi_turn_base.json:1"),
        ({"reference": []}, "data/BFCL_v4_multi_turn_base.json:1"),
    ],
)
def test_a_broken_record_is_refused_at_its_line(tmp_path, fields, place):
    with pytest.raises(BadInput, match=place):
        load_suite(write_package(tmp_path, **fields))


@pytest.mark.parametrize(
    "text", ["lend(open('x', 'w'))", "lend(1, 2, 3)", "lend(**{'a': 1})", "os.lend()", "lend(", ""]
)
def test_a_reference_is_read_as_data_and_never_run(text):
    with pytest.raises(ValueError, match="plain values"):
        parse_call(text, {"lend": ["title", "copies"]})


def test_a_demonstration_gives_a_path_to_train_on_and_checks_nothing(write_suite):
    task = "tasks: [{id: a, prompt: Sell one., expected: Done, demonstration: [{tool: sell, arguments: {%s}}]}]"
    suite = write_suite(task % "sku: A1, units: 1")
    shown, idle = play(suite, ScriptedPolicy.expected_path(load_suite(suite).tasks[0]), ScriptedPolicy(DONE))
    assert (results(shown), verdicts(shown), verdicts(idle)) == (["sold"], [True], [True])
    with pytest.raises(BadInput, match="units"):
        play(write_suite(task % "sku: A1"))
