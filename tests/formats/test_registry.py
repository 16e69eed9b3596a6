import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbench.errors import BadInput
from agentbench.formats.registry import NAMES, get_format, recover
from agentbench.records import Message
from tests.formats.examples import HARD, ORDER, TOOLS, call, made

SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)
ORDER_7 = ("get_order", {"order_id": 7})
JSON_7 = '{"name": "get_order", "arguments": {"order_id": 7}}'
XML_7 = "<function=get_order>\n<parameter=order_id>\n7\n</parameter>\n</function>"


def written(name, *calls):
    return get_format(name).syntax.write(calls)


@pytest.mark.parametrize("name", NAMES)
def test_each_format_reads_what_it_writes(name):
    message = get_format(name).parse(written(name, call("note", **HARD), call("ping")), TOOLS)
    assert (made(message), message.content, message.repairs) == ([("note", HARD), ("ping", {})], "", ())


@pytest.mark.parametrize("name", NAMES)
def test_a_call_left_in_a_server_s_text_is_a_repair_and_never_the_answer(name):
    message = recover(f"<think>Hmm</think>Let me look.\n{written(name, call('get_order', order_id=7))}", TOOLS)
    assert (made(message), message.content, message.thinking) == ([ORDER_7], "Let me look.", "Hmm")
    assert message.repairs == ("call_in_text",)


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"prompted"}))
def test_a_call_in_another_format_is_a_repair(name):
    message = get_format("prompted").parse(written(name, call("get_order", order_id=7)), TOOLS)
    assert (made(message), message.repairs) == ([ORDER_7], ("other_format",))


@pytest.mark.parametrize("name", NAMES)
def test_a_cut_off_call_never_runs_with_less_and_the_call_before_it_survives(name):
    first, second = call("get_order", order_id=7), call("note", text="pay 1500", urgent=True)
    text = written(name, first, second)
    for cut in range(text.index("pay") - 3, len(text)):
        message = get_format(name).parse(text[:cut], TOOLS)
        assert made(message)[:2] in ([ORDER_7, ("note", None)], made(Message(role="assistant", calls=(first, second))))
        assert "pay" not in message.content


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "value",
    [
        "a </tool_call> b",
        "a </think> b",
        "<think>",
        "a </parameter> b </arg_value> c",
        f"<tool_call>{JSON_7}</tool_call>",
        "x\n[get_order(order_id=7)]\ny",
        "```python\nprint(1)\n```",
        "[TOOL_CALLS]ping[ARGS]{}",
        "null",
        "",
        "\n two lines \n",
    ],
)
def test_markup_inside_a_value_stays_in_the_value(name, value):
    message = get_format(name).parse(written(name, call("note", text=value), call("ping")), TOOLS)
    assert (made(message), message.content, message.thinking) == ([("note", {"text": value}), ("ping", {})], "", "")


@pytest.mark.parametrize(
    "text",
    [
        "The order has shipped.",
        '{"name": "Bingo", "age": 30}',
        '{"name": "ping"}',
        '{"name": "get_order", "description": "Looks up", "parameters": {"type": "object"}}',
        '[{"name": "Ada", "id": 1}, {"name": "Bo", "id": 2}]',
        f'{{"log": [\n{JSON_7}\n]}}',
        "[1, 2, 3]",
        "[sin(x)]",
        "[Note (1)] it shipped",
        "[ping()](https://example.org)",
        "I used [get_order(order_id=7)] and it has shipped.",
        "I found it with [get_order(order_id=7)].\nIt has shipped.",
        "get_order(order_id=7) says that it has shipped.",
        "Calls go between <tool_call> and </tool_call> tags.",
        f"Write `<tool_call>{JSON_7}</tool_call>` to call it.",
        f"For example:\n```json\n{JSON_7}\n```\nThat is all.",
        "Thinking ends with `</think>`.",
        "Send it to=ops",
        "analysis shows a rise",
    ],
)
def test_prose_and_json_answers_are_not_calls(text):
    answer = Message(role="assistant", content=text)
    assert recover(text, TOOLS) == answer
    assert [name for name in NAMES if get_format(name).parse(text, TOOLS) != answer] == []


def test_nothing_is_recovered_where_no_tool_was_offered():
    assert recover(f"<tool_call>{JSON_7}</tool_call>", ()).calls == ()


@pytest.mark.parametrize(
    ("name", "text", "repairs"),
    [
        ("qwen", f"<tool_call>\n{JSON_7}", ["unclosed_call"]),
        ("qwen", f"<tool_call>{JSON_7}}}</tool_call>", ["extra_brace"]),
        ("qwen", f"<tool_call>[{JSON_7}]</tool_call>", ["call_list"]),
        ("qwen", "<tool_call>{'name': 'get_order', 'arguments': {'order_id': 7,}}</tool_call>", ["python_literal"]),
        ("qwen", '<tool_call>{"name":"get_order","arguments":"{\\"order_id\\":7}"}</tool_call>', ["quoted_arguments"]),
        ("qwen", '<tool_call>{"parameters": {"order_id": 7}, "name": "get_order"}</tool_call>', ["arguments_key"]),
        ("qwen", f'<tool_call>{{"type": "function", "function": {JSON_7}}}</tool_call>', ["wrapped_call"]),
        ("qwen", f"```xml\n<tool_call>{JSON_7}</tool_call>\n```", ["code_fence"]),
        ("qwen", f"```json\n{JSON_7}\n```", ["code_fence", "other_format", "arguments_key"]),
        ("qwen", f"<think>I will look.\n<tool_call>{JSON_7}</tool_call></think>", ["call_in_thinking"]),
        ("qwen-xml", f"{XML_7}\n</tool_call>", ["missing_tag"]),
        ("qwen-xml", f"<tool_call>{XML_7.replace('</parameter>', '')}</tool_call>", ["unclosed_argument"]),
        ("glm", "<tool_call>get_order<arg_key>order_id</arg_key>7</arg_value></tool_call>", ["missing_tag"]),
        ("llama", '<|python_tag|>{"type": "function", "name": "get_order", "parameters": {"order_id": 7}}', []),
        ("llama", '<function=get_order>{"order_id": 7}</function>', []),
        ("mistral", f"[TOOL_CALLS] [{JSON_7}]", []),
        ("mistral", '[TOOL_CALLS]get_order[CALL_ID]a1b2c3d4e[ARGS]{"order_id": 7}', []),
        ("gpt-oss", '<|channel|>analysis to=functions.get_order code<|message|>{"order_id": 7}<|call|>', []),
        ("gpt-oss", '<|channel|>commentary to=functions.get_order<|channel|>commentary<|message|>{"order_id":7}', []),
        ("gpt-oss", '<|channel|>commentary to=get_order <|message|>{"order_id": 7}', ["missing_namespace"]),
        ("gpt-oss", 'analysisLook.assistantcommentary to=functions.get_order json{"order_id": 7}', []),
        ("prompted", "[get_order(7)]", ["positional_arguments"]),
        ("prompted", "get_order(order_id=7)", ["missing_brackets"]),
        ("prompted", "[get_order(order_id=7)", ["unclosed_call"]),
        ("prompted", "`[get_order(order_id=7)]`", ["code_fence"]),
        ("prompted", "<|tool_call_start|>[get_order(order_id=7)]<|tool_call_end|>", ["wrapped_call"]),
    ],
)
def test_a_call_whose_meaning_is_certain_is_read_and_each_repair_is_named(name, text, repairs):
    message = get_format(name).parse(text, TOOLS)
    assert (made(message), message.content, list(message.repairs)) == ([ORDER_7], "", repairs)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen", "<tool_call>"),
        ("qwen", "<tool_call>\nlook the order up\n</tool_call>"),
        ("qwen", '<tool_call>{"name": "get_order", "order_id": 7}</tool_call>'),
        ("qwen", '<tool_call>{"name": "note", "arguments": {"text": "a"}}, "urgent": true}</tool_call>'),
        ("qwen", '<tool_call>{"name": "get_order", "arguments": {"order_id": 7, "order_id": 8}}</tool_call>'),
        ("qwen", '<tool_call>{"name": "get_order", "arguments": {"order_id": NaN}}</tool_call>'),
        ("qwen", '<tool_call>{"name": "get_order", "arguments": [7]}</tool_call>'),
        ("qwen", '<tool_call>{"name": "note", "arguments": {"tags": ["a" "b"]}}</tool_call>'),
        ("qwen", '<tool_call>{"name": "note", "arguments": {"text": "say "hi}}</tool_call>'),
        ("qwen", '<tool_call>{"name": "note", "arguments": {"text": "\\ud83d"}}</tool_call>'),
        ("qwen-xml", "<tool_call><function=note><parameter=\nhi</parameter></function></tool_call>"),
        ("glm", "<tool_call>note<arg_key>text</arg_key><arg_value>a<arg_key>code</arg_key>b</arg_value></tool_call>"),
        ("mistral", '[TOOL_CALLS]note[ARGS]{"text": oops}'),
        ("gpt-oss", "<|channel|>analysis to=python code<|message|>print(1)<|call|>"),
        ("prompted", "[get_order(order_id=#7)]"),
        ("prompted", "[get_order(order_id=3+4)]"),
        ("prompted", "[get_order(order_id=)]"),
        ("prompted", "[get_order({'order_id': 7})]"),
        ("prompted", "[note(text=hello)]"),
        ("prompted", "[note(text=open('x').read())]"),
        ("prompted", "[note(text='a', 'b')]"),
    ],
)
def test_a_call_that_would_need_a_guess_is_an_error_and_its_neighbours_survive(name, text):
    good = written(name, call("get_order", order_id=7))
    message = get_format(name).parse(f"{good}\n{text}\n{good}", TOOLS)
    assert [arguments for _, arguments in made(message)] == [ORDER_7[1], None, ORDER_7[1]]
    assert (message.content, message.repairs) == ("", ())


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("[get_ordr(order_id=7)]", [("get_ordr", {"order_id": 7})]),
        ("[send-mail(from='a', cc=null, urgent=true)]", [("send-mail", {"from": "a", "cc": None, "urgent": True})]),
        ("[note(text=oops), get_order(order_id=7)]", [("note", None), ORDER_7]),
        ('[note(text="\\ud83d\\ude00", tags=("a",))]', [("note", {"text": "😀", "tags": ["a"]})]),
        ('[note(text="two\nlines")]', [("note", {"text": "two\nlines"})]),
        ("I will look it up: [get_order(order_id=7)]", [ORDER_7]),
    ],
)
def test_prompted_calls(text, calls):
    assert made(get_format("prompted").parse(text, TOOLS)) == calls


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [("code", "007", "007"), ("urgent", "True", True), ("place", "None", None), ("urgent", "2026-01-15", "2026-01-15")],
)
def test_the_schema_gives_the_type_of_a_value_between_tags(key, text, value):
    reply = f"<tool_call><function=note><parameter={key}>\n{text}\n</parameter></function></tool_call>"
    assert made(get_format("qwen-xml").parse(reply, TOOLS)) == [("note", {key: value})]


@pytest.mark.parametrize(
    ("text", "thinking", "content"),
    [
        ("<think>\nMaybe 3\n</think>\n\n17", "Maybe 3", "17"),
        ("Maybe 3</think>17", "Maybe 3", "17"),
        ("<think>Maybe 3", "Maybe 3", ""),
        ("<think>Maybe 3</think><think>or 4</think>17", "Maybe 3\nor 4", "17"),
        ("Well. <think>Maybe 3</think> 17", "Maybe 3", "Well.\n17"),
        ("[THINK]Maybe 3[/THINK]17", "Maybe 3", "17"),
        ("<|channel|>analysis<|message|>3?<|end|><|start|>assistant<|channel|>final<|message|>17", "3?", "17"),
        ("analysisMaybe 3assistantfinal17", "Maybe 3", "17"),
        (f"<think><tool_call>{JSON_7}</tool_call></think>17", f"<tool_call>{JSON_7}</tool_call>", "17"),
        (f"<tool_call>{JSON_7}</tool_call> No.</think>17", f"<tool_call>{JSON_7}</tool_call> No.", "17"),
    ],
)
def test_thinking_is_neither_the_answer_nor_a_call(text, thinking, content):
    assert recover(text, TOOLS) == Message(role="assistant", thinking=thinking, content=content)


def test_the_prompt_holds_the_tools_the_calls_and_the_results_as_plain_turns():
    history = [
        Message(role="system", content="Be brief."),
        Message(role="user", content="Where are 7 and 8?"),
        Message(role="assistant", calls=(call("get_order", order_id=7), call("get_order", order_id=8))),
        Message(role="tool", content="{shipped}"),
        Message(role="tool", content="lost"),
    ]
    system, *turns = get_format("prompted").prompt(history, [ORDER])
    assert system["content"].startswith("Be brief.\nTools:\nget_order(order_id: int): Look an order up.\n")
    assert turns == [
        {"role": "user", "content": "Where are 7 and 8?"},
        {"role": "assistant", "content": "[get_order(order_id=7), get_order(order_id=8)]"},
        {"role": "user", "content": "Result: {shipped}\nResult: lost"},
    ]


def test_an_unknown_format_is_answered_with_the_nearest():
    with pytest.raises(BadInput, match=r'"gptoss".*"gpt-oss"'):
        get_format("gptoss")


@SEEDED
@given(st.sampled_from(NAMES), st.text(), st.lists(st.text(), max_size=2), st.integers())
def test_any_value_round_trips(name, text, tags, floor):
    arguments = {"text": text, "tags": tags, "place": {"floor": floor}}
    assert made(get_format(name).parse(written(name, call("note", **arguments)), TOOLS)) == [("note", arguments)]


@SEEDED
@given(st.sampled_from(NAMES), st.sampled_from(NAMES), st.data())
def test_a_damaged_reply_always_gives_a_message_that_can_be_stored_and_shown_again(name, other, data):
    text = written(other, call("note", **HARD), call("ping"))
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    damage = data.draw(st.sampled_from(["", '"', "'", "{", "]", "\\", "\0", "</think>", "```", "<tool_call>"]))
    message = get_format(name).parse(text[:start] + damage + text[end:], TOOLS)
    assert Message.model_validate_json(message.model_dump_json()) == message
    assert get_format(name).prompt([message], ())[0]["role"] == "assistant"
