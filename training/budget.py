"""Divides a time budget among the stages of a training, by what each has gained on the validation tasks."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from agentbench.errors import BadInput
from agentbench.training.costs import Costs, duration

Method = Literal["sft", "grpo"]
_LEAST_FIRST_SHARE, _LATER_SHARE = 1 / 2, 1 / 6  # of the budget
_LEAST_STEPS = {"sft": 1, "grpo": 4}  # in a later slice. Fewer of GRPO only unsettle what SFT has learnt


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
    validation_seconds: float | None,
    done: Mapping[str, Outcome],
    sft_seconds: float = 0,
) -> Iterator[Slice]:
    """Yield the next stage, each time `done` has the outcome of the one before.

    The first method in `step_seconds` gets half, or as much as SFT takes with no budget (`sft_seconds`), since GRPO
    is wasted on a model that still has traces to learn. A sixth is kept for GRPO, if that is of use. Then each is tried
    for a sixth, and every further sixth goes to the one whose last slice gained most for its time. It ends early once
    neither gains. With no validation no gain can show, so each runs once, the last for what is left.
    """
    is_blind = validation_seconds is None
    rates = dict.fromkeys(list(step_seconds)[::-1], float("inf"))  # gain a second; the other method is tried first
    method: Method | None = next(iter(step_seconds))
    least = {each: step * _LEAST_STEPS[each] for each, step in step_seconds.items()}
    most = 1 - _LATER_SHARE * (least.get("grpo", seconds) <= _LATER_SHARE * seconds)
    share = min(max(_LEAST_FIRST_SHARE, sft_seconds / seconds), most)
    tried: list[Method] = []

    def left() -> float:
        return seconds - sum(outcome.seconds for outcome in done.values()) - (validation_seconds or 0)

    while method:
        tried.append(method)
        name = method if tried.count(method) == 1 else f"{method}-part-{tried.count(method)}"
        is_last = is_blind and len(tried) == len(step_seconds)
        yield Slice(name, method, max(1, left() if is_last else min(share * seconds, left())))
        if is_blind or name not in done:  # the latter had nothing to train on
            rates[method] = 0
        elif len(tried) > 1:
            rates[method] = done[name].gain / done[name].seconds
        worthwhile = (each for each, rate in rates.items() if rate > 0 and least[each] <= left())
        if method := max(worthwhile, key=rates.__getitem__, default=None):
            share = max(_LATER_SHARE, least[method] / seconds)
