"""Bounds on a prompt's token count with no tokenizer. A count below them shows that a server left something out."""

from collections.abc import Iterable, Sequence

from agentbench.records import Tool


def min_text_tokens(texts: Iterable[str]) -> int:
    """Count words, as nearly every tokenizer splits at spaces, less a tenth for those that join common words."""
    return sum(len(text.split()) for text in texts) * 9 // 10


def max_text_tokens(texts: Iterable[str]) -> int:
    """Count bytes, and add room for a chat template's own system prompt."""
    return 200 + sum(len(text.encode(errors="replace")) for text in texts)


def min_tool_tokens(tools: Sequence[Tool]) -> int:
    """Count fewer tokens for the list, each tool and each parameter than even the tersest chat template uses."""
    parameters = sum(len(tool.parameters.get("properties") or ()) for tool in tools)
    return 24 + 8 * len(tools) + 4 * parameters + min_text_tokens(tool.description for tool in tools)
