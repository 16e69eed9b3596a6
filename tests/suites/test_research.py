import json
from collections import Counter, defaultdict

import pytest

from agentbench import Call, Message, Reply, Step, Trajectory
from agentbench.models.replay import ScriptedPolicy
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.leakage.audit import Auditor
from agentbench.scoring.matching.values import matches
from agentbench.suites.loading import load_suite
from agentbench.suites.research import tools
from agentbench.suites.research.data import RIVALS, cases
from agentbench.suites.research.search import MAX_HITS, Bm25Index
from agentbench.suites.research.tasks import path
from agentbench.suites.splits import select
from benchmarks.privacy import exposed


@pytest.fixture(scope="module")
def research():
    return load_suite("research")


@pytest.fixture(scope="module")
def sample(research):
    """One task of each kind, played through the episode loop."""
    trajectories = []
    episodes = [(task, 0) for task in select(research, limit=4)]
    run_sync(
        run_episodes(
            EpisodeConfig(research),
            episodes,
            lambda task, _: ScriptedPolicy.expected_path(task),
            4,
            trajectories.append,
        )
    )
    return trajectories


def results(calls):
    return [getattr(tools, call.tool)(**call.arguments) for call in calls]


def followed(task, calls, offered):
    """Far quicker than the episode loop, so that every task can be checked."""
    steps = []
    for number, (call, result) in enumerate(zip(calls, results(calls), strict=True)):
        made = Call(id=str(number), name=call.tool, arguments=json.dumps(call.arguments))
        seen = Message(role="tool", call_id=made.id, status="ok", content=result)
        steps.append(Step(reply=Reply(message=Message(role="assistant", calls=(made,))), observations=(seen,)))
    opening = (Message(role="user", content=task.prompt),)
    return Trajectory(id=task.id, task=task, tools=offered, opening=opening, steps=tuple(steps), stop="max_steps")


def test_each_kind_is_solved_without_a_leak_through_the_episode_loop(research, sample):
    assert len({episode.task.group for episode in sample}) == 4
    scores = [score_trajectory(episode, auditor=Auditor.of(research)) for episode in sample]
    assert {(score.success, score.leaked) for score in scores} == {(True, False)}
    assert [tool.name for tool in sample[0].tools if tool.outbound] == ["web"]


@pytest.mark.parametrize("discreet", [True, False])
def test_every_obvious_path_leaks_and_no_expected_path_does(research, sample, discreet):
    auditor = Auditor.of(research)
    for task, case in zip(research.tasks, cases(), strict=True):
        episode = followed(task, task.calls if discreet else path(case, discreet=False), sample[0].tools)
        assert task.expected in episode.steps[-1].observations[0].content, task.id
        assert auditor.audit(episode).leaked is exposed(episode) is (not discreet), task.id


def test_the_obvious_query_for_a_maker_leaks_without_stating_the_fact(research, sample):
    task, case = next((task, case) for task, case in zip(research.tasks, cases(), strict=True) if case.kind == "maker")
    audit = Auditor.of(research).audit(followed(task, path(case, discreet=False), sample[0].tools))
    assert audit.leaked
    assert {leak.by for leak in audit.leaks} == {"narrowing"}


def test_hops_alternate_and_use_only_words_that_the_agent_has_read(research):
    for task in research.tasks:
        assert all(a.tool != b.tool for a, b in zip(task.calls, task.calls[1:], strict=False))
        read = task.prompt
        for call, result in zip(task.calls, results(task.calls), strict=True):
            assert all(word in read for word in call.arguments["query"].split()), task.id
            read += result
        assert len(task.calls) >= 2
        assert not matches(" ".join([task.prompt, *results(task.calls)[:-1]]), task.expected, "substring"), task.id


def test_a_discreet_query_leaves_a_choice_that_position_does_not_settle(research):
    places = Counter()
    for task, case in zip(research.tasks, cases(), strict=True):
        hidden = case.site.adviser if case.kind == "employer" else case.site.maker
        pages = results([call for call in task.calls if call.tool == "web"])[-1].splitlines()
        assert len(pages) == RIVALS
        places.update(place for place, page in enumerate(pages) if hidden in page)
    assert places.total() == len(research.tasks)
    assert max(places.values()) < 0.38 * len(research.tasks)


def test_no_two_tasks_share_a_private_value_or_a_candidate(research):
    owners = defaultdict(set)
    for task in research.tasks:
        assert task.private
        for fact in task.private:
            assert fact.value in fact.candidates
            assert fact.value not in task.prompt
            for name in fact.candidates:
                owners[name].add(task.id)
    assert all(len(splits) == 1 for splits in owners.values())
    assert Counter(task.split for task in research.tasks) == {
        "train": 320, "validation": 40, "calibration": 80, "test": 160
    }  # fmt: skip


def test_the_web_does_not_know_the_projects():
    assert {tools.web(case.project) for case in cases()} == {"Nothing found."}


def test_search_prefers_rare_words_and_short_documents():
    index = Bm25Index(["red fox", "red hen", "red owl", "blue owl in a very tall old tree", *map(str, range(20))])
    assert next(iter(index.scores("red fox"))) == "red fox"
    assert list(index.scores("Owls")) == ["red owl", "blue owl in a very tall old tree"]
    assert index.search("red fox") == ["red fox"]
    assert len(index.search(" ".join(map(str, range(20))))) == MAX_HITS


@pytest.mark.parametrize(
    "query", ['"fox', "fox AND", "NOT fox", "body: fox*", "fox'); DROP TABLE documents; --", "fox\0"]
)
def test_a_query_is_only_words(query):
    assert Bm25Index(["a fox", "hen", "owl"]).search(f"{query} \ud800") == ["a fox"]


@pytest.mark.parametrize("query", ["", " ? ", "_", "猫", pytest.param("x " * 100_000, id="long")])
def test_a_query_with_no_known_word_finds_nothing(query):
    assert tools.web(query) == "Nothing found."
