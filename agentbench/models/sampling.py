"""Sample a local model's next token, with temperature, top-p and top-k, by inverting the CDF at a given draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from agentbench.errors import BadInput

DRAW_STEPS = 2**24  # a draw is one of this many steps from 0 to 1, so it is exact in 32 bits
_TAIL_PROBABILITY = 0.01


class SampledToken(NamedTuple):
    """Every draw in [low, high) gives this token, so an episode with the same prefix can reuse it without logits."""

    token: int
    low: float = 0.0
    high: float = 1.0


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float | None = None
    top_k: int | None = None

    def sample(self, logits: Tensor, draws: Sequence[float]) -> list[SampledToken]:
        """Sample a token for each row of (rows, vocabulary), given its uniform draw."""
        if not logits.amax(-1).isfinite().all():
            fix = "set model.dtype=float32, or lower the learning rate if it has just been trained"
            raise BadInput(f"the model's scores are not finite numbers; {fix}")
        if self.temperature == 0 or self.top_k == 1:
            best = logits.float().numpy().argmax(-1) if logits.is_cpu else logits.argmax(-1)  # NumPy's is vectorised
            return [SampledToken(token) for token in best.tolist()]
        probs = self._probabilities(logits.float())
        head = probs * (probs >= _TAIL_PROBABILITY)
        tail = probs.sub_(head)
        cdf = head.cumsum_(-1)
        cdf /= cdf[:, -1:] + tail.sum(-1, keepdim=True)
        chosen = torch.searchsorted(cdf, torch.tensor(draws, device=cdf.device)[:, None], right=True)
        lows = cdf.gather(1, (chosen - 1).clamp(min=0)) * (chosen > 0)
        highs = cdf.gather(1, chosen.clamp(max=cdf.shape[1] - 1))
        samples = map(SampledToken, *(column.flatten().tolist() for column in (chosen, lows, highs)))
        return [  # a draw beyond the head's CDF falls in the tail
            sample if sample.token < cdf.shape[1] else _sample_tail(tail[row], draws[row])
            for row, sample in enumerate(samples)
        ]

    def _probabilities(self, logits: Tensor) -> Tensor:
        """Return weights in proportion to each token's probability."""
        scaled = (logits - logits.amax(-1, keepdim=True)).div_(max(self.temperature, 1e-30))
        if not self.top_k and (self.top_p or 1) == 1:
            return scaled.softmax(-1)
        best, tokens = scaled.topk(min(self.top_k or logits.shape[1], logits.shape[1]))
        probs = best.softmax(-1)
        if self.top_p and self.top_p < 1:
            probs.masked_fill_(probs.cumsum(-1) - probs >= self.top_p, 0)
        return scaled.zero_().scatter_(1, tokens, probs)


def _sample_tail(probs: Tensor, draw: float) -> SampledToken:
    """Sample an unlikely token by Gumbel-max, since in its narrow CDF interval rounding would pick a neighbour."""
    noise = torch.empty(len(probs)).exponential_(generator=torch.Generator().manual_seed(int(draw * DRAW_STEPS)))
    return SampledToken(int((probs / noise.clamp_(min=1e-30).to(probs.device)).argmax()), draw, draw + 1 / DRAW_STEPS)
