"""Plays given replies against a suite's real tools, to make traces."""

from collections.abc import Sequence
from dataclasses import replace

from agentbench.agents.context import WindowContext
from agentbench.episode import Policy
from agentbench.errors import Outage
from agentbench.records import Task, Trajectory
from agentbench.runner import EpisodeConfig, run_episodes, run_sync, step_limit

_CONCURRENCY = 8


def play_scripts(config: EpisodeConfig, scripts: Sequence[tuple[Task, Policy]], steps: int) -> list[Trajectory]:
    """Return an episode for each script, in order. `steps` is the length of the longest."""
    if not scripts:
        return []
    suite = config.suite
    clean = replace(config, max_steps=max(step_limit(suite, None), steps), faults=None)  # a script cannot recover
    if config.context and not isinstance(config.context, WindowContext):  # nor write a summary
        clean = replace(clean, context=None)
    repeats: dict[str, list[Policy]] = {}
    episodes, finished = [], {}
    for task, script in scripts:
        episodes.append((task, len(repeats.setdefault(task.id, []))))
        repeats[task.id].append(script)  # each goes on across its contexts

    def keep(episode: Trajectory) -> None:
        if episode.stop == "outage":
            raise Outage(f"{suite.place(episode.task)}: its trace could not run: {episode.error}")
        finished[episode.task.id, episode.repeat] = episode

    run_sync(run_episodes(clean, episodes, lambda task, repeat: repeats[task.id][repeat], _CONCURRENCY, keep))
    return [finished[task.id, repeat] for task, repeat in episodes]
