import asyncio
import json
import sys
from dataclasses import replace
from functools import reduce
from random import Random

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from agentbench import BadInput, LocalModel, Message, Tool
from agentbench.errors import ContextFull
from agentbench.models import hardware
from agentbench.models.engine import batch, decoders, kernels, linear, prefix_cache
from agentbench.models.engine.attention import uses_layouts
from agentbench.models.engine.speculative import NgramProposer
from agentbench.models.sampling import Sampling
from agentbench.runner import run_sync
from tests.tiny_models import ARCHITECTURES, WITH_LAYOUTS, save_tiny

TOOLS = (Tool(name="stock", description="Units in stock."),)
PROMPTS = ["Hi", "How many A1 are there?", "Zürich 東京", "How many A2 are there?"]


def converse(loaded, prompts, turns=2, temperature=0.0, seeds=None, concurrency=48, recalled=()):
    """Return each prompt's replies, from conversations that run side by side."""

    async def one(policies, seed, prompt, semaphore):
        async with semaphore:
            policy, history, replies = policies(seed), [Message(role="user", content=prompt)], []
            for turn in range(turns):
                if turn < len(recalled):
                    policy.recall(history, TOOLS, recalled[turn])
                replies.append(recalled[turn] if turn < len(recalled) else await policy.reply(history, TOOLS))
                history += [replies[-1].message, Message(role="user", content="And " + prompt)]
            return replies

    async def together():
        async with loaded.policies(Sampling(temperature)) as policies:
            pairs, semaphore = zip(seeds or range(len(prompts)), prompts, strict=True), asyncio.Semaphore(concurrency)
            return await asyncio.gather(*(one(policies, seed, prompt, semaphore) for seed, prompt in pairs))

    return run_sync(together())


def count_tokens(loaded):
    """Return a list to which each forward pass adds its number of tokens."""
    passes = []
    loaded.module.get_input_embeddings().register_forward_hook(lambda _, ids, __: passes.append(ids[0].numel()))
    return passes


def ids_of(conversations):
    return [[reply.ids for reply in replies] for replies in conversations]


def assert_greedy(plain, conversations, max_tokens):
    for replies in conversations:
        ids = []
        for reply in replies:
            ids += reply.ids.read
            expected = plain.generate(torch.tensor([ids]), max_new_tokens=max_tokens, do_sample=False)[0, len(ids) :]
            assert list(reply.ids.sampled) == expected.tolist()
            ids += reply.ids.sampled


class EagerProposer(NgramProposer):
    """Proposes whenever it has a match, so most of its drafts are rejected."""

    def propose(self, context, max_tokens, min_chance, stop_ids):
        return super().propose(context, min(max_tokens, 3), 0, stop_ids)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_greedy_turns_in_a_batch_equal_plain_generate(tmp_path, architecture, monkeypatch, caplog):
    monkeypatch.setattr(decoders, "_MAX_BATCHED_TOKENS", 50)  # so that prefill is chunked, beside others' decoding
    monkeypatch.setattr(prefix_cache, "_INITIAL_SLOTS", 16)  # so that the cache grows, and slots are used again
    monkeypatch.setattr(batch, "_KEYS_PER_BLOCK_CPU", 200)
    folder = str(save_tiny(tmp_path, architecture))
    loaded = replace(LocalModel(name=folder, max_tokens=9).load(), proposer=EagerProposer())
    assert (
        uses_layouts(loaded.module)
        == (architecture in WITH_LAYOUTS)
        != any(r.name == "agentbench" for r in caplog.records)
    )
    passes = count_tokens(loaded)
    conversations = converse(loaded, PROMPTS)
    total = sum(reply.usage.new + reply.usage.generated for replies in conversations for reply in replies)
    assert architecture in WITH_LAYOUTS or sum(passes) < total + 2 * conversations[0][0].usage.cached
    assert_greedy(AutoModelForCausalLM.from_pretrained(folder), conversations, 9)
    if architecture in WITH_LAYOUTS:  # again, with drafts that are accepted, and an accelerator's attention
        monkeypatch.setattr(kernels, "_kernel", lambda _: "plain")
        assert ids_of(converse(loaded, PROMPTS)) == ids_of(conversations)


def test_16_bits_are_batched_too(tiny):
    loaded = LocalModel(name=tiny, dtype="bfloat16", max_tokens=4).load()
    assert uses_layouts(loaded.module)
    plain = AutoModelForCausalLM.from_pretrained(tiny)
    for (reply,) in converse(loaded, PROMPTS, turns=1):
        logits = plain(torch.tensor([reply.ids.read + reply.ids.sampled[:-1]])).logits[0, len(reply.ids.read) - 1 :]
        assert (logits.amax(-1) - logits[range(len(logits)), list(reply.ids.sampled)]).max() < 0.3


def test_a_long_branch_gives_its_slots_back():
    tree = prefix_cache.PrefixCache()
    for _ in range(2):
        node = reduce(tree.add, range(50_000), tree.root)
        slot = node.slot
        del node
    assert slot < 70_000


@pytest.mark.parametrize("concurrency", [1, 8])
def test_no_token_is_computed_twice_whichever_episodes_share_it(tiny, concurrency):
    loaded = replace(LocalModel(name=tiny, max_tokens=5).load(), proposer=None)
    passes = count_tokens(loaded)
    conversations = converse(loaded, PROMPTS * 2, turns=3, concurrency=concurrency)
    whole = [[token for reply in replies for token in reply.ids.read + reply.ids.sampled] for replies in conversations]
    # An episode's last token is never read.
    assert sum(passes) == len({tuple(ids[:end]) for ids in whole for end in range(1, len(ids))})
    first, second, _ = (reply.usage for reply in conversations[0])
    assert "stock" in loaded.tokenizer.decode(whole[0][: first.cached])
    assert second.cached == first.cached + first.new + first.generated


@pytest.mark.parametrize("temperature", [0.0, 0.3])
def test_speculation_and_the_prefix_cache_save_passes_and_change_no_sample(tiny, temperature):
    loaded = LocalModel(name=tiny, max_tokens=24).load()
    passes = count_tokens(loaded)
    plain = replace(loaded, proposer=None)
    alone = [converse(plain, ["Hi"], 1, temperature, [seed])[0] for seed in range(4)]
    assert len(passes) == sum(reply.usage.generated for (reply,) in alone)
    assert len({reply.ids for (reply,) in alone}) == (4 if temperature else 1)
    for concurrency in (1, 4):
        assert ids_of(converse(loaded, ["Hi"] * 4, 1, temperature, concurrency=concurrency)) == ids_of(alone)
    for _ in range(3):
        passes.clear()
        assert ids_of(converse(loaded, ["Hi"], 1, temperature)) == ids_of(alone[:1])
    assert len(passes) < 12


def round_to_16_bits(module):
    """As most checkpoints are stored."""
    for weight in module.parameters():
        weight.data.copy_(weight.bfloat16())


@pytest.mark.skipif("x86" not in torch.backends.quantized.supported_engines, reason="FBGEMM is for x86")
def test_weights_are_packed_only_while_16_bits_hold_them(tiny):
    loaded = LocalModel(name=tiny, max_tokens=6).load()
    module = loaded.module
    module.lm_head.bias = torch.nn.Parameter(torch.randn(module.lm_head.out_features))
    assert not linear.pack(module)
    round_to_16_bits(module)
    assert len(linear.pack(module)) == 15
    module.lm_head.weight.data.neg_()
    module.model.layers[0].mlp.up_proj.weight.data[0, 0] = 1 + 2**-20
    conversations = converse(loaded, PROMPTS[:2], turns=1)
    assert len(linear.pack(module)) == 14
    module.set_attn_implementation("sdpa")
    assert_greedy(module, conversations, 6)


@pytest.mark.parametrize("onednn", [False, torch.backends.mkldnn.is_available()])
@pytest.mark.parametrize("stored", [16, 32])
@pytest.mark.parametrize("options", [{"use_rslora": True}, {"use_dora": True}])
def test_a_trainable_adapter_generates_as_its_own_forward_does_and_is_left_untouched(
    tiny, options, stored, onednn, monkeypatch
):
    monkeypatch.setattr(linear, "_prefers_onednn", lambda _: onednn)
    loaded = LocalModel(name=tiny, max_tokens=6).load()
    if stored == 16:
        round_to_16_bits(loaded.module)
    config = LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False, **options)
    module = get_peft_model(loaded.module, config)
    before = {name: weight.clone() for name, weight in module.state_dict().items()}
    unmerged, layer = [], module.model.model.layers[0].mlp.up_proj
    layer.forward = in_training = layer.forward
    layer.lora_A.default.register_forward_hook(lambda *_: unmerged.append(1))
    conversations = converse(replace(loaded, module=module), PROMPTS[:2], turns=1)
    assert bool(unmerged) == ("use_dora" in options)
    assert all(torch.equal(weight, before[name]) for name, weight in module.state_dict().items())
    assert vars(layer).pop("forward") is in_training
    assert not any("forward" in vars(layer) for layer in module.modules())
    module.set_attn_implementation("sdpa")
    assert_greedy(module, conversations, 6)


def test_an_episode_that_recalls_its_turns_goes_on_as_it_would_have(tiny):
    loaded = LocalModel(name=tiny, max_tokens=8).load()
    (whole,) = converse(loaded, ["Hi"], turns=4, temperature=1.0)
    assert converse(loaded, ["Hi"], turns=4, temperature=1.0, recalled=whole[:2]) == [whole]


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory"), None],
    ids=["cuda", "mps", "cpu"],
)
def test_running_out_of_memory_names_the_setting(tiny, error):
    def allocate(*_):
        raise error or torch.empty(2**60, dtype=torch.uint8)

    loaded = LocalModel(name=tiny).load()
    loaded.module.register_forward_hook(allocate)
    with pytest.raises(BadInput, match=r"memory.* \d episodes.*concurrency"):
        converse(loaded, PROMPTS)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse or swap")
def test_memory_that_is_not_there_is_not_asked_for(tiny, monkeypatch):
    loaded = LocalModel(name=tiny, max_tokens=200).load()
    monkeypatch.setattr(prefix_cache, "_INITIAL_SLOTS", 16)
    monkeypatch.setattr(hardware, "free_memory", lambda _: -(2**60))
    with pytest.raises(BadInput, match=r"GB.*concurrency"):
        converse(loaded, PROMPTS)
    with pytest.raises(BadInput, match=r"memory.*model\.dtype=bfloat16"):
        LocalModel(name=tiny, device="cpu").load()


@pytest.mark.parametrize("episodes", [0.5, 2.5])
def test_episodes_wait_for_memory_and_sample_what_they_would_have(tiny, monkeypatch, episodes):
    loaded, prompts = LocalModel(name=tiny, max_tokens=4).load(), [f"{number} boxes? " * 20 for number in range(6)]
    expected = converse(loaded, prompts, turns=3, temperature=1.0)
    longest = max(sum(len(reply.ids.read + reply.ids.sampled) for reply in replies) for replies in expected)
    limit, slots = int(episodes * longest), []
    free = limit * prefix_cache.slot_bytes(loaded.module) / decoders._CACHE_SHARE
    monkeypatch.setattr(decoders, "free_memory", lambda _: free)
    monkeypatch.setattr(prefix_cache, "_INITIAL_SLOTS", 16)
    store = prefix_cache.PrefixCache.store
    monkeypatch.setattr(prefix_cache.PrefixCache, "store", lambda *given: slots.append(store(*given)) or slots[-1])
    assert converse(loaded, prompts, turns=3, temperature=1.0) == expected
    assert max(map(len, slots)) <= max(limit, longest) + 32
    assert 2 * slots[0][0].nbytes == prefix_cache.slot_bytes(loaded.module)


def test_an_unbatched_model_drops_other_episodes_caches_when_memory_is_short(tmp_path, monkeypatch):
    loaded = LocalModel(name=str(save_tiny(tmp_path, "lfm2"))).load()
    decoder, sequences = decoders.SequentialDecoder(loaded.module, Sampling(0)), []

    def reply(tokens):
        sequences.append(decoders.SequenceState(tokens))
        request = decoders.GenerationRequest(sequences[-1], 1, frozenset(), Random(0))
        with torch.inference_mode():
            decoder.step([request])
        return request.output_ids

    first = reply("abc")
    reply("abd")
    monkeypatch.setattr(decoders, "free_memory", lambda _: 0)
    assert reply("abc") == first
    assert [sequence.hf_cache is not None for sequence in sequences] == [True, False, True]


def test_a_seed_gives_the_same_sample_in_any_batch(tiny):
    loaded = LocalModel(name=tiny, max_tokens=12).load()
    (alone,) = converse(loaded, ["Hi"], temperature=1.0, seeds=[7])
    other, same = converse(loaded, ["Hi", "Hi"], temperature=1.0, seeds=[8, 7])
    assert [r.ids for r in same] == [r.ids for r in alone] != [r.ids for r in other]


def test_a_turn_is_complete_on_a_second_end_token(tmp_path):
    folder = save_tiny(tmp_path)
    ((cut,),) = converse(LocalModel(name=str(folder), max_tokens=4).load(), ["Hi"], turns=1)
    assert cut.truncated
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [256, cut.ids.sampled[2]]}))
    ((ended,),) = converse(LocalModel(name=str(folder), max_tokens=4).load(), ["Hi"], turns=1)
    assert not ended.truncated
    assert ended.ids.sampled[-1] == cut.ids.sampled[2]


def test_an_episode_samples_no_more_than_its_budget(tiny):
    loaded = replace(LocalModel(name=tiny, max_tokens=4).load(), episode_tokens=6)
    assert [reply.usage.generated for reply in converse(loaded, ["Hi"])[0]] == [4, 2]
    with pytest.raises(ContextFull, match=r"grpo\.max_tokens"):
        converse(loaded, ["Hi"], turns=3)


def test_a_prompt_that_cannot_fit_names_the_setting(tiny):
    with pytest.raises(ContextFull, match=r"model\.context"):
        converse(LocalModel(name=tiny, context=20).load(), ["Hi"])


def test_an_adapter_of_another_model_is_refused_by_name(tiny, tmp_path):
    (tmp_path / "adapter_config.json").write_text('{"base_model_name_or_path": "org/other"}')
    with pytest.raises(BadInput, match=r"model\.name=org/other"):
        LocalModel(name=tiny, adapter=str(tmp_path)).identify()


@pytest.mark.parametrize("engine", [{}, {"engine": "vllm", "vllm_command": sys.executable}])
def test_an_adapter_that_does_not_load_whole_is_refused(tiny, tmp_path, engine):
    get_peft_model(LocalModel(name=tiny).load().module, LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path)
    file, model = tmp_path / "adapter_model.safetensors", LocalModel(name=tiny, adapter=str(tmp_path), **engine)
    model.load()
    whole = {name: weight.clone() for name, weight in load_file(file).items()}
    first, *rest = whole
    for weights in (
        {name.replace(".layers.", ".language_model.layers."): weight for name, weight in whole.items()},
        {name: whole[name] for name in rest},
        whole | {first.replace("layers.0", "layers.7"): whole[first].clone()},
        whole | {first: whole[first][:, :5].clone()},
        None,
    ):
        if weights:
            save_file(weights, file)
        else:
            file.write_bytes(file.read_bytes()[:-9])
        with pytest.raises(BadInput, match=r"model\.adapter="):
            model.load()
