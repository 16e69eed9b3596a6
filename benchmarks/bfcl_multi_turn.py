"""Plays BFCL's multi-turn references, or real models' published outputs, through `run`, beside BFCL's own checker.

    pip install --no-deps --target PEER bfcl-eval mpmath
    python benchmarks/bfcl_multi_turn.py PEER                       # the references
    python benchmarks/bfcl_multi_turn.py PEER RESULTS... --each 2   # two outputs for each task, drawn at random

RESULTS are folders that hold BFCL's `*_multi_turn_*_result.json` files at any depth, as those of
https://github.com/HuanzhiMao/BFCL-Result do. Both sides get the calls as BFCL decoded them, so this compares the tools
and the checkers, and not two parsers. BFCL's checker runs as it is, but for its `eval`, which here takes only literals.
"""

import argparse
import ast
import json
import random
import sys
import tempfile
import uuid
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from scipy.stats import binomtest

import agentbench
from agentbench.models.model import Model, Policies
from agentbench.models.replay import ScriptedPolicy
from agentbench.records import Call, Message, Task
from agentbench.runner import seeded_policies
from agentbench.scoring.tracking import Tracking
from agentbench.suites.bfcl_multi_turn import STEPS_A_TURN, parse_call
from agentbench.suites.loading import load_suite
from agentbench.tools.bfcl.source import read_classes

VARIANTS = ("base", "miss_func", "miss_param", "long_context")
Turns = list[list[list[str]]]  # each turn's replies, each a list of calls as Python text
SCRIPTS: dict[int, ScriptedPolicy] = {}  # by the seed of each of an episode's contexts


class Output(NamedTuple):
    model: str
    turns: Turns
    messages: list[Message]


class Replay(Model):
    @asynccontextmanager
    async def open(self) -> AsyncIterator[Policies]:
        yield lambda seed: SCRIPTS[seed]


def read_rows(path: Path) -> dict[str, Any]:
    return {row["id"]: row for line in path.read_bytes().splitlines() if line.strip() and (row := json.loads(line))}


def decoded_turns(row: dict[str, Any]) -> Turns:
    """Read the calls from BFCL's log, or from a result that stores them as data. Raise `ValueError` if neither does."""
    if "inference_log" in row:
        logs = [turn for turn in row["inference_log"] if isinstance(turn, dict)]
        entries = [[entry for name, step in log.items() if name.startswith("step_") for entry in step] for log in logs]
        replies = [[entry.get("model_response_decoded") for entry in turn] for turn in entries]
    elif isinstance(row["result"], list):
        replies = [[list(map(as_text, step)) for step in turn if isinstance(step, list)] for turn in row["result"]]
    else:
        raise ValueError("the request failed")
    return [[calls for calls in turn if calls and all(calls)] for turn in replies]


def as_text(call: dict[str, Any]) -> str:
    ((name, arguments),) = call.items()
    values = json.loads(arguments) if isinstance(arguments, str) else arguments
    return f"{name}({','.join(f'{key}={value!r}' for key, value in values.items())})"


def to_output(model: str, turns: Turns, task: Task, parameters: dict[str, list[str]]) -> Output:
    was_cut_off = bool(turns) and len(turns) < len(task.turns) and len(turns[-1]) == STEPS_A_TURN
    if len(turns) != len(task.turns) and not was_cut_off:
        raise ValueError("it was made for a release with other turns")

    def to_call(text: str) -> Call:
        name, _, rest = str(text).partition("(")
        try:
            arguments = parse_call(f"tool({rest}", {"tool": parameters.get(name, [])}).arguments
        except ValueError:
            raise ValueError("a call is not plain data") from None
        return Call(name=name, arguments=json.dumps(arguments))

    messages = []
    for turn in turns:
        messages += [Message(role="assistant", calls=tuple(map(to_call, calls))) for calls in turn]
        messages.append(Message(role="assistant", content="Done."))
    return Output(model, turns, messages)


def published(folders: list[Path], variant: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for file in sorted(file for folder in folders for file in folder.rglob(f"*_multi_turn_{variant}_result.json")):
        model = file.parents[file.parent.name == "multi_turn"].name
        yield from ((model, row) for row in read_rows(file).values())


def bfcl_verdict(turns: Turns, question: dict[str, Any], reference: list[list[str]]) -> bool:
    from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_checker, multi_turn_utils

    def call_with_literals(text: str) -> Any:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=owner), attr=name), args=values, keywords=keywords) if (
                owner.startswith(run) and not name.startswith("_")
            ):
                named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
                return getattr(namespace[owner], name)(*map(ast.literal_eval, values), **named)
        raise NameError(text)

    if len(turns) != len(reference):  # BFCL's runner fails a cut-off episode before its checker sees it
        return False
    namespace, run = vars(multi_turn_utils), f"run{uuid.uuid4().hex}"
    namespace["eval"] = call_with_literals
    verdict = multi_turn_checker.multi_turn_checker(turns, reference, question, "", run)["valid"]
    for name in [name for name in namespace if name.startswith(run)]:  # it keeps its instances as globals
        del namespace[name]
    return bool(verdict)


def compare(package: Path, variant: str, options: argparse.Namespace, left_out: Counter[str]) -> Iterator[Counter[str]]:
    file = package / "data" / f"BFCL_v4_multi_turn_{variant}.json"
    questions, answers = read_rows(file), read_rows(file.parent / "possible_answer" / file.name)
    tasks = {task.id: task for task in load_suite(file).tasks[: options.limit]}
    parameters = {name: names for each in read_classes(package).values() for name, names in each.parameters.items()}
    outputs: defaultdict[str, list[Output]] = defaultdict(list)
    for name, task in tasks.items() if not options.results else ():
        # One call a reply. A turn that is too long for BFCL's limit that way has them all in one reply.
        turns = [[[c] for c in turn] if len(turn) < STEPS_A_TURN else [turn] for turn in answers[name]["ground_truth"]]
        outputs[name].append(to_output("reference", turns, task, parameters))
    for model, row in published(options.results, variant):
        try:
            if row["id"] in tasks:
                outputs[row["id"]].append(to_output(model, decoded_turns(row), tasks[row["id"]], parameters))
                left_out["none"] += 1
        except ValueError as reason:
            left_out[str(reason)] += 1
    drawn, seed_of = {}, seeded_policies(lambda seed: seed, 0)  # type: ignore[arg-type, return-value]
    for name, task in tasks.items():
        sample = random.Random(name).sample(outputs[name], min(options.each, len(outputs[name])))
        for repeat, output in zip_longest(range(options.each), sample):
            drawn[f"{name}#{repeat}"] = output  # None where too few are published: that episode is idle and not counted
            seeds = [seed_of(task, repeat) for _ in task.turns]  # a turn that brings tools begins a new context
            SCRIPTS.update(dict.fromkeys(seeds, ScriptedPolicy(output.messages if output else ())))  # type: ignore
    out = options.out / variant
    settings = {"repeats": options.each, "limit": options.limit, "wandb": Tracking(mode="disabled")}
    agentbench.run(suite=file, model=Replay(name="replay"), out=out, **settings)
    for episode, score in read_rows(out / "scores.jsonl").items():
        name, output = score["task_id"], drawn[episode]
        if output is None:
            continue
        theirs = bfcl_verdict(output.turns, questions[name], answers[name]["ground_truth"])
        if score["success"] != theirs:
            failed = [check["reason"] for check in score["checks"] if not check["passed"]]
            print(f"differs: {episode} of {output.model}, BFCL says {theirs}, we say {score['success']} {failed[:1]}")
        counts = {"played": 1, "passed by BFCL": theirs, "passed": bool(score["success"])}
        yield Counter(counts | {"agreed": score["success"] == theirs, f"model {output.model}": 1})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", type=Path, help="the folder that holds bfcl_eval")
    parser.add_argument("results", type=Path, nargs="*", help="folders of published results")
    parser.add_argument("--each", type=int, default=1, help="outputs for each task")
    parser.add_argument("--limit", type=int, help="tasks of each variant")
    parser.add_argument("--variants", nargs="+", default=VARIANTS, choices=VARIANTS)
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the runs")
    options = parser.parse_args()
    sys.path.append(str(options.peer.resolve()))
    left_out = Counter[str]()
    with tempfile.TemporaryDirectory() as temporary:
        options.out = options.out or Path(temporary)
        package = options.peer / "bfcl_eval"
        totals = {name: sum(compare(package, name, options, left_out), Counter()) for name in options.variants}
    for name, count in (totals | {"all": sum(totals.values(), Counter())}).items():
        low, high = binomtest(count["agreed"], count["played"]).proportion_ci()
        summary = ", ".join(f"{count[key]:,} {key}" for key in ("played", "passed by BFCL", "passed", "agreed"))
        models = sum(key.startswith("model ") for key in count)
        print(f"{name:14}{models} models, {summary} (95%: {low:.2%} to {high:.2%})")
    print(f"Outputs by why they were left out of the draw: {dict(left_out)}")


if __name__ == "__main__":
    main()
