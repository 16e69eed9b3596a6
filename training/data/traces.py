"""Selects the tasks that training may see, and collects the successful episodes (traces) that SFT imitates."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from agentbench.agents.context import WindowContext
from agentbench.errors import BadInput, Outage
from agentbench.models.replay import has_expected_path
from agentbench.records import Message, Step, Task, Trajectory
from agentbench.runner import EpisodeConfig, run_episodes, run_sync, step_limit, tools_of
from agentbench.scoring.episode.judge import JudgeCache
from agentbench.scoring.episode.questions import JudgeQuestion, JudgeVerdict
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.risk.gate import Gate
from agentbench.store import Paths, Run
from agentbench.suites.bundled import game_of_task
from agentbench.suites.splits import in_split, split_of
from agentbench.suites.suite import Suite
from agentbench.tools.names import legal_names
from agentbench.training.config import TraceSettings
from agentbench.training.data.sft_dataset import SftDataset, task_key
from agentbench.training.rewards.terms import is_checked
from agentbench.turns import split_turns

log = logging.getLogger("agentbench")
_CONCURRENCY = 8


def collect_traces(
    settings: TraceSettings,
    episode_config: EpisodeConfig,
    tasks: Sequence[Task],
    runs: Paths | None,
    generated: Sequence[Task] = (),
    required: bool = True,
    unseen: Collection[str] = (),
) -> SftDataset:
    """Collect traces from `runs` and expected paths. Where they are `required`, there must be some or rounds."""
    dataset = SftDataset(episode_config.suite, Gate.load(settings.gate) if settings.gate else None, unseen)
    for run in Run.find(runs) if runs else ():
        _require_agent(run, episode_config)
        episodes = run.trajectories()
        if run.config.get("command") == "import" and episode_config.suite.name:
            episodes = _with_suite_prompt(episodes, episode_config.suite)
        dataset.add(episodes, "runs", JudgeCache(run.path, None).verdict)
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
    longest = max([step_limit(suite, None), *(len(task.path or ()) + max(len(task.turns), 1) for task in with_path)])
    clean = replace(episode_config, max_steps=longest, faults=None)  # a script cannot recover from a fault
    if episode_config.context and not isinstance(episode_config.context, WindowContext):  # nor write a summary
        clean = replace(clean, context=None)
    finished: dict[str, Trajectory] = {}

    def keep(episode: Trajectory) -> None:
        if episode.stop == "outage":
            raise Outage(f"{suite.place(episode.task)}: its expected path could not run: {episode.error}")
        finished[episode.task.id] = episode

    episodes = [(task, 0) for task in with_path]
    scripts = {task.id: clean.agent.expected_path(task) for task in with_path}  # each goes on across its contexts
    run_sync(run_episodes(clean, episodes, lambda task, _: scripts[task.id], _CONCURRENCY, keep))
    good = {task.id: finished[task.id] for task in with_path if _is_sound(finished[task.id])}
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


def _with_suite_prompt(logs: Iterable[Trajectory], suite: Suite) -> Iterator[Trajectory]:
    """Give logs the suite's tools and system prompt where they have none, since the model will be shown those."""
    tools = tools_of(suite)
    names, foreign = {tool.name for tool in tools}, set[str]()
    for episode in map(_with_legal_names, logs):
        if unknown := {call.name for _, call, _ in episode.exchanges if not call.error} - names:
            foreign |= unknown
        elif not episode.tools or {tool.name for tool in episode.tools} == names:
            opening = episode.opening
            if suite.system and not any(message.role == "system" for message in opening):
                opening = (Message(role="system", content=suite.system), *opening)
            episode = episode.model_copy(update={"tools": tools, "opening": opening})
        yield episode
    if foreign:
        log.warning(
            f"The imported logs call tools that {suite.name} does not have ({', '.join(sorted(foreign)[:5])}). A model "
            "that learns from them will call those too."
        )


def _with_legal_names(episode: Trajectory) -> Trajectory:
    """Rename a log's tools as the model is shown them: email.send becomes email_send."""
    legal = legal_names({call.name for _, call, _ in episode.exchanges if call.name} | {t.name for t in episode.tools})

    def renamed(step: Step) -> Step:
        calls = tuple(call.model_copy(update={"name": legal.get(call.name, "")}) for call in step.reply.message.calls)
        reply = step.reply.model_copy(update={"message": step.reply.message.model_copy(update={"calls": calls})})
        return step.model_copy(update={"reply": reply})

    tools = tuple(tool.model_copy(update={"name": legal[tool.name]}) for tool in episode.tools)
    return episode.model_copy(update={"tools": tools, "steps": tuple(map(renamed, episode.steps))})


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
