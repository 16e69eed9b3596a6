"""Whether a text holds a value. `answers.py` has the stricter rule for a reply, and docs/answers.md has both."""

import logging
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import regex

from agentbench.formats.thinking import MARK, without_thinking
from agentbench.inputs.patterns import compiled
from agentbench.limits import PATTERN_SECONDS
from agentbench.records import Match
from agentbench.scoring.matching.json_values import gives_json, read_json, read_set, same_json
from agentbench.scoring.matching.normalization import fold, plain, with_clock_times, with_iso_dates, without_markup
from agentbench.scoring.matching.numbers import same_value
from agentbench.scoring.matching.tokens import Token, is_denied, places, tokenize

_ENDS = ".!。।۔"
_OR = {"or", "或", "oder", "ou", "или"}
_ARITHMETIC = {"+", "-", "*", "×", "x", "/", "÷", "plus", "minus", "times"}
_RESPELLED = [
    (regex.compile(r"(?i)\bcan(?:'t| +not)\b"), "cannot"),
    (regex.compile(r"(?i)\bwon't\b"), "will not"),
    (regex.compile(r"(?i)n't\b"), " not"),
    (regex.compile(r"(?i)\bv(?=[0-9]+\.[0-9])"), "v "),
    (regex.compile(r"(?i)\bwww\.(?=\w)"), ""),
    (regex.compile(r"\b(\p{Lu})\.(\p{Lu})\.(?:(\p{Lu})\.)?(?!\w)"), r"\1\2\3"),  # U.S. and U.S.A.
    (regex.compile(r"\b([0-9]{1,3}(?:\.[0-9]{1,3}){3})([:/])(?=[0-9])"), r"\1 \2 "),  # an address, and its port
]
_UNSPACED_STOP = regex.compile(r"(?<=\p{L})\.(?=\p{Lu}\p{Ll})(?![\w.]{1,64}@)")  # J.Smith, unlike main.py
_ARRAY = regex.compile(r"\[[-0-9.,]++\]")  # [17,200] is two numbers
_CONCLUSION = regex.compile(r"(?<=\banswer(?: is:?|:| =)\s{0,3}|答案[是为:] ?)")


def matches(answer: str, expected: str, match: Match = "substring") -> bool:
    """An expected value that has a `problem` matches nothing. No model is at hand here, so `judge` is `substring`."""
    if problem(expected, match):
        return False
    if not MARK.search(expected):  # a user's own model back end may leave thinking in the text
        answer = without_thinking(answer)
    if match == "set":
        return _set(answer, read_set(expected))
    if match == "regex":
        return any(search(expected, text) for text in {answer.strip(), without_markup(plain(answer)).strip()})
    if match == "json":
        return _json(answer, expected)
    if match == "exact":
        return _exact(answer, expected)
    if match == "number":
        return _number(_read(without_markup(answer)), _numbers(expected)[0])
    # Marks in the expected text, as in __init__, are part of it.
    return _substring(_read(without_markup(answer)), _read(expected)) or (
        without_markup(expected) != expected and _substring(_read(answer), _read(expected))
    )


def mentioned(text: str, values: Iterable[str]) -> set[str]:
    """The values that stand whole in a text and are not denied. It is read once, however many they are."""
    said = _read(text)
    tokens = tokenize(said)
    present = {token.text for token in tokens} | {token.value for token in tokens if token.value is not None}
    return {
        value
        for value in values
        if (phrase := phrase_of(value))
        and all(token.text in present or token.value in present for token in phrase)
        and next(places(phrase, tokens, said), None) is not None
    }


@lru_cache(maxsize=65536)
def phrase_of(value: str) -> list[Token]:
    """The tokens to look for, to find a value in a text."""
    return tokenize(_read(value).rstrip(_ENDS))


@lru_cache(maxsize=1024)
def problem(expected: str, match: Match = "substring") -> str | None:
    """Why this expected value cannot be used, and the fix; None if it can."""
    if not plain(expected).strip():
        return "it is empty; give the text to look for, or leave the check out"
    if match == "regex":
        try:
            _compile(expected)
        except (regex.error, RecursionError, OverflowError) as error:
            return f"it is not a regular expression ({error}); put a backslash before a sign that is meant as it stands"
    if match == "json":
        try:
            read_json(expected)
        except ValueError as error:
            return f"it is not JSON ({error}); put keys and text in double quotes, or use match: substring"
    if match == "set":
        try:
            read_set(expected)
        except ValueError as error:
            return f"it is not a list of plain values ({error}); write one such as [1001, 1002], or use match: json"
    if match == "number" and len(_numbers(expected)) != 1:
        return "it is not one number; write one such as 1234.5, or use match: substring"
    return None


def search(pattern: str, text: str) -> bool:
    """A user's pattern, in any case. One that backtracks past the time limit has not matched."""
    return first_match(pattern, text) is not None


def first_match(pattern: str, text: str) -> str | None:
    """The text that `search` finds."""
    try:
        found = _compile(pattern).search(unicodedata.normalize("NFC", text), timeout=PATTERN_SECONDS)
        return found[0] if found else None
    except TimeoutError:
        logging.getLogger("agentbench").warning(
            "The pattern %r took over %g s and counts as not found; take out its nested repeats",
            pattern,
            PATTERN_SECONDS,
        )
        return None


def _compile(pattern: str) -> regex.Pattern[str]:
    return compiled(unicodedata.normalize("NFC", pattern), regex.IGNORECASE | regex.FULLCASE)


def _read(text: str) -> str:
    return fold(respell(text))


def respell(text: str) -> str:
    """Gives contractions, versions and addresses one spelling each, and keeps the case."""
    text = plain(_UNSPACED_STOP.sub(". ", text))
    for pattern, replacement in _RESPELLED:
        text = pattern.sub(replacement, text)
    return _ARRAY.sub(lambda array: array[0].replace(",", ", "), text)


def _numbers(text: str) -> list[Token]:
    return [token for token in tokenize(_read(text)) if token.value is not None]


def _substring(said: str, wanted: str) -> bool:
    dated, dates = with_iso_dates(wanted)
    if dates:
        said, wanted = with_iso_dates(said)[0], dated
    timed, times = with_clock_times(wanted)
    # As written too, since 2:30 may mean 2:30 PM.
    return _holds(said, wanted) or (times > 0 and _holds(with_clock_times(said)[0], timed))


def _holds(said: str, wanted: str) -> bool:
    phrase = tokenize(wanted.rstrip(_ENDS) or wanted)
    if not phrase:  # only commas or quotes
        return wanted.strip() in said
    tokens = tokenize(said)
    return any(len(phrase) > 1 or not _paired(tokens, index, _OR) for index in places(phrase, tokens, said))


def _exact(answer: str, expected: str) -> bool:
    def bare(text: str) -> str:
        text = " ".join(fold(text).split())
        return text.lstrip("\"' ").rstrip(_ENDS + "\"' ") or text

    wanted = bare(expected)
    said = bare(without_markup(answer))
    if wanted in (said, bare(answer), bare(answer.replace("`", ""))):
        return True
    # 1,000 and 1000.0 are 1000, but 1.10 may be a version.
    tokens = [tokenize(text) for text in (said, wanted) if regex.fullmatch(r"-?[1-9][0-9, ]*(\.0+)?|0(\.0+)?", text)]
    return [len(found) for found in tokens] == [1, 1] and tokens[0][0].value == tokens[1][0].value is not None


def _number(said: str, wanted: Token) -> bool:
    tokens = tokenize(said)
    stated = [
        token
        for index, token in enumerate(tokens)
        if token.value is not None
        and not (is_denied([token], said) or _paired(tokens, index, _OR) or _listed(tokens, index))
        and not (_paired(tokens, index, _ARITHMETIC) and any(later.text == "=" for later in tokens[index : index + 9]))
    ]
    concluded = [token for token in stated if _CONCLUSION.match(said, token.start)]
    return any(same_quantity(token, wanted) for token in concluded[-1:] or stated)


def _paired(tokens: list[Token], index: int, links: set[str]) -> bool:
    """Whether this is one side of "7 or 8", or of a sum."""
    return tokens[index].value is not None and any(
        0 <= other < len(tokens)
        and tokens[other].value not in (None, tokens[index].value)
        and tokens[(index + other) // 2].text in links
        for other in (index - 2, index + 2)
    )


def _listed(tokens: list[Token], index: int) -> bool:
    """Whether this is among four bare numbers in a row, which is a list or a string of guesses."""
    return any(
        sum(token.value is not None for token in tokens[start : start + 4]) == 4
        for start in range(max(index - 3, 0), index + 1)
    )


def same_quantity(said: Token, wanted: Token) -> bool:
    """Whether two numbers are equal, where 50% is 0.5 and two different currencies never are."""
    if said.value is None or wanted.value is None or (said.unit and wanted.unit and said.unit != wanted.unit):
        return False
    as_shares = [value / 100 if unit == "%" else value for *_, value, unit, _ in (said, wanted) if value is not None]
    if same_value(said.value, wanted.value) or same_value(*as_shares):
        return True
    # A tool's unrounded 33.333333 may be given as 33.33.
    unrounded = wanted.value * 10**5 % 1 != 0 and abs(wanted.value) >= 0.1
    return unrounded and any(said.value == round(wanted.value, decimals) for decimals in range(2, 16))


def _set(text: str, members: list[str]) -> bool:
    """A JSON list must have these members and no other. Any other text must hold each of them."""
    try:
        found = read_set(text) if text.lstrip().startswith("[") else None
    except ValueError:
        found = None
    if found is None:
        return bool(members) and all(matches(text, member) for member in members)
    return set(map(_read, found)) == set(map(_read, members))


def _json(answer: str, expected: str) -> bool:
    wanted = read_json(expected)
    if isinstance(wanted, dict | list):
        return gives_json(answer, wanted)
    for text in (answer, without_markup(answer)):
        try:
            return same_json(read_json(text), wanted)
        except ValueError:
            continue
    return matches(answer, wanted if isinstance(wanted, str) else expected)
