"""What each way of teaching SmolLM2-135M gives on the shop's test tasks, with and without faults.

    python benchmarks/training_table.py DEMO OUT [ROW ...]

DEMO is the folder that scripts/demo.sh wrote, whose SFT checkpoint is the start. This trains and tests the rows that
are named, or all, and prints those that OUT holds. What is finished is not done again, and what was stopped resumes.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import agentbench
from agentbench import Faults, LocalModel, Run
from agentbench.runner import EpisodeConfig
from agentbench.scoring.metrics.statistics import amount, paired_rate, rate
from agentbench.scoring.run_scores import read_scores
from agentbench.suites.loading import load_suite
from agentbench.training.data.traces import run_expected_paths, usable_tasks

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGEST, LARGEST_TASKS = "HuggingFaceTB/SmolLM2-1.7B-Instruct", 42
SHOWN = ("stock", "move", "return_latest")  # the groups of the worked examples
OFF = {"mode": "disabled"}
GRPO = {"steps": 16, "tasks": 8, "group": 4, "temperature": 1.1, "learning_rate": 1e-3, "rehearse": 6}
TRAINING_FAULTS = ("timeout", "error", "empty", "stale")  # the tests draw from all six kinds
MORE_SFT = {"steps": 136, "learning_rate": 7e-4}  # takes as long as GRPO does
TRAIN_TASKS, TEST_TASKS = 784, 140  # the table leaves out the conversations, which come last
SEEDS = ("grpo-0", "grpo-1", "grpo-2")
TRAININGS: dict[str, dict[str, Any]] = {
    "more-sft": {"sft": MORE_SFT, "grpo": {"steps": 0}, "seed": 1},
    **{
        row: {"sft": {"steps": 0}, "grpo": GRPO, "seed": seed, "faults": Faults(kinds=TRAINING_FAULTS, seed=seed + 1)}
        for seed, row in enumerate(SEEDS)
    },
}
ROWS = ("base", "examples", "sft", *TRAININGS, "largest")


def with_examples(out: Path) -> Path:
    """The shop, with three training episodes in its system prompt."""
    suite = load_suite("shop-v1")
    tasks = [next(task for task in usable_tasks(suite, "train", None) if task.group == group) for group in SHOWN]
    lines = [f"{suite.system}\n\nExamples:"]
    for episode in run_expected_paths(EpisodeConfig(suite), tasks):
        lines.append(f"\nUser: {episode.task.prompt}")
        for _, call, result in episode.exchanges:
            arguments = ", ".join(f"{key}={json.dumps(value)}" for key, value in json.loads(call.arguments).items())
            lines += [f"You: [{call.name}({arguments})]", f"Result: {result.content}"]
        lines.append(f"You: {episode.answer}")
    content = suite.model_dump(mode="json", exclude_defaults=True) | {"system": "\n".join(lines)}
    out.mkdir(parents=True, exist_ok=True)
    (out / "suite.yaml").write_text(json.dumps(content))
    return out / "suite.yaml"


def make(row: str, demo: Path, out: Path) -> None:
    model = LocalModel(name=LARGEST if row == "largest" else BASE, max_tokens=96)
    if row in ("sft", *TRAININGS):
        model = model.model_copy(update={"adapter": str(demo / "adapter" / "checkpoints" / "sft")})
    if row in TRAININGS:
        settings = TRAININGS[row] | {"limit": TRAIN_TASKS, "validation_limit": 0, "wandb": OFF}
        trained = agentbench.train(suite="shop-v1", model=model, out=out / "adapter", **settings)
        model = model.model_copy(update={"adapter": str(trained.path)})
    suite = with_examples(out) if row == "examples" else "shop-v1"
    limit = LARGEST_TASKS if row == "largest" else TEST_TASKS
    if model.adapter:  # an untrained model seldom gets as far as a fault
        agentbench.run(suite=suite, model=model, out=out / "faults", faults=Faults(), limit=TEST_TASKS, wandb=OFF)
    if row not in SEEDS[1:]:
        agentbench.run(suite=suite, model=model, out=out / "clean", limit=limit, wandb=OFF)


def by_task(folders: list[Path], metric: str = "success") -> dict[str, list[float]]:
    values = defaultdict(list)
    for score in (score for folder in folders for score in read_scores(Run.open(folder))):
        values[score.task_id].append(score.tokens.generated if metric == "tokens" else score.success)
    return values


def show(out: Path) -> None:
    for rows in [*([row] for row in ROWS), SEEDS]:
        for name in ("clean", "faults"):
            folders = [out / row / name for row in rows]
            if not all((folder / "summary.json").exists() for folder in folders):
                continue
            success, tokens = rate(by_task(folders)), amount(by_task(folders, "tokens"))
            line = f"{'+'.join(rows):22}{name:8}{success.value:.1%} ({success.low:.1%} to {success.high:.1%})"
            line += f", {tokens.value:.0f} tokens ({tokens.low:.0f} to {tokens.high:.0f})"
            if rows[0] in TRAININGS and (out / "sft" / name / "summary.json").exists():
                gain = paired_rate(by_task([out / "sft" / name]), by_task(folders))
                line += f", over SFT {gain.delta:+.1%} ({gain.low:+.1%} to {gain.high:+.1%})"
            print(line)


if __name__ == "__main__":
    demo, out, *named = sys.argv[1:]
    for row in named or ROWS:
        make(row, Path(demo).resolve(), Path(out).resolve() / row)
    show(Path(out))
