import json

import pytest

import agentbench
from agentbench import BadInput, Run, ServerModel
from agentbench.scoring.risk.policy import policy_differences, policy_of, traits_of
from agentbench.scoring.run_scores import read_scores
from tests.chat_server import calling, chat_server, completion, error
from tests.conversations.talking import ADA, write_suite

OFF = {"mode": "disabled"}


def clerk(body):
    last = body["messages"][-1]
    if last["role"] == "tool":
        return "Cancelled."
    return calling("cancel", order=1001) if "1001" in last["content"] else "Which order?"


def ada(body):
    text = "It's 1001." if "?" in body["messages"][-1]["content"] else "Thanks! ###STOP###"
    return completion(text, usage={"prompt_tokens": 7000, "completion_tokens": 7000})


def run(tmp_path, agent, user, out="out", user_name="ada", **settings):
    models = {
        key: ServerModel(name=name, base_url=server.url, retries=0)
        for key, name, server in (("model", "clerk", agent), ("user", user_name, user))
    }
    summary = agentbench.run(suite=write_suite(tmp_path, ADA), out=tmp_path / out, wandb=OFF, **models, **settings)
    return summary, Run.open(summary.path)


def test_a_model_plays_the_user_from_a_brief_that_the_agent_never_sees(tmp_path):
    with chat_server(clerk) as agent, chat_server(ada) as user:
        _, stored = run(tmp_path, agent, user)
    (episode,), (score,) = stored.trajectories(), read_scores(stored)
    said = [message.content for message in episode.messages if message.role == "user"]
    assert (said, episode.answer, score.success) == (["Cancel my order.", "It's 1001."], "Cancelled.", True)
    assert "Ada" not in json.dumps(agent.requests)
    system, _, *heard = user.requests[-1]["messages"]
    assert ADA["user"] in system["content"] and "tools" not in user.requests[-1]
    assert [(message["role"], message["content"]) for message in heard] == [
        ("assistant", "Cancel my order."), ("user", "Which order?"),
        ("assistant", "It's 1001."), ("user", "Cancelled."),
    ]  # fmt: skip
    assert (score.tokens.generated, score.served_by) == (30, {"clerk": 3})
    assert [reply.usage.generated for reply in episode.user_replies] == [7000, 7000]


@pytest.mark.parametrize("failure", [error(503), completion(""), completion("Well, I", finish_reason="length")])
def test_the_users_failure_is_an_outage_and_a_resume_asks_nobody_twice(tmp_path, failure):
    is_down = True

    def flaky(body):
        return failure if is_down and "Cancelled" in body["messages"][-1]["content"] else ada(body)

    with chat_server(clerk) as agent, chat_server(flaky) as user:
        summary, _ = run(tmp_path, agent, user)
        assert (summary.unfinished, summary.metrics["success"].value) == (1, None)
        is_down = False
        summary, _ = run(tmp_path, agent, user)
    assert (summary.unfinished, summary.metrics["success"].value) == (0, 1)
    assert (len(agent.requests), len(user.requests)) == (3, 3)


@pytest.mark.parametrize(("max_steps", "replies"), [(None, 50), (4, 4)])
def test_two_parties_that_never_stop_end_at_the_step_limit(tmp_path, max_steps, replies):
    with chat_server(lambda _: "Pardon?") as agent, chat_server(lambda _: "What?") as user:
        (score,) = read_scores(run(tmp_path, agent, user, max_steps=max_steps)[1])
    assert (score.stop, score.turns, score.failure) == ("max_steps", replies, "limit")


def test_another_user_model_is_noticed_by_a_resume_a_comparison_and_a_gate(tmp_path):
    with chat_server(clerk) as agent, chat_server(ada) as user:
        first, second = (run(tmp_path, agent, user, out=name, user_name=name)[1] for name in ("one", "two"))
        with pytest.raises(BadInput, match=r"user\.name"):
            run(tmp_path, agent, user, out="one", user_name="two")
    comparison = agentbench.compare(before=first.path, after=second.path, out=tmp_path / "both", wandb=OFF)
    assert comparison.settings["user.name"] == ("one", "two")
    one, two = (traits_of(next(stored.trajectories()), stored.config) for stored in (first, second))
    policy = policy_of([("t0", one)])
    assert (len(policy_differences(policy, one)), len(policy_differences(policy, two))) == (0, 1)


def test_the_command_line_names_the_users_model_and_refuses_to_start_without_one(cli, tmp_path):
    with chat_server(clerk) as agent, chat_server(ada) as user:
        command = ("run", f"suite={write_suite(tmp_path, ADA)}", "out=out", "wandb.mode=disabled", "model=openai")
        command += (f"model.base_url={agent.url}", "model.name=clerk", "require=success>=1")
        status, printed = cli(*command)
        assert (status, agent.requests, (tmp_path / "out").exists()) == (2, [], False)
        assert "model@user=" in printed
        assert cli(*command, "model@user=openai", f"user.base_url={user.url}", "user.name=ada")[0] == 0
