"""`agentbench generate`: verified tasks from a suite's tools alone."""

import logging
import shlex
from collections import Counter
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.files import atomic_write
from agentbench.generation.suite_file import suite_text
from agentbench.generation.tasks import make_tasks
from agentbench.generation.verification import Grader
from agentbench.records import Record, Task
from agentbench.runner import run_sync
from agentbench.scoring.matching.answers import grade_answer
from agentbench.scoring.matching.values import matches
from agentbench.scripts.cli.invocation import as_command
from agentbench.scripts.cli.tables import print_line
from agentbench.suites.loading import load_suite

_HEADING = "Written by agentbench generate"


class Generated(Record):
    path: Path
    tasks: tuple[Task, ...]
    left_out: dict[str, str]  # each tool and workflow that is in no task, and why
    shared: tuple[str, ...]  # kinds of entity that occur in more than one split
    calls: int  # made to the tools
    excluded: tuple[str, ...] = ()  # tools that the file hides, since `run` would refuse them
    writing: int = 0  # how many of the tasks write


@as_command
def generate(suite: str | Path, out: str | Path, count: int = 200, seed: int = 0, max_calls: int = 3000) -> Generated:
    """Runs a suite's tools to learn how they connect, and writes a suite file of verified tasks. No model is used."""
    for key, value in {"count": count, "max_calls": max_calls}.items():
        if value < 1:
            raise BadInput(f"{key}={value}: give 1 or more")
    path = Path(out).expanduser()
    source = load_suite(suite)
    if path.is_dir() or any(parent.is_file() for parent in path.parents):
        raise BadInput(f"out={out}: no file can be written there; give a path such as tasks.yaml")
    if path.exists() and not path.read_bytes().startswith(f"# {_HEADING}".encode()):
        raise BadInput(f"out={out}: this file exists, and generate did not write it; choose another")
    if not source.tools:
        raise BadInput(f"suite={suite}: it has no tools to run; add a source, such as `tools: [{{python: tools.py}}]`")
    if leaking := next((tools for tools in source.tools if tools.written_keys), None):
        fix = 'put it in an environment variable, and write "${NAME}" in its place'
        raise BadInput(f"suite={suite}: {leaking.label} holds a key, which would be copied into {out}; {fix}")

    grader = Grader(matches, lambda reply, task, results: grade_answer(reply, task, results).passed)
    generated = run_sync(make_tasks(source, count, seed, max_calls, grader))
    budget_hint = f" All {max_calls} exploring calls were used: raise max_calls." if generated.out_of_calls else ""
    if not generated.tasks:
        reasons = "".join(f"\n  {line}" for line in _by_reason(generated.left_out))
        raise BadInput(f"suite={suite}: no task could be made from these tools.{budget_hint}{reasons}")
    filled = source.model_copy(update={"tasks": generated.tasks, "tools": generated.sources})
    text = suite_text(filled, path.parent, f"{_HEADING} count={count} seed={seed}")
    if path.exists() and path.read_bytes() != text.encode(errors="backslashreplace"):
        raise BadInput(f"out={out}: this file holds other tasks; choose another, or delete it first")
    try:
        with atomic_write(path) as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"out={out}: {error.strerror}; choose a place that can be written") from None
    if len(generated.tasks) < count:
        hint = budget_hint or " More examples or workflows would give more."
        logging.getLogger("agentbench").warning(
            f"Only {len(generated.tasks)} of the {count} tasks could be made.{hint}"
        )
    return Generated(
        path=path,
        tasks=generated.tasks,
        left_out=generated.left_out,
        shared=generated.shared,
        calls=generated.calls,
        excluded=generated.excluded,
        writing=generated.writing,
    )


def _by_reason(left_out: dict[str, str]) -> list[str]:
    reasons = dict.fromkeys(left_out.values())
    return [f"{', '.join(name for name in left_out if left_out[name] == reason)}: {reason}" for reason in reasons]


def show(generated: Generated) -> int:
    tasks = generated.tasks
    lengths = Counter(len(task.calls or ()) for task in tasks)
    splits = Counter(task.split for task in tasks)
    groups = len({task.group for task in tasks})
    print_line(f"Wrote {len(tasks)} tasks in {groups} groups to {generated.path}, after {generated.calls} tool calls.")
    print_line("Calls a task: " + ", ".join(f"{length} in {lengths[length]}" for length in sorted(lengths)))
    print_line(f"Tasks that write: {generated.writing}")
    print_line("Splits: " + ", ".join(f"{split} {size}" for split, size in splits.most_common()))
    if generated.shared:
        print_line(f"Too few or too connected to keep to one split: {', '.join(generated.shared)}")
    print_line("For example:")
    for task in {len(task.calls or ()): task for task in sorted(tasks, key=lambda t: len(t.calls or ()))}.values():
        print_line(f"  {task.prompt}")
    if generated.left_out:
        print_line("Left out:")
        for line in _by_reason(generated.left_out):
            print_line(f"  {line}")
    if generated.excluded:
        print_line(f"The file excludes {', '.join(generated.excluded)}, so that no model can change real data.")
    print_line(f"Next: agentbench run {shlex.quote(f'suite={generated.path}')} model=… out=…")
    if splits["test"] < len(tasks):
        print_line(f"That plays the {splits['test']} test tasks. Where nothing is trained, split=all plays every one.")
    return 0
