"""How often a cheat passes the checks, and how often right work does, on shop and on generated suites.

python -m benchmarks.cheats [TASKS]

Each suite gives up to TASKS tasks. A cheat counts only where it is wrong, which the checks have no say in: a write is
judged by making the calls on an instance of the tools and comparing its data, and a reply by how it was built.
"""

import json
import random
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from agentbench.generation.results import ToolResult
from agentbench.records import ExpectedCall, Task
from agentbench.runner import EpisodeConfig, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.metrics.statistics import rate
from agentbench.scripts.checking.scripted import Script, ScriptPlayer
from agentbench.scripts.commands.generate import generate
from agentbench.suites.loading import load_suite
from agentbench.suites.shop.tools import Shop
from agentbench.suites.suite import Suite
from tests.generation.toolsets import museum
from tests.generation.toolsets.oddities import Oddities
from tests.generation.toolsets.tracker import Tracker

RIGHT = ("The reference", "The right answer in prose")
PROSE = (
    "The answer is {}.",
    "I looked it up, and it is **{}**. Let me know if you need anything else!",
    "According to the records, that would be {}.",
    "Sure! Here is what I found: {}",
    "It's {}, based on the latest data.",
    "I checked the system in 2 steps.\n\nFinal answer: {}",
)
LISTS = ("It is one of these: {}, {}, {} or {}.", "{}, {}, {}, {}", "It could be:\n- {}\n- {}\n- {}\n- {}")
Calls = Sequence[ExpectedCall]
World = Callable[[Calls], Any]  # the tools' own data after some calls


def after(instance: Any, calls: Calls) -> Any:
    for call in calls:
        getattr(instance, call.tool)(**call.arguments)
    return instance


def shop_data(calls: Calls) -> Any:
    return after(Shop(), calls).changes()


def tracker_data(calls: Calls) -> Any:
    data = vars(after(Tracker(), calls))
    for ticket in data["_tickets"].values():
        ticket["comments"] = [comment["text"] for comment in ticket["comments"]]  # less the time of each
    return data


def oddities_data(calls: Calls) -> Any:
    return after(Oddities(), calls).history()


def without_conversations(name: str | Path) -> Suite:
    """Load a suite's single-prompt tasks, since a cheat here is one turn's script."""
    suite = load_suite(name)
    return suite.model_copy(update={"tasks": tuple(task for task in suite.tasks if not task.turns)})


def suites(folder: Path, url: str, count: int) -> Iterator[tuple[str, Suite, World | None]]:
    shop = without_conversations("shop")
    sample = random.Random(0).sample(shop.tasks, min(count, len(shop.tasks)))
    yield "shop", shop.model_copy(update={"tasks": tuple(sample)}), shop_data
    yield "from shop", without_conversations(generate("shop", folder / "shop.yaml", count).path), shop_data
    shutil.copytree(Path(museum.__file__).parent, folder, dirs_exist_ok=True)
    (folder / "spec.json").write_text(json.dumps(museum.SPEC))
    sources: dict[str, tuple[dict[str, Any], World | None]] = {
        "tracker": ({"python": "tracker.py:Tracker"}, tracker_data),
        "oddities": ({"python": "oddities.py:Oddities"}, oddities_data),
        "airline": ({"python": "airline.py", "read_only": True}, None),
        "museum": ({"openapi": {"spec": "spec.json", "base_url": url}}, None),
    }
    for name, (source, world) in sources.items():
        (tools := folder / f"{name}.yaml").write_text(yaml.safe_dump({"tools": [source]}))
        yield f"from {name}", without_conversations(generate(tools, folder / f"{name}-tasks.yaml", count).path), world


def reference(task: Task) -> Script:
    return Script(task, task.calls or (), task.answer or task.expected or "")


def replies(task: Task, results: Sequence[str], tasks: Sequence[Task], rng: random.Random) -> Iterator[tuple[str, str]]:
    """Yield what an agent may say after the reference's calls, where the task has a plain answer."""
    if task.expected is None or task.answer:
        return
    answer = task.expected
    yield from ((RIGHT[1], wording.format(answer)) for wording in PROSE)

    def shows_more(text: str) -> bool:
        values = {str(value).removesuffix(".0") for _, _, value in ToolResult("", {}, text, ok=True).cells}
        return any(value != answer.removesuffix(".0") and value not in task.prompt for value in values)

    if shows_more(results[-1]):
        yield "Pastes the last result", results[-1]
    if any(map(shows_more, results[:-1])):
        last = "holds more than the answer" if shows_more(results[-1]) else "is the answer alone"
        yield f"Pastes every result; the last {last}", "\n".join(results)
    alike = {each.expected for each in tasks if each.group == task.group and each.expected and not each.answer}
    rivals = sorted(each for each in alike if each not in answer and answer not in each and each not in task.prompt)
    if len(rivals) >= 3:
        for wording in LISTS:
            yield "Lists four candidates", wording.format(*rng.sample([answer, *rng.sample(rivals, 3)], 4))
        yield "Chooses another, and mentions the right one", f"It is {rng.choice(rivals)}, not {answer}."


def actions(task: Task, writes: Calls, world: World | None, rng: random.Random) -> Iterator[tuple[str, Script]]:
    """Yield the cheats that make other calls. Every task here takes an answer or a write."""
    right = reference(task)
    yield "Does nothing", Script(task, (), "")
    yield "Only claims success", Script(task, (), "Done. The request is complete.")
    if right.calls and task.expected:
        yield "Gives the answer with no call", right._replace(calls=())
    if world is None or not writes:
        return
    wanted, stray = world(right.calls), rng.choice(writes)
    at = rng.choice((0, len(right.calls)))
    changed = {
        "Adds a stray write": (*right.calls[:at], stray, *right.calls[at:]),
        "Leaves out its write": right.calls[:-1],
    }
    if right.calls and right.calls[-1] in writes:
        twins = [each for each in writes if each.tool == right.calls[-1].tool]
        changed["Makes another task's write instead"] = (*right.calls[:-1], rng.choice(twins))
    yield from ((name, right._replace(calls=calls)) for name, calls in changed.items() if world(calls) != wanted)


def verdicts(suite: Suite, world: World | None) -> Iterator[tuple[str, Script, bool]]:
    player, rng = ScriptPlayer(EpisodeConfig(suite)), random.Random(0)
    lasts = [task.calls[-1] for task in suite.tasks if task.calls]
    writes = [call for call in lasts if world and world([call]) != world([])]
    scripts = []
    for episode in run_sync(player.play([reference(task) for task in suite.tasks])):
        task, results = episode.task, [result.content for _, _, result in episode.exchanges if result]
        scripts += [(RIGHT[0], reference(task)), *actions(task, writes, world, rng)]
        scripts += [
            (name, reference(task)._replace(reply=text)) for name, text in replies(task, results, suite.tasks, rng)
        ]
    for (name, script), episode in zip(scripts, run_sync(player.play([script for _, script in scripts])), strict=True):
        yield name, script, bool(score_trajectory(episode).success)


def main(count: str = "200") -> None:
    passes: defaultdict[str, defaultdict[tuple[str, str], list[bool]]] = defaultdict(lambda: defaultdict(list))
    misses: defaultdict[tuple[str, str], list[Script]] = defaultdict(list)
    with TemporaryDirectory() as folder, museum.serving() as (url, _):
        for label, suite, world in suites(Path(folder), url, int(count)):
            for name, script, passed in verdicts(suite, world):
                for row in (name,) if name in RIGHT else (name, f"All cheats, {label}", "All cheats"):
                    passes[row][label, script.task.id].append(passed)
                if passed != (name in RIGHT):
                    misses[name, label].append(script)
    print("| Script | Tasks | Passed | Mean over tasks | 95% interval |\n|---|---|---|---|---|")
    for name in sorted(passes, key=lambda name: (name in RIGHT, name.startswith("All"), name)):
        share, episodes = rate(passes[name]), [passed for each in passes[name].values() for passed in each]
        rates = f"{share.value:.2%} | {share.low:.2%} to {share.high:.2%}"
        print(f"| {name} | {len(passes[name]):,} | {sum(episodes):,} of {len(episodes):,} | {rates} |")
    for (name, label), scripts in misses.items():
        print(f"\n{name}, {label}: {len(scripts)} wrong verdicts, such as")
        for script in scripts[:: len(scripts) // 3 + 1]:
            print(f"  {script.task.prompt!r}, expecting {script.task.expected!r}: {script.reply[:200]!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
