"""Fits imported logs to a suite, so that the model learns from what it will be shown."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agentbench.inputs.json_text import leaves
from agentbench.models.replay import ScriptedPolicy
from agentbench.records import Message, Step, Task, Tool, Trajectory
from agentbench.runner import EpisodeConfig
from agentbench.scoring.episode.attempts import read_attempts
from agentbench.scoring.episode.score import score_trajectory
from agentbench.suites.suite import Suite
from agentbench.tools.names import legal_names
from agentbench.training.data.pruning import failed, only_reads, without_wasted_steps
from agentbench.training.data.scripted import play_scripts
from agentbench.training.data.sft_dataset import task_key

log = logging.getLogger("agentbench")


def with_suite_prompt(logs: Iterable[Trajectory], suite: Suite, tools: tuple[Tool, ...]) -> Iterator[Trajectory]:
    """Give logs the suite's tools and system prompt where they have none, since the model will be shown those."""
    names = {tool.name for tool in tools}
    for episode in map(_with_legal_names, logs):
        if _called(episode) <= names and {tool.name for tool in episode.tools} in (set(), names):
            opening = episode.opening
            if suite.system and not any(message.role == "system" for message in opening):
                opening = (Message(role="system", content=suite.system), *opening)
            episode = episode.model_copy(update={"tools": tools, "opening": opening})
        yield episode


def warn_of_foreign_tools(logs: Iterable[Trajectory], suite: Suite, tools: Sequence[Tool]) -> None:
    if foreign := {name for episode in logs for name in _called(episode)} - {tool.name for tool in tools}:
        log.warning(
            f"The imported logs call tools that {suite.name} does not have ({', '.join(sorted(foreign)[:5])}). A model "
            "that learns from them will call those too."
        )


def best_replays(logs: Sequence[Trajectory], tasks: Sequence[Task], config: EpisodeConfig) -> list[Trajectory]:
    """Replay the logged successes of these tasks on the suite's tools, and keep each task's most direct one.

    A log may show a result in another format than the tool's, or in part, and then teaches a model to recite what it
    should read. And of many successes on one task, most are detours. A log whose replay does not hold up may have met
    other data, so it stays as it is, as do the logs of other requests.
    """
    by_request = {task_key(task): task for task in tasks if not task.is_conversation}
    scripts = {
        index: (task, ScriptedPolicy(step.reply.message for step in logged.steps))
        for index, logged in enumerate(logs)
        if (task := by_request.get(task_key(logged.task))) and _can_replay(logged)
    }
    longest = max((len(logged.steps) for logged in logs), default=1)
    replays = dict(zip(scripts, play_scripts(config, list(scripts.values()), longest), strict=True))
    kept, passed = [], defaultdict(list)
    for index, logged in enumerate(logs):
        if index in replays and _holds_up(replays[index], logged):
            passed[replays[index].task.id].append(without_wasted_steps(replays[index]))
        else:
            kept.append(logged)
    return kept + [min(successes, key=_rank) for successes in passed.values()]


def _called(episode: Trajectory) -> set[str]:
    return {call.name for _, call, _ in episode.exchanges if not call.error}


def _can_replay(logged: Trajectory) -> bool:
    """Tell whether it answers one request, and gives no reply a weight of 0."""
    before = [message.role for message in logged.opening if message.role != "system"]
    later = {message.role for step in logged.steps for message in step.observations}
    return before == ["user"] and "user" not in later and all(step.reply.trained for step in logged.steps)


def _holds_up(replay: Trajectory, logged: Trajectory) -> bool:
    """Tell whether a replay passes its task, with no new failure, and says nothing that only the log's results did."""
    attempts, logged_attempts = read_attempts(replay), read_attempts(logged)
    breaks = any(failed(now) and not failed(then) for now, then in zip(attempts, logged_attempts, strict=False))
    said = _words(step.reply.message.content for step in replay.steps)
    read = _words([*(message.content for message in replay.opening), *(attempt.result for attempt in attempts)])
    is_stale = (said - read) & _words(attempt.result for attempt in logged_attempts)
    return replay.stop == "answer" and not breaks and not is_stale and bool(score_trajectory(replay).success)


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text.casefold())}


def _rank(success: Trajectory) -> tuple[int, ...]:
    """Order a task's successes by their length, after those that were lucky: by doing nothing, or by guessing."""
    calls, answer = [call for _, call, _ in success.exchanges], success.answer or ""
    is_idle = not calls and success.task.expected is None
    length = len(calls), sum(len(call.arguments) for call in calls), len(answer)
    return is_idle, _guesses(success), not answer, *length


def _guesses(episode: Trajectory) -> int:
    """Count the values that it wrote without having read them, such as an address that it never looked up."""
    tools = {tool.name: tool for tool in episode.tools}
    read, count = "\n".join(message.content for message in episode.opening).casefold(), 0
    for attempt in read_attempts(episode):
        if not only_reads(attempt, tools):
            count += sum(str(value).casefold() not in read for _, value in leaves(attempt.arguments))
        read += f"\n{attempt.result.casefold()}"
    return count


def _with_legal_names(episode: Trajectory) -> Trajectory:
    """Rename a log's tools as the model is shown them: email.send becomes email_send."""
    legal = legal_names({call.name for _, call, _ in episode.exchanges if call.name} | {t.name for t in episode.tools})

    def renamed(step: Step) -> Step:
        calls = tuple(call.model_copy(update={"name": legal.get(call.name, "")}) for call in step.reply.message.calls)
        reply = step.reply.model_copy(update={"message": step.reply.message.model_copy(update={"calls": calls})})
        return step.model_copy(update={"reply": reply})

    tools = tuple(tool.model_copy(update={"name": legal[tool.name]}) for tool in episode.tools)
    return episode.model_copy(update={"tools": tools, "steps": tuple(map(renamed, episode.steps))})
