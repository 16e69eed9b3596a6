"""Plays scripted episodes on a suite written for one test, and scores them."""

import json
import textwrap

from agentbench.models.replay import ScriptedPolicy
from agentbench.records import Call, Message
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scripts.planning.preparation import prepare_suite


def do(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def write_suite(folder, source, tasks, **files):
    for name, code in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(code))
    tasks = [{"id": f"t{index}", "prompt": "Do it."} | task for index, task in enumerate(tasks)]
    (folder / "suite.yaml").write_text(json.dumps({"tools": [source], "tasks": tasks}))
    return folder / "suite.yaml"


def script(steps):
    """Each step is a call, or the answer. With none, the answer is "Done."."""
    steps = [*steps, *([] if steps and isinstance(steps[-1], str) else ["Done."])]
    return ScriptedPolicy(
        Message(role="assistant", content=step)
        if isinstance(step, str)
        else Message(role="assistant", calls=[Call(name=step["tool"], arguments=json.dumps(step["arguments"]))])
        for step in steps
    )


def episodes(suite, *scripts, concurrency=1, **config):
    """One episode of the suite's first task for each script, in order."""
    loaded, trajectories = prepare_suite(suite, training=False).suite, []
    wanted = [(loaded.tasks[0], repeat) for repeat in range(len(scripts))]
    run_sync(
        run_episodes(
            EpisodeConfig(loaded, **config), wanted, lambda _, at: script(scripts[at]), concurrency, trajectories.append
        )
    )
    return sorted(trajectories, key=lambda episode: episode.repeat)


def scores(suite, *scripts, **options):
    return [score_trajectory(episode) for episode in episodes(suite, *scripts, **options)]


def verdicts(suite, *scripts, **options):
    return [score.success for score in scores(suite, *scripts, **options)]


def reason(score, name="outcome"):
    return next(check.reason for check in score.checks if check.name == name)
