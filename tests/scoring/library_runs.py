"""Runs on a library, written directly, for the tests of revisions."""

import json

from agentbench.records import Call, Message, Reply, Step, Task, Tool, Trajectory, Usage
from agentbench.skills import Skill, with_skill
from tests.scoring.made_runs import make_run

SKILL = Skill(name="tally", description="Counts words.", body="```bash\ntally words FILE\n```")
TOOLS = tuple(Tool(name=name) for name in ("read", "write", "bash"))


def session(task, *turns, passes=True, skill=None, prompt="Count the words of notes.md.", result="x" * 40, size=50):
    """Each turn is a list of (tool, arguments), and an answer follows.

    The first turn reads 1,000 tokens, each generates 10, and the next one reads `size` more than the last.
    """
    steps = []
    for index, turn in enumerate([*turns, []]):
        calls = tuple(Call(id=f"c{index}{n}", name=name, arguments=json.dumps(a)) for n, (name, a) in enumerate(turn))
        status = {call.id: "ok" if call.name in ("read", "write", "bash") else "unknown_tool" for call in calls}
        results = tuple(Message(role="tool", call_id=c.id, content=result, status=status[c.id]) for c in calls)
        usage = Usage(new=size if index else 1000, cached=1000 + size * (index - 1) if index else 0, generated=10)
        message = Message(role="assistant", calls=calls, content="" if calls else "17" if passes else "4")
        steps.append(Step(reply=Reply(message=message, usage=usage), observations=results))
    system = (Message(role="system", content=with_skill(None, skill)),) if skill else ()
    return Trajectory(
        id=f"{task}#0",
        task=Task(id=str(task), prompt=prompt, expected="17"),
        tools=TOOLS,
        opening=(*system, Message(role="user", content=prompt)),
        steps=tuple(steps),
        stop="answer",
        seconds=1.0,
    )


def bash(command):
    return "bash", {"command": command}


def solving(outcomes, *turns, **options):
    """An episode a task, from a string such as "110"."""
    turns = turns or ([bash("python count.py")],)
    return [session(f"t{n}", *turns, passes=mark == "1", **options) for n, mark in enumerate(outcomes)]


def cell(folder, model, tier, revision, episodes, *, commit=None, **config):
    library = {"tier": tier, "commit": commit or revision * 4, "commands": []}
    settings = {"model": {"name": model}, "tier": tier, "revision": revision, "provenance": {"library": library}}
    path = folder / f"run{len(list(folder.glob('run*')))}"
    markers = [{"name": "cli", "pattern": "^tally ", "scope": "commands"}]
    return make_run(path, episodes, markers=markers, **settings | config)


def split_sweep(folder):
    """The second revision's Skill helps `large`, and `small` calls its CLI as a tool. Nothing moves in `bare`."""
    for model, tier in [("large", "bare"), ("large", "skill"), ("small", "bare"), ("small", "skill")]:
        cell(folder / "v1", model, tier, "v1", solving("1" * 12 if model == "small" else "11" + "0" * 10))
    cell(folder / "v2", "large", "bare", "v2", solving("11" + "0" * 10))
    cell(folder / "v2", "small", "bare", "v2", solving("1" * 12))
    cell(folder / "v2", "large", "skill", "v2", solving("1" * 12, [bash("tally words notes.md")], skill=SKILL))
    cell(folder / "v2", "small", "skill", "v2", solving("0" * 12, [("tally_words", {})], skill=SKILL))
    return folder
