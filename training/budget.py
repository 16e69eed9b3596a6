"""Divides a time budget among the stages of a training, by what each has gained on the validation tasks."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from agentbench.errors import BadInput
from agentbench.training.costs import Costs, duration

Method = Literal["sft", "grpo"]
_LEAST_FIRST_SHARE, _LATER_SHARE = 1 / 2, 1 / 6  # of the budget


class Outcome(NamedTuple):
    seconds: float  # with its validation
    gain: float  # in the best validation reward


class Slice(NamedTuple):
    name: str  # of the stage
    method: Method
    seconds: float  # for its steps


def require_budget(seconds: float, costs: Costs, method: Method, validation_tasks: int) -> None:
    step = costs.sft_step if method == "sft" else costs.grpo_step
    if seconds < (needed := step + 2 * validation_tasks * costs.episode):
        raise BadInput(
            f"minutes={seconds / 60:g} is too little: one step takes about {duration(step)} here, and validation "
            f"before and after it {duration(needed - step)}; give at least minutes={needed / 60 + 0.05:.1f}, and far "
            "more to learn much"
        )


def slices(
    seconds: float,
    step_seconds: Mapping[Method, float],
    validation_seconds: float,
    done: Mapping[str, Outcome],
    sft_seconds: float = 0,
) -> Iterator[Slice]:
    """Yield the next stage, each time `done` has the outcome of the one before.

    The first method in `step_seconds` gets half, or up to five sixths where SFT with no budget would take longer
    (`sft_seconds`): a step of GRPO costs several of SFT, and is wasted on a model that still has traces to learn. Then
    each is tried for a sixth, and every further sixth goes to the one whose last slice gained most for its time. It
    ends early once neither gains.
    """
    rates = dict.fromkeys(list(step_seconds)[::-1], float("inf"))  # gain a second; the other method is tried first
    method, counts = next(iter(step_seconds)), dict.fromkeys(step_seconds, 0)
    share = min(max(_LEAST_FIRST_SHARE, sft_seconds / seconds), 1 - _LATER_SHARE)
    while True:
        left = seconds - sum(outcome.seconds for outcome in done.values()) - validation_seconds
        is_first = not any(counts.values())
        if not is_first and (left < step_seconds[method] or rates[method] <= 0):
            return
        counts[method] += 1
        name = method if counts[method] == 1 else f"{method}-part-{counts[method]}"
        yield Slice(name, method, min(share * seconds, left))
        if name not in done:  # it had nothing to train on
            rates[method] = 0
        elif not is_first:
            rates[method] = done[name].gain / done[name].seconds
        method, share = max(rates, key=rates.__getitem__), _LATER_SHARE
