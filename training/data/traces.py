"""Selects the tasks that training may see, and collects the successful episodes (traces) that SFT imitates."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache

from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.models.replay import has_expected_path
from agentbench.records import Task, Trajectory
from agentbench.runner import EpisodeConfig, tools_of
from agentbench.scoring.episode.judge import JudgeCache
from agentbench.scoring.episode.questions import JudgeQuestion, JudgeVerdict
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.risk.gate import Gate
from agentbench.store import Paths, Run
from agentbench.suites.bundled import game_of_task
from agentbench.suites.splits import in_split, split_of
from agentbench.suites.suite import Suite
from agentbench.training.config import TraceSettings
from agentbench.training.data.logs import best_replays, warn_of_foreign_tools, with_suite_prompt
from agentbench.training.data.scripted import play_scripts
from agentbench.training.data.sft_dataset import SftDataset, task_key
from agentbench.training.rewards.terms import is_checked
from agentbench.turns import split_turns

log = logging.getLogger("agentbench")


def collect_traces(
    settings: TraceSettings,
    episode_config: EpisodeConfig,
    tasks: Sequence[Task],
    runs: Paths | None,
    generated: Sequence[Task] = (),
    required: bool = True,
    unseen: Collection[str] = (),
    replay_logs: bool = False,
) -> SftDataset:
    """Collect traces from `runs` and expected paths. Where they are `required`, there must be some or rounds."""
    dataset = SftDataset(episode_config.suite, Gate.load(settings.gate) if settings.gate else None, unseen)
    if runs:
        _add_runs(dataset, runs, episode_config, tasks if replay_logs else ())
    if runs and not dataset.episodes:
        raise dataset.empty_error()  # also beside another source: these runs were meant to be trained on
    if settings.paths or (settings.paths is None and not runs):
        dataset.add(run_expected_paths(episode_config, tasks), "paths", _as_the_author_says)
    if generated and settings.paths is not False:
        dataset.add(run_expected_paths(episode_config, generated), "generated", _as_the_author_says)
    if required and not dataset.episodes and not settings.rounds:
        raise dataset.empty_error()
    log.info(dataset.describe())
    toolless = sum(not episode.tools and bool(episode.exchanges) for episode in dataset.episodes)
    if toolless and not episode_config.suite.name:
        log.warning(
            f"{toolless} of the traces do not list their tools, so the model learns their calls with no tool in its "
            "prompt. To show the tools, give the logs `tools`, or add suite=… with a file that names them."
        )
    return dataset


def _add_runs(dataset: SftDataset, runs: Paths, episode_config: EpisodeConfig, replayed: Sequence[Task]) -> None:
    suite, tools = episode_config.suite, cache(lambda: tools_of(episode_config.suite))
    played: list[Trajectory] = []
    logs: list[Trajectory] = []
    for run in Run.find(runs):
        _require_agent(run, episode_config)
        episodes, verdicts = run.trajectories(), JudgeCache(run.path, None).verdict
        if run.config.get("command") == "import" and suite.name:
            logs += dataset.qualify(with_suite_prompt(episodes, suite, tools()), "runs", verdicts)
        else:
            played += dataset.qualify(episodes, "runs", verdicts)
    messages = (message for trace in (*played, *logs) for step in trace.steps for message in step.messages)
    dataset.runs_digest = digest([digest([m.content, [[c.name, c.arguments] for c in m.calls]]) for m in messages])
    if best := best_replays(logs, replayed, episode_config):
        warn_of_foreign_tools(best, suite, tools())
    dataset.left_out += Counter({"less direct than another success on their task": len(logs) - len(best)})
    dataset.keep([*played, *best], "runs")


def usable_tasks(
    suite: Suite, split: str, limit: int | None, can_score: Callable[[Task], bool] = is_checked
) -> list[Task]:
    """Return a split's tasks that can be scored, less any whose prompt a later split has too."""
    reserved = {task_key(task) for task in suite.tasks if split_of(task) not in ("train", split)}
    return [task for task in in_split(suite, split) if can_score(task) and task_key(task) not in reserved][:limit]


def run_expected_paths(episode_config: EpisodeConfig, tasks: Sequence[Task]) -> list[Trajectory]:
    """Run each task's `calls` against the real tools, and keep the episodes that pass its checks.

    A game has no one path, so its reference policy plays it.
    """
    suite = episode_config.suite
    with_path = [task for task in tasks if has_expected_path(task) or game_of_task(task)]
    with_path = list(filter(_gives_judged_replies, with_path))
    longest = max((len(task.path or ()) + max(len(task.turns), 1) for task in with_path), default=1)
    scripts = [(task, episode_config.agent.expected_path(task)) for task in with_path]
    good = {
        episode.task.id: episode for episode in play_scripts(episode_config, scripts, longest) if _is_sound(episode)
    }
    if bad := [task for task in with_path if task.id not in good and has_expected_path(task)]:
        log.warning(
            f"The expected paths of {len(bad)} training tasks fail or meet an error, and are left out. The first is "
            f"{suite.place(bad[0])}. Run `agentbench check`; a task with `match: regex` needs an `answer`."
        )
    return list(good.values())


def _gives_judged_replies(task: Task) -> bool:
    """Return whether an `answer` spells out each reply that a judge would grade, in place of a script's "Done"."""
    judged = [part for part in (task, *task.turns) if part.rubric or part.match == "judge"]
    return all(part.answer or (part is task and task.turns and task.turns[-1].answer) for part in judged)


def _as_the_author_says(question: JudgeQuestion) -> JudgeVerdict:
    """An expected path and its `answer` are right by definition, so no judge is asked about them."""
    return JudgeVerdict(True)


def _require_agent(run: Run, episode_config: EpisodeConfig) -> None:
    """Refuse another agent's traces, which teach a prompt that this one never shows. An import holds JSON calls."""
    recorded = run.config.get("agent", {}).get("_target_", "JsonAgent").rpartition(".")[2]
    wanted = type(episode_config.agent).__name__
    if recorded != wanted:
        raise BadInput(f"runs: {run.path} was played by {recorded}, not {wanted}; give both commands the same agent")


def _is_sound(episode: Trajectory) -> bool:
    """Check the calls as well as the score: a script copies the expected answer, so it passes even if they failed.

    An error can be the finding, as with an order that does not exist. Such a task spells out its `answer`.
    """
    ran = all(
        result.status in (("ok", "error") if part.task.answer else ("ok",))
        for part in (split_turns(episode) if episode.task.turns else [episode])
        for _, _, result in part.exchanges
        if result and part.task.calls is not None
    )
    return ran and bool(score_trajectory(episode, verdicts=_as_the_author_says).success)
