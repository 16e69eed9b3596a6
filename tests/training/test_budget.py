import re

import pytest

from agentbench import BadInput
from agentbench.training.budget import Outcome, require_budget, slices
from agentbench.training.costs import Costs

STEPS = {"sft": 5, "grpo": 30}


def divide(seconds, gains, steps=STEPS, whole_sft=0, validation=20):
    done = {}
    for name, _, share in slices(seconds, steps, validation, done, whole_sft):
        done[name] = Outcome(share + (validation or 0), gains.get(name, 0))
    return {name: outcome.seconds for name, outcome in done.items()}


def test_later_slices_go_to_the_method_that_gains_and_stay_within_the_budget():
    for gains, last in (({"grpo": 0.2, "sft-part-2": 0.1}, "grpo-part-2"), ({"sft-part-2": 0.1}, "sft-part-3")):
        spent = divide(3600, gains | {"sft": 0.5})
        assert list(spent) == ["sft", "grpo", "sft-part-2", last]
        assert (spent["sft"], sum(spent.values())) == (1820, 3600)


@pytest.mark.parametrize(("whole_sft", "first"), [(900, 1800), (2400, 2400), (9000, 3000)])
def test_sft_gets_more_of_a_budget_that_would_cut_it_short(whole_sft, first):
    spent = divide(3600, {"sft": 0.5, "sft-part-2": 0.1}, whole_sft=whole_sft)
    assert (spent["sft"], sum(spent.values())) == pytest.approx((first + 20, 3600))
    assert "grpo" in spent


def test_it_ends_early_once_no_method_gains():
    assert list(divide(3600, {"sft": 0.5})) == ["sft", "grpo", "sft-part-2"]
    assert list(divide(3600, {}, {"grpo": 30})) == ["grpo", "grpo-part-2"]


def test_with_no_validation_task_the_whole_budget_is_used():
    assert divide(3600, {}, validation=None) == {"sft": 1800, "grpo": 1800}
    assert divide(3600, {}, {"sft": 5}, validation=None) == {"sft": 3600}


def test_time_that_is_too_short_for_grpo_goes_to_sft():
    assert list(divide(600, {}, {"sft": 5, "grpo": 400})) == ["sft", "sft-part-2"]


def test_grpo_gets_four_steps_or_none():
    steps = {"sft": 5, "grpo": 200}
    assert divide(3600, {}, steps, whole_sft=9000) == {"sft": 3600}
    assert divide(3600, {}, steps, whole_sft=900)["grpo"] == pytest.approx(4 * 200 + 20)


def test_a_budget_too_small_for_one_step_names_one_that_is_enough():
    costs = Costs(sft_step=45, grpo_step=300, episode=2)
    with pytest.raises(BadInput) as raised:
        require_budget(60, costs, "sft", 30)
    needed = float(re.search(r"at least minutes=([\d.]+\d)", str(raised.value))[1])
    assert needed == pytest.approx(165 / 60, abs=0.11)
    require_budget(needed * 60, costs, "sft", 30)
