"""Rewrites other spellings of the expected answer as the task spells it: "south-west" as "southwest"."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from agentbench.scoring.matching.values import find_values

_NAMES = (
    "January February March April June July August September October November December "
    "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
)
_IN_FULL = {name[:length].casefold(): name for name in _NAMES.split() for length in (3, 4)}
_PHONE = regex.compile(r"\+?[\d ()-]{10,20}")
_PHONE_DIGITS = 10  # fewer may be an amount, or a date
_SHORTEST, _LONGEST = 5, 80


def unify_spellings(reply: str, answers: Sequence[str]) -> str:
    """Rewrite each answer's other spellings in the reply, unless it already holds that answer."""
    for answer in set(answers) - find_values(reply, answers):
        if pattern := _pattern(answer):
            reply = pattern.sub(answer.replace("\\", r"\\"), reply)
    return reply


@lru_cache(maxsize=1024)
def _pattern(answer: str) -> regex.Pattern[str] | None:
    digits = regex.findall(r"\d", answer)
    if answer.casefold() in _IN_FULL:
        body = _IN_FULL[answer.casefold()]
    elif _PHONE.fullmatch(answer) and len(digits) >= _PHONE_DIGITS:
        body = r"[+(]?" + r"(?:\) ?|[ -]\(?)?".join(digits)
    elif not _SHORTEST <= len(answer) <= _LONGEST or not regex.search(r"\p{L}", answer):
        return None
    elif regex.search(r"[()^=+]", answer):  # a formula, in which only spaces are free
        body = " ?".join(regex.escape(part) for part in regex.findall(r"\w+|\S", answer))
    else:
        words = regex.findall(r"[\d.]+|\p{L}+|[^\s_-]", answer)
        body = "[ _-]?".join(_word_pattern(word) for word in words)
    return regex.compile(rf"(?<![\w.-]){body}(?![\w-]|\.\d)", regex.IGNORECASE)


def _word_pattern(word: str) -> str:
    """Return a pattern for a word: a compound may be hyphenated, and "and" may be "&"."""
    if word.casefold() in ("and", "&"):
        return "(?:and|&)"
    return "-?".join(word) if word.isalpha() else regex.escape(word)
