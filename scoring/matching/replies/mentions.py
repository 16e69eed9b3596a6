"""Finds where a reply names the expected answer, and where it names a rival: another value that could be the answer."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Literal, NamedTuple

import regex

from agentbench.identifiers import split_camel_case
from agentbench.scoring.matching.normalization import fold
from agentbench.scoring.matching.replies.dates import DateSpan, find_dates
from agentbench.scoring.matching.replies.prose import Prose
from agentbench.scoring.matching.replies.question import FUNCTION_WORDS, ParsedPrompt, holds_whole, stems
from agentbench.scoring.matching.replies.results import ResultField
from agentbench.scoring.matching.tokens import Token, is_phrase_at
from agentbench.scoring.matching.values import phrase_of, same_quantity

Kind = Literal[
    "expected",
    "rival",  # another number, another value of the same field, or an option that the prompt offers
    "lookalike",  # of the same form or vocabulary, with nothing to show that it could be the answer
    "other_field",  # of the same form, but the results hold it under another name
    "unrelated",  # found only so that the words and numbers inside it are not read on their own
]
_VOCABULARIES = [
    row.split(",")
    for row in (
        "open,closed,resolved,pending,in progress,done,completed,cancelled,shipped,delivered,processing,paid,unpaid,"
        "refunded,returned,active,inactive,suspended,approved,rejected,failed,passed,succeeded,running,queued,stopped,"
        "blocked,on hold,draft,merged,archived,expired,overdue,todo,in transit,in review,in stock,out of stock,"
        "confirmed,declined,enabled,disabled,healthy,degraded,online,offline,delayed,on time,"
        "out for delivery",
        "low,medium,normal,high,urgent,critical",
        "monday,tuesday,wednesday,thursday,friday,saturday,sunday",
        "red,green,blue,yellow,black,white,orange,purple,gray,brown,pink",
        "positive,negative,neutral",
        "bronze,silver,gold,platinum",
        "north,south,east,west",
    )
]
_NAME = regex.compile(r"(?<![\w@.-])\p{Lu}\p{Ll}++(?:[ -]?\p{Lu}\p{Ll}++){0,3}(?![\w@])")
_HANDLE = regex.compile(r"[a-z][a-z_.]{2,30}")
_PHONE = regex.compile(r"(?<![\w+])\+?\(?\d{1,4}(?:[ .()-]{1,2}\d{2,4}){2,5}(?!\w)")
_AFTER_A_NAME = regex.compile(r"[;\n]|$|,? (?:or|and|is|has) |, \p{Lu}\p{Ll}+[,\n]| / ")
_IN_A_HEADER = regex.compile(r"[^\n]{0,200}+\n\|? ?:?--")
_TITLE_OR_DAY = regex.compile(r"Dr|Mrs?|Ms|Prof|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day")
_INTERJECTIONS = {"hi", "hello", "great", "done", "thanks", "sorry", "certainly", "note", "result", "summary"}
_CODE = regex.compile(r"(?<![\w@./-])\w[\w@./+-]{0,80}(?<=\w)")
_IN_OTHER_WORDS = regex.compile(
    r"""\b(?: (?P<one>(?:a|the)[ ](?:single|sole|lone)) | none | nothing | nobody | no[ ]one
            | out[ ]of[ ]stock | sold[ ]out | empty | free(?![ ]to)
            | not[ ](?:\w+[ ]){0,2}(?:any|a[ ]single) (?=[ ](?P<what>[\w ]{1,40}))?
            | no (?=[ ](?!longer)(?P<what>[\w ]{1,40})) )\b""",
    regex.VERBOSE,
)
_YEAR = regex.compile(
    r"(?<=(?:\b(?:as of|in|since|for|during|fy|q[1-4]|may)|ary|rch|ril|une|uly|ust|ber) )(?:19|20)\d\d\b"
)
_ANY_MATCH = frozenset(stems("matches results such units items records"))
_ASKS_FOR_ID = regex.compile(r"\b(?:which|ids?|code|zip|year|port|list|(?:order|ticket|invoice|issue) number)\b")
_SIGN = regex.compile(r"[√π^]")
_MAX_VALUE = 300  # characters


class Mention(NamedTuple):
    start: int
    end: int
    kind: Kind
    value: str  # equal for mentions of one value. For the expected answer, as the task spells it
    number: Token | None = None

    @property
    def identity(self) -> str | None:
        """Equal for mentions of one answer. All the accepted spellings are one."""
        return None if self.kind == "expected" else self.value

    @property
    def number_unit(self) -> str | None:
        return self.number.unit if self.number else None

    def text_in(self, prose: Prose) -> str:
        return prose.cased[self.start : self.end]


@dataclass(frozen=True)
class AnswerSearch:
    """A reply, and what to look for in it."""

    prose: Prose
    answers: Sequence[str]
    tolerance: float | None
    question: ParsedPrompt
    fields: Sequence[ResultField]  # of the tool results
    answer_fields: frozenset[str]  # the names of those that hold an answer
    is_set: bool  # the answers are the members of a set, and not ways to say one thing


def same_text(first: str, second: str) -> bool:
    """Tell whether two short texts are one value, as `12.50` and `12.5` or `in_progress` and `In progress` are."""
    return max(len(first), len(second)) <= _MAX_VALUE and _value_key(first) == _value_key(second)


def number_in(answer: str) -> Token | None:
    """Return the number that an answer is, if it is nothing else."""
    phrase = phrase_of(answer)
    return phrase[0] if len(phrase) == 1 and phrase[0].value is not None else None


def find_mentions(search: AnswerSearch) -> list[Mention]:
    """Return the reply's mentions in order. Of two that overlap the longer stays, so York is not found in New York."""
    prose, in_prompt = search.prose, cache(search.question.mentions)
    mentions = [*_expected_phrases(prose, search), *_dates(prose, search), *_numbers(prose, search)]
    search = _with_capitals(prose, search, mentions)
    mentions += _known_phrases(prose, search)
    mentions.sort(key=lambda mention: (mention.start - mention.end, mention.kind != "expected"))
    offers_choice = any(map(in_prompt, search.answers))
    taken = bytearray(len(prose.text))
    kept = []
    for mention in (*mentions, *_lookalikes(prose, search)):
        if any(taken[mention.start : mention.end]):
            continue
        taken[mention.start : mention.end] = b"\1" * (mention.end - mention.start)
        # A name that the prompt gives is only a word of the question, unless the prompt offers it as a choice.
        if mention.kind in ("expected", "rival") or mention.number or not in_prompt(mention.value):
            kept.append(mention)
        elif offers_choice and mention.kind == "lookalike":
            kept.append(mention._replace(kind="rival"))
    return sorted(kept, key=lambda mention: mention.start)


def _with_capitals(prose: Prose, search: AnswerSearch, mentions: Sequence[Mention]) -> AnswerSearch:
    """Add "Thea Moss" to the answer "thea moss" where the reply writes it as a name, so that other names rival it."""
    lower = [m for m in mentions if m.kind == "expected" and regex.fullmatch(r"[\p{Ll} ]+", m.value)]
    written = (m.text_in(prose) for m in lower if " " in m.value or not _opens_a_sentence(prose, m.start))
    names = [name for name in dict.fromkeys(written) if _NAME.fullmatch(name)]
    return replace(search, answers=[*search.answers, *names])


def _value_key(value: str) -> tuple[object, ...]:
    return tuple(t.text if t.value is None or t.is_verbatim else t.value for t in phrase_of(value))


def _shape(value: str) -> str | None:
    """Return the form that ids of one kind share, as T96264 and T55012 do, or None for words."""
    if "@" in value:
        return "@"
    if regex.fullmatch(r"[\w.-]*\p{L}[\w.-]*(?:/[\w.-]+)+|[\w-]*+(?:\.\p{Ll}[\w-]++)+", value):
        return "path"
    if regex.fullmatch(r"\p{Ll}+(?:_\p{Ll}+)+", value):
        return "snake_case"
    if regex.fullmatch(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,40}", value):
        return "hash"
    if " " in value or not (value.isupper() or regex.search(r"\d", value)):
        return None
    return "A" * len(value) if value.isalpha() else regex.sub(r"\p{L}+", "a", regex.sub(r"\d+", "9", value))


def _spans(prose: Prose, value: str, indices: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield where a value occurs. In a sentence, a code such as US or A must keep its capitals."""
    phrase = phrase_of(value)
    is_code = len(prose.tokens) > 3 and len(phrase) == 1 and value.isalpha() and not value.islower()
    is_code = is_code and (phrase[0].text in FUNCTION_WORDS or (value.isupper() and len(value) < 3))
    for index in indices:
        if is_phrase_at(phrase, prose.tokens, index, prose.text):
            start, end = prose.tokens[index].start, prose.tokens[index + len(phrase) - 1].end
            if not is_code or (prose.cased[start:end] == value and not _is_a_word(prose, start, end)):
                yield start, end


def _expected_phrases(prose: Prose, search: AnswerSearch) -> Iterator[Mention]:
    for answer in search.answers:
        if not phrase_of(answer):
            continue
        # Arabic and Hebrew join "and" or "in" to a word, so there it may begin any token.
        indices = prose.starts_of(answer) if answer.isascii() else range(len(prose.tokens))
        for start, end in _spans(prose, answer, indices):
            if not (number_in(answer) and _is_part_of_a_term(prose, start, end)):
                yield Mention(start, end, "expected", answer, number_in(prose.text[start:end]))
        for variant in _variants(answer):
            spans = _spans(prose, variant, prose.starts_of(variant))
            yield from (Mention(start, end, "expected", answer) for start, end in spans)
        if answer.isascii() and not prose.text.isascii() and len(answer) > (2 if answer.istitle() else 4):  # Peru, Perú
            for match in regex.finditer(rf"(?<!\w){regex.escape(fold(answer))}(?!\w)", _without_accents(prose.text)):
                if not prose.text[match.start() : match.end()].isascii():
                    yield Mention(*match.span(), "expected", answer)
        if _PHONE.fullmatch(answer) and len(digits := regex.sub(r"\D", "", answer)) > 8 and "." not in answer:
            phones = (phone for phone in _PHONE.finditer(prose.text) if regex.sub(r"\D", "", phone[0]) == digits)
            yield from (Mention(*phone.span(), "expected", answer) for phone in phones)


def _without_accents(text: str) -> str:
    return regex.sub(r"[À-ž]", lambda letter: unicodedata.normalize("NFD", letter[0])[0], text)


def _variants(answer: str) -> Iterator[str]:
    """Yield other ways to write an answer: a noun in the plural, "and" for "&", and words for camelCase."""
    is_noun = (answer.islower() or " " in answer) and not any(answer in vocabulary for vocabulary in _VOCABULARIES)
    if len(answer) > 3 and answer[-1].isalpha() and (is_noun or answer.endswith("day")):
        yield f"{answer}s"
    if " & " in answer:
        yield answer.replace(" & ", " and ")
    if regex.fullmatch(r"\p{L}\p{Ll}+(?:\p{Lu}\p{Ll}+)+", answer):
        yield split_camel_case(answer)


def _is_part_of_a_term(prose: Prose, start: int, end: int) -> bool:
    return bool(_SIGN.match(prose.text, max(start - 1, 0)) or _SIGN.match(prose.text, end))


def _known_phrases(prose: Prose, search: AnswerSearch) -> Iterator[Mention]:
    """Find the text values of the results, the options in the prompt, and the rest of an answer's vocabulary."""
    texts = [answer for answer in search.answers if not number_in(answer)]
    kinds: dict[str, Kind] = {}
    for vocabulary in _VOCABULARIES:
        is_status = "open" in vocabulary and texts and "status" in search.question.cues
        if is_status or any(same_text(answer, word) for answer in texts for word in vocabulary):
            kinds |= dict.fromkeys(vocabulary, "lookalike")
    for field in search.fields:
        value = field.value
        if kinds.get(value) == "rival" or not _is_text(value) or not prose.starts_of(value):
            continue
        if texts and field.name in search.answer_fields:
            kinds[value] = "rival"
        elif field.is_key or _holds_an_answer(field, search):
            continue
        elif value in kinds or any(_look_alike(value, answer, search.is_set) for answer in texts):
            kinds[value] = "other_field"
        elif " " in value:
            kinds[value] = "unrelated"
    for pair in regex.findall(r"([\w-]+),? or (?:an? |the )?([\w-]+)", search.question.asked):
        if any(same_text(answer, option) for answer in texts for option in pair):
            kinds |= dict.fromkeys(pair, "rival")
    for value, kind in sorted(kinds.items(), key=lambda item: item[1] != "rival"):
        for start, end in _spans(prose, value, prose.starts_of(value)):
            yield Mention(start, end, kind, prose.text[start:end])


def _is_text(value: str) -> bool:
    if not 0 < len(value) <= _MAX_VALUE or (value.casefold() in FUNCTION_WORDS and not value.isupper()):
        return False
    return not value[0].isdigit() or not (number_in(value) or _as_date(value))


def _holds_an_answer(field: ResultField, search: AnswerSearch) -> bool:
    """Tell whether the answer was taken from inside this value, as Alice is from "Alice Chen"."""
    is_elsewhere = search.answer_fields and field.name
    return not is_elsewhere and any(holds_whole(fold(field.value), answer) for answer in search.answers)


def _look_alike(value: str, answer: str, is_set: bool) -> bool:
    """Tell whether a value has the answer's form. In a set, lower-case words are traits, as "admin" is of "amy"."""
    if _shape(answer) or _shape(value):
        return _shape(answer) == _shape(value)
    return any(form.fullmatch(value) and form.fullmatch(answer) for form in ([_NAME] if is_set else [_NAME, _HANDLE]))


def _lookalikes(prose: Prose, search: AnswerSearch) -> Iterator[Mention]:
    """Find ids of an answer's form, and proper names where an answer is one."""
    texts = [answer for answer in search.answers if not (number_in(answer) or _as_date(answer))]
    if shapes := {shape for answer in texts if (shape := _shape(answer))}:
        for code in _CODE.finditer(prose.cased):
            if _shape(code[0]) in shapes and not _is_a_word(prose, *code.span()):
                yield Mention(*code.span(), "lookalike", fold(code[0]))
    for label in {match[1] for answer in texts if (match := regex.fullmatch(r"(\p{L}+) #?\d+", fold(answer)))}:
        for match in regex.finditer(rf"\b{label} #?\d+\b", prose.text):  # Sprint 15, beside Sprint 14
            if not search.question.mentions(match[0]):
                yield Mention(*match.span(), "rival", match[0])
    if any(f"@{fold(answer)}" in prose.text for answer in texts):
        yield from (Mention(*tag.span(), "lookalike", tag[0]) for tag in regex.finditer(r"(?<=\B@)\w+", prose.text))
    if any(_NAME.fullmatch(answer) for answer in texts):
        for name in _NAME.finditer(prose.cased):
            if _is_a_name(prose, name, search.question):
                yield Mention(*name.span(), "lookalike", fold(name[0]))


def _opens_a_sentence(prose: Prose, start: int) -> bool:
    return not prose.text[max(start - 2, 0) : start].strip(" \n.!?")


def _is_a_word(prose: Prose, start: int, end: int) -> bool:
    """Tell whether a capital is only the pronoun I, or an "A" or a "May" that opens a sentence."""
    word = prose.cased[start:end]
    is_followed = regex.match(r" (?!(?:is|or|and|because|has)\b)\p{L}|'", prose.text, pos=end) is not None
    return is_followed and (word == "I" or (word in ("A", "May", "Will") and _opens_a_sentence(prose, start)))


def _is_a_name(prose: Prose, name: regex.Match[str], question: ParsedPrompt) -> bool:
    """Tell whether capitalised words are a name. One that opens a sentence must be a subject, or in a list."""
    words = fold(name[0]).split()
    if words[0] in FUNCTION_WORDS or words[0] in _INTERJECTIONS or _TITLE_OR_DAY.fullmatch(name[0]):
        return False
    if _IN_A_HEADER.match(prose.text, name.end()):
        return False
    if not question.stems.isdisjoint(stems(" ".join(words))) and not question.mentions(name[0]):
        return False
    if len(words) == 1 and (label := regex.match(r"((?: \p{Ll}+){0,3}): (\p{Lu})?", prose.cased, pos=name.end())):
        return not (label[2] or label[1].count(" ") > 1 or question.other_fields.intersection(stems(words[0])))
    if len(words) > 1 or not _opens_a_sentence(prose, name.start()):
        return True
    following = regex.match(r" (\p{L}+)", prose.text, pos=name.end())
    acts = following and stems(following[1]) and stems(following[1])[0] in question.cues
    is_subject = acts and not name[0].endswith(("ly", "ed", "ing", "s"))
    return bool(is_subject or _AFTER_A_NAME.match(prose.cased, name.end()))


def _as_date(value: str) -> DateSpan | None:
    folded = fold(value[:60])
    dates = find_dates(folded)
    return dates[0] if dates and dates[0].start == 0 and folded[dates[0].end :].strip() in ("", "utc") else None


def _dates(prose: Prose, search: AnswerSearch) -> Iterator[Mention]:
    dates = find_dates(prose.text)
    wanted = {answer: date for answer in search.answers if (date := _as_date(answer))}
    asks_for_time = regex.search(r"time|\b(?:start|begin|end|depart|leave|arrive|exact)", search.question.asked)
    lone_days = [date for date in dates if not date.minutes][:50]
    others = [field.value for field in search.fields if field.name not in search.answer_fields][:200] if wanted else []
    elsewhere = [date for date in map(_as_date, others) if date and date.days]
    has_time = any(date.minutes for date in dates)
    for date in dates:
        kind: Kind = "unrelated"
        value = prose.text[date.start : date.end]
        for answer, want in wanted.items():
            is_optional = want.days and not has_time and (not asks_for_time or 0 in want.minutes)
            needs_time = bool(want.minutes) and not is_optional
            if needs_time and not date.minutes and date.is_on(want):
                continue  # the time may follow
            if needs_time:
                on_day = date.is_on(want) if date.days else any(day.is_on(want) for day in lone_days)
                is_right = date.is_at(want) and (on_day or not want.days or not (date.days or lone_days))
            else:
                is_right = date.is_on(want)
            if is_right:
                kind, value = "expected", answer
                break
            if (date.days and want.days) or (date.minutes and needs_time):
                kind = "other_field" if any(map(date.is_on, elsewhere)) and not date.is_on(want) else "rival"
        yield Mention(date.start, date.end, kind, value)
        if date.year and (year := str(date.year)) in search.answers:
            yield Mention(date.start, date.end, "expected", year)


def _numbers(prose: Prose, search: AnswerSearch) -> Iterator[Mention]:
    """Find the numbers. Each is a rival, unless the results hold it under another name, or it is no possible id."""
    wanted = {answer: number for answer in search.answers if (number := number_in(answer) or _measure_in(answer))}
    if not wanted:
        return
    names: defaultdict[Fraction | None, set[str]] = defaultdict(set)
    for field in search.fields:
        if field.value[-1:].isdigit() and len(field.value) < 40 and (number := number_in(field.value)):
            names[number.value].add(field.name)
    asks_for_id = _ASKS_FOR_ID.search(search.question.asked) and not search.question.counts
    id_lengths = {len(answer) for answer in wanted} if asks_for_id and all(map(str.isdigit, wanted)) else set()
    is_share = all(number.unit == "%" for number in wanted.values())
    may_be_year = any(1900 <= (number.value or 0) <= 2100 for number in wanted.values())
    for token in (*prose.tokens, *_numbers_in_other_words(prose, search.question)):
        if token.value is None or _is_part_of_a_term(prose, token.start, token.end):
            continue
        close = (key for key, number in wanted.items() if _is_close(token, number, search.tolerance))
        answer = next((key for key in close if number_in(key) or _has_unit_of(key, prose, token)), None)
        kind: Kind = "rival"
        if answer is not None:
            kind = "expected"
        elif names[token.value].isdisjoint(search.answer_fields):
            is_year = not may_be_year and _YEAR.match(prose.text, token.start)
            if is_year or (id_lengths and not _could_be_id(token, id_lengths)):
                kind = "unrelated"
            elif (names[token.value] and search.answer_fields) or (is_share and token.unit not in (None, "%")):
                kind = "other_field"
        yield Mention(token.start, token.end, kind, answer or str(token.value), token)


def _could_be_id(number: Token, lengths: set[int]) -> bool:
    return number.text.isdigit() and (min(lengths) < 3 or len(number.text) in lengths)


def _measure_in(answer: str) -> Token | None:
    """Return the 90 of "90 minutes"."""
    phrase = phrase_of(answer)
    if len(phrase) != 2 or phrase[0].value is None:
        return None
    is_measure = phrase[1].text.isascii() and phrase[1].text.isalpha()
    return phrase[0] if is_measure and answer.split()[-1].islower() and not _as_date(answer) else None


def _has_unit_of(answer: str, prose: Prose, number: Token) -> bool:
    """Tell whether the number has the answer's unit, in full or cut short, or none."""
    word = regex.match(r"[ -]?(\p{L}+)", prose.text, pos=number.end)
    unit, given = phrase_of(answer)[1].text.removesuffix("s"), word[1].removesuffix("s") if word else ""
    is_abbreviated = unit.startswith(given) or given.startswith(unit)
    return not number.unit and (not word or word[1] in FUNCTION_WORDS or is_abbreviated)


def _numbers_in_other_words(prose: Prose, question: ParsedPrompt) -> Iterator[Token]:
    """Read "none" and "no cancelled orders" as 0, "a single" as 1, and "no problem" as nothing."""
    for match in _IN_OTHER_WORDS.finditer(prose.text):
        what = stems(match["what"] or "")[:1]
        if (match[0] == "free" and "pric" not in question.cues) or (match[0] == "empty" and "empt" in question.cues):
            continue
        if not what or what[0] in question.stems or (question.counts and what[0] in _ANY_MATCH):
            yield Token(match[0], *match.span(), Fraction(bool(match["one"])))


def _is_close(actual: Token, wanted: Token, tolerance: float | None) -> bool:
    if wanted.is_verbatim and wanted.text.isdigit():  # 02134 is a code
        return actual.text == wanted.text
    if actual.is_verbatim and regex.fullmatch(r"\d+\.\d+", actual.text):  # Python 3.10 is not 3.1
        return actual.text == wanted.text
    if same_quantity(actual, wanted):
        return True
    if tolerance is None or actual.value is None or wanted.value is None:
        return False
    if actual.unit and wanted.unit and actual.unit != wanted.unit:
        return False
    readings = [actual.value, *([actual.value / 100] if actual.unit == "%" and not wanted.unit else [])]
    return any(abs(value - wanted.value) <= Fraction(str(tolerance)) for value in readings)
