"""Providers' endings, fields, errors and limits, from mocks that are written from their docs and bug reports."""

import asyncio
import json

import jsonschema
import pytest

from agentbench.errors import BadInput
from agentbench.models.server import connection
from agentbench.models.server.declarations import declare
from agentbench.models.server.errors import classify_error
from agentbench.records import Tool, Usage
from tests.chat_server import Response, calling, chat_server, completion, error, results
from tests.models.server import episodes
from tests.models.server.episodes import episode, run_episodes

THOUGHT = '\nThe user wants "A1" — so I look at the stock,\nand then I answer.\n'
ZERO = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(connection, "INITIAL_BACKOFF", 0.001)


def choice(content="Maybe 17, but", **fields):
    return completion("", choices=[{"message": {"role": "assistant", "content": content}, **fields}])


def replies(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


@pytest.mark.parametrize(
    "response",
    [
        *(
            choice(finish_reason=reason)
            for reason in ("network_error", "insufficient_system_resource", "sensitive", "SAFETY", "content_filter")
        ),
        *(choice(finish_reason=reason) for reason in ("solar_flare", "stopped_early", None, "", 7, ["stop"])),
        choice(finish_reason="stop", error={"code": 400, "message": "upstream closed"}),
        choice(finish_reason="stop", native_finish_reason="RECITATION"),
        choice(finish_reason="stop", provider_specific_fields={"native_finish_reason": "network_error"}),
        choice(finish_reason="stop", provider_specific_fields={"native_finish_reason": "solar_flare"}),
        choice(finish_reason="stop", native_finish_reason="engine_overloaded"),
        completion({"content": "Maybe 17", "error": {"message": "upstream closed"}}),
        completion("Maybe 17", base_resp={"status_code": 1027, "status_msg": "output withheld"}),
        completion("", usage=ZERO),
        completion({"content": None}, usage={"prompt_tokens": 90, "completion_tokens": 0}),
        Response(200, {"choices": [{"message": {"content": ""}}]}),
    ],
)
def test_a_reply_that_did_not_end_normally_is_retried_and_never_scored(response):
    assert episode(response, retries=1)[0].answer == "17"
    trajectory, _ = episode(response, response, retries=1)
    assert (trajectory.stop, trajectory.steps) == ("outage", ())


@pytest.mark.parametrize("reason", ["STOP", "end_turn", "eos", "eos_token", "COMPLETE", "stop_sequence", "toolUse"])
def test_each_spelling_of_a_normal_ending_is_the_models(reason):
    assert episode(choice("9", finish_reason=reason, native_finish_reason="its_own_word"))[0].answer == "9"


def test_a_status_of_zero_beside_a_reply_is_no_error():
    assert episode(completion("9", base_resp={"status_code": 0, "status_msg": ""}, error=None))[0].answer == "9"


def test_an_empty_reply_that_the_model_did_write_is_its_own():
    trajectory, requests = episode(completion(""))
    assert (trajectory.stop, trajectory.answer, len(requests)) == ("answer", None, 1)


def test_a_reply_needs_a_reason_unless_its_server_has_no_such_field(caplog):
    assert episode(calling("ping"), choice("9"), retries=0)[0].stop == "outage"
    assert episode(choice("9"), max_tokens=10)[0].stop == "truncated"
    assert episode(choice("9"))[0].answer == "9"
    assert "finish_reason" in caplog.text


@pytest.mark.parametrize(
    "response",
    [
        *(choice(finish_reason=r) for r in ("MAX_TOKENS", "model_length", "model_context_window_exceeded")),
        choice(finish_reason="max_output_tokens"),
        choice(finish_reason="stop", native_finish_reason="MAX_TOKENS"),
        completion("", choices=[{"finish_reason": "length"}]),
    ],
)
def test_each_spelling_of_a_length_ending_is_truncated(response):
    assert episode(response)[0].stop == "truncated"


@pytest.mark.parametrize(
    "response",
    [
        completion("", "MALFORMED_FUNCTION_CALL", usage=ZERO),
        completion(calling("ping"), "malformed_tool_use"),
        completion("", choices=[{"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}]),
        choice("", finish_reason="error", native_finish_reason="MALFORMED_FUNCTION_CALL", error={"code": 502}),
        completion("", "tool_calls"),
    ],
)
def test_a_call_that_the_provider_could_not_read_is_the_models_broken_call(response):
    trajectory, _ = episode(response)
    (call,) = trajectory.steps[0].reply.message.calls
    assert call.error and trajectory.answer == "17"


@pytest.mark.parametrize(
    "message",
    [
        "The input token count (5000) exceeds the maximum number of tokens allowed (4096).",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "Invalid request: Your request exceeded model token limit: 8192",
        "prompt token count of 9000 exceeds the limit of 8192",
        "Range of input length should be [1, 30720]",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "Too many input tokens. Max input tokens: 8192",
        "Prompt exceeds max length",
        "input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000",
        "The estimated number of input and maximum output tokens (9000) exceeded this model context window limit",
        "Invalid 'messages[3].content': string too long. Expected a string with maximum length 1048576",
        "Request payload size exceeds the limit: 20971520 bytes. The request is too large",
        "total message token length exceed model limit (6000000 tokens)",
        "Prompt 超长",
        "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000",
        "Malformed input request: #/prompt: expected maxLength: 42000, actual: 50000",
        "Prompt length (5000) must be less than 4096",
        "This model supports at most 4096 tokens, but your request has 5000",
        "Conversation is over the model's capacity of 4,096 tokens",
    ],
)
def test_a_full_context_is_known_in_each_providers_words_and_envelopes(message):
    quoted = {"message": "Provider returned error", "metadata": {"raw": json.dumps({"error": {"message": message}})}}
    for status, body in [
        (400, {"error": {"message": message}}),
        (400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]),
        (200, {"error": {"code": 400, **quoted}}),
        (200, {"choices": None, "base_resp": {"status_code": 2013, "status_msg": message}}),
    ]:
        assert classify_error(status, json.dumps(body)).kind == "context"


def test_a_full_context_that_is_reported_on_the_choice_ends_the_episode():
    assert episode(choice(finish_reason="error", error={"message": "prompt is too long"}))[0].stop == "context"


def gemini_quota(name):
    message = "You exceeded your current quota, please check your plan and billing details. Please retry in 38.5s."
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{name}PerProjectPerModel"}]}]
    return json.dumps([{"error": {"code": 429, "message": message, "details": details}}])


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (400, "Invalid 'tools[0].function.description': string too long. It exceeds 1024 tokens", "refused"),
        (400, "max_tokens: 90000 exceeds the maximum allowed number of output tokens", "refused"),
        (400, "max_tokens is too large: 9000. This model supports at most 4096 completion tokens", "refused"),
        (400, "Invalid 'messages[2].tool_call_id': string too long. Expected maximum length 40", "refused"),
        (400, "Too many concurrent requests; input queue exceeded", "refused"),
        (400, "Your token has exceeded its validity period", "refused"),
        (500, "litellm.ContextWindowExceededError: the input exceeds the context window", "context"),
        (400, "Invalid schema for function 'get_rate_limit'", "refused"),
        (400, "'tools' : maximum number of items is 128", "tool_count"),
        (429, "Too many tokens, please wait before trying again.", "rate_limit"),
        (400, "ThrottlingException: Too many tokens, please wait before trying again.", "rate_limit"),
        (429, "Resource has been exhausted (e.g. check quota).", "rate_limit"),
        (429, "Limit of 3 requests per minute reached. A monthly plan has more.", "rate_limit"),
        (429, gemini_quota("Minute"), "rate_limit"),
        (429, gemini_quota("Day"), "credit"),
        (429, "Rate limit exceeded: free-models-per-day", "credit"),
        (429, "You exceeded your current quota, please check your plan and billing details.", "credit"),
        (429, "Insufficient balance or no resource package. Please recharge.", "credit"),
        (400, "Your credit balance is too low to access the API.", "credit"),
        (429, "Request too large for this model on tokens per min (TPM): Limit 30000, Requested 40000", "transient"),
    ],
)
def test_other_limits_are_told_apart(status, text, kind):
    assert classify_error(status, text).kind == kind


def test_a_wait_that_the_body_names_is_read():
    assert classify_error(429, gemini_quota("Minute")).wait == 38.5
    assert [classify_error(429, f"Please try again in {n}.").wait for n in ("250ms", "1m3.5s")] == [0.25, 63.5]


def test_hidden_reasoning_is_generated():
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1910}
    assert episode(completion("17", usage=usage))[0].steps[0].reply.usage == Usage(new=1000, generated=910)


def signed(**fields):
    message = calling("ping")
    message["tool_calls"][0] |= fields
    return message


@pytest.mark.parametrize(
    "message",
    [
        signed(extra_content={"google": {"thought_signature": "c2ln"}}),
        signed(function={"name": "ping", "arguments": "{}", "provider_specific_fields": {"signature": "c2ln"}}),
        signed() | {"reasoning_content": ""},
        signed() | {"reasoning": THOUGHT, "reasoning_details": [{"type": "reasoning.text", "text": THOUGHT}]},
        signed() | {"reasoning_content": THOUGHT, "thinking_blocks": [{"thinking": THOUGHT, "signature": "c2ln"}]},
        signed(seal=[1]) | {"never_heard_of": {"a": [None, 1.5]}},
        signed() | {"content": [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": "Hm", "sig": 1}]},
        signed() | {"content": [{"type": "redacted_thinking", "data": "c2ln"}]},
    ],
)
def test_what_a_provider_attached_goes_back_as_it_came(message):
    trajectory, requests = episode(message)
    assert replies(requests[1]) == [{"role": "assistant", **message, "content": message["content"] or ""}]
    assert trajectory.model_dump_json().count("and then I answer") <= 1


def test_attachments_go_back_under_a_named_format_too():
    _, requests = episode({"content": "[ping()]", "reasoning_content": "Hm."}, format="prompted")
    assert replies(requests[1]) == [{"role": "assistant", "content": "[ping()]", "reasoning_content": "Hm."}]


@pytest.mark.parametrize(
    ("demand", "has_it"),
    [
        ("The `reasoning_content` in the thinking mode must be passed back", lambda m: m.get("reasoning_content")),
        ("thinking is enabled but reasoning_content is missing at index 1", lambda m: m.get("reasoning_content")),
        ("Function call is missing a thought_signature", lambda m: m["tool_calls"][0].get("extra_content")),
    ],
)
def test_a_field_that_is_demanded_of_a_reply_that_came_without_is_filled_in(demand, has_it):
    def script(body):
        if not all(map(has_it, replies(body))):
            return error(400, demand)
        return "17" if results(body) else '<tool_call>{"name": "ping", "arguments": {}}</tool_call>'

    with chat_server(script) as server:
        assert [t.answer for t in run_episodes(server.url, episodes=3)] == ["17"] * 3
    assert len(server.requests) == 3 * 2 + 1


@pytest.mark.parametrize(("refusal", "refused"), [("property 'seal' is unsupported", 1), ("Bad request", 3)])
def test_a_server_that_refuses_its_own_field_gets_the_reply_without(refusal, refused):
    def script(body):
        return error(400, refusal) if "seal" in str(body) else "17" if results(body) else signed(seal="c2ln")

    with chat_server(script) as server:
        assert [t.answer for t in run_episodes(server.url, episodes=3)] == ["17"] * 3
    assert len(server.requests) == 3 * 2 + refused


@pytest.mark.parametrize("refusal", ["reasoning_content must be passed back", "bad reasoning_content", "Bad request"])
def test_one_episodes_refusal_takes_no_field_from_the_others(refusal):
    def script(body):
        if results(body) and body["messages"][0]["content"] == "0":
            return error(400, refusal)
        return "17" if results(body) else signed() | {"reasoning_content": "Hm."}

    with chat_server(script) as server:
        assert [t.stop for t in run_episodes(server.url, episodes=2, prompt="{}")] == ["outage", "answer"]
    assert replies(server.requests[-1])[0]["reasoning_content"] == "Hm."


def test_a_rate_limit_that_outlasts_the_retries_only_slows_the_run():
    with chat_server(lambda body: error(429) if len(server.requests) <= 22 else "17") as server:
        assert {t.answer for t in run_episodes(server.url, episodes=40, concurrency=16, retries=1)} == {"17"}


def test_requests_in_flight_shrink_to_what_the_server_takes():
    busy = []

    async def script(body):
        if len(busy) >= 4:
            return error(429)
        busy.append(body)
        await asyncio.sleep(0.005)
        return busy.pop() and "17"

    with chat_server(script) as server:
        assert {t.answer for t in run_episodes(server.url, episodes=100, concurrency=32)} == {"17"}
    assert len(server.requests) < 200


def test_all_but_the_answered_try_is_refunded(monkeypatch):
    refunds = []
    monkeypatch.setattr(connection, "refund", refunds.append)
    episode(error(429, headers={"retry-after-ms": "100"}))
    assert sum(refunds) >= 0.1


def test_a_rate_limit_that_never_lifts_costs_each_later_episode_one_try(monkeypatch):
    monkeypatch.setattr(connection, "MAX_WAIT", 0.1)
    with chat_server(lambda body: error(429)) as server:
        assert {t.stop for t in run_episodes(server.url, episodes=100, concurrency=4)} == {"outage"}
    assert len(server.requests) < 150


def test_a_quota_that_runs_out_is_not_waited_for():
    with chat_server(lambda body: Response(429, gemini_quota("Day")) if server.requests[1:] else "17") as server:
        assert [t.stop for t in run_episodes(server.url, episodes=4)] == ["answer"] + ["outage"] * 3
    assert len(server.requests) == 4


NUMBER, TEXT = {"type": "number"}, {"type": "string"}


@pytest.mark.parametrize(
    ("array", "good", "bad"),
    [
        ({"type": "array", "prefixItems": [NUMBER, NUMBER], "minItems": 2, "maxItems": 2}, [1.5, 2], [1, "a"]),
        ({"type": "array", "prefixItems": [TEXT, NUMBER], "items": False}, ["a", 1], ["a", 1, 1]),
        ({"type": "array", "items": [TEXT, NUMBER]}, ["a", 1], [1, "a"]),
        ({"type": ["array", "null"]}, [1, "a"], 1),
    ],
)
def test_each_array_is_declared_with_items_and_means_the_same(array, good, bad):
    tool = Tool(name="f", parameters={"type": "object", "properties": {"items": {"anyOf": [array]}}})
    (declared,) = declare(tool)["function"]["parameters"]["properties"]["items"]["anyOf"]
    validator = jsonschema.Draft202012Validator(declared)
    assert isinstance(declared["items"], dict)
    assert (validator.is_valid(good), validator.is_valid(bad)) == (True, False)


@pytest.mark.parametrize("refusal", ["Invalid 'tools': array too long.", "Bad request"])
def test_too_many_tools_stop_the_run_with_the_limit(refusal, monkeypatch):
    monkeypatch.setattr(episodes, "TOOLS", tuple(Tool(name=f"t{n}") for n in range(130)))
    with pytest.raises(BadInput, match=r"130 .* 128.*include"):
        episode(error(400, refusal))
