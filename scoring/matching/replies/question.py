"""Parses a prompt into cues: the words that show which value in a reply is meant as the answer."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import regex

from agentbench.identifiers import split_camel_case
from agentbench.scoring.matching.normalization import fold
from agentbench.scoring.matching.replies.results import ResultField
from agentbench.scoring.matching.tokens import tokenize
from agentbench.scoring.matching.values import normalize_spelling

_WORD = regex.compile(r"\p{L}{2,}+(?!\d)|\p{L}+\d\w*|(?<=\p{L} )[b-dx-z]\b(?![-./])")
FUNCTION_WORDS = frozenset(
    regex.findall(
        r"\w+",
        """a an the this that these those it its they them their there here he she his her him i me my we our us you
        your is are was were be been being am has have had having do does did will would can could may might should
        shall of in on at to for from by with as about into per and or but so if then than not no yes what which who
        whom whose when where how why many much please tell give show find list get got found see currently current
        now right just only also still exactly all any some each ve re ll ones one s sure ok okay think believe looks
        like seems appears based according today around approximately roughly answer called named very both
        must nobody nothing none everyone someone neither either however although though while""",
    )
)
# Words that a reply puts in place of a question's. Each is read as the first of its row.
_SYNONYMS = (
    "price cost costs priced sells charge charged fee pay",
    "total sum altogether overall combined comes amounts totaling totalling",
    "mean average avg averages averaging",
    "most top topped tops highest largest biggest greatest max maximum leads leading leader "
    "best better winner wins won busiest primarily peak peaked",
    "least lowest smallest fewest min minimum cheapest",
    "latest newest recent recently last",
    "earliest oldest",
    "stock inventory",
    "available free",
    "left remaining remain remains",
    "start starts begin begins began kicks",
    "end ends finish finishes finished expire expires expiry until through",
    "live lives living resides based located",
    "own owns owner owned belongs responsible",
    "assignee assigned handling handles handled",
    "due deadline",
    "arrive arrives arrival eta expect expected",
    "status state",
    "manager manages managed",
    "author wrote written authored",
    "sender sent",
    "succeed succeeded success successful successfully",
)
# Words that exclude each other. A reply that has one side's is not about the other side.
OPPOSITES = (
    "enabled/disabled", "active activated/suspended deactivated disabled", "open/closed resolved",
    "pass passed succeeded successful/failed", "paid/outstanding overdue", "valid/expired", "public/private",
    "approved/rejected denied declined", "online/offline", "free available/busy booked taken", "running/stopped",
)  # fmt: skip
_POLES = (
    "most/least", "latest/earliest first", "start/end", "shortest/longest",
    "closest nearest/farthest furthest", "fastest/slowest",
    "left/used taken", "introduced/fixed", "arrive/depart leave",
    "sender/received", "before/after", "above/below under",
)  # fmt: skip
_ENDING = regex.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|(?<!s)s|e|y)$")
_ASKS = regex.compile(r"\?|\b(?:how|what|which|who|when|where|tell|give|list|find|name|report)\b")
_COUNT = regex.compile(r"\b(?:how many|number of|count)\b(?: \w+){0,3}? (\w+[^\Wsu]s|people)\b|\bhow many (\w+)")
_FOCUS = regex.compile(
    r"\b(?:what(?:'s| is| was| are)|me|and) (?:the|its|their|his|her|my|our) "
    r"((?:\w+ ){0,2}?\w+)(?= of| for| in| on|[?.,]|$)"
)
_SUPERLATIVE = regex.compile(r"(?<=\b(?:the|is|was) )(?!interest|request|contest)\p{L}{3,}est\b")
_SUBJECT = regex.compile(r"\b(\p{L}+) #?(?=[\w-]*\d)|\bwhich (\p{L}+)")
_ORDINALS = ("second", "2nd", "third", "3rd", "fourth", "4th", "fifth", "5th")
_ORDINAL = regex.compile(rf"\b(?:{'|'.join(_ORDINALS)})\b")
_RANKED = regex.compile(rf"{_ORDINAL.pattern}[- ](?:most|least|worst|place|\p{{L}}+est)\b")
_FORMS = frozenset(("ip", "addres", "number", "nam"))  # stems that give the form of every rival too
_MAX_FIELDS = 2000
_SYNONYM_OF = {word: row.split()[0] for row in _SYNONYMS for word in row.split()}
_SUPERLATIVE_WEIGHT, FOCUS_WEIGHT, _WORD_WEIGHT, _SUBJECT_WEIGHT = 3.5, 2.0, 1.25, 0.25


@dataclass(frozen=True)
class ParsedPrompt:
    text: str  # the whole prompt, folded
    asked: str  # its sentence that asks
    cues: dict[str, float]  # a stem → how well it marks the value beside it as the answer
    stems: frozenset[str]  # of the whole prompt
    answer_field: frozenset[str]  # the stems of the name under which the results hold the answer
    other_fields: frozenset[str]  # and of the other names, where the prompt does not have them
    contraries: frozenset[str]  # the stems that mean the opposite of a word that it asks with
    selectors: frozenset[str]  # its stems that tell the answer's record from the others, as "blue" does of two mugs
    other_selectors: frozenset[str]  # the stems of the other records' values, such as "red"
    result_words: frozenset[str]  # the stems of the short values in the results
    record_words: frozenset[str]  # and of those in the answer's own record, less those of its field
    numbers: frozenset[Fraction]  # that the prompt gives
    rank: int | None  # 2 where it asks for the second most
    counts: bool  # it asks how many
    stands_alone: bool  # no result has fields, so the reply works from the prompt

    def mentions(self, value: str) -> bool:
        """Tell whether the prompt has this value as whole words."""
        return holds_whole(self.text, value)


def holds_whole(folded: str, value: str) -> bool:
    """Tell whether a folded text has this value as whole words."""
    value = fold(value)
    return value in folded and regex.search(rf"(?<!\w){regex.escape(value)}(?!\w)", folded) is not None


def parse_prompt(prompt: str, fields: Sequence[ResultField] = (), holders: Sequence[ResultField] = ()) -> ParsedPrompt:
    """Parse a prompt. `fields` are those of the tool results, and `holders` the ones that hold the answer."""
    text = fold(normalize_spelling(prompt))
    sentences = regex.split(r"(?<=[.?!])\s+|\n", text[-4000:])
    asking = [sentence for sentence in sentences if sentence.endswith("?")] or list(filter(_ASKS.search, sentences))
    asked = asking[-1] if asking else " ".join(sentences)
    cues = dict.fromkeys(stems(asked), _WORD_WEIGHT)
    holder_names = {field.name for field in holders}
    names = _stems_of_names(holder_names)
    all_names = _stems_of_names({field.name or "value" for field in fields})
    cues |= {stem: _WORD_WEIGHT / len(names) for stem in names - cues.keys()}
    cues |= {stem: FOCUS_WEIGHT for focus in _FOCUS.findall(asked) for stem in set(stems(focus)) - _FORMS}
    count = _COUNT.search(asked)
    cues |= dict.fromkeys(set(stems(count[0] if count else "")) & cues.keys(), FOCUS_WEIGHT)
    superlatives = stems(" ".join(_SUPERLATIVE.findall(asked)))
    cues |= dict.fromkeys(cues.keys() & {"most", "least", *superlatives}, _SUPERLATIVE_WEIGHT)
    # Every value in the reply is about "order 7" or "tickets", so those words tell them apart the least.
    subjects = [*(word for pair in _SUBJECT.findall(asked) for word in pair), *(count.groups("") if count else ())]
    cues |= dict.fromkeys([*stems(" ".join(subjects)), *(cues.keys() & _FORMS)], _SUBJECT_WEIGHT)
    numbers = frozenset(token.value for token in tokenize(text) if token.value is not None)
    known = frozenset(stems(text)) | names
    undone = stems(" ".join(regex.findall(r"\bun(\p{L}{3,}(?:ed|d|able))\b", asked)))
    contraries = frozenset({*opposites_of(cues.keys(), (*OPPOSITES, *_POLES)), *undone}) - known
    records = {field.record for field in holders}
    labels = [field for field in fields[:_MAX_FIELDS] if not field.is_key and len(field.value) < 30]
    in_record = [field for field in labels if field.record in records]
    answer_values = _stems_of_names(field.value for field in in_record)
    other_values = _stems_of_names(field.value for field in labels if records and field.record not in records)
    return ParsedPrompt(
        text,
        asked,
        cues,
        stems=known,
        answer_field=names,
        other_fields=all_names - known,
        contraries=contraries,
        selectors=(answer_values - other_values).intersection(cues),
        other_selectors=other_values - answer_values - known,
        result_words=answer_values | other_values,
        record_words=_stems_of_names(field.value for field in in_record if field.name not in holder_names),
        numbers=numbers,
        rank=rank_in(asked) if _RANKED.search(asked) else None,
        counts=count is not None,
        stands_alone=not all_names,
    )


def rank_in(folded: str) -> int | None:
    """Return the place in a ranking that a text speaks of: 2 for "second largest", and 1 for "largest"."""
    if ordinal := _ORDINAL.search(folded):
        return _ORDINALS.index(ordinal[0]) // 2 + 2
    return 1 if _SUPERLATIVE.search(folded) or {"most", "least"}.intersection(stems(folded)) else None


def opposites_of(words: Collection[str], rows: Iterable[str] = OPPOSITES) -> set[str]:
    """Return the stems that say the opposite of any of these stems."""
    pairs = [[set(stems(side)) for side in row.split("/")] for row in rows]
    return {stem for pair in pairs for side, other in (pair, pair[::-1]) if side & set(words) for stem in other}


def _stems_of_names(names: Iterable[str]) -> frozenset[str]:
    return frozenset(stems(split_camel_case(" ".join(names)).casefold())) - {"id", "key", "nam"}


def stems(folded: str) -> list[str]:
    """Return the content words of a text, each in a form that its inflections and synonyms share."""
    return [_stem(word) for word in _WORD.findall(folded) if word not in FUNCTION_WORDS]


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    word = _SYNONYM_OF.get(word, word)
    return regex.sub(r"(?<=(\p{L}))\1$", "", _ENDING.sub("", word))[:6] if word.isalpha() else word
