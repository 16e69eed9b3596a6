"""Whether a length reward makes a model that was taught to reason aloud brief: python benchmarks/brevity.py OUT

SmolLM2-360M works through seeded word problems, unasked. SmolLM2-135M learns from its successes as they are, and GRPO
follows. The problems need no tool, since no model that is quick on a CPU both reasons aloud and calls tools well. What
is finished is not done again, and what was stopped resumes.
"""

import json
import random
import sys
from pathlib import Path

import agentbench
from agentbench import LocalModel, Run
from agentbench.scoring.metrics.statistics import paired_amount, paired_rate
from agentbench.scoring.run_scores import read_scores

TEACHER, STUDENT = "HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"
SPLITS = {"train": 240, "validation": 20, "test": 80}
THINGS = ("pens", "apples", "books", "stamps", "plates", "tickets", "candles", "bolts")
PROBLEMS = {
    "more": ("A shop has {a} {things} and gets {b} more. How many {things} does it have now?", lambda a, b: a + b),
    "left": ("A shop has {a} {things} and sells {b} of them. How many {things} are left?", lambda a, b: a - b),
    "boxes": ("A shop has {b} boxes with {a} {things} in each. How many {things} does it have?", lambda a, b: a * b),
}
OFF = {"mode": "disabled"}
GRPO = {"steps": 20, "tasks": 6, "group": 12, "temperature": 1.0, "learning_rate": 1e-3, "validate_every": 10}
GRPO["max_tokens"] = 32  # for rollouts alone: a test may take 256


def write_suite(path: Path) -> None:
    """No two tasks share their kind and numbers."""
    rng = random.Random(0)
    sums = [(kind, a, b) for kind in PROBLEMS for a in range(10, 30) for b in range(2, 10)]
    splits = [split for split, count in SPLITS.items() for _ in range(count)]
    tasks = []
    for split, (kind, a, b) in zip(splits, rng.sample(sums, len(splits)), strict=True):
        wording, solve = PROBLEMS[kind]
        prompt = wording.format(a=a, b=b, things=rng.choice(THINGS))
        check = {"expected": str(solve(a, b)), "match": "number", "calls": []}
        tasks.append({"id": f"{kind}-{a}-{b}", "group": kind, "split": split, "prompt": prompt, **check})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"tasks": tasks}))


def main(out: Path) -> None:
    write_suite(suite := out / "suite.yaml")
    teacher, student = (LocalModel(name=name, max_tokens=256) for name in (TEACHER, STUDENT))
    agentbench.run(suite=suite, model=teacher, split="train", limit=48, out=out / "teacher", wandb=OFF)
    stages = {
        "sft": {"runs": out / "teacher", "sft": {"steps": 12}, "grpo": {"steps": 0}, "validation_limit": 0},
        "grpo": {"sft": {"steps": 0}, "grpo": GRPO, "reward": {"length": 2, "half_length": 24}},
    }
    scores = []
    for name, settings in stages.items():
        trained = agentbench.train(suite=suite, model=student, out=out / name, wandb=OFF, **settings)
        student = student.model_copy(update={"adapter": str(trained.path)})
        tested = agentbench.run(suite=suite, model=student, out=out / f"{name}-test", wandb=OFF)
        scores.append({score.task_id: score for score in read_scores(Run.open(tested.path))})
    both = [task for task in scores[0] if all(run[task].success for run in scores)]
    success = paired_rate(*({task: [score.success] for task, score in run.items()} for run in scores))
    tokens = paired_amount(*({task: [run[task].tokens.generated] for task in both} for run in scores))
    print(f"Success: {success.before:.0%} to {success.after:.0%} ({success.low:+.1%} to {success.high:+.1%})")
    cut, most, least = (-value / tokens.before for value in (tokens.delta, tokens.low, tokens.high))
    print(f"Tokens on the {len(both)} tasks that both solve: {tokens.before:.1f} to {tokens.after:.1f}")
    print(f"That is {cut:.0%} fewer ({least:.0%} to {most:.0%})")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
