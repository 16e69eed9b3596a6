"""Lets a transformers model read many sequences as one row of tokens, with no padding and their prompt shared.

Everything but attention works on each token alone, so only attention has to know the layout. The caller passes it as
`model(input_ids, position_ids, layout=…)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import AttentionInterface

_NAME = "agentbench_layout"


@dataclass(frozen=True)
class Layer:
    """What one attention layer asks for."""

    index: int
    scaling: float
    window: int | None  # a token sees this many positions, its own included


class Layout(Protocol):
    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """(heads, tokens, dim) and twice (kv_heads, tokens, dim) → (tokens, heads, dim)."""


class Unsupported(Exception):
    """The architecture attends in a way that layouts do not reproduce."""


def forward(model: Any, layout: Layout, ids: list[int], positions: list[int], keep: list[int]) -> Tensor:
    """The logits at the indices `keep`, as (len(keep), vocabulary)."""
    device = model.device
    return model(
        input_ids=torch.tensor([ids], device=device),
        position_ids=torch.tensor([positions], device=device),
        logits_to_keep=torch.tensor(keep, device=device, dtype=torch.long),
        use_cache=False,
        layout=layout,
    ).logits[0]


def visible(queries: range, keys: range, window: int | None, device: torch.device) -> Tensor:
    """Which key positions each query position sees, as (queries, keys)."""
    distance = torch.arange(queries.start, queries.stop, device=device)[:, None]
    distance = distance - torch.arange(keys.start, keys.stop, device=device)
    return (distance >= 0) & (distance < window) if window else distance >= 0


def uses_layouts(model: Any) -> bool:
    return model.config._attn_implementation == _NAME


def try_layouts(model: Any, last_logits: Callable[[list[list[int]]], Tensor]) -> None:
    """Switches the model to layouts if that leaves its output unchanged, which a probe decides.

    `last_logits` reads sequences through a layout. Recurrent and convolutional layers fail the probe, since they would
    mix the sequences, and such a model keeps its own attention.
    """
    AttentionInterface.register(_NAME, _attend)
    probe = [[5, 9, 14, 20, 27], [31, 7, 11]]
    original = model.config._attn_implementation
    if _depends_on_length(model.config.get_text_config()):
        return
    with torch.no_grad():
        plain = torch.stack([model(torch.tensor([ids], device=model.device)).logits[0, -1] for ids in probe]).float()
        try:
            model.set_attn_implementation(_NAME)
            error = (last_logits(probe).float() - plain).norm() / plain.norm()
        except (Unsupported, TypeError, ValueError, RuntimeError, AttributeError):
            error = torch.inf
    if not error < (1e-3 if model.dtype == torch.float32 else 5e-2):
        model.set_attn_implementation(original)


def _depends_on_length(config: Any) -> bool:
    """Whether long sequences are read in a way that layouts do not know, which a short probe cannot show."""
    other_layers = set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
    # These set their frequencies by the longest sequence, so one episode would change the others.
    rotary = str(getattr(config, "rope_parameters", ""))
    return bool(other_layers) or "longrope" in rotary or "dynamic" in rotary


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, *, layout: Layout, **options: Any
) -> tuple[Tensor, None]:
    if options.get("softcap") is not None or options.get("s_aux") is not None or key.shape != value.shape:
        raise Unsupported
    if "sliding_window" not in options and getattr(module.config, "sliding_window", None):
        raise Unsupported  # its window is only in its mask
    layer = Layer(module.layer_idx, options.get("scaling") or query.shape[-1] ** -0.5, options.get("sliding_window"))
    return layout.attend(layer, query[0], key[0], value[0])[None], None
