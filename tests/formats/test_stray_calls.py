import pytest

from agentbench.formats.registry import get_format, recover
from tests.formats.examples import TOOLS, made

ORDER_7 = ("get_order", {"order_id": 7})
JSON_7 = '{"name": "get_order", "arguments": {"order_id": 7}}'
INVOKE_7 = '<invoke name="get_order">\n<parameter name="order_id">7</parameter>\n</invoke>'
SEPARATOR = "]<]minimax[>["


@pytest.mark.parametrize("before", ["", "Let me look.\n", "Let me look "])
@pytest.mark.parametrize(
    "text",
    [
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_order:0<|tool_call_argument_begin|>"
        '{"order_id": 7}<|tool_call_end|><|tool_calls_section_end|>',
        f"<minimax:tool_call>\n{INVOKE_7}\n</minimax:tool_call>",
        f"<function_calls>{INVOKE_7}</function_calls>",
        INVOKE_7,
        f"<|tool_call|>[{JSON_7}]",
        f"<|tool_call|>[{JSON_7}]<|/tool_call|>",
        f"<tool_calls>\n{JSON_7}\n</tool_calls>",
        f"<acme_function_call>{JSON_7}</acme_function_call>",
        f"<|action_start|><|plugin|>\n{JSON_7}<|action_end|>",
        f"[TOOL_REQUEST]{JSON_7}[END_TOOL_REQUEST]",
        f"functools[{JSON_7}]",
        f"```tool_call\n{JSON_7}\n```",
        "<seed:tool_call><function=get_order><parameter=order_id>7</parameter></function></seed:tool_call>",
    ],
)
def test_a_known_call_inside_any_calls_tag_is_recovered(before, text):
    message = recover(before + text, TOOLS)
    assert (made(message), message.content, message.repairs[0]) == ([ORDER_7], before.strip(), "call_in_text")


@pytest.mark.parametrize("before", ["", "It is 17, I think.\n"])
@pytest.mark.parametrize(
    "text",
    [
        "<|tool_calls_section_begin|><|tool_call_begin|>call_9<|tool_call_argument_begin|>{",
        '<function_calls><invoke name="get_order"><order_id>7</order_id></invoke></function_calls>',
        f'{SEPARATOR}<tool_call>\n{SEPARATOR}<invoke name="get_order">{SEPARATOR}<order_id>7{SEPARATOR}</order_id>',
        "<|tool_call|>look the order up",
        '<|START_ACTION|>[{"tool_name": "get_order", "parameters": {"order_id": 7}}]<|END_ACTION|>',
        "<start_function_call>call:get_order{order_id:<escape>7<escape>}<end_function_call>",
        "<use_mcp_tool><tool_name>get_order</tool_name></use_mcp_tool>",
        "```tool_code\nprint(default_api.get_order(order_id=7))\n```",
        "<get_order>\n<order_id>7</order_id>\n</get_order>",
        "<ping></ping>",
        '<function name="invented"></function>',
        "<acme|tool_call>ping</acme|tool_call>",
        f"<|tool_use|>note<|text|><tool_call>{JSON_7}</tool_call>",
        'So <run name="get_order"><arg key="order_id">7</arg></run> and then I wait.',
        '<run name="get_order"><arg key="order_id">7</arg></run>',
        '<|zap|>get_order<|with|>{"id": 7}<|done|> It has shipped.',
        f"<act>{JSON_7}</act>",
        "⟦do⟧ get_order order_id=7 ⟦/do⟧",
        '>>>get_order\n{"order_id": 7}',
        'get_order\n{"order_id": 7}',
        "[Tool call: ping()]",
        'assistantcommentary to=functions.get_order json{"order_id": 7}',
        'I will look functions.get_order:0{"order_id": 7}',
        '✿FUNCTION✿: get_order\n✿ARGS✿: {"order_id": 7}',
        'Action: get_order\nAction Input: {"order_id": 7}\nObservation: shipped',
        '{"tool": "get_order", "args": {"order_id": 7}}',
        '{"thought": "Look.", "action": "get_order", "order_id": 7}',
        '{"get_order": {"order_id": 7}}',
        f'{{"tool_calls": [{{"type": "function", "function": {JSON_7}}}]}}',
    ],
)
def test_a_call_in_unknown_markup_is_an_error_and_never_the_answer(before, text):
    for message in (recover(before + text, TOOLS), get_format("qwen").parse(before + text, TOOLS)):
        assert message.calls and all(call.error for call in message.calls)


def test_a_reply_that_is_only_a_fenced_call_in_unknown_markup_is_an_error():
    assert made(recover('```json\n{"tool": "get_order", "args": {"order_id": 7}}\n```', TOOLS)) == [("get_order", None)]


@pytest.mark.parametrize(
    "text",
    [
        "<answer>get_order</answer>",
        '<answer>{"tool": "get_order", "order_id": 7}</answer>',
        "<ul><li>get_order: order_id=7</li></ul>",
        "<note><text>Hi</text><sent>yes</sent></note>",
        '<a href="/get_order?order_id=7">The order</a>',
        "<note>It has shipped.</note>",
        '{"note": "shipped", "text": "Hi"}',
        '{"source": "get_order", "data": {"order_id": 7, "status": "shipped"}}',
        '{"tool": "get_order", "order_id": 7, "status": "shipped"}',
        '{"tool": "get_order"}',
        "It has shipped.\n\nTool used: get_order(order_id=7)",
        "It has shipped. (Source: get_order(order_id=7))",
        "My tools:\n- get_order(order_id: int)\n- ping()",
        "| tool | arguments |\n|---|---|\n| get_order | order_id=7 |",
        "[NOTE] I ran get_order with the value order_id=7 (it has shipped)",
        "The <function_calls> tag and <invoke name='x'> are Claude's.",
        "[tool_use](https://example.org) explains it.",
        "<tool_result>shipped</tool_result>",
        "17<|im_end|>",
    ],
)
def test_an_answer_that_only_names_a_tool_or_a_tag_stays_the_answer(text):
    message = recover(text, TOOLS)
    assert (message.calls, message.content) == ((), text)
