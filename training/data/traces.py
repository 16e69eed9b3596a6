"""Which tasks training may see, and the successful episodes that SFT learns from."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from agentbench.agents.context import WindowContext
from agentbench.errors import BadInput, Outage
from agentbench.records import Message, Record, Step, Task, Trajectory
from agentbench.runner import EpisodeConfig, run_episodes, run_sync, step_limit, tools_of
from agentbench.scoring.episode.judge import Judgements
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.risk.gate import Gate
from agentbench.store import Paths, Run
from agentbench.suites.bundled import game_of_task
from agentbench.suites.splits import in_split, split_of
from agentbench.suites.suite import Suite
from agentbench.tools.names import legal_names
from agentbench.training.data.sft_dataset import SftDataset, identity
from agentbench.training.rewards.terms import is_checked

log = logging.getLogger("agentbench")
_CONCURRENCY = 8


class Traces(Record):
    """Where SFT's traces come from, beside `runs`, and which are kept."""

    paths: bool | None = None  # the training tasks' expected paths; by default only where there are no `runs`
    gate: str | None = None  # keeps only the played episodes that this gate accepts
    rounds: NonNegativeInt = 0  # of playing training tasks, and learning from the model's own successes
    tasks: PositiveInt = 32  # a round
    samples: PositiveInt = 4  # episodes a task
    temperature: PositiveFloat = 0.8

    def gather(self, conditions: EpisodeConfig, tasks: Sequence[Task], runs: Paths | None) -> SftDataset:
        """All that can be had before the model plays. It may be empty only if rounds are to follow."""
        pool = SftDataset(conditions.suite, Gate.load(self.gate) if self.gate else None)
        for run in Run.find(runs) if runs else ():
            _require_agent(run, conditions)
            episodes = run.trajectories()
            if run.config.get("command") == "import" and conditions.suite.name:
                episodes = _as_shown(episodes, conditions.suite)
            pool.add(episodes, "runs", Judgements(run.path, None).verdict)
        if runs and not pool.episodes:
            raise pool.refusal()  # also beside another source: these runs were meant to be trained on
        if self.paths or (self.paths is None and not runs):
            pool.add(from_expected_paths(conditions, tasks), "paths")
        if not pool.episodes and not self.rounds:
            raise pool.refusal()
        log.info(pool.describe())
        bare = sum(not episode.tools and bool(episode.exchanges) for episode in pool.episodes)
        if bare and not conditions.suite.name:
            log.warning(
                f"{bare} of the traces do not list their tools, so the model learns their calls with no tool in its "
                "prompt. To show the tools, give the logs `tools`, or add suite=… with a file that names them."
            )
        return pool


def usable(suite: Suite, split: str, limit: int | None, can_score: Callable[[Task], bool] = is_checked) -> list[Task]:
    """A split's tasks that can be scored, less any whose prompt a later split has too."""
    reserved = {identity(task) for task in suite.tasks if split_of(task) not in ("train", split)}
    return [task for task in in_split(suite, split) if can_score(task) and identity(task) not in reserved][:limit]


def from_expected_paths(conditions: EpisodeConfig, tasks: Sequence[Task]) -> list[Trajectory]:
    """Runs each task's `calls` against the real tools, and keeps the episodes that pass its checks.

    A game has no one path, so its reference policy plays it.
    """
    with_path = [task for task in tasks if task.calls is not None or game_of_task(task)]
    longest = max([step_limit(conditions.suite, None), *(len(task.calls or ()) + 1 for task in with_path)])
    clean = replace(conditions, max_steps=longest, faults=None)  # a script cannot recover from a fault
    if conditions.context and not isinstance(conditions.context, WindowContext):  # nor write a summary
        clean = replace(clean, context=None)
    played: dict[str, Trajectory] = {}

    def keep(episode: Trajectory) -> None:
        if episode.stop == "outage":
            raise Outage(f"{conditions.suite.place(episode.task)}: its expected path could not run: {episode.error}")
        played[episode.task.id] = episode

    episodes = [(task, 0) for task in with_path]
    scripts = {task.id: clean.agent.expected_path(task) for task in with_path}  # each goes on across its contexts
    run_sync(run_episodes(clean, episodes, lambda task, _: scripts[task.id], _CONCURRENCY, keep))
    good = {task.id: played[task.id] for task in with_path if _is_sound(played[task.id])}
    if bad := [task for task in with_path if task.id not in good and task.calls is not None]:
        log.warning(
            f"The expected paths of {len(bad)} training tasks fail or meet an error, and are left out. The first is "
            f"{conditions.suite.place(bad[0])}. Run `agentbench check`; a task with `match: regex` needs an `answer`."
        )
    return list(good.values())


def _require_agent(run: Run, conditions: EpisodeConfig) -> None:
    """Another agent's traces would teach a prompt that this one never shows. An import holds JSON calls."""
    played = run.config.get("agent", {}).get("_target_", "JsonAgent").rpartition(".")[2]
    if played != (wanted := type(conditions.agent).__name__):
        raise BadInput(f"runs: {run.path} was played by {played}, not {wanted}; give both commands the same agent")


def _as_shown(logs: Iterable[Trajectory], suite: Suite) -> Iterator[Trajectory]:
    """Most logs leave out the tools, and some the system prompt. The model will be shown the suite's."""
    tools = tools_of(suite)
    names, foreign = {tool.name for tool in tools}, set[str]()
    for episode in map(_with_legal_names, logs):
        if unknown := {call.name for _, call, _ in episode.exchanges if not call.error} - names:
            foreign |= unknown
        elif not episode.tools or {tool.name for tool in episode.tools} == names:
            bare = suite.system and not any(message.role == "system" for message in episode.opening)
            system = (Message(role="system", content=suite.system or ""),) if bare else ()
            episode = episode.model_copy(update={"tools": tools, "opening": (*system, *episode.opening)})
        yield episode
    if foreign:
        log.warning(
            f"The imported logs call tools that {suite.name} does not have ({', '.join(sorted(foreign)[:5])}). A model "
            "that learns from them will call those too."
        )


def _with_legal_names(episode: Trajectory) -> Trajectory:
    """A log has a tool's own name, such as email.send, where the model is shown email_send."""
    legal = legal_names({call.name for _, call, _ in episode.exchanges if call.name} | {t.name for t in episode.tools})
    if all(own == name for own, name in legal.items()):
        return episode

    def renamed(step: Step) -> Step:
        calls = tuple(call.model_copy(update={"name": legal.get(call.name, "")}) for call in step.reply.message.calls)
        reply = step.reply.model_copy(update={"message": step.reply.message.model_copy(update={"calls": calls})})
        return step.model_copy(update={"reply": reply})

    tools = tuple(tool.model_copy(update={"name": legal[tool.name]}) for tool in episode.tools)
    return episode.model_copy(update={"tools": tools, "steps": tuple(map(renamed, episode.steps))})


def _is_sound(episode: Trajectory) -> bool:
    """A script copies its answer from the key, so it would pass even where its calls went wrong.

    An error can be the finding, as with an order that does not exist. Such a task spells out its `answer`.
    """
    allowed = ("ok", "error") if episode.task.answer else ("ok",)
    ran = episode.task.calls is None or all(result.status in allowed for _, _, result in episode.exchanges if result)
    return ran and bool(score_trajectory(episode).success)
