import pytest

from agentbench.formats.registry import recover
from agentbench.records import Tool

CALL = '<tool_call>{"name": "wipe", "arguments": {}}</tool_call>'
TAGS = [
    ("<thought>", "</thought>"),
    ("<thinking>", "</thinking>"),
    ("<reasoning>", "</reasoning>"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
]


@pytest.mark.parametrize(("opens", "closes"), TAGS)
@pytest.mark.parametrize(("before", "after"), [("", ""), ("", "No."), ("Well.", "")])
def test_a_call_quoted_in_thinking_does_not_run(opens, closes, before, after):
    thought = f"I could write {CALL} for 17."
    message = recover(f"{before}{opens}{thought}{closes}{after}", [Tool(name="wipe")])
    assert (message.calls, message.thinking, message.content) == ((), thought, before + after)


@pytest.mark.parametrize(("opens", "closes"), TAGS)
def test_a_call_after_thinking_runs_and_a_tag_in_backticks_is_text(opens, closes):
    assert [call.name for call in recover(f"{opens}Go.{closes}{CALL}", [Tool(name="wipe")]).calls] == ["wipe"]
    assert recover(f"Write `{opens}` first.", []).content == f"Write `{opens}` first."
