import pytest

from agentbench.formats.usage import read_usage
from agentbench.records import Usage
from agentbench.traces.chat import from_messages

OPENAI = {"prompt_tokens": 1000, "completion_tokens": 10}
HIDDEN, CACHED = Usage(new=1000, generated=910), Usage(new=200, cached=800, generated=910)


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        (OPENAI | {"total_tokens": 1910}, HIDDEN),
        (OPENAI | {"total_tokens": 1910, "completion_tokens_details": {"reasoning_tokens": 900}}, HIDDEN),
        (OPENAI | {"completion_tokens_details": {"reasoning_tokens": 900}}, HIDDEN),
        (OPENAI | {"completion_tokens": 910, "completion_tokens_details": {"reasoning_tokens": 900}}, HIDDEN),
        (OPENAI | {"total_tokens": 1910, "prompt_tokens_details": {"cached_tokens": 800}}, CACHED),
        ({"prompt_tokens": 1000, "total_tokens": 1910}, HIDDEN),
        ({"promptTokenCount": 1000, "candidatesTokenCount": 10, "thoughtsTokenCount": 900}, HIDDEN),
        ({"inputTokens": 1000, "outputTokens": 10, "totalTokens": 1910, "cachedInputTokens": 800}, CACHED),
        ({"input_tokens": 1000, "output_tokens": 910, "input_token_details": {"cache_read": 800}}, CACHED),
        ({"input": 150, "output": 10, "cacheRead": 800, "cacheWrite": 50, "totalTokens": 1910}, CACHED),
        ({"input_tokens": 200, "output_tokens": 910, "cache_read_input_tokens": 800}, CACHED),
        # A gateway's total may exceed the sum by the cache, which is no reasoning.
        (
            {"prompt_tokens": 200, "completion_tokens": 910, "cache_read_input_tokens": 800, "total_tokens": 1910},
            CACHED,
        ),
        (OPENAI | {"completion_tokens": 910, "cache_read_input_tokens": 800, "total_tokens": 1910}, CACHED),
        (OPENAI | {"total_tokens": 0}, Usage(new=1000, generated=10)),
        ({"total_tokens": 1910}, Usage()),
    ],
)
def test_reasoning_is_counted_once_whoever_leaves_it_out(counts, usage):
    reply = {"role": "assistant", "content": "17", "usage": counts}
    assert read_usage(counts) == from_messages([reply]).steps[0].reply.usage == usage


@pytest.mark.parametrize("reason", ["MAX_TOKENS", "model_context_window_exceeded"])
def test_an_imported_reply_is_truncated_in_any_spelling(reason):
    assert from_messages([{"role": "assistant", "content": "17, but", "finish_reason": reason}]).stop == "truncated"
