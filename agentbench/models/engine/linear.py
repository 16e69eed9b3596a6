"""Faster linear layers, patched in for a while. The weights stay as they are.

A pass over a few tokens mostly waits for the weights to come from memory. Most checkpoints are stored in 16 bits, so on
x86 a float32 model reads a float16 copy through FBGEMM, which still computes in 32 bits, and adds any LoRA update.
A pass over many tokens is bound by arithmetic, and with AVX-512 reads a copy in oneDNN's blocked layout. For generation
the adapter is merged into that copy, never into the weights, since unmerging it would leave rounding errors.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from agentbench.models.hardware import free_memory, on_free_cores

_Forward = Callable[[Tensor], Tensor]
_LoraUpdate = tuple[Tensor, Tensor, float]  # A, B and the scale
_ROUNDING = 2**-25  # float16 holds a bfloat16 exactly, but for weights below 2^-17, which it moves by this at most
_KERNELS = ("linear_dynamic_fp16", "linear_prepack_fp16")  # torch has deprecated them
_MANY_ROWS, _TYPICAL_ROWS = 20, 512
# The free bytes that a copy needs for each weight: it may take half of them in float16, and else a quarter.
_FP16_ROOM, _BLOCKED_ROOM = 4, 16
# For each way of copying weights, each layer's copy, with the weights' version.
_cached: dict[Any, WeakKeyDictionary[nn.Module, tuple[tuple[int, float], Any]]] = defaultdict(WeakKeyDictionary)


class _Products(NamedTuple):
    forward: _Forward  # rows @ weight.T
    backward: _Forward  # rows @ weight
    dtype: torch.dtype | None = None  # of the rows, if not the model's own


@on_free_cores()
def quick_linears(model: Any) -> AbstractContextManager[None]:
    """Patch a float32 model's layers for generation."""
    adapted = {layer.base_layer: layer for layer in _lora_layers(model) if _is_float32_linear(layer.base_layer)}
    for_few: dict[Any, _Forward] = {
        adapted.get(layer, layer): partial(
            _fp16_product, packed, _lora_updates(adapted[layer]) if layer in adapted else []
        )
        for layer, packed in pack(model).items()
    }
    for_many: dict[Any, _Forward] = {}
    if onednn := _prefers_onednn(model):
        for_many = _copies([layer for layer in model.modules() if layer not in adapted], _block, _BLOCKED_ROOM)
    to_merge = [layer for layer in adapted.values() if onednn or layer not in for_few]
    if to_merge and _has_room(to_merge, _BLOCKED_ROOM):
        for_many |= {layer: (_block if onednn else _product)(_merge(layer)) for layer in to_merge}
    few, many = for_many | for_few, for_few | for_many
    return patched({layer: partial(_generation_forward, few[layer], many[layer], layer.bias) for layer in few})


def lora_in_place(model: Any, mixed_precision: bool = False) -> AbstractContextManager[None]:
    """Patch the frozen layers for training, and the LoRA layers but for those that need PEFT's dropout or hooks.

    With `mixed_precision`, the layers that get a copy multiply in bfloat16, as they would under autocast.
    """
    frozen = [layer for layer in model.modules() if _is_frozen_linear(layer)]
    make = _blocked_bfloat16_products if mixed_precision else _blocked_products
    blocked = _copies(frozen, make, 2 * _BLOCKED_ROOM) if _prefers_onednn(model) else {}
    products = {layer: _Products(_product(layer.weight), _product(layer.weight.T)) for layer in frozen} | blocked
    forwards: dict[Any, _Forward] = {layer: partial(_training_forward, layer, products[layer], ()) for layer in blocked}
    for layer in _lora_layers(model):
        base, updates = layer.base_layer, _lora_updates(layer)
        no_dropout = all(isinstance(dropout, nn.Identity) for dropout in layer.lora_dropout.values())
        if no_dropout and len(updates) == 1 and base in products and "forward" not in vars(layer):
            forwards[layer] = partial(_training_forward, base, products[base], updates[0])
    return patched(forwards)


@contextmanager
def patched(forwards: dict[Any, _Forward]) -> Iterator[None]:
    """Replace these modules' `forward` inside the block."""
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
    """Return a packed float16 copy of each layer whose weights fit one."""
    has_kernels = all(hasattr(torch.ops.quantized, name) for name in _KERNELS)
    if model.device.type != "cpu" or torch.backends.quantized.engine not in ("x86", "fbgemm") or not has_kernels:
        return {}
    return _copies(list(model.modules()), _pack_fp16, _FP16_ROOM)


@on_free_cores()
def _copies(layers: list[Any], make: Callable[[Tensor], Any], bytes_per_weight: int) -> dict[Any, Any]:
    """Return what `make` gives for each float32 layer's weights, if there is room. It is cached until they change."""
    cache = _cached[make]
    versions = {layer: _version(layer) for layer in layers if _is_float32_linear(layer)}
    stale = [layer for layer in versions if layer not in cache or cache[layer][0] != versions[layer]]
    if stale and not _has_room(stale, bytes_per_weight):
        return {}
    for layer in stale:
        cache[layer] = versions[layer], make(layer.weight.detach())
    return {layer: cache[layer][1] for layer in versions if cache[layer][1] is not None}


def _pack_fp16(weight: Tensor) -> Any:
    fits = all((rows.half() - rows).abs_().max() <= _ROUNDING for rows in weight.split(256))
    return torch.ops.quantized.linear_prepack_fp16(weight, None) if fits else None


def _prefers_onednn(model: Any) -> bool:
    """oneDNN pays only with AVX-512. With AVX2, FBGEMM generates faster at any batch size, and MKL trains faster."""
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return model.device.type == "cpu" and has_avx512 and torch.backends.mkldnn.is_available()


def _block(weight: Tensor) -> _Forward:
    """Return `rows @ weight.T`, on a copy in oneDNN's blocked layout. MKL would lay the weights out in each call."""
    blocked = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    return lambda rows: torch.ops.mkldnn._linear_pointwise.default(rows, blocked, None, "none", [], "")


def _blocked_products(weight: Tensor) -> _Products:
    return _Products(_block(weight), _block(weight.T), weight.dtype)


def _blocked_bfloat16_products(weight: Tensor) -> _Products:
    return _blocked_products(weight.bfloat16())


def _product(weight: Tensor) -> _Forward:
    return partial(nn.functional.linear, weight=weight)


def _is_frozen_linear(layer: Any) -> bool:
    plain = type(layer) is nn.Linear and "forward" not in vars(layer)
    return plain and not any(parameter.requires_grad for parameter in layer.parameters())


def _version(layer: Any) -> tuple[int, float]:
    """Fingerprint the weights. torch's version counter misses writes through `.data`, as in PEFT's merge."""
    return layer.weight.data_ptr(), float(layer.weight.detach()[::64].sum())


def _has_room(layers: list[Any], bytes_per_weight: int) -> bool:
    return sum(layer.weight.numel() for layer in layers) * bytes_per_weight < free_memory(layers[0].weight.device)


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


def _fp16_product(packed: Any, updates: list[_LoraUpdate], rows: Tensor) -> Tensor:
    outputs = torch.ops.quantized.linear_dynamic_fp16.default(rows, packed)
    for a, b, scale in updates:
        outputs.addmm_(rows @ a.T, b.T, alpha=scale)
    return outputs


def _generation_forward(for_few: _Forward, for_many: _Forward, bias: Tensor | None, inputs: Tensor) -> Tensor:
    rows = inputs.reshape(-1, inputs.shape[-1])
    outputs = for_few(rows) if rows.shape[0] < _MANY_ROWS else for_many(rows)
    return (outputs if bias is None else outputs.add_(bias)).view(*inputs.shape[:-1], outputs.shape[1])


def _training_forward(layer: Any, products: _Products, update: _LoraUpdate | tuple[()], inputs: Tensor) -> Tensor:
    a, b, scale = update or (None, None, 0.0)
    rows = inputs.flatten(0, -2).to(products.dtype or inputs.dtype)
    outputs = _FrozenLinear.apply(rows, a, b, scale, products, layer.bias)
    return outputs.to(inputs.dtype).unflatten(0, inputs.shape[:-1])


class _FrozenLinear(torch.autograd.Function):
    """A frozen layer and any LoRA update, which is added in place in both directions, in the layer's precision.

    The thin matrices are transposed into the layouts in which BLAS multiplies them fastest.
    """

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, a: Any, b: Any, scale: float, products: _Products, bias: Tensor | None
    ) -> Tensor:
        outputs = products.forward(rows)
        if bias is not None:
            outputs += bias
        ctx.product, ctx.scale = products.backward, scale
        if a is not None:
            a, b = a.T.to(rows.dtype).contiguous(), b.to(rows.dtype)
            low = (rows @ a).mul_(scale)
            outputs.addmm_(low, b.T)
            ctx.save_for_backward(rows, low, a, b)
        return outputs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_rows = ctx.product(grad) if ctx.needs_input_grad[0] else None
        grad_a = grad_b = None
        if saved := ctx.saved_tensors:
            rows, low, a, b = saved
            grad_low = (grad @ b).mul_(ctx.scale)
            grad_a, grad_b = grad_low.T.contiguous() @ rows, (low.T.contiguous() @ grad).T
            if grad_rows is not None:
                grad_rows.addmm_(grad_low, a.T)
        return grad_rows, grad_a, grad_b, None, None, None
