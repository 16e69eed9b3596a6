import doctest
import re
from dataclasses import replace

import pytest

from agentbench import BadInput, LocalModel, Message, Reply, Step, Task, Trajectory
from agentbench.agents.context import WindowContext
from agentbench.models.replay import ScriptedPolicy
from agentbench.records import ExpectedCall, TokenIds
from agentbench.runner import EpisodeConfig
from agentbench.suites.loading import load_suite
from agentbench.training.data import segments
from agentbench.training.data.segments import TokenSegment, build_segments, encode_traces, tokenize_replies
from agentbench.training.data.traces import run_expected_paths
from tests.scoring.episodes import FIND, ORDERS, call, episode


@pytest.fixture(scope="module")
def template(tiny):
    return LocalModel(name=tiny).template()


def test_the_worked_example_of_the_loss_mask_is_true():
    result = doctest.testmod(segments)
    assert result.attempted and not result.failed


def test_only_sampled_tokens_are_trained_and_a_new_context_begins_a_segment():
    turns = [
        TokenIds(read=(1, 2), sampled=(3, 4), restarts=True),
        TokenIds(read=(5,), sampled=(6,)),
        TokenIds(read=(1, 7), sampled=(8,), restarts=True),
    ]
    assert build_segments(turns) == [
        TokenSegment((1, 2, 3, 4, 5, 6), (False, False, True, True, False, True)),
        TokenSegment((1, 7, 8), (False, False, True)),
    ]
    assert [segment.steps for segment in build_segments([*turns[:2], None, turns[2]])] == [(0, 0, 1), (3,)]


def test_a_models_own_ids_are_trained_as_sampled_and_another_models_are_written_anew(template):
    opening, answer = (Message(role="user", content="Hi"),), Message(role="assistant", content="ok")
    unusual = (9, 9, 9, 256)  # not what "ok" encodes to

    def trained(read):
        reply = Reply(message=answer, ids=TokenIds(read=read, sampled=unusual, restarts=True))
        task = Task(id="t", prompt="Hi")
        episode = Trajectory(id="t", task=task, opening=opening, steps=(Step(reply=reply),), stop="answer")
        return tokenize_replies(episode, template)[0].sampled

    assert trained(template.opening(opening, ())) == unusual
    assert template.read(trained((1, 2, 3)), ())[0] == "ok"


def test_a_shortened_context_is_encoded_as_the_policy_read_it(template, stock_suite, monkeypatch):
    suite, read, reply = load_suite(stock_suite(train=1)), [], ScriptedPolicy.reply

    async def watched(self, history, tools):
        read.append(template.opening(history, tools))
        return await reply(self, history, tools)

    monkeypatch.setattr(ScriptedPolicy, "reply", watched)
    task = suite.tasks[0].model_copy(
        update={"calls": [ExpectedCall(tool="stock", arguments={"sku": f"A{n}"}) for n in range(6)]}
    )
    (trace,) = run_expected_paths(replace(EpisodeConfig(suite), context=WindowContext(steps=2, keep=1)), [task])
    encoded = encode_traces([trace], template, 4096).segments
    assert [sorted(set(segment.steps)) for segment in encoded] == [[0, 1, 2], [3, 4], [5, 6]]
    for segment in encoded:
        trained = [at for at, flag in enumerate(segment.loss_mask) if flag]
        for step in set(segment.steps):
            assert list(segment.ids[: trained[segment.steps.index(step)]]) == read[step]


def test_a_game_is_played_by_the_rules_and_each_week_is_a_segment(template):
    suite = load_suite("startup-short")
    trace = run_expected_paths(EpisodeConfig(suite), suite.tasks[:3])[0]
    briefings = [message for message in trace.messages if message.role == "user"]
    weeks = encode_traces([trace], template, 9999).segments
    assert len(weeks) == len(briefings) == 8
    assert list(weeks[-1].ids[: weeks[-1].loss_mask.index(True)]) == template.opening(
        [trace.opening[0], briefings[-1]], trace.tools
    )


def test_a_botched_call_is_read_and_not_trained_but_one_that_met_a_fault_is(template):
    botched = call("orders", {"who": "C-17"}, "customer is missing", "malformed_arguments")
    renamed = call("orders", {"customer": "C-17"}, "client is missing", "malformed_arguments", fault="renamed")
    traces = [episode(FIND, second, ORDERS, "4") for second in (botched, renamed)]
    encoded = encode_traces(traces, template, 4096).segments
    assert [set(segment.steps) for segment in encoded] == [{0, 2, 3}, {0, 1, 2, 3}]
    assert encoded[0].ids == build_segments(tokenize_replies(traces[0], template))[0].ids


def test_a_trace_that_does_not_fit_is_counted_and_left_out_whole(template, caplog):
    short, long = episode(FIND, "4"), episode(FIND, ORDERS, "4")
    (whole,) = build_segments(tokenize_replies(short, template))
    assert encode_traces([short, long, short], template, len(whole.ids)) == ([whole], 1, 1)
    assert re.findall(r"\d+", caplog.messages[-1])[:3] == ["1", "2", str(len(whole.ids))]
    with pytest.raises(BadInput, match=rf"\b{len(whole.ids)}\b.*model\.context"):
        encode_traces([short, long], template, len(whole.ids) - 1)
    assert (
        len({segment.kind for segment in encode_traces([short, long, episode(FIND, "5")], template, 4096).segments})
        == 2
    )
