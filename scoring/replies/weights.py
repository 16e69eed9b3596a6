"""Weighs how plainly each claim in a reply answers the question."""

from collections.abc import Sequence

import regex

from agentbench.scoring.replies.question import Question, stems
from agentbench.scoring.replies.roles import MASK, Context

# What each sign adds to a claim's weight. A word of the question beside it adds from 0.25 to 3.5.
KIND = {"expected": 0.0, "rival": 0.0, "lookalike": -0.5, "other_field": -1.5}
OPENING = 0.75  # it stands in the first sentence that names a value
_BARE = 2.0  # its clause says nothing else: "It's 5."
_BOLD = 2.5
_CONCLUSION = 3.0
_LAST_STEP = 3.5  # of a word problem's working
_CORRECTION = 8.0
_CONTRAST = 1.0  # after "but"
_CURRENT = 0.75  # after "now"; as much is taken off after "was"
_SUPERSEDED = -3.0  # "it was open" before "it is now closed"
_SUBORDINATE = -1.5  # in brackets, after "because", or a part of another number
_OTHER_WORD = -0.4  # for each of up to three words that the prompt does not have
_OTHER_FIELD = -1.5  # the name of another field stands beside it, and no word of the question does
_OTHER_THING = -1.5  # it counts something that the prompt does not mention
_UNIT = 2.0  # its unit fits the question; as much is taken off where it does not
_GIVEN = -4.0  # it repeats the prompt, or is an operand
_MOST_CUES = 5.0

_CONCLUDES = regex.compile(
    r"""\b(?: so | therefore | thus | hence | finally | in[ ](?:conclusion|summary|short) | leaving | giving | making
            | (?:that|which)[ ](?:makes|leaves|gives|means|brings) | leaves(?=[ ]$) | (?:we|i|and|to)[ ]get | bringing
            | (?<=¤[\w ]{0,30},[ ])(?:which|that)(?:'s|[ ]is)(?=[ ]$) | result(?:[ ]is|:)
            | for[ ]a[ ]total )\b | [∴→]""",
    regex.VERBOSE,
)
_CORRECTS = regex.compile(
    r"""\b(?: actually | correction | wait(?=[,.!—]|[ ]no) | on[ ](?:a[ ])?(?:second|closer) | in[ ]fact | turns[ ]out
            | i[ ]meant | my[ ]mistake | i[ ]mis\w+ | re-?check\w* | recount\w* | make[ ]that | scratch[ ]that )\b""",
    regex.VERBOSE,
)
_IS_CURRENT = regex.compile(r"\b(?:now|currently|still|current|new|updated|since)\b")
_IS_PAST = regex.compile(r"\b(?:was|were|had|did|started with|began with)\b")
_OPERATOR = r"(?:[ ][\w/]+){0,2}\)?[ ]?(?:[-+*×÷/x]|plus|minus|times|divided[ ]by)[ ]?\(?"
_OPERATES, _OPERATED = regex.compile(rf"{_OPERATOR}¤"), regex.compile(rf"(?r)¤{_OPERATOR}$")
_RESULT = regex.compile(r"(?:[=≈]|\bequals)[ ]?$")
_WHOLE = regex.compile(r"(?:^|¤ )(?:of|among|across)(?: the| all| your| her| his| their)? $")
_PART = regex.compile(r" of (?:them|which|these|those|whom)\b")
_COUNTED = regex.compile(r"[ -](?:(?!(?:of|in|is|are|was|has|as)\b)\p{L}+ )??\p{L}{2,}[^\Wsu]s\b")
_ANY_COUNT = frozenset(stems("units items pieces results records entries matches rows copies times remains"))
_ASKS_SHARE = regex.compile(r"percent|%|\b(?:share|rate|proportion)\b")
_ASKS_MONEY = regex.compile(r"how much|price|cost|total|balance|refund|revenue|dollar|euro")


def weigh(contexts: Sequence[Context], claims: Sequence[int], question: Question) -> dict[int, float]:
    """Gives the weight of each of `claims`, which are indices of `contexts`."""
    weights = {index: _wording(contexts[index], question) for index in claims}
    fresh = [index for index in claims if not _echoes(contexts[index], question)]
    for index in set(claims).difference(fresh):
        weights[index] += _GIVEN
    if not fresh:
        return weights
    opening = contexts[fresh[0]]
    answers_first = _answers_first(contexts, fresh, question)
    if question.stands_alone and question.numbers and opening.mention.number and not answers_first:
        for index in _last_step(contexts, fresh, question):
            weights[index] += _LAST_STEP
    for index in _conclusions(contexts, fresh, question):
        weights[index] += _CONCLUSION / (3 if answers_first else 1)
    corrected = [contexts[index].sentence for index in fresh if index and _corrects(contexts[index])]
    current = [index for index in fresh if _IS_CURRENT.search(contexts[index].before)]
    bold = {contexts[index].mention.identity for index in fresh if contexts[index].is_bold}
    for index in fresh:
        context = contexts[index]
        weights[index] += OPENING * (context.sentence == opening.sentence and not context.is_item)
        weights[index] += _CORRECTION * (context.sentence in corrected[-1:] and _corrects(context))
        weights[index] += _BOLD * context.is_bold / min(len(bold) or 1, 2)
        is_earlier = _is_past(context, question) or context.mention.kind == "lookalike"
        weights[index] += _SUPERSEDED * (bool(current) and index < current[-1] and is_earlier)
    return weights


def cue_weight(context: Context, question: Question) -> float:
    """Says how much of the question the words around a mention repeat."""
    return min(sum(question.cues.get(stem, 0.0) for stem in set(stems(near(context)))), _MOST_CUES)


def near(context: Context) -> str:
    """Gives a mention's clause, less the words that belong to the mentions on either side."""
    before = context.before.rpartition(MASK)[2]
    if context.is_item or not stems(before):
        before = context.before
    after = context.after.partition(MASK)[0] if context.mention.number else context.after
    if regex.search(r"\w (?:¤+ )?and $", context.before) and stems(after):  # "… and Luis owns Globex"
        before = ""
    joined = regex.match(r"(.*\w.*?) and ¤+ \w", after)
    return f"{before} {joined[1] if joined else after}"


def _wording(context: Context, question: Question) -> float:
    words = stems(near(context))
    other_words = [word for word in words if word not in question.stems]
    weight = cue_weight(context, question) + _OTHER_WORD * min(len(other_words), 3)
    if other_words or not words or context.mention.kind != "other_field":  # else the reply has mixed the fields up
        weight += KIND[context.mention.kind]
    weight += _OTHER_FIELD * (cue_weight(context, question) < 1 and not question.other_fields.isdisjoint(words))
    if not words and _is_whole_clause(context):
        weight += _BARE + (context.sentence == 0)
    weight += _CONTRAST * context.before.startswith(("but ", "however"))
    weight += _CURRENT * (bool(_IS_CURRENT.search(context.before)) - _is_past(context, question))
    weight += _SUBORDINATE * _is_subordinate(context)
    return weight + (_as_a_quantity(context, question) if context.mention.number else 0.0)


def _as_a_quantity(context: Context, question: Question) -> float:
    weight = _GIVEN * _is_operand(context)
    is_part = _PART.match(context.after) and cue_weight(context, question) < 1
    weight += _SUBORDINATE * bool(is_part or _WHOLE.search(context.before))
    counted = _COUNTED.match(context.after)
    weight += _OTHER_THING * bool(counted and (question.stems | _ANY_COUNT).isdisjoint(stems(counted[0])))
    unit = context.mention.number and context.mention.number.unit
    if unit and (_ASKS_SHARE if unit == "%" else _ASKS_MONEY).search(question.asked) and not question.counts:
        return weight + _UNIT
    return weight - _UNIT * bool(unit and question.counts and not regex.search("dollar|euro|percent", question.asked))


def _conclusions(contexts: Sequence[Context], claims: Sequence[int], question: Question) -> list[int]:
    """Gives the last step of a reply's working, and the claims that restate it in the question's words."""
    steps = [index for index in claims if _concludes(contexts[index], question)]
    if not steps:
        return []
    alongside = [index for index in steps if contexts[index].before.startswith("so")]
    alongside = [index for index in alongside[:-1] if contexts[index].sentence == contexts[steps[-1]].sentence]
    restated = [index for index in claims if index > steps[-1] and cue_weight(contexts[index], question)]
    return [*alongside, steps[-1], *restated]


def _concludes(context: Context, question: Question) -> bool:
    """Whether "=", "so" or the like leads to it, and not to something that the question does not ask about."""
    if _is_operand(context):
        return False
    if _RESULT.search(context.before):
        return True
    clause_start = max(len(context.lead) - len(context.before), 0)
    if not (_CONCLUDES.search(context.lead, clause_start) or _CONCLUDES.match(context.lead)):
        return False
    words = stems(_CONCLUDES.sub("", near(context)))
    is_on_topic = not words or not context.after.strip(" .\n") or not question.stems.isdisjoint(words)
    return is_on_topic and context.mention.kind != "other_field"


def _answers_first(contexts: Sequence[Context], claims: Sequence[int], question: Question) -> bool:
    """Whether a reply opens with its answer, and what follows only explains it."""
    first, last = contexts[claims[0]], contexts[claims[-1]]
    if _RESULT.search(first.before) or (first.lead != first.before and question.stands_alone):
        return False
    if first.sentence > contexts[0].sentence and question.stands_alone:
        return False
    is_restated = first.mention.identity == last.mention.identity
    is_plain = not stems(near(first)) or cue_weight(first, question) > 0
    return is_plain and (is_restated or first.is_bold or _wording(first, question) >= _BARE)


def _last_step(contexts: Sequence[Context], claims: Sequence[int], question: Question) -> list[int]:
    """Gives the number that a word problem's working ends with, unless that is about something else."""
    steps = [index for index in claims if not (_is_operand(contexts[index]) or _is_subordinate(contexts[index]))]
    if not steps or contexts[steps[-1]].sentence == contexts[claims[0]].sentence:
        return []
    last = contexts[steps[-1]]
    return steps[-1:] if cue_weight(last, question) > 0 or not regex.search(r"\p{L}", last.after) else []


def _corrects(context: Context) -> bool:
    said = _CORRECTS.search(context.lead) or _CORRECTS.search(context.gap)
    return bool(said) and context.mention.kind != "other_field"


def _is_whole_clause(context: Context) -> bool:
    begins = context.lead == context.before or context.before.startswith(("but ", "so ", "it ", "it'", "there"))
    is_phrase = regex.match(r"(?:of|with|at|for|in|from|on) ", context.before) and context.after.endswith(",")
    has_unit = regex.match(r" ?°?\p{L}\b", context.after)
    return begins and not is_phrase and not has_unit and MASK not in context.before + context.after


def _is_subordinate(context: Context) -> bool:
    is_bracketed = context.lead.count("(") > context.lead.count(")")
    return is_bracketed or context.before.startswith(("because ", "since ", "after it ", "although ", "though "))


def _is_past(context: Context, question: Question) -> bool:
    return bool(_IS_PAST.search(context.before)) and not _IS_PAST.search(question.asked)


def _is_operand(context: Context) -> bool:
    return bool(context.mention.number and (_OPERATES.match(context.after) or _OPERATED.search(context.lead)))


def _echoes(context: Context, question: Question) -> bool:
    """Whether it repeats what the prompt gave, as the 7 of "ticket 7" does."""
    mention = context.mention
    if not mention.number:
        return mention.kind in ("lookalike", "other_field") and question.mentions(mention.value)
    if mention.kind != "expected":
        return mention.number.value in question.numbers and not _RESULT.search(context.before)
    label = regex.search(r"(?r)\b\p{L}+ #?$", context.before)
    return bool(label and stems(label[0]) and question.mentions(label[0] + mention.number.text))
