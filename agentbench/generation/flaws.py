"""Finds what makes a draft a bad task on its face, before any call is spent on it."""

import re

from agentbench.generation.drafts import Draft
from agentbench.generation.results import is_opaque

CLOCK = "the answer rests on the clock"
OPAQUE = "it quotes an id that no person would type"
RAW = "the answer is a tool's own formatting"
GARBLED = "the prompt is garbled"

_QUOTED = re.compile(r'"[^"]*"')
_GARBLE = re.compile(
    r"\b(api|v\d+) (api|v\d+|get|post|put|patch)\b|\b(get|post|put|patch) of\b"  # left over from an operation's id
    r"|\b([a-z]+) \4\b|\bthe (\w+) (?:of|for) the \5 (?:of|for)\b"  # a stutter
    r"|\b(the|an?) (of|for|to|with|in|from|by)\b|  | [,?]|\bthe[.?]"  # a missing word
    r"|\bwith .*\b(true|false)\b|\w (\[|\{)"  # a flag or a structure, as a program passes it
    r"|(\bof the\b[^.?]*){4}|( of the \w+( \w+)?){2} of "  # too deep to follow
    r"|^(Please |Can you |I need you to )?\w+[.?](?! )"  # a verb alone
)
_RAW = re.compile(
    r"[\[\]{}<>|=\\\t]|\w: |^[*#•]|^- |, .+, "
    r"|^[+-]?\d[\d.,]*( [A-Za-z]{1,3}|\.\d+[a-z]+)$"  # a number with a unit, which a reply may spell out
    r"|\d\d:\d\d:\d\d|^(?i:nan|nat|undefined)$"
)


def find_flaw(draft: Draft) -> str | None:
    """Return the reason to drop a draft, if there is one. What the user worded is theirs to judge."""
    if draft.by_user:
        return None
    if any(map(is_opaque, draft.prompt.split())):
        return OPAQUE
    if not draft.proposed and _GARBLE.search(_QUOTED.sub("X", draft.prompt)):
        return GARBLED
    return RAW if draft.expected and draft.match == "substring" and _RAW.search(draft.expected) else None
