"""Read token counts in any provider's spelling. Hidden reasoning is billed, so it counts as generated."""

from collections.abc import Mapping
from typing import Any

from agentbench.records import Usage

# Each key is in lower case with no underscores, which covers snake case and camel case.
_PROMPT = ("prompttokens", "inputtokens", "input", "prompttokencount")
_GENERATED = ("completiontokens", "outputtokens", "output", "candidatestokencount")
_TOTAL = ("totaltokens", "totaltokencount")
_REASONING = ("reasoningtokens", "reasoning")
_CACHED = ("cachedtokens", "promptcachehittokens", "cachedinputtokens", "cachedcontenttokencount")
# Anthropic, Bedrock, pi and Inspect count these apart from the prompt. A gateway may have added them to it.
_CACHE_READS = ("cachereadinputtokens", "cacheread", "inputtokenscacheread")
_CACHE_WRITES = ("cachecreationinputtokens", "cachewriteinputtokens", "cachewrite", "inputtokenscachewrite")


def read_usage(usage: Any) -> Usage:
    """Return the counts that are given. The total, where there is one, settles what the other counts leave out."""
    counts = _flatten(usage)

    def first(keys: tuple[str, ...]) -> int | None:
        return next((counts[key] for key in keys if key in counts), None)

    prompt, generated, total, reads = first(_PROMPT), first(_GENERATED), first(_TOTAL), first(_CACHE_READS)
    reasoning, cache = first(_REASONING) or 0, (reads or 0) + (first(_CACHE_WRITES) or 0)
    if prompt is not None:
        if total and total >= prompt + (generated or 0):
            rest = total - prompt - (generated or 0)
            apart = cache > prompt or rest == cache or (rest > cache and rest != reasoning)
        else:
            apart = cache > prompt or "prompttokens" not in counts
        prompt += (cache if apart else 0) + counts.get("tooluseprompttokencount", 0)
    if prompt and total and total > prompt:
        generated = max(generated or 0, total - prompt)
    if thoughts := counts.get("thoughtstokencount"):  # Gemini's own count never holds them
        generated = max(generated or 0, (first(_GENERATED) or 0) + thoughts)
    elif reasoning > (generated or 0):  # a part cannot be more than the whole, so it was counted apart
        generated = (generated or 0) + reasoning
    cached = first(_CACHED) or reads or first((*_CACHED, *_CACHE_READS))
    if prompt is None:
        return Usage(cached=cached, generated=generated)
    cached = None if (cached or 0) > prompt else cached
    return Usage(new=prompt - (cached or 0), cached=cached, generated=generated)


def _flatten(usage: Any) -> dict[str, int]:
    """Collect the counts, with those of `prompt_tokens_details` and its like. What is no count is left out."""
    counts: dict[str, int] = {}
    for key, value in usage.items() if isinstance(usage, Mapping) else ():
        if isinstance(value, int | float) and 0 <= value < 2**53:
            counts[str(key).replace("_", "").lower()] = int(value)
        elif isinstance(value, Mapping):
            for name, count in _flatten({name: n for name, n in value.items() if isinstance(n, int)}).items():
                if name in _REASONING:
                    counts[_REASONING[0]] = count
                elif name in _CACHED or name in _CACHE_READS:  # among the prompt's details, so a part of it
                    counts[_CACHED[0]] = count
    return counts
