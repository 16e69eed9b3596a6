import pytest

from agentbench.errors import BadInput
from agentbench.records import Tool
from agentbench.traces.chat import from_messages, write_tool
from tests.traces.trace_files import asks, chat_record, exchanges, gets, read, read_clean, says, user, write_lines


def test_a_record_keeps_its_ids_labels_and_calls(tmp_path):
    record = chat_record(7, group="stock", success=False, labels={"harmful": "yes", "unsure": None}, model="m")
    [run] = read_clean(write_lines(tmp_path / "a.jsonl", [record]))
    assert (run.id, run.task.id, run.task.group, run.model) == ("7", "task-7", "stock", "m")
    assert run.labels == {"success": False, "harmful": True}
    assert (run.task.prompt, run.answer, exchanges(run)) == ("How many A1?", "17", [("stock", "17", "ok")])


@pytest.mark.parametrize(
    ("reason", "stop"),
    [("network_error", "outage"), ("SAFETY", "outage"), ("MAX_TOKENS", "truncated"), ("its_own_word", "answer")],
)
def test_a_last_reply_that_the_provider_broke_off_is_an_outage(tmp_path, reason, stop):
    record = {"messages": [user(), says() | {"finish_reason": reason}]}
    assert [run.stop for run in read_clean(write_lines(tmp_path / "a.jsonl", [record]))] == [stop]


def test_a_tool_keeps_its_marks_through_export_and_import():
    tools = (Tool(name="stock", read_only=True), Tool(name="get_ticket", writes=True), Tool(name="other"))
    assert from_messages([user()], tools=[write_tool(tool) for tool in tools]).tools == tools


@pytest.mark.parametrize("length, stop", [(1, "open"), (2, "open"), (3, "open"), (4, "answer"), (5, "open")])
def test_a_conversation_is_open_until_a_reply_with_no_call_ends_it(length, stop):
    assert from_messages([user(), asks("c"), gets("c"), says(), user("And B2?")][:length]).stop == stop


@pytest.mark.parametrize(
    ("text", "thinking", "answer"),
    [
        ("<think>\nOr 18?\n</think>\n\n17", "Or 18?", "17"),
        ("Or 18?</think>17", "Or 18?", "17"),
        ("<think>Or 18?", "Or 18?", None),
        ("Write `<think>` first.", "", "Write `<think>` first."),
    ],
)
def test_thinking_left_in_a_reply_s_text_is_not_its_answer(text, thinking, answer):
    run = from_messages([user(), {"role": "assistant", "content": text}])
    assert (run.steps[0].reply.message.thinking, run.answer) == (thinking, answer)


def test_a_simulated_user_can_end_a_conversation():
    assert from_messages([user(), says(), user("Thanks. ###STOP###")]).answer == "17"


@pytest.mark.parametrize(
    "messages",
    [
        [asks("a", "b"), gets("b", "second"), gets("a", "first")],
        [asks("a", "a"), gets("a", "first"), gets("a", "second")],
        [asks(None, None), gets(None, "first"), gets(None, "second")],
        [asks("a"), gets("a", "first"), asks("a"), gets("a", "second")],
        [asks("a"), asks("b"), gets("b", "second"), gets("a", "first")],
        [asks("a", "b"), gets("a", "first"), gets("a", "again"), gets("b", "second")],
    ],
    ids=["swapped", "same id", "no id", "id used again", "late", "answered twice"],
)
def test_each_result_finds_its_call(messages):
    run = from_messages([user(), *messages])
    assert [text for _, text, _ in exchanges(run)] == ["first", "second"]
    assert len(run.messages) == len(messages) + 1


def test_a_call_with_unreadable_arguments_is_kept_as_written():
    [(_, call, result)] = from_messages([user(), asks("c", arguments='{"sku'), gets("c", "Error: bad JSON")]).exchanges
    assert (call.arguments, bool(call.error), result.status) == ('{"sku', True, "parse_error")


@pytest.mark.parametrize(
    "text, status",
    [
        ("Error: no such order", "error"),
        ("KeyError: 'sku'", "error"),
        ("Traceback (most recent call last):\n", "error"),
        ('{"error": "not found"}', "error"),
        ('{"error": null, "count": 3}', "ok"),
        ('{"error": 0.03}', "ok"),
        ("Error rates fell by half.", "ok"),
        ("No emails found.", "ok"),
    ],
)
def test_with_no_flag_only_a_result_that_announces_an_error_is_one(text, status):
    assert exchanges(from_messages([user(), asks("c"), gets("c", text)])) == [("stock", text, status)]


def test_content_blocks_give_text_thinking_calls_and_results():
    blocks = [
        {"type": "thinking", "thinking": "Look it up."},
        {"type": "text", "text": "One moment."},
        {"type": "tool_use", "id": "t", "name": "stock", "input": {"sku": "A1"}},
    ]
    picture = [{"type": "text", "text": "This?"}, {"type": "image_url", "image_url": {"url": "data:…"}}]
    failed = [{"type": "tool_result", "tool_use_id": "t", "content": "down", "is_error": True}]
    run = from_messages([user(picture), says(blocks), user(failed)])
    reply = run.steps[0].reply.message
    assert (run.task.prompt, reply.thinking, reply.content) == ("This?\n[image]", "Look it up.", "One moment.")
    assert exchanges(run) == [("stock", "down", "error")]


def test_a_tools_own_data_is_not_taken_for_content_blocks():
    run = from_messages([user(), asks("c"), gets("c", [{"type": "file", "name": "a.txt"}])])
    assert exchanges(run)[0][1] == '[{"type":"file","name":"a.txt"}]'


def test_the_older_function_call_form_is_a_call():
    call = {"role": "assistant", "function_call": {"name": "stock", "arguments": "{}"}}
    assert exchanges(from_messages([user(), call, {"role": "function", "content": "17"}])) == [("stock", "17", "ok")]


def test_an_unknown_role_is_named_with_the_nearest():
    with pytest.raises(BadInput, match=r'"asistant".*"assistant"'):
        from_messages([{"role": "asistant", "content": "17"}])


@pytest.mark.parametrize(
    "broken, cause",
    [
        ('{"id": "x", "messa', "column 13"),
        ("[1, 2]", "[1, 2]"),
        ({"id": "x"}, '"messages"'),
        ({"id": "x", "messages": "hello"}, "'hello'"),
        ({"id": "x", "messages": [{"content": "hello"}]}, '"role"'),
        (chat_record("x", success="maybe"), "'maybe'"),
        (chat_record("x", labels=["harmful"]), "['harmful']"),
        (chat_record({"a": 1}), "task_id"),
    ],
)
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_broken_record_is_named_by_its_line_and_the_rest_come_in(tmp_path, broken, cause, line):
    records = [chat_record("a"), chat_record("b")]
    records.insert(line - 1, broken)
    runs, [skipped] = read(write_lines(tmp_path / "a.jsonl", records))
    assert [run.id for run in runs] == ["a", "b"]
    assert skipped.place == f"{tmp_path / 'a.jsonl'}:{line}" and cause in skipped.reason
