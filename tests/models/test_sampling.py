import pytest
import torch
from transformers import TopKLogitsWarper, TopPLogitsWarper

from agentbench import BadInput
from agentbench.models.sampling import Sampling


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
@pytest.mark.parametrize(("top_p", "top_k"), [(None, None), (0.7, None), (None, 3), (0.9, 5), (1.0, 99), (1e-9, None)])
def test_evenly_spread_draws_give_the_distribution_of_transformers(temperature, top_p, top_k):
    logits = torch.randn(1, 12, generator=torch.Generator().manual_seed(0))
    logits[0, [0, 11]] = -torch.inf
    scores = TopKLogitsWarper(top_k or 12)(None, logits / temperature)
    expected = TopPLogitsWarper(top_p or 1.0)(None, scores)[0].softmax(-1)
    draws = [step / 1024 for step in range(1024)] + [1 - 2**-24]
    picks = Sampling(temperature, top_p, top_k).sample(logits.expand(len(draws), -1), draws)
    shares = torch.tensor([pick.token for pick in picks]).bincount(minlength=12) / len(draws)
    assert shares.tolist() == pytest.approx(expected.tolist(), abs=0.008)
    assert all(expected[pick.token] and pick.low <= draw < pick.high for pick, draw in zip(picks, draws, strict=True))
    likely = [pick for pick in picks if expected[pick.token] > 0.02]
    assert [p.high - p.low for p in likely] == pytest.approx(expected[[p.token for p in likely]].tolist(), abs=1e-5)


def test_unlikely_tokens_keep_their_shares_and_rounding_does_not_change_them():
    logits = torch.cat([torch.zeros(1000), torch.ones(1000), torch.tensor([8.0])]).expand(2048, -1)
    draws = [step / 2048 for step in range(2048)]
    tokens = torch.tensor([pick.token for pick in Sampling(1).sample(logits, draws)])
    expected = [float(part.sum()) for part in logits[0].softmax(-1).split(1000)]
    assert ((tokens // 1000).bincount() / 2048).tolist() == pytest.approx(expected, abs=0.025)
    moved = [pick.token for pick in Sampling(1).sample(logits + 1e-4 * (torch.arange(2001) < 1000), draws)]
    assert (torch.tensor(moved) != tokens).sum() <= 2


def test_a_tiny_temperature_is_greedy():
    assert Sampling(1e-300).sample(torch.tensor([[1.0, 30.0, 2.0]]), [0.99])[0].token == 1


def test_scores_that_are_not_numbers_name_the_precision():
    for temperature in (0, 1):
        with pytest.raises(BadInput, match=r"model\.dtype"):
            Sampling(temperature).sample(torch.tensor([[1.0, torch.nan]]), [0.5])
