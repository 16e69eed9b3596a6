"""Makes a float32 model's linear layers quicker while it generates, and leaves its weights as they are.

A pass over few tokens mostly waits for the weights to come from memory. Most checkpoints have only 16 bits a weight, so
on x86 a copy of that size goes through FBGEMM, which still multiplies and adds in 32 bits. An adapter's term is added
to that. Elsewhere the adapter is merged, into a copy, since taking it out again would leave rounding errors.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from agentbench.models.hardware import free_memory

_Forward = Callable[[Tensor], Tensor]
_Term = tuple[Tensor, Tensor, float]  # LoRA's A, B and scale
_ROUNDING = 2**-25  # float16 holds a bfloat16 exactly, but for weights below 2^-17, which it moves by this at most
_packed: WeakKeyDictionary[nn.Module, tuple[tuple[int, float], Any]] = WeakKeyDictionary()  # with the weights' version


@contextmanager
def quick_linears(model: Any) -> Iterator[None]:
    forwards: dict[Any, _Forward] = {
        layer: partial(_halved, packed, layer.bias) for layer, packed in pack(model).items()
    }
    adapted = [layer for layer in model.modules() if _is_plain_lora(layer)]
    rest = [layer for layer in adapted if layer.base_layer not in forwards]
    for layer in adapted:
        if layer.base_layer in forwards:
            forwards[layer] = partial(_adapted, forwards[layer.base_layer], _terms(layer))
    if rest and _has_room(rest, 4):
        forwards |= {layer: partial(nn.functional.linear, weight=_merged(layer), bias=layer.bias) for layer in rest}
    own = {layer: vars(layer).get("forward") for layer in forwards}  # as training sets
    for layer, forward in forwards.items():
        layer.forward = forward
    try:
        yield
    finally:
        for layer, earlier in own.items():
            del layer.forward
            if earlier:
                layer.forward = earlier


def pack(model: Any) -> dict[Any, Any]:
    """The layers whose weights fit 16 bits, each with its copy, which is kept for as long as they do not change."""
    engine, layers = torch.backends.quantized.engine, [layer for layer in model.modules() if _is_plain(layer)]
    if model.device.type != "cpu" or engine not in ("x86", "fbgemm") or not _has_kernel():
        return {}
    stale = [layer for layer in layers if layer not in _packed or _packed[layer][0] != _version(layer)]
    if stale and not _has_room(stale, 2):
        return {}
    for layer in stale:
        weight = layer.weight.detach()
        fits = all((rows.half() - rows).abs_().max() <= _ROUNDING for rows in weight.split(256))
        _packed[layer] = _version(layer), torch.ops.quantized.linear_prepack_fp16(weight, None) if fits else None
    return {layer: _packed[layer][1] for layer in layers if _packed[layer][1] is not None}


def _has_kernel() -> bool:
    """torch means to drop these operators."""
    return hasattr(torch.ops.quantized, "linear_dynamic_fp16") and hasattr(torch.ops.quantized, "linear_prepack_fp16")


def _version(layer: Any) -> tuple[int, float]:
    """Not torch's own count, which misses writes through `.data`, as in PEFT's merge."""
    return layer.weight.data_ptr(), float(layer.weight.detach()[::64].sum())


def _has_room(layers: list[Any], bytes_a_weight: int) -> bool:
    return sum(layer.weight.numel() for layer in layers) * bytes_a_weight < free_memory(layers[0].weight.device) / 2


def _is_plain(layer: Any) -> bool:
    """In 16 bits there is nothing to halve, and a merge would round small updates away."""
    return type(layer) is nn.Linear and layer.weight.dtype == torch.float32 and not hasattr(layer, "_hf_hook")


def _is_plain_lora(layer: Any) -> bool:
    if (type(layer).__module__, type(layer).__name__) != ("peft.tuners.lora.layer", "Linear"):
        return False
    special = layer.lora_variant or any(layer.lora_bias.values()) or layer.merged or layer.disable_adapters
    return _is_plain(layer.base_layer) and not special


def _terms(layer: Any) -> list[_Term]:
    names = [name for name in layer.active_adapters if name in layer.lora_A]
    return [
        (layer.lora_A[name].weight.detach(), layer.lora_B[name].weight.detach(), layer.scaling[name]) for name in names
    ]


def _merged(layer: Any) -> Tensor:
    weight = layer.weight.detach()
    for a, b, scale in _terms(layer):
        weight = weight.addmm(b, a, alpha=scale)
    return weight


def _halved(packed: Any, bias: Tensor | None, inputs: Tensor) -> Tensor:
    outputs = torch.ops.quantized.linear_dynamic_fp16.default(inputs, packed)
    return outputs if bias is None else outputs.add_(bias)


def _adapted(base: _Forward, terms: list[_Term], inputs: Tensor) -> Tensor:
    rows = inputs.flatten(0, -2)
    outputs = base(rows)
    for a, b, scale in terms:
        outputs.addmm_(rows @ a.T, b.T, alpha=scale)
    return outputs.unflatten(0, inputs.shape[:-1])
