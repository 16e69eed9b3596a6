"""Reads a metric's values from a run's scores, grouped by task, and picks the statistic that suits the metric."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from agentbench.models.model import Price
from agentbench.scoring.episode.score import Score
from agentbench.scoring.metrics import statistics
from agentbench.scoring.metrics.definitions import PASS_K, metric_named, provenance, total_tokens
from agentbench.scoring.metrics.library_use import commands_called_as_tools, discovery_tokens
from agentbench.store import Run

Values = dict[str, list[float]]  # a task → a value for each of its episodes that has one


def estimate_metric(name: str, values: Values) -> statistics.Estimate:
    metric = metric_named(name)
    return (statistics.rate if metric.unit in ("rate", "index") else statistics.amount)(values, metric.signed)


def paired_change(name: str, before: Values, after: Values) -> statistics.Change:
    return (statistics.paired_rate if metric_named(name).bounded else statistics.paired_amount)(before, after)


def values_by_task(run: Run, scores: Iterable[Score], name: str) -> Values:
    return dict(values_by_metric(run, scores, [name]))[name]


def values_by_metric(run: Run, scores: Iterable[Score], names: Iterable[str]) -> Iterator[tuple[str, Values]]:
    """Yield each metric's name and values. An episode that could not run gives none."""
    ran = [score for score in scores if score.stop != "outage"]
    tries = {} if provenance(run).get("deterministic") else group_by_task(ran, lambda score: score.success)
    library_values: dict[str, Values] = {}
    for name in names:
        if name in ("tokens_discovery", "tokens_work", "cli_as_tool"):
            library_values = library_values or _library_values(run, ran)
            yield name, library_values[name]
        elif repeats := PASS_K.fullmatch(name):
            k = int(repeats[1])
            yield name, {task: [statistics.pass_k(passed, k)] for task, passed in tries.items() if len(passed) >= k}
        elif name == "success_new_groups":
            yield name, _success_by_group(ran)
        else:
            yield name, group_by_task(ran, _reader(run, name))


def group_by_task(scores: Iterable[Score], read: Callable[[Score], float | None]) -> Values:
    values = defaultdict(list)
    for score in scores:
        if (value := read(score)) is not None:
            values[score.task_id].append(float(value))
    return dict(values)


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


def library_of(run: Run) -> dict[str, Any]:
    """Return the commit or version, the tier and the Skill of a run on a library."""
    return provenance(run).get("library") or {}


def model_settings(run: Run) -> dict[str, Any]:
    model = run.config.get("model")
    return model if isinstance(model, dict) else {"name": model}


def _reader(run: Run, name: str) -> Callable[[Score], float | None]:
    if name == "cost" and (listed := model_settings(run).get("price")):
        price = Price.model_validate(listed)
        return lambda score: _cost(score, price)
    return metric_named(name).read or (lambda score: None)


def _library_values(run: Run, scores: Sequence[Score]) -> dict[str, Values]:
    """Compute the metrics that need the trajectories. They are read once, and only for a run on a library."""
    spent, mistook = {}, {}
    for trajectory in run.trajectories() if (library := library_of(run)) else ():
        spent[trajectory.id] = discovery_tokens(trajectory)
        mistook[trajectory.id] = bool(commands_called_as_tools(trajectory, library.get("commands", ())))

    def work(score: Score) -> float | None:
        total, discovery = total_tokens(score), spent.get(score.id)
        return None if total is None or discovery is None else total - discovery

    return {
        "tokens_discovery": group_by_task(scores, lambda score: spent.get(score.id)),
        "tokens_work": group_by_task(scores, work),
        "cli_as_tool": group_by_task(scores, lambda score: mistook.get(score.id)),
    }


def _cost(score: Score, price: Price) -> float | None:
    usage = score.tokens
    if usage.new is None or usage.generated is None:
        return None
    cached = (usage.cached or 0) * (price.input if price.cached is None else price.cached)
    return (usage.new * price.input + cached + usage.generated * price.output) / 1e6


def _success_by_group(scores: Sequence[Score]) -> Values:
    """Regroup success by template, where a task with no group is its own. Return nothing if no tasks share one."""
    groups = {s.task_id: f"task {s.task_id}" if s.group is None else f"group {s.group}" for s in scores}
    means = statistics.task_means(group_by_task(scores, lambda score: score.success))
    by_group = defaultdict(list)
    for task, mean in means.items():
        by_group[groups[task]].append(mean)
    return dict(by_group) if len(by_group) < len(means) else {}
