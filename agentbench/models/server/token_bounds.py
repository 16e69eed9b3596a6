"""Bounds on a prompt's token count with no tokenizer. A count below them shows that a server left something out."""

from collections.abc import Iterable, Sequence

from agentbench.records import Tool


def fewest_tokens(texts: Iterable[str]) -> int:
    """Nearly every tokenizer splits at spaces. The tenth off is for those that join common words."""
    return sum(len(text.split()) for text in texts) * 9 // 10


def most_tokens(texts: Iterable[str]) -> int:
    """With room for a template's own system prompt."""
    return 200 + sum(len(text.encode(errors="replace")) for text in texts)


def fewest_tool_tokens(tools: Sequence[Tool]) -> int:
    """The tersest templates frame the list, each tool and each parameter with more tokens than these."""
    parameters = sum(len(tool.parameters.get("properties") or ()) for tool in tools)
    return 24 + 8 * len(tools) + 4 * parameters + fewest_tokens(tool.description for tool in tools)
