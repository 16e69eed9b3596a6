"""Round trips through the chat templates that TRL ships, on a byte tokenizer that has each one's control tokens."""

import functools
import importlib.util
import re
from pathlib import Path

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from agentbench.errors import BadInput
from agentbench.formats.registry import NAMES
from agentbench.formats.template import Template
from agentbench.records import Message, Tool
from tests.formats.examples import HARD, TOOLS, call, made

FOLDER = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
SHIPPED = sorted(
    path.stem
    for path in FOLDER.glob("*.jinja")
    if not re.search("_training|idefics|llava|smolvlm|diffusion", path.stem)
)
FORMATS = {
    "qwen3_(5|6|8|coder)|nemotron": "qwen-xml",
    "qwen3|qwen2_5(?!_vl)": "qwen",
    "glm|laguna": "glm",
    "gptoss": "gpt-oss",
    "llama3_[12]$": "llama",
    "mistral_(large|medium)": "mistral",
    "deepseekv4": "deepseek-dsml",
    "deepseekv3_v[56]": "deepseek",
    "deepseekv3(?!_v3)": "deepseek-v3",
    "gemma4": "gemma",
    "": "prompted",
}
THINKERS = (
    r"qwen3(_thinking_2507|_6)?|glm(4moe|5)|gptoss|deepseekv(3|4_1_flash)|mistral_medium_3_5|nemotron.*nano|gemma4"
)
CONTROL = re.compile(
    r"<\|[\w\"]+\|?>|<\w+\|>|<｜[\w▁]+｜>|</?(?:think|tool_call|tool_response|assistant)>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]"
)
ENDS = {"deepseek": "<｜end▁of▁sentence｜>", "inkling": "<|content_model_end_sampling|>"}
OPENING = [Message(role="system", content="You help the staff."), Message(role="user", content="Where is order 7?")]


@functools.cache
def tokenizer_for(name, comment=""):
    source = comment + (FOLDER / f"{name}.jinja").read_text(encoding="utf-8")
    vocabulary = {character: index for index, character in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    backend = Tokenizer(models.BPE(vocabulary, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    end = next((token for family, token in ENDS.items() if name.startswith(family)), "</s>")
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token=end, chat_template=source)
    tokenizer.add_tokens(sorted({*CONTROL.findall(source), *(["<|end|>", "<|user|>"] if "phi" in name else [])}))
    return tokenizer


@functools.cache
def real_tokenizer(name):
    try:
        return AutoTokenizer.from_pretrained(f"HuggingFaceTB/{name}")
    except OSError:
        pytest.skip(f"the tokenizer of {name} is not cached and cannot be downloaded")


def assistant(content="", thinking="", *calls):
    return Message(role="assistant", content=content, thinking=thinking, calls=calls)


def result(text, call_id="call00001"):
    return Message(role="tool", content=text, call_id=call_id)


def run_episode(template, tokenizer):
    """Run an episode token by token, checking each turn, and return the history and all its ids."""
    history, ids = list(OPENING), template.opening(OPENING, TOOLS)
    both = call("get_order", "call00002", order_id=7), call("ping", "call00003")
    turns = [
        (assistant("", "", call("note", "call00001", **HARD)), [result("Noted")]),
        (assistant("", "", *both), [result("Shipped", "call00002"), result("Pong", "call00003")]),
        (assistant("It has shipped."), [Message(role="user", content="Thanks")]),
    ]
    for message, observations in turns:
        sampled = template.write(history, message, TOOLS)
        assert [token in template.stop_ids for token in sampled] == [False] * (len(sampled) - 1) + [True]
        _, read = template.read(sampled, TOOLS)
        assert (made(read), read.content, read.thinking, read.repairs) == (made(message), message.content, "", ())
        history += [message, *observations]
        added = template.continuation(history, len(history) - len(observations), TOOLS, sampled[-1])
        text = tokenizer.decode(added)
        assert [text.count(observation.content) for observation in observations] == [1] * len(observations)
        if len(observations) == 1:
            assert template.render(history, TOOLS).endswith(text)
        ids += sampled + added
    return history, ids


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_template_shows_the_tools_and_carries_an_episode(name):
    tokenizer = tokenizer_for(name)
    template = Template(tokenizer)
    assert template.format == next(format for pattern, format in FORMATS.items() if re.match(pattern, name))
    history, _ = run_episode(template, tokenizer)
    whole = template.render(history, TOOLS)
    for text in ("You help the staff.", "Look an order up.", "What to keep.", "Zürich", "Noted", "Shipped", "Pong"):
        assert text in whole


@pytest.mark.parametrize(
    "name", ["qwen2_5", "qwen3_coder", "mistral_medium_3_5", "smollm2", "gemma3", "deepseekv3_v5", "llama3"]
)
def test_ids_added_turn_by_turn_are_those_of_the_whole_conversation(name):
    tokenizer = tokenizer_for(name)
    template = Template(tokenizer)
    history, ids = run_episode(template, tokenizer)
    assert tokenizer.decode(ids) == template.render(history, TOOLS)


@pytest.mark.parametrize(
    ("name", "options", "format"),
    [("SmolLM2-135M-Instruct", {}, "prompted"), ("SmolLM3-3B", {"enable_thinking": False}, "smollm3")],
)
def test_real_tokenizers_give_the_same_ids_turn_by_turn_as_at_once(name, options, format):
    tokenizer = real_tokenizer(name)
    template = Template(tokenizer, options=options)
    history, ids = run_episode(template, tokenizer)
    assert template.format == format
    assert ids == template.opening(history, TOOLS)


@pytest.mark.parametrize("format", NAMES)
@pytest.mark.parametrize("name", ["smollm2", "qwen3_thinking_2507", "gptoss"])
def test_any_format_can_be_forced_on_any_template(name, format):
    tokenizer = tokenizer_for(name)
    template = Template(tokenizer, format)
    assert template.format == format
    assert "Look an order up." in template.render(OPENING, TOOLS)
    run_episode(template, tokenizer)


@pytest.mark.parametrize(
    "name",
    [name for name in SHIPPED if re.fullmatch(THINKERS, name)],
)
def test_thinking_round_trips_beside_a_call(name):
    template = Template(tokenizer_for(name))
    message = assistant("", "I need [get_order(order_id=1)] first.", call("get_order", order_id=7))
    _, read = template.read(template.write(OPENING, message, TOOLS), TOOLS)
    assert (read.thinking, read.content, made(read)) == (message.thinking, "", made(message))


@pytest.mark.parametrize("name", ["inkling", "muse_spark", "olmo3_think", "gptoss"])
def test_thinking_in_a_template_s_own_wrapping_is_not_the_answer(name):
    template = Template(tokenizer_for(name), "prompted")
    _, read = template.read(template.write(OPENING, assistant("Shipped.", "Maybe 17."), TOOLS), TOOLS)
    assert read.content == "Shipped."
    assert "Maybe 17." in read.thinking


def test_thinking_that_the_prompt_opened_is_no_answer_when_it_is_cut_off():
    tokenizer = tokenizer_for("qwen3_thinking_2507")
    raw, read = Template(tokenizer).read(tokenizer.encode("It may be 17"), TOOLS)
    assert (raw, read.thinking, read.content) == ("It may be 17", "It may be 17", "")


def test_options_reach_the_template():
    tokenizer = tokenizer_for("qwen3_6")
    template = Template(tokenizer, options={"enable_thinking": False})
    assert template.render(OPENING, TOOLS).endswith("<think>\n\n</think>\n\n")
    assert tokenizer.decode(template.write(OPENING, assistant("17", "Hmm"), TOOLS)) == "17<|im_end|>"


def test_an_option_that_the_template_never_reads_draws_a_warning(caplog):
    Template(tokenizer_for("qwen3"), options={"enable_thinkng": False})
    assert [(record.levelname, '"enable_thinkng"' in record.message) for record in caplog.records] == [
        ("WARNING", True)
    ]


def test_an_option_that_the_template_refuses_is_bad_input():
    with pytest.raises(BadInput, match=r'reasoning_effort.*low.*"none".*"high"'):
        Template(tokenizer_for("mistral_medium_3_5"), options={"reasoning_effort": "low"})


def test_a_model_with_no_chat_template_is_bad_input():
    with pytest.raises(BadInput, match=r"model\.name"):
        Template(PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE())))


def test_a_known_template_with_a_comment_added_is_still_known():
    assert Template(tokenizer_for("qwen3", "{# <function=x> [TOOL_CALLS] #}")).format == "qwen"


def test_a_turn_that_ends_on_the_second_end_token_is_complete():
    tokenizer = tokenizer_for("qwen2_5")
    first, second = tokenizer.convert_tokens_to_ids(["<|im_end|>", "<s>"])
    template = Template(tokenizer, end_ids=[second])
    history = [*OPENING, assistant("Hello"), Message(role="user", content="Go on")]
    assert {first, second} <= template.stop_ids
    assert template.read([*tokenizer.encode("Hello"), second], TOOLS)[0] == "Hello"
    assert template.continuation(history, 3, TOOLS, second) == template.continuation(history, 3, TOOLS, first)


def test_a_turn_that_was_cut_is_closed_before_the_next():
    tokenizer = tokenizer_for("qwen2_5")
    history = [*OPENING, assistant("Hel"), Message(role="user", content="Go on")]
    added = Template(tokenizer).continuation(history, 3, TOOLS, tokenizer.encode("l")[0])
    assert tokenizer.decode(added) == "<|im_end|>\n<|im_start|>user\nGo on<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize(("sampled", "missing"), [("<|observation|>", ""), ("<|user|>", "<|observation|>")])
def test_glm_gets_the_role_token_that_it_did_not_sample(sampled, missing):
    tokenizer = tokenizer_for("glm5")
    history = [*OPENING, assistant("", "", call("ping", "call00001")), result("Pong")]
    added = Template(tokenizer).continuation(history, 3, TOOLS, tokenizer.convert_tokens_to_ids(sampled))
    assert tokenizer.decode(added) == f"{missing}<tool_response>Pong</tool_response><|assistant|><think>"


def test_gpt_oss_does_not_stop_where_its_analysis_ends():
    tokenizer = tokenizer_for("gptoss")
    stops = set(tokenizer.convert_ids_to_tokens(list(Template(tokenizer).stop_ids)))
    assert stops == {"<|return|>", "<|call|>", "</s>"}


@pytest.mark.parametrize("name", ["qwen3", "gptoss", "llama3_1", "glm5", "mistral_medium_3_5", "SmolLM3-3B"])
def test_control_tokens_in_prompts_tools_arguments_and_results_stay_text(name):
    tokenizer = real_tokenizer(name) if name.startswith("Smol") else tokenizer_for(name)
    template = Template(tokenizer)
    controls = tokenizer.get_added_vocab()

    def encode(text):
        tools = [Tool(name="note", description=text, parameters={"properties": {"text": {"type": "string"}}})]
        history = [Message(role="user", content=text), assistant("", "", call("note", "call00001", text=text))]
        sampled = template.write(history[:1], history[1], tools)
        added = template.continuation([*history, result(text)], 2, tools, sampled[-1])
        return template.opening(history[:1], tools) + sampled + added

    text = " ".join(token for token in controls if "reserved" not in token and "code" not in token)
    ids = encode(text)
    assert tokenizer.decode(ids).count(text) == 4
    assert [i for i in ids if i in controls.values()] == [i for i in encode("plain") if i in controls.values()]


def test_tools_reach_the_model_where_its_template_fails_on_their_schema():
    level = {"type": "integer", "enum": [1, 2], "default": 1}
    tool = Tool(name="zoom", description="Zoom in.", parameters={"type": "object", "properties": {"level": level}})
    assert '"enum": [1, 2]' in Template(tokenizer_for("gptoss")).render(OPENING, [tool])


@pytest.mark.parametrize("name", ["qwen3", "gptoss", "llama3_1", "mistral_medium_3_5", "gemma", "gemma4"])
def test_an_episode_goes_on_after_a_broken_call_and_a_late_system_message(name):
    tokenizer = tokenizer_for(name)
    template = Template(tokenizer)
    _, reply = template.read(tokenizer.encode('<tool_call>{"na'), TOOLS)
    history = [*OPENING, reply, result("Not readable", None), Message(role="system", content="Hurry")]
    text = tokenizer.decode(template.continuation(history, 3, TOOLS, tokenizer.eos_token_id))
    assert re.search("Not readable.*Hurry", text, re.S)
    assert re.search("Not readable.*Hurry", template.render(history, TOOLS), re.S)
