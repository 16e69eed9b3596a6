"""Splits a reply's thinking from the rest."""

import re
from collections.abc import Sequence

from agentbench.formats.harmony import split_channels

_MARKS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<seed:think>": "</seed:think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
# A mark between backticks is being talked about.
MARK = re.compile("|".join(f"{mark}(?<!`{mark})" for mark in map(re.escape, [*_MARKS, *_MARKS.values()])))


def without_thinking(text: str) -> str:
    """Drops all thinking from a text, wherever it stands."""
    marks = list(MARK.finditer(text))
    return split_later(text, marks)[1] if marks else text


def split_leading(text: str) -> tuple[str, str]:
    """The thinking with which a reply opens, and what follows. Thinking that is never closed runs to the end."""
    thinking, text = split_channels(text.strip()) or ("", text)
    text = text.strip()
    if (mark := MARK.match(text)) and mark[0] in _MARKS:
        thought, _, text = text[mark.end() :].partition(_MARKS[mark[0]])
        thinking += thought.lstrip().removeprefix(mark[0])  # the prompt may have opened it as well
    return thinking.strip(), text.strip()


def split_later(text: str, marks: Sequence[re.Match[str]]) -> tuple[str, str]:
    """The same for these marks further on. A closing one with no opening one ends thinking that the prompt began."""
    thoughts: list[str] = []
    kept: list[str] = []
    closer, position = None, 0
    for mark in marks:
        if closer not in (None, mark[0]):
            continue
        (thoughts if closer else kept).append(text[position : mark.start()].strip())
        if not closer and mark[0] not in _MARKS:
            thoughts, kept = thoughts + kept, []
        closer, position = _MARKS.get(mark[0]), mark.end()
    (thoughts if closer else kept).append(text[position:].strip())
    return "\n".join(filter(None, thoughts)), "\n".join(filter(None, kept))
