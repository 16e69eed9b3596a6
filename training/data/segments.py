"""Trajectories as tokens, and which of those are trained."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from agentbench.agents.context import contexts
from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.formats.template import Template
from agentbench.records import Step, TokenIds, Trajectory

_MISTAKES = ("parse_error", "unknown_tool", "malformed_arguments")


@dataclass(frozen=True)
class Segment:
    """One unbroken context of an episode."""

    ids: tuple[int, ...]
    trained: tuple[bool, ...]
    steps: tuple[int, ...] = field(default=(), compare=False)  # for each trained token, the index of its step
    kind: str = field(default="", compare=False)  # equal for traces of one task group that call the same tools in turn

    @property
    def prompt_length(self) -> int:
        return self.trained.index(True)


class Encoded(NamedTuple):
    segments: list[Segment]  # each once
    traces: int  # the episodes that they come from
    too_long: int  # the episodes that were left out


def encode(episodes: Iterable[Trajectory], template: Template, context: int) -> Encoded:
    """Each distinct trace in a model's tokens. One with a context that does not fit is left out whole, never cut."""
    distinct = dict.fromkeys(_to_imitate(episode, template) for episode in episodes)
    lengths = {trace: max(len(segment.ids) for segment in trace) for trace in distinct if trace}
    fitting = [trace for trace, length in lengths.items() if length <= context]
    if lengths and not fitting:
        raise BadInput(
            f"every trace is longer than the context of {context} tokens, and the shortest has "
            f"{min(lengths.values())}; raise model.context"
        )
    if too_long := len(lengths) - len(fitting):
        logging.getLogger("agentbench").warning(
            f"{too_long} of {len(lengths)} traces are longer than the context of {context} tokens, and are left out. "
            f"All would fit in model.context={max(lengths.values())}."
        )
    return Encoded(list(dict.fromkeys(segment for trace in fitting for segment in trace)), len(fitting), too_long)


def segments(turns: Sequence[TokenIds | None]) -> list[Segment]:
    """The one source of the loss mask: sampled tokens, the end token included, and nothing else."""
    found: list[tuple[list[int], list[bool], list[int]]] = []
    for step, turn in enumerate(turns):
        if turn is None:
            continue
        if turn.restarts:
            found.append(([], [], []))
        ids, trained, steps = found[-1]
        ids += turn.read + turn.sampled
        trained += [False] * len(turn.read) + [True] * len(turn.sampled)
        steps += [step] * len(turn.sampled)
    return [Segment(tuple(ids), tuple(trained), tuple(steps)) for ids, trained, steps in found]


def sampled_turns(trajectory: Trajectory) -> list[TokenIds | None]:
    """For each step, the ids that a local model really read and sampled."""
    return [step.reply.ids for step in trajectory.steps]


def turns_for(trajectory: Trajectory, template: Template) -> list[TokenIds]:
    """The ids that this model would have read and sampled, whoever played the episode.

    Those that were really sampled are kept if the same tokenizer and format gave them, and they needed no repair.
    """
    tools = trajectory.offered
    turns = [step.reply.ids for step in trajectory.steps if step.reply.ids and not step.reply.message.repairs]
    whole = turns and len(turns) == len(trajectory.steps)
    if whole and list(turns[0].read) == template.opening(trajectory.opening, tools):
        return turns
    turns = []
    start = 0
    for step, (history, begins) in zip(trajectory.steps, contexts(trajectory), strict=False):
        if begins:
            read = template.opening(history, tools)
        else:
            read = template.continuation(history, start, tools, turns[-1].sampled[-1])
        sampled = template.write(history, step.shown[0], tools)
        turns.append(TokenIds(read=tuple(read), sampled=tuple(sampled), restarts=begins))
        start = len(history) + 1
    return turns


def _to_imitate(episode: Trajectory, template: Template) -> tuple[Segment, ...]:
    """A botched reply is read and not trained, so that the model learns the recovery without the mistake."""
    turns = [
        TokenIds(read=turn.read + turn.sampled, sampled=(), restarts=turn.restarts) if _is_botched(step) else turn
        for step, turn in zip(episode.steps, turns_for(episode, template), strict=True)
    ]
    kind = digest([episode.task.group, [call.name for _, call, _ in episode.exchanges]])
    return tuple(replace(segment, kind=kind) for segment in segments(turns) if segment.steps)


def _is_botched(step: Step) -> bool:
    """A tool's own error may be the finding, and no model can foresee an injected fault: neither is a mistake."""
    results = [message for message in (*step.observations, step.output) if message]
    mistaken = any(result.status in _MISTAKES for result in results) and not any(result.fault for result in results)
    return mistaken or step.reply.truncated
