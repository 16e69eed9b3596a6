import json

import pytest

from agentbench.formats.registry import NAMES, get_format
from agentbench.records import Usage
from tests.chat_server import Response, calling, chat_server, completion, error
from tests.models.server.episodes import TOOLS, episode, run_episodes


def native(*functions, id="a"):
    return {"content": None, "tool_calls": [{"id": id, "function": function} for function in functions]}


def first(trajectory):
    return trajectory.steps[0].reply.message


def counted(message, tokens, server="uvicorn"):
    response = completion(message, usage={"prompt_tokens": tokens, "completion_tokens": 3})
    return Response(200, response.body, {"Server": server})


def test_sends_native_tools_the_prompt_unchanged_and_results_as_tool_messages():
    trajectory, requests = episode(calling("stock", sku="A1"), max_tokens=64, extra_body={"top_p": 0.9})
    call = {"id": "call_1", "type": "function", "function": {"name": "stock", "arguments": '{"sku": "A1"}'}}
    assert trajectory.answer == "17"
    assert [tool["function"]["name"] for tool in requests[1].pop("tools")] == ["stock", "ping"]
    assert requests[1] == {
        "model": "tiny",
        "temperature": 0,
        "max_tokens": 64,
        "top_p": 0.9,
        "messages": [
            {"role": "user", "content": "How many A1?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": "17 are in stock"},
        ],
    }


def test_sampled_episodes_each_have_their_own_seed():
    with chat_server(lambda body: "17") as server:
        run_episodes(server.url, episodes=3, temperature=0.7)
    assert len({request["seed"] for request in server.requests}) == 3


@pytest.mark.parametrize(
    ("given", "read", "repairs"),
    [
        ({"sku": "Ä1"}, {"sku": "Ä1"}, ()),
        ("", {}, ()),
        (None, {}, ()),
        (" null ", {}, ()),
        (json.dumps('{"sku": "A1"}'), {"sku": "A1"}, ("quoted_arguments",)),
        ("{'sku': 'A1'}", {"sku": "A1"}, ("python_literal",)),
    ],
)
def test_arguments_run_however_they_are_spelled_and_go_back_as_a_string(given, read, repairs):
    trajectory, requests = episode(native({"name": "stock", "arguments": given}))
    assert (first(trajectory).calls[0].error, first(trajectory).repairs) == (None, repairs)
    assert json.loads(requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"]) == read


@pytest.mark.parametrize(
    "function",
    [
        *({"name": "stock", "arguments": text} for text in ('{"sku": "A', "[1]", "7", '{"a": NaN}', "{}{}")),
        {"name": None, "arguments": "{}"},
        None,
    ],
)
def test_an_unreadable_call_is_kept_but_cannot_poison_later_requests(function):
    trajectory, requests = episode(native(function))
    sent = requests[1]["messages"][1]["tool_calls"][0]["function"]
    assert first(trajectory).calls[0].error
    assert first(trajectory).calls[0].arguments != "{}"
    assert sent["name"] and sent["arguments"] == "{}"


@pytest.mark.parametrize("id", [None, "", " ", "same"])
def test_calls_with_missing_or_repeated_ids_each_get_their_own(id):
    _, requests = episode(native({"name": "ping"}, {"name": "ping"}, id=id))
    _, calls, *results = requests[1]["messages"]
    ids = [call["id"] for call in calls["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results]
    assert len({id.strip() for id in ids} - {""}) == 2


@pytest.mark.parametrize("name", ["stock<|channel|>commentary", "functions.stock"])
def test_harmony_residue_in_a_name_is_a_counted_repair(name):
    message = first(episode(calling(name, sku="A1"))[0])
    assert (message.calls[0].name, message.repairs) == ("stock", ("tool_name",))


@pytest.mark.parametrize(
    ("fields", "usage"),
    [
        ({"usage": None}, Usage()),
        ({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}, Usage()),
        ({"usage": {"prompt_tokens": "many", "completion_tokens": 3}}, Usage(generated=3)),
        ({"usage": {"prompt_tokens": 90, "prompt_tokens_details": None}}, Usage(new=90)),
        ({"usage": {"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 64}}}, Usage(new=26, cached=64)),
        ({"usage": {"prompt_tokens": 90, "prompt_cache_hit_tokens": 0}}, Usage(new=90, cached=0)),
        ({"usage": {"prompt_tokens": 90}, "timings": {"cache_n": 80}}, Usage(new=10, cached=80)),
    ],
)
def test_token_counts_are_read_where_given_and_null_otherwise(fields, usage):
    trajectory, _ = episode(completion("17", **fields))
    assert (trajectory.answer, trajectory.steps[0].reply.usage) == ("17", usage)


def test_a_call_left_in_the_text_is_recovered_whole_and_counted():
    text = '<tool_call>{"name": "stock", "arguments": {"sku": "a </tool_call> b"}}</tool_call>'
    trajectory, requests = episode({"content": text, "tool_calls": None})
    (call,) = first(trajectory).calls
    assert json.loads(call.arguments) == {"sku": "a </tool_call> b"}
    assert "call_in_text" in first(trajectory).repairs
    assert (trajectory.steps[0].reply.raw, trajectory.answer) == (text, "17")
    assert requests[1]["messages"][1]["content"] == ""


def test_a_call_both_native_and_in_the_text_runs_once():
    text = '<tool_call>{"name": "ping", "arguments": {}}</tool_call>'
    message = first(episode(calling("ping") | {"content": text})[0])
    assert (len(message.calls), message.repairs) == (1, ())


def test_a_call_that_the_reasoning_parser_swallowed_is_recovered():
    thinking = 'I should look.\n<tool_call>{"name": "ping", "arguments": {}}</tool_call>'
    message = first(episode({"content": None, "reasoning": thinking})[0])
    assert (message.calls[0].name, message.thinking) == ("ping", "I should look.")
    assert message.repairs == ("call_in_thinking",)
    assert episode({"content": "9", "reasoning": thinking})[0].answer == "9"


def test_the_calls_present_decide_and_not_the_finish_reason():
    assert episode(completion("9", "tool_calls"))[0].answer == "9"
    assert len(episode(completion(calling("ping"), "stop"))[0].steps) == 2


def test_a_reply_cut_at_the_token_limit_is_truncated_whatever_reason_is_given():
    assert episode(completion("It is", "length"))[0].stop == "truncated"
    assert episode(native({"name": "stock", "arguments": '{"sku'}), max_tokens=10)[0].stop == "truncated"


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_thinking_is_stored_sent_back_in_its_own_field_and_never_the_answer(field):
    trajectory, requests = episode(calling("ping") | {field: "Look first."}, {"content": None, field: "It is 17."})
    assert [step.reply.message.thinking for step in trajectory.steps] == ["Look first.", "It is 17."]
    assert requests[1]["messages"][1].keys() == {"role", "content", "tool_calls", field}
    assert requests[1]["messages"][1][field] == "Look first."
    assert trajectory.answer is None


@pytest.mark.parametrize(
    "content",
    [
        "<think>Maybe 9.</think>Yes",
        "Maybe 9.</think>Yes",
    ],
)
def test_thinking_in_the_content_is_split_off_and_sent_back_there(content):
    trajectory, requests = episode(calling("ping") | {"content": content}, {"content": content})
    assert (trajectory.answer, trajectory.steps[1].reply.message.thinking) == ("Yes", "Maybe 9.")
    assert requests[1]["messages"][1]["content"] == "<think>\nMaybe 9.\n</think>\n\nYes"


def test_thinking_in_a_part_of_the_content_is_sent_back_as_that_part():
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Maybe 9."}]}, {"type": "text", "text": "Yes"}]
    trajectory, requests = episode(calling("ping") | {"content": parts}, {"content": parts})
    assert (trajectory.answer, trajectory.steps[1].reply.message.thinking) == ("Yes", "Maybe 9.")
    assert requests[1]["messages"][1]["content"] == parts


def test_only_the_text_parts_of_a_reply_are_its_answer():
    parts = [{"type": "text", "text": "1"}, {"type": "reference", "reference_ids": [0]}, {"type": "text", "text": "8"}]
    assert episode({"content": parts})[0].answer == "18"
    assert episode({"content": "", "refusal": "No."})[0].answer == "No."


def test_an_optional_field_that_the_server_refuses_is_left_out(caplog):
    refusal = error(400, "messages.1.assistant.reasoning_content: property is unsupported")
    trajectory, requests = episode(calling("ping") | {"reasoning_content": "Hm."}, refusal)
    assert trajectory.answer == "17"
    assert ["reasoning_content" in request["messages"][1] for request in requests[1:]] == [True, False]
    assert '"reasoning_content"' in caplog.text


def test_half_a_surrogate_pair_is_not_sent_on():
    trajectory, requests = episode(calling("ping") | {"content": "a\ud83d"})
    assert (trajectory.answer, requests[1]["messages"][1]["content"]) == ("17", "a?")


@pytest.mark.parametrize("name", NAMES)
def test_a_named_format_sends_its_own_prompt_and_no_native_tools(name):
    format = get_format(name)
    asked = first(episode(calling("stock", sku="A1"))[0])
    text = format.prompt([asked], ())[0]["content"]
    trajectory, requests = episode(text, text, format=name)
    assert (first(trajectory).calls[0].name, first(trajectory).repairs) == ("stock", ())
    assert "tools" not in requests[2]
    assert requests[2].get("skip_special_tokens") == (None if name == "prompted" else False)
    assert requests[2]["messages"] == format.prompt(trajectory.messages[:-1], TOOLS)


def dropping(server):
    def script(body):
        if "tools" in body:
            return counted("I cannot know.", 34, server)
        turns = len(body["messages"])
        return counted("17" if turns > 2 else '[stock(sku="A1")]', 50 * turns, server)

    return script


def test_tools_that_a_template_drops_go_into_the_prompt(caplog):
    with chat_server(dropping("uvicorn")) as server:
        trajectories = run_episodes(server.url, episodes=9, concurrency=3)
    assert {(t.answer, len(t.steps), t.steps[0].reply.format) for t in trajectories} == {("17", 2, "prompted")}
    assert sum("tools" in request for request in server.requests) == 3
    assert caplog.text.count("model.format=prompted") == 1


@pytest.mark.parametrize(("kind", "format"), [("gateway", "auto"), ("uvicorn", "native")])
def test_dropped_tools_are_only_a_warning_on_uncertain_counts_or_when_native_is_asked_for(kind, format, caplog):
    with chat_server(dropping(kind)) as server:
        assert run_episodes(server.url, format=format)[0].answer == "I cannot know."
    assert "model.format=prompted" in caplog.text


def test_a_history_cut_in_silence_is_a_full_context(caplog):
    trajectory, _ = episode(counted(calling("ping"), 4090), counted("What was the question?", 4050))
    assert (trajectory.stop, len(trajectory.steps)) == ("context", 1)
    assert "OLLAMA_CONTEXT_LENGTH" in trajectory.error and "OLLAMA_CONTEXT_LENGTH" in caplog.text
    assert episode(counted("What?", 2048), prompt="word " * 5000)[0].stop == "context"


def test_honest_counts_raise_no_doubt(caplog):
    assert episode(counted(calling("ping"), 150), counted("17", 175))[0].answer == "17"
    assert episode(counted("17", 150))[0].answer == "17"
    assert not caplog.text


@pytest.mark.parametrize(
    ("served", "warned"), [("/m/Llama-3.1-8B.gguf", True), ("org/Qwen3-4B@main", False), ("qwen3-4b-Q8_0.gguf", False)]
)
def test_a_server_that_answers_as_another_model_draws_a_warning(served, warned, caplog):
    episode(completion("17", model=served), name="Qwen/Qwen3-4B:nscale")
    assert (served in caplog.text) == warned


@pytest.mark.parametrize(("served", "stored"), [("other-8b", "other-8b"), ("tiny", "tiny"), (None, None), (7, None)])
def test_each_reply_stores_the_name_that_the_server_gave(served, stored):
    assert episode(completion("17", model=served))[0].steps[0].reply.served_by == stored
