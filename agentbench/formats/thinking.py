"""Separate a reply's thinking (chain of thought) from the rest."""

import re
from collections.abc import Sequence

from agentbench.formats.harmony import split_channels

_TAGS = {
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
# A tag between backticks is being talked about.
MARK = re.compile("|".join(f"{tag}(?<!`{tag})" for tag in map(re.escape, [*_TAGS, *_TAGS.values()])))


def without_thinking(text: str) -> str:
    """Remove all thinking from a text, wherever it stands."""
    tags = list(MARK.finditer(text))
    return split_later(text, tags)[1] if tags else text


def split_leading(text: str) -> tuple[str, str]:
    """Return the thinking that opens a reply, and what follows. Unclosed thinking runs to the end."""
    thinking, text = split_channels(text.strip()) or ("", text)
    text = text.strip()
    if (tag := MARK.match(text)) and tag[0] in _TAGS:
        thought, _, text = text[tag.end() :].partition(_TAGS[tag[0]])
        thinking += thought.lstrip().removeprefix(tag[0])  # the prompt may have opened it as well
    return thinking.strip(), text.strip()


def split_later(text: str, tags: Sequence[re.Match[str]]) -> tuple[str, str]:
    """Return the thinking within these tags, and the rest. A lone closing tag ends thinking that the prompt opened."""
    thoughts: list[str] = []
    kept: list[str] = []
    closer, position = None, 0
    for tag in tags:
        if closer not in (None, tag[0]):
            continue
        (thoughts if closer else kept).append(text[position : tag.start()].strip())
        if not closer and tag[0] not in _TAGS:
            thoughts, kept = thoughts + kept, []
        closer, position = _TAGS.get(tag[0]), tag.end()
    (thoughts if closer else kept).append(text[position:].strip())
    return "\n".join(filter(None, thoughts)), "\n".join(filter(None, kept))
