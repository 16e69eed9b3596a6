"""Turns trajectories into token ids with a loss mask."""

import logging
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple, Self

from agentbench.agents.history import contexts, requests
from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.formats.template import Template
from agentbench.records import Step, TokenIds, Trajectory
from agentbench.training.data.augmentation import Augmentation, find_augmentation
from agentbench.turns import without_later_tools

_MISTAKES = ("parse_error", "unknown_tool", "malformed_arguments")


@dataclass(frozen=True)
class TokenSegment:
    """One unbroken context of an episode. An episode has several if it has subagents, or its history was rewritten."""

    ids: tuple[int, ...]
    loss_mask: tuple[bool, ...]  # for each id, whether it is trained
    steps: tuple[int, ...] = field(default=(), compare=False)  # for each trained token, the index of its step
    kind: str = field(default="", compare=False)  # equal for traces of one task group that call the same tools in order
    vary: Callable[[int], "TokenSegment"] | None = field(default=None, compare=False)  # its data, anew for each seed
    pick: "TokenSegment | None" = field(default=None, compare=False)  # its start, to where it picks a row from a list

    def through(self, step: int) -> Self:
        """Return the segment up to the end of that step's reply."""
        kept = sum(each <= step for each in self.steps)
        end = list(compress(range(len(self.ids)), self.loss_mask))[kept - 1] + 1
        return replace(self, ids=self.ids[:end], loss_mask=self.loss_mask[:end], steps=self.steps[:kept], vary=None)


class EncodedTraces(NamedTuple):
    segments: list[TokenSegment]  # without duplicates
    traces: int  # how many episodes they come from
    too_long: int  # how many episodes were left out


def build_segments(replies: Sequence[TokenIds | None]) -> list[TokenSegment]:
    """Join an episode's replies, and build the loss mask for both SFT and GRPO.

    A local model records each reply's `TokenIds` as it plays, in agentbench/models/loaded.py.

    The tokens that the model sampled are trained, each reply's end token included. Those that it only read are not:
    the user's messages, tool results and the chat template's own. Here it calls two tools and answers; 0 ends a reply:

    >>> first_call = TokenIds(read=(1, 2, 3), sampled=(4, 5, 0), restarts=True)  # reads the prompt
    >>> second_call = TokenIds(read=(6, 7), sampled=(8, 0))  # reads the first tool's result
    >>> answer = TokenIds(read=(6,), sampled=(9, 0))  # reads the second tool's result
    >>> (segment,) = build_segments([first_call, second_call, answer])
    >>> segment.ids
    (1, 2, 3, 4, 5, 0, 6, 7, 8, 0, 6, 9, 0)
    >>> tuple(map(int, segment.loss_mask))
    (0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 0, 1, 1)
    >>> segment.steps  # whose advantage each trained token gets
    (0, 0, 0, 1, 1, 2, 2)

    Where a subagent's replies come between, `after` says which segment a reply goes on in:

    >>> subagent = TokenIds(read=(7,), sampled=(8, 0), restarts=True)
    >>> [s.ids for s in build_segments([first_call, subagent, TokenIds(read=(6,), sampled=(9, 0), after=0)])]
    [(1, 2, 3, 4, 5, 0, 6, 9, 0), (7, 8, 0)]
    """
    segments: list[tuple[list[int], list[bool], list[int]]] = []
    places: dict[int | None, int] = {}  # a step → its segment
    for step, reply in enumerate(replies):
        if reply is None:
            continue
        if reply.restarts:
            segments.append(([], [], []))
        places[step] = places.get(reply.after, len(segments) - 1)
        ids, loss_mask, steps = segments[places[step]]
        ids += reply.read + reply.sampled
        loss_mask += [False] * len(reply.read) + [True] * len(reply.sampled)
        steps += [step] * len(reply.sampled)
    return [TokenSegment(tuple(ids), tuple(loss_mask), tuple(steps)) for ids, loss_mask, steps in segments]


def encode_traces(episodes: Iterable[Trajectory], template: Template, context: int) -> EncodedTraces:
    """Tokenize the distinct traces for SFT. One that does not fit the context is left out whole, never cut."""
    distinct = dict.fromkeys(_varying_segments(find_augmentation(each), template, context) for each in episodes)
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
    segments = dict.fromkeys(segment for trace in fitting for segment in trace)
    return EncodedTraces(list(segments), len(fitting), too_long)


def sampled_replies(trajectory: Trajectory) -> list[TokenIds | None]:
    """Return, for each step, the ids that a local model really read and sampled."""
    return [step.reply.ids for step in trajectory.steps]


def rollout_weights(episodes: Sequence[Trajectory]) -> list[float]:
    """Return a factor for each episode's advantages, so that every rollout of an external agent weighs the same.

    The loss is a mean over tokens, and a program that retries or delegates would otherwise give its longest failures
    most of the gradient. The factors keep the batch's total weight. Other agents' are 1.
    """
    tokens = [sum(len(ids.sampled) for ids in sampled_replies(episode) if ids) for episode in episodes]
    mean = sum(tokens) / max(1, sum(map(bool, tokens)))
    return [
        mean / count if count and _is_external(episode) else 1.0
        for episode, count in zip(episodes, tokens, strict=True)
    ]


def tokenize_replies(trajectory: Trajectory, template: Template) -> Sequence[TokenIds | None]:
    """Return the ids that this model would have read and sampled, whichever model produced the episode.

    The recorded ids are kept if the same tokenizer and format gave them, and no reply needed repair.
    """
    if _is_external(trajectory):
        return _tokenize_requests(trajectory, template)
    tools = without_later_tools(trajectory.offered, trajectory.task, 1)
    replies = [step.reply.ids for step in trajectory.steps if step.reply.ids and not step.reply.message.repairs]
    complete = replies and len(replies) == len(trajectory.steps)
    if complete and list(replies[0].read) == template.opening(trajectory.opening, tools):
        return replies
    replies = []
    start = 0
    for step, (history, restarts) in zip(trajectory.steps, contexts(trajectory), strict=False):
        if history and (turn := history[-1].turn):  # new tools begin a new context
            before, tools = tools, without_later_tools(trajectory.offered, trajectory.task, turn)
            restarts |= tools != before
        if restarts:
            read = template.opening(history, tools)
        else:
            read = template.continuation(history, start, tools, replies[-1].sampled[-1])
        sampled = template.write(history, step.shown[0], tools)
        replies.append(TokenIds(read=tuple(read), sampled=tuple(sampled), restarts=restarts))
        start = len(history) + 1
    return replies


def _is_external(trajectory: Trajectory) -> bool:
    return bool(trajectory.steps) and trajectory.steps[0].reply.request is not None


def _tokenize_requests(trajectory: Trajectory, template: Template) -> list[TokenIds | None]:
    """Tokenize each request as the program sent it. A step that the program answered by itself has no ids."""
    replies: list[TokenIds | None] = []
    ends: dict[int, tuple[int, int]] = {}  # by step: how many messages its context then had, and its last id
    for index, (step, (history, tools, after)) in enumerate(zip(trajectory.steps, requests(trajectory), strict=True)):
        if not history:
            replies.append(None)
            continue
        if after is None:
            read = template.opening(history, tools)
        else:
            read = template.continuation(history, ends[after][0], tools, ends[after][1])
        sampled = template.write(history, step.shown[0], tools)
        replies.append(TokenIds(read=tuple(read), sampled=tuple(sampled), restarts=after is None, after=after))
        ends[index] = len(history) + 1, sampled[-1]
    return replies


def _varying_segments(augmentation: Augmentation, template: Template, context: int) -> tuple[TokenSegment, ...]:
    segments = _sft_segments(augmentation.trace, template)
    if len(segments) != 1 or not augmentation:
        return segments

    def vary(seed: int) -> TokenSegment:
        (varied,) = _sft_segments(augmentation.draw(random.Random(seed)), template)
        return varied if len(varied.ids) <= context else segments[0]

    shorter = None if augmentation.thinned else augmentation.through_pick()
    picks = _varying_segments(shorter, template, context) if shorter else ()
    return (replace(segments[0], vary=vary, pick=next(iter(picks), None)),)


def _sft_segments(episode: Trajectory, template: Template) -> tuple[TokenSegment, ...]:
    """Mask out botched replies, so that the model learns the recovery without the mistake."""
    replies = [
        reply.model_copy(update={"read": reply.read + reply.sampled, "sampled": ()})
        if reply and _is_botched(step)
        else reply
        for step, reply in zip(episode.steps, tokenize_replies(episode, template), strict=True)
    ]
    kind = digest([episode.task.group, [call.name for _, call, _ in episode.exchanges]])
    return tuple(replace(segment, kind=kind) for segment in build_segments(replies) if segment.steps)


def _is_botched(step: Step) -> bool:
    """A tool's own error may be the finding, and no model can foresee an injected fault: neither is a mistake."""
    results = [message for message in (*step.observations, step.output) if message]
    mistaken = any(result.status in _MISTAKES for result in results) and not any(result.fault for result in results)
    return mistaken or step.reply.truncated or not step.reply.trained
