"""Replays WorkBench's recorded runs against its tools, and compares our verdicts with those of its own `is_correct`.

    python -m benchmarks.workbench_agreement WorkBench analytics calendar email

benchmarks/workbench.py says how to get the checkout. A run that calls a tool of a domain that is not named is left out.
One that WorkBench recorded as broken off is replayed with its calls and no answer.
"""

import argparse
import ast
import importlib
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from unittest.mock import MagicMock

from agentbench.inputs.yaml_text import write_yaml
from agentbench.models.replay import ScriptedPolicy
from agentbench.records import Call, Message, Reply, Tool, Trajectory
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.metrics.statistics import rate
from agentbench.scripts.planning.preparation import prepare_suite
from benchmarks.workbench import read_call, read_rows, suite, task_id, task_rows

Judge = Callable[[list[str], list[str], str], bool]


class Recorded(ScriptedPolicy):
    def __init__(self, sources: list[str], broke_off: bool) -> None:
        super().__init__([*(Message(role="assistant", calls=(_call(each),)) for each in sources)])
        self._broke_off = broke_off

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        reply = await super().reply(history, tools)
        return (
            reply
            if reply.message.calls
            else Reply(message=Message(role="assistant", content="Done."), truncated=self._broke_off)
        )


def _call(source: str) -> Call:
    try:
        call = read_call(source)
    except (SyntaxError, ValueError):
        return Call(arguments=source, error="this is not a call")
    return Call(name=call["tool"], arguments=json.dumps(call["arguments"]))


def their_judge(absent: set[str]) -> Judge:
    """WorkBench's own function. Its model clients and the domains that are not named are stood in for."""
    clients = [
        "langchain_openai",
        "langchain.agents",
        "src.tools.toolkits",
        "langchain_community.chat_models.anthropic",
    ]
    for name in (*clients, "langchain_community.chat_models.anyscale", *(f"src.tools.{name}" for name in absent)):
        sys.modules[name] = MagicMock()
    is_correct = importlib.import_module("src.evals.utils").is_correct

    def judge(made: list[str], reference: list[str], error: str) -> bool:
        return bool(is_correct(*([each.replace("\n", "\\n") for each in calls] for calls in (made, reference)), error))

    return judge


def ours(domain: str, domains: Sequence[str], runs: list[dict[str, str]]) -> dict[int, Trajectory]:
    path = Path(f".{domain}-agreement.yaml")
    path.write_text(write_yaml(suite(Path(), domain, domains)), encoding="utf-8")
    loaded = prepare_suite(path, training=False).suite
    path.unlink()
    tasks, played = {task.id: task for task in loaded.tasks}, list[Trajectory]()
    episodes = [(tasks[task_id(domain, run["query"])], index) for index, run in enumerate(runs)]

    def policy(_: object, index: int) -> Recorded:
        return Recorded(ast.literal_eval(runs[index]["function_calls"]), bool(runs[index]["error"]))

    run_sync(run_episodes(EpisodeConfig(loaded, max_steps=100), episodes, policy, 1, played.append))
    return {each.repeat: each for each in played}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("domains", nargs="+")
    parser.add_argument("--misses", action="store_true", help="print each run on which the verdicts differ")
    options = parser.parse_args()
    os.chdir(options.checkout)
    absent = {"analytics", "calendar", "email", "project_management", "customer_relationship_manager"} - {
        *options.domains
    }
    runs, played = {}, {}
    for domain in options.domains:
        rows = [row for file in sorted(Path("data/results", domain).glob("*.csv")) for row in read_rows(file)]
        runs[domain] = [row for row in rows if not any(f"{name}." in row["function_calls"] for name in absent)]
        played[domain] = ours(domain, options.domains, runs[domain])
    sys.path.insert(0, str(Path.cwd()))
    judge, agreeing, counts = their_judge(absent), dict[str, list[float]](), Counter[tuple[str, bool, bool | None]]()
    for domain in options.domains:
        references = {row["query"]: ast.literal_eval(row["answer"]) for row in task_rows(Path(), domain)}
        for index, run in enumerate(runs[domain]):
            theirs = judge(ast.literal_eval(run["function_calls"]), references[run["query"]], run["error"])
            score = score_trajectory(played[domain][index])
            counts[domain, theirs, score.success] += 1
            agreeing.setdefault(score.task_id, []).append(float(theirs == score.success))
            if options.misses and theirs != score.success:
                print(
                    f"{score.id}: theirs {theirs}, ours {score.success}. {run['error'][:40]} {score.checks[0].reason}"
                )
    for (domain, theirs, own), count in sorted(counts.items(), key=str):
        print(f"{domain:10} theirs {theirs!s:5} ours {own!s:5} {count:5}")
    same, estimate = sum(map(sum, agreeing.values())), rate(agreeing)
    interval = f"{estimate.low:.2%} to {estimate.high:.2%}"
    print(f"The same verdict on {same:.0f} of {counts.total()} runs; by task, {estimate.value:.2%} ({interval})")


if __name__ == "__main__":
    main()
