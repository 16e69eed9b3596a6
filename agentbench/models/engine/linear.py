"""Faster forward passes for linear layers, patched in for a while. The weights stay as they are.

Decoding mostly waits for the weights to come from memory. Most checkpoints are stored in 16 bits, so on x86 a float32
model generates from a float16 copy through FBGEMM, which still computes in 32 bits. A LoRA update is added to that.
Elsewhere the adapter is merged, into a copy, since unmerging it would leave rounding errors.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from agentbench.models.hardware import free_memory

_Forward = Callable[[Tensor], Tensor]
_LoraUpdate = tuple[Tensor, Tensor, float]  # A, B and the scale
_ROUNDING = 2**-25  # float16 holds a bfloat16 exactly, but for weights below 2^-17, which it moves by this at most
_KERNELS = ("linear_dynamic_fp16", "linear_prepack_fp16")  # torch has deprecated them
_packed: WeakKeyDictionary[nn.Module, tuple[tuple[int, float], Any]] = WeakKeyDictionary()  # with the weights' version


def quick_linears(model: Any) -> AbstractContextManager[None]:
    """Patch a float32 model's layers for generation."""
    forwards: dict[Any, _Forward] = {
        layer: partial(_fp16_forward, packed, layer.bias) for layer, packed in pack(model).items()
    }
    to_merge = []
    for layer in _lora_layers(model):
        if layer.base_layer in forwards:
            forwards[layer] = partial(_lora_forward, forwards[layer.base_layer], _lora_updates(layer))
        elif _is_float32_linear(layer.base_layer):
            to_merge.append(layer)
    if to_merge and _has_room(to_merge, 4):
        forwards |= {layer: partial(nn.functional.linear, weight=_merge(layer), bias=layer.bias) for layer in to_merge}
    return _patched(forwards)


def lora_in_place(model: Any) -> AbstractContextManager[None]:
    """Patch LoRA layers for training, but for those that need PEFT's dropout, casts or hooks."""
    forwards: dict[Any, _Forward] = {}
    for layer in _lora_layers(model):
        updates = _lora_updates(layer)
        no_dropout = all(isinstance(dropout, nn.Identity) for dropout in layer.lora_dropout.values())
        if no_dropout and all(a.dtype == layer.weight.dtype for a, _, _ in updates) and "forward" not in vars(layer):
            forwards[layer] = partial(_lora_forward, layer.base_layer, updates)
    return _patched(forwards)


@contextmanager
def _patched(forwards: dict[Any, _Forward]) -> Iterator[None]:
    previous = {layer: vars(layer).get("forward") for layer in forwards}
    for layer, forward in forwards.items():
        layer.forward = forward
    try:
        yield
    finally:
        for layer, forward_before in previous.items():
            del layer.forward
            if forward_before:
                layer.forward = forward_before


def pack(model: Any) -> dict[Any, Any]:
    """Return a packed float16 copy of each layer whose weights fit one. It is cached until they change."""
    has_kernels = all(hasattr(torch.ops.quantized, name) for name in _KERNELS)
    if model.device.type != "cpu" or torch.backends.quantized.engine not in ("x86", "fbgemm") or not has_kernels:
        return {}
    layers = [layer for layer in model.modules() if _is_float32_linear(layer)]
    stale = [layer for layer in layers if layer not in _packed or _packed[layer][0] != _version(layer)]
    if stale and not _has_room(stale, 2):
        return {}
    for layer in stale:
        weight = layer.weight.detach()
        fits = all((rows.half() - rows).abs_().max() <= _ROUNDING for rows in weight.split(256))
        _packed[layer] = _version(layer), torch.ops.quantized.linear_prepack_fp16(weight, None) if fits else None
    return {layer: _packed[layer][1] for layer in layers if _packed[layer][1] is not None}


def _version(layer: Any) -> tuple[int, float]:
    """Fingerprint the weights. torch's version counter misses writes through `.data`, as in PEFT's merge."""
    return layer.weight.data_ptr(), float(layer.weight.detach()[::64].sum())


def _has_room(layers: list[Any], bytes_per_weight: int) -> bool:
    return sum(layer.weight.numel() for layer in layers) * bytes_per_weight < free_memory(layers[0].weight.device) / 2


def _is_float32_linear(layer: Any) -> bool:
    """In 16 bits there is nothing to halve, and a merge would round small updates away."""
    return type(layer) is nn.Linear and layer.weight.dtype == torch.float32 and not hasattr(layer, "_hf_hook")


def _lora_layers(model: Any) -> Iterator[Any]:
    """Yield the layers that add plain LoRA to an nn.Linear. They are known by name, since PEFT is slow to import."""
    for layer in model.modules():
        if (type(layer).__module__, type(layer).__name__) == ("peft.tuners.lora.layer", "Linear"):
            special = layer.lora_variant or any(layer.lora_bias.values()) or layer.merged or layer.disable_adapters
            if type(layer.base_layer) is nn.Linear and not special:
                yield layer


def _lora_updates(layer: Any) -> list[_LoraUpdate]:
    names = [name for name in layer.active_adapters if name in layer.lora_A]
    return [(layer.lora_A[name].weight, layer.lora_B[name].weight, layer.scaling[name]) for name in names]


@torch.no_grad()
def _merge(layer: Any) -> Tensor:
    weight: Tensor = layer.weight
    for a, b, scale in _lora_updates(layer):
        weight = weight.addmm(b, a, alpha=scale)
    return weight


def _fp16_forward(packed: Any, bias: Tensor | None, inputs: Tensor) -> Tensor:
    outputs = torch.ops.quantized.linear_dynamic_fp16.default(inputs, packed)
    return outputs if bias is None else outputs.add_(bias)


def _lora_forward(base: _Forward, updates: list[_LoraUpdate], inputs: Tensor) -> Tensor:
    """Add the update into the base layer's output, where PEFT allocates three more tensors of that size."""
    rows = inputs.flatten(0, -2)
    outputs = base(rows)
    for a, b, scale in updates:
        outputs.addmm_(rows @ a.T, b.T, alpha=scale)
    return outputs.unflatten(0, inputs.shape[:-1])
