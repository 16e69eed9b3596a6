"""Removes the wasted steps from a success, so that SFT does not teach a model to flounder or to loop."""

from collections.abc import Mapping

from agentbench.records import Step, Tool, Trajectory
from agentbench.scoring.episode.attempts import Attempt, read_attempts
from agentbench.tools.effects import call_effect
from agentbench.tools.results import failure_kind, reports_failure


def without_wasted_steps(episode: Trajectory) -> Trajectory:
    """Drop each step whose calls all repeat a look-up, or all fail and are put right by a later call.

    What is left tells the model all that the whole did. A look-up that seems unused stays, since it may be what showed
    that nothing was to be done. So do calls that met a fault or broke their schema, which teach recovery.
    """
    if not all(map(_is_plain, episode.steps)):
        return episode
    attempts, tools = read_attempts(episode), {tool.name: tool for tool in episode.tools}
    known: set[tuple[tuple[str, str], str]] = set()  # look-ups and their results, since the last write
    useful = {index for index, step in enumerate(episode.steps) if not step.reply.message.calls}
    for index, attempt in enumerate(attempts):
        answer = attempt.identity, attempt.result
        reads = only_reads(attempt, tools)
        is_wasted = answer in known or _is_put_right(attempt, reads, attempts[index + 1 :])
        if attempt.fault or attempt.fulfils is not None or not is_wasted:
            useful.add(attempt.step)
        if reads:
            known.add(answer)
        elif not failed(attempt):
            known.clear()
    if len(useful) == len(episode.steps):
        return episode
    # The recorded token ids are of the whole history, so the rest is tokenized again.
    kept = [step for index, step in enumerate(episode.steps) if index in useful]
    steps = tuple(step.model_copy(update={"reply": step.reply.model_copy(update={"ids": None})}) for step in kept)
    return episode.model_copy(update={"steps": steps})


def only_reads(attempt: Attempt, tools: Mapping[str, Tool]) -> bool:
    tool = tools.get(attempt.tool) or Tool(name=attempt.tool)
    return call_effect(tool, attempt.arguments) in ("reads", "probably reads")


def _is_plain(step: Step) -> bool:
    """Tell whether the model read the whole history, and nothing but results answered this step's calls."""
    only_results = all(message.role == "tool" for message in step.observations) or not step.reply.message.calls
    return step.code is None and step.reply.context is None and step.reply.request is None and only_results


def failed(attempt: Attempt) -> bool:
    return attempt.status != "ok" or reports_failure(attempt.result)


def _is_put_right(attempt: Attempt, reads: bool, later: list[Attempt]) -> bool:
    """Tell whether a call failed, and the same tool then worked with other arguments.

    A write may be put right after look-ups, as when its id was a guess. A look-up must be put right at once, and must
    have met an error: that a search found nothing may be the very reason for the next.
    """
    found_nothing = reads and attempt.status == "ok" and failure_kind(attempt.result) == "refusal"
    if found_nothing or not (attempt.well_formed and failed(attempt)):
        return False
    for retry in later:
        if retry.round == attempt.round or (reads and retry.tool != attempt.tool):
            return False
        if retry.tool == attempt.tool and not failed(retry):
            return retry.identity != attempt.identity
    return False
