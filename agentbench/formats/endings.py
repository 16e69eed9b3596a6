"""Classify a provider's finish reason. Servers' replies and imported traces both use this."""

import re
from typing import Any, Literal

Ending = Literal[
    "normal",
    "truncated",  # cut at a token limit, or for repeating itself
    "malformed",  # the provider could not read the model's call
    "failed",  # the provider broke off or withheld the reply
    "unknown",
]

# A reason is matched in lower case with its letters alone, so `end_turn`, `END_TURN` and `endTurn` are one.
# Only the normal ones are matched whole: to take a cut or failed reply for a whole one would move a score.
_NORMAL = re.compile(
    r"(finishreason)?(stop(sequence|token)?|end((of)?(turn|text))?|eo[st](token)?|completed?|finished|normal"
    r"|(tool|function)(calls?|use))"
)
_OTHERS: tuple[tuple[Ending, re.Pattern[str]], ...] = (
    ("malformed", re.compile(r"malformed(function|tool|model)|(unexpected|toomany|invalid)(tool|function)call")),
    ("truncated", re.compile(r"length|max\w*(token|len)|(token|context|output)limit|context(window|size)|truncat")),
    ("truncated", re.compile(r"repetition|continuation")),
    ("failed", re.compile(r"error|fail|abort|interrupt|cancel|timeout|insufficient|malformed|missing|^other|language")),
    ("failed", re.compile(r"overload|unavailable|exhaust|incomplete|pause")),
    ("failed", re.compile(r"filter|safety|sensitive|refus|block|prohibit|recitation|guardrail|spii|moderat")),
)


def classify_ending(reason: Any) -> Ending:
    letters = re.sub(r"[^a-z]", "", reason[:200].lower()) if isinstance(reason, str) else ""
    if _NORMAL.fullmatch(letters):
        return "normal"
    return next((ending for ending, pattern in _OTHERS if pattern.search(letters)), "unknown")
