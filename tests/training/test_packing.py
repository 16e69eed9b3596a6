import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from agentbench import LocalModel
from agentbench.models.engine import kernels, linear
from agentbench.models.engine.linear import lora_in_place
from agentbench.models.hardware import cpu_has_bfloat16
from agentbench.records import TokenIds
from agentbench.training import packing, tree_attention
from agentbench.training.data.segments import build_segments
from agentbench.training.packing import backward_weighted, token_logprobs
from tests.tiny_models import save_tiny

PROMPT = tuple(range(10, 50))


def episode(question, *turns):
    first, *rest = turns
    later = [TokenIds(read=(7, 8, 9), sampled=sampled) for sampled in rest]
    return build_segments([TokenIds(read=PROMPT + question, sampled=first, restarts=True), *later])[0]


def adapted(module):
    torch.manual_seed(1)
    return get_peft_model(module, LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False))


def alone(model, segment):
    ids = torch.tensor(segment.ids)
    return (
        model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[torch.tensor(segment.loss_mask[1:]), 0]
    )


FORKED = [
    episode((60,), (70, 71), (80, 81)),
    episode((60,), (70, 71), (80, 81)),  # the same again
    episode((60,), (70, 71)),  # the start of another
    episode((60,), (70, 72), (80, 81)),
    episode((61, 62), (73,), (80, 82, 83)),
    episode((61, 63, 64), (70, 71), (84,)),
    *build_segments([TokenIds(read=(10, 5, 6), sampled=(70, 71), restarts=True)]),  # another prompt
]


@pytest.mark.parametrize(
    ("architecture", "budget", "options"),
    [
        ("llama", 999, ""),
        ("llama", 55, "recompute"),
        ("qwen3", 1, "plain attention, no oneDNN"),
        ("gemma3_text", 999, "plain attention"),
        ("gemma3_text", 1, "recompute"),
        ("lfm2", 999, ""),
    ],
)
def test_a_tree_has_the_gradients_of_its_segments_read_alone(tmp_path, architecture, budget, options, monkeypatch):
    monkeypatch.setattr(tree_attention, "_TILE_CPU", 16)
    monkeypatch.setattr(packing, "_MIN_TRUNK", 2)
    if "plain attention" in options:
        monkeypatch.setattr(kernels, "_kernel", lambda _: "plain")
        monkeypatch.setattr(kernels, "_MAX_SCORES", 500)
    onednn = "no oneDNN" not in options and torch.backends.mkldnn.is_available()
    monkeypatch.setattr(linear, "_prefers_onednn", lambda _: onednn)
    folder = str(save_tiny(tmp_path, architecture))
    packed, plain = (
        adapted(LocalModel(name=folder).load().module).train(),
        adapted(AutoModelForCausalLM.from_pretrained(folder)),
    )
    if "recompute" in options:
        packed.activation_checkpointing_enable()
    weights = [torch.randn(sum(segment.loss_mask)) for segment in FORKED]
    weights[3][-2:], weights[4][0], weights[5][:] = 0, 0, 0
    with lora_in_place(packed):
        terms = backward_weighted(packed, FORKED, weights, budget)
    expected = [alone(plain, segment) for segment in FORKED]
    torch.testing.assert_close(token_logprobs(packed, FORKED, budget), expected, atol=1e-3, rtol=1e-3)
    weighted = [values @ row for values, row in zip(expected, weights, strict=True)]
    assert [row.sum().item() for row in terms] == pytest.approx([value.item() for value in weighted], abs=1e-3)
    sum(weighted).backward()
    for ours, theirs in zip(packed.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=2e-3, rtol=2e-3)


@pytest.mark.skipif(not cpu_has_bfloat16(), reason="this CPU has no arithmetic for bfloat16")
def test_mixed_precision_rounds_the_gradient_a_little_and_leaves_it_in_float32(tiny):
    model, gradients = adapted(LocalModel(name=tiny).load().module).train(), []
    for mixed_precision in (False, True):
        model.zero_grad()
        with lora_in_place(model, mixed_precision):
            backward_weighted(model, FORKED, [torch.ones(len(segment.steps)) for segment in FORKED], 999)
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.requires_grad]))
    exact, rounded = gradients
    assert rounded.dtype == torch.float32
    assert 1e-4 < (rounded - exact).norm() / exact.norm() < 0.1


@pytest.mark.parametrize(
    ("stored", "dtype", "native", "is_mixed"),
    [
        ("bfloat16", "auto", True, True),
        ("bfloat16", "auto", False, False),
        ("bfloat16", "float32", True, False),
        ("float32", "auto", True, False),
    ],
)
def test_mixed_precision_is_used_only_where_it_gains_and_rounds_no_weight(
    tmp_path, monkeypatch, stored, dtype, native, is_mixed
):
    folder = save_tiny(tmp_path, "llama")
    AutoModelForCausalLM.from_pretrained(folder, dtype=stored).save_pretrained(tmp_path / "again")
    (tmp_path / "again" / "config.json").replace(folder / "config.json")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert LocalModel(name=str(folder), dtype=dtype).load(trainable=True).mixed_precision == is_mixed


def test_shared_tokens_are_read_once_and_those_with_no_weight_get_no_logits(tiny):
    model, passes = adapted(LocalModel(name=tiny).load().module), []
    model.register_forward_hook(
        lambda _, __, given, output: passes.append((given["input_ids"].numel(), output.logits.shape[1])),
        with_kwargs=True,
    )
    weights = [torch.tensor(row) for row in ([1.0, 1, 1, 1], [1.0, 1, 1, 1], [0.0, 0], [1.0, 1, 0, 0])]
    backward_weighted(model, FORKED[:4], weights, 999)
    assert passes == [(len(FORKED[0].ids) - 1, 4)]
    passes.clear()
    backward_weighted(model, [FORKED[0], FORKED[4]], [torch.ones(4)] * 2, 5)  # the prompt is run once, as a trunk
    assert [tokens for tokens, _ in passes] == [len(PROMPT), *(len(FORKED[n].ids) - 1 - len(PROMPT) for n in (0, 4))]
