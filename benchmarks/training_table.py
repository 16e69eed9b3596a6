"""The demo's GRPO again from its SFT checkpoint: with other seeds, with parts left out, and with more SFT in its place.

    python -m benchmarks.training_table DEMO OUT [ROW ...]

DEMO is the folder that scripts/demo.sh wrote. This trains and tests the rows that are named, or all, and prints those
that OUT holds. What was stopped resumes.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import agentbench
from agentbench import Faults, LocalModel, Run
from agentbench.scoring.metrics.statistics import paired_rate, rate
from agentbench.scoring.metrics.values import samples_by_metric
from agentbench.scoring.run_scores import read_scores
from agentbench.scripts.planning import training
from agentbench.suites.loading import load_suite
from agentbench.training import groups, grpo, pipeline
from agentbench.training.advantages import compute_advantages
from agentbench.training.branching import Branch
from agentbench.training.groups import GroupCollector
from agentbench.training.job import GENERATED

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHARED: dict[str, Any] = {"faults": Faults(rate=0.4), "wandb": {"mode": "disabled"}}
SETTINGS: dict[str, dict[str, Any]] = {
    "seed-1": {"seed": 1},
    "seed-2": {"seed": 2},
    "no-guide": {},
    "guide-alone": {},
    "plain": {},
    "more-sft": {"seed": 1, "sft": {"steps": 120, "learning_rate": 7e-4}, "grpo": {"steps": 0}},  # about as long
}


def collector(**changes: Any) -> Any:
    return patch.object(pipeline, "GroupCollector", lambda *given: replace(GroupCollector(*given), **changes))


NO_REFILL = patch.object(groups, "_can_improve", lambda probe: True)
BY_EPISODE = patch.object(grpo, "compute_advantages", lambda rewards, episodes: compute_advantages(rewards))
FROM_THE_PROMPT = patch.object(groups, "find_branch", lambda failure, guide: Branch(guide=guide))
PATCHES = {
    "no-guide": [collector(guides={})],
    "guide-alone": [FROM_THE_PROMPT, NO_REFILL, BY_EPISODE],
    "plain": [collector(guides={}, can_branch=False), NO_REFILL, BY_EPISODE],
}


def make(row: str, demo: Path, out: Path) -> None:
    generated = demo / "adapter" / GENERATED
    start = LocalModel(name=BASE, max_tokens=128, adapter=str(demo / "adapter" / "checkpoints" / "sft"))
    same_tasks = patch.object(training, "_generated_tasks", lambda *_: list(load_suite(generated).tasks))
    with ExitStack() as stack:
        for each in same_tasks, *PATCHES.get(row, ()):
            stack.enter_context(each)
        settings = {"sft": {"steps": 0}, "validation_limit": 0} | SETTINGS[row]
        agentbench.train(suite="shop", model=start, out=out / "adapter", **settings, **SHARED)
    model = start.model_copy(update={"adapter": str(out / "adapter")})
    agentbench.run(suite=generated, model=model, out=out / "unseen-after", **SHARED)
    agentbench.run(suite="shop", model=model, out=out / "after", **SHARED)


def by_task(runs: Sequence[Path], metric: str = "success") -> dict[str, list[float]]:
    values: dict[str, list[float]] = defaultdict(list)
    for run in map(Run.open, runs):
        for task, seen in dict(samples_by_metric(run, read_scores(run), [metric]))[metric].seen.items():
            values[task] += seen
    return values


def share(runs: Sequence[Path], metric: str = "success") -> str:
    estimate = rate(by_task(runs, metric))
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


def lead(runs: Sequence[Path], baseline: Path) -> str:
    if not (baseline / "summary.json").exists():
        return ""
    gain = paired_rate(by_task([baseline]), by_task(runs))
    return f"{100 * gain.delta:+.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"


def show(demo: Path, out: Path) -> None:
    rows = {"seed-0": [demo]} | {row: [out / row] for row in SETTINGS if (out / row / "after/summary.json").exists()}
    rows["all seeds"] = [folders[0] for row, folders in rows.items() if row.startswith("seed")]
    print("| | Success | Over SFT | Over more SFT | Unseen kinds | Early writes |\n|---|---|---|---|---|---|")
    for row, folders in rows.items():
        seen, unseen = ([folder / name for folder in folders] for name in ("after", "unseen-after"))
        leads = (lead(seen, baseline) for baseline in (demo / "after-sft", out / "more-sft" / "after"))
        print(f"| {' | '.join([row, share(seen), *leads, share(unseen), share(seen, 'early_write')])} |")


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= SETTINGS.keys():
        sys.exit(f"{__doc__}\nRows: {', '.join(SETTINGS)}")
    demo_folder, out_folder = (Path(name).resolve() for name in sys.argv[1:3])
    for name in sys.argv[3:] or SETTINGS:
        make(name, demo_folder, out_folder / name)
    show(demo_folder, out_folder)
