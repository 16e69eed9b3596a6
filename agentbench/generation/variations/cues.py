"""The English words that say how a prompt chooses among rows, and whether it sets a condition."""

import re

_CUES = {
    "early": r"first|earliest|oldest|soonest|next",
    "late": r"last|latest|newest|most recent(?:ly)?",
    "high": r"most(?! recent)|highest|largest|biggest|greatest|longest|heaviest|priciest|top(?! \w* ?up)|max(?:imum)?",
    "low": r"least|lowest|smallest|cheapest|shortest|lightest|fewest|min(?:imum)?",
    "every": r"all|every|each",
    "count": r"how many|number of|count",
    "sum": r"total|sum|altogether|combined|in all",
    "mean": r"average|mean",
    "difference": r"difference|how (?:much|many) (?:more|less|fewer|\w+er)",
    "future": r"next|upcoming|future",
    "from": r"since|after|onwards?",
    "until": r"before|until|up to",
    "negation": r"not|no(?= \w)|never|except|without|other than|neither|\w+n['’]t",
    "rank": r"second|third|fourth|fifth|penultimate|previous|before last|two|three|four|five|both",
    "period": r"(?:last|next|past|this|coming) (?:\w+ )?(?:days?|weeks?|weekend|months?|quarter|years?)|ago|overdue"
    r"|morning|afternoon|evening|tonight|recent(?<!most recent)",
    "condition": r"if(?! (?:you|possible|so)\b)|unless|whether|in case|provided|as long as|otherwise|only when"
    r"|(?<=[,:;] )when|(?<=\w )when(?= (?:it|its|the|they|their)\b)|should (?:the|it|its|they)|\w+er than"
    r"|(?:more|less)(?: \w+)? than|below|above|exceeds?|enough",
}
_PATTERNS = {cue: re.compile(rf"\b(?:{words})\b", re.I) for cue, words in _CUES.items()}


def cues_of(text: str) -> frozenset[str]:
    """Return the cues in a text. The "last" of "last week" names a period, and does not choose the last row."""
    without_periods = _PATTERNS["period"].sub(" ", text)
    cues = {cue for cue, pattern in _PATTERNS.items() if pattern.search(text if cue == "period" else without_periods)}
    return frozenset(cues - {"condition"} if "difference" in cues else cues)  # its "than" compares, and decides nothing
