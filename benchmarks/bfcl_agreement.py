"""How often agentbench's verdict on a BFCL task is that of BFCL's own checker.

    pip install --no-deps --target PEER bfcl-eval
    git clone https://github.com/HuanzhiMao/BFCL-Result
    python benchmarks/bfcl_agreement.py PEER BFCL-Result/2024-08-11/result

The real outputs are those of every model whose calls are stored as data. Outputs stored as text are left out, since
they would measure two parsers and not two checkers. Mutated answers, which reach rarer rules, are counted apart.
"""

import argparse
import copy
import json
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from agentbench.records import Call, Message, Reply, Step, Task, Trajectory
from agentbench.scoring.episode.score import score_trajectory
from agentbench.suites.bfcl import load_bfcl

# Each category, and its name in the published results.
CATEGORIES = {
    "simple_python": "simple",
    "multiple": "multiple_function",
    "parallel": "parallel_function",
    "parallel_multiple": "parallel_multiple_function",
    "irrelevance": "relevance",
}
Calls = list[tuple[str, str]]  # a name, and its arguments as the model wrote them


def agentbench_verdict(task: Task, calls: Calls) -> bool | None:
    tool_calls = tuple(Call(id=str(index), name=name, arguments=text) for index, (name, text) in enumerate(calls))
    step = Step(reply=Reply(message=Message(role="assistant", calls=tool_calls)))
    return score_trajectory(Trajectory(id=task.id, task=task, steps=(step,), stop="answer")).success


def load_bfcl_checker(data: Path, category: str) -> Callable[[Task, Calls], bool]:
    from bfcl_eval.constants.enums import Language
    from bfcl_eval.eval_checker.ast_eval.ast_checker import ast_checker

    name = f"BFCL_v4_{category}.json"
    functions = {row["id"]: row["function"] for row in read_rows(data / name)}
    keys = {row["id"]: row["ground_truth"] for row in read_rows(data / "possible_answer" / name)}

    def verdict(task: Task, calls: Calls) -> bool:
        # BFCL's runner counts output that cannot be decoded as no call, before its checker sees it.
        try:
            decoded = [{tool: json.loads(text)} for tool, text in calls]
        except ValueError:
            decoded = []
        if not all(isinstance(arguments, dict) for call in decoded for arguments in call.values()):
            decoded = []
        if category == "irrelevance":
            return not decoded
        return bool(ast_checker(functions[task.id], decoded, keys[task.id], Language.PYTHON, category, "any")["valid"])

    return verdict


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def read_results(model: Path, category: str) -> list[Any]:
    name = f"gorilla_openfunctions_v1_test_{CATEGORIES[category]}_result.json"
    return [row["result"] for row in read_rows(model / name)]


def as_calls(result: Any) -> Calls:
    entries = [entry for call in result if isinstance(call, dict) for entry in call.items()]
    return [(name.replace(".", "_"), text if isinstance(text, str) else json.dumps(text)) for name, text in entries]


def mutate(value: Any, rng: random.Random) -> Any:
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        value = copy.copy(value)
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.2:
            del value[key]
        else:
            value[key] = mutate(value[key], rng)
        return value
    options = [None, True, "", [], {}, 0, 1, json.dumps(value), [value]]
    if isinstance(value, str):
        options += [value.upper(), value.replace(" ", "_"), value + ".", value + "s"] * 3
    elif isinstance(value, int | float):
        options += [float(value), int(value), value + 1] * 4
    elif isinstance(value, dict | list):
        options += [value | {"extra": 1} if isinstance(value, dict) else value[::-1]] * 9
    return rng.choice(options)


def mutants(task: Task, count: int) -> Iterator[Calls]:
    rng = random.Random(task.id)
    for _ in range(count if task.calls else 0):
        calls = [(call.tool, call.arguments) for call in task.calls or ()]
        rng.shuffle(calls)
        calls[0] = (calls[0][0], mutate(calls[0][1], rng))
        calls = rng.choices([calls, calls[1:], calls + calls[:1]], weights=[18, 1, 1])[0]
        yield [(name, json.dumps(arguments)) for name, arguments in calls]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", type=Path, help="the folder that holds bfcl_eval")
    parser.add_argument("results", type=Path, help="a folder of published results, one folder a model")
    parser.add_argument("--mutants", type=int, default=10, help="for each task")
    options = parser.parse_args()
    sys.path.insert(0, str(options.peer))
    # The checker's table of models imports every vendor's SDK, and is asked only whether dots become underscores.
    table = SimpleNamespace(MODEL_CONFIG_MAPPING={"any": SimpleNamespace(underscore_to_dot=True)})
    sys.modules["bfcl_eval.constants.model_config"] = table  # type: ignore[assignment]
    data = options.peer / "bfcl_eval" / "data"
    folders = sorted(options.results.iterdir())
    models = [model for model in folders if any(isinstance(row, list) for row in read_results(model, "multiple"))]
    counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for category in CATEGORIES:
        bfcl_verdict = load_bfcl_checker(data, category)
        outputs = [read_results(model, category) for model in models]  # in the order of the tasks
        for index, task in enumerate(load_bfcl(data / f"BFCL_v4_{category}.json").tasks):
            real = [as_calls(results[index]) for results in outputs if index < len(results)]
            for source, answers in (("real", real), ("mutated", mutants(task, options.mutants))):
                for calls, copies in Counter(map(tuple, answers)).items():
                    verdict = bfcl_verdict(task, list(calls))
                    agrees = agentbench_verdict(task, list(calls)) == verdict
                    if not agrees:
                        print(f"differs: {source} {task.id}, BFCL says {verdict}: {calls}")
                    for row in (category, "all"):
                        counts[source, row].update(outputs=copies, distinct=1, passed=copies * verdict)
                        counts[source, row].update(agreed=copies * agrees)
    print(f"{len(models)} models")
    for (source, category), count in sorted(counts.items()):
        summary = ", ".join(f"{count[name]:,} {name}" for name in ("outputs", "distinct", "passed", "agreed"))
        print(f"{source:8}{category:18}{summary} ({count['agreed'] / count['outputs']:.2%})")


if __name__ == "__main__":
    main()
