"""Describes each candidate answer in a reply by the features that the linear ranker in `weights.py` scores."""

from collections import Counter
from collections.abc import Sequence

import regex

from agentbench.scoring.matching.replies.question import FOCUS_WEIGHT, Question, stems
from agentbench.scoring.matching.replies.roles import MASK, UNABLE, Clause, Context, gives_the_reason

Features = dict[str, float]

_MOST_CUES = 5.0
# Each class of words is a feature of a clause that has one of them, unless the question has that word too.
_WORD_CLASSES = {
    name: regex.compile(rf"\b(?:{words.replace(' ', '|')})\b(?! not\b)")
    for name, words in {
        "additive": "also too another other others else options additionally alternative "
        "additional plus rest remaining",
        "generic": "usually typically often common commonly generally normally sometimes typical standard many some",
        "modal": "can could would might may should",
        "other_time": "tomorrow yesterday ago before earlier later next last old older previous prior first soon then",
        "wished": "target goal budget budgeted expected planned scheduled requested estimated limit default waiting",
        "all_clear": "fine ok okay normal normally healthy unaffected",
        "process": "check checked checking look looked looking search searched try tried start ask let",
    }.items()
}
_PREDICATES = regex.compile(
    r"(?r)(?:\b(?:is|are|was|were|be|been|remains)|'s|'re) (?:(?:the|an?|its|about|only|just|now|still) )*[\"'#@]?$"
)
_RELATES = regex.compile(
    r"\b(?:after|before|(?<!looks |seems )like|including|includes?|near|beside"
    r"|(?:next|close|similar) to|(?:away|short) (?:from|of)"
    r"|despite|until|against|between|\w*(?:east|west|north|south) of)\b"
)
_SUPPOSES = regex.compile(r"(?:if|had|without|once|unless|assuming|for (?:context|comparison|reference)|note)\b")
_INTENDS = regex.compile(
    r"\b(?:i(?:'ll| will| am going to|(?:'d| would)? need to)|let me|let's)\b(?! say| go with)[^:,]*$"
)
_NEGATION = regex.compile(r"\b(?:not|no|never|cannot|nothing|none|without|nobody|out of)\b")
_REPORTS = regex.compile(r"\b(?:shows?|says|returned|found|according|based|indicates|confirms|points|lists|here)\b")
_COPULA = regex.compile(r"\b(?:is|are|was|were|has|have)\b|'s ")
_CONCLUDES = regex.compile(
    r"""\b(?: so | altogether | all[ ]together
            | therefore | thus | hence | finally | in[ ](?:conclusion|summary|short) | leaving | giving | making
            | (?:that|which)[ ](?:makes|leaves|gives|means|brings) | leaves(?=[ ]$) | (?:we|i|and|to)[ ]get | bringing
            | (?<=¤[\w ]{0,30},[ ])(?:which|that)(?:'s|[ ]is)(?=[ ]$) | result(?:[ ]is|:)
            | for[ ]a[ ]total | adds?[ ]up[ ]to )\b | [∴→]""",
    regex.VERBOSE,
)
_CORRECTS = regex.compile(
    r"""\b(?: actually | correction | wait(?=[,.!—]|[ ]no) | on[ ](?:a[ ])?(?:second|closer) | in[ ]fact | turns[ ]out
            | hold[ ]on | i[ ]forgot | the[ ]correct | corrected | my[ ]bad | oops | hmm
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
_MEASURES = regex.compile(r"\b(?:how|number|count|in \w+s)\b")
_ASKS_SHARE = regex.compile(r"percent|%|\b(?:share|rate|proportion)\b")
_ASKS_MONEY = regex.compile(r"how much|price|cost|total|balance|refund|revenue|dollar|euro")


def claim_features(contexts: Sequence[Context], claims: Sequence[int], question: Question) -> dict[int, Features]:
    """Gives the features of each of `claims`, which are indices of `contexts`."""
    features = {index: _wording(contexts[index], question) for index in claims}
    fresh = [index for index in claims if not _echoes(contexts[index], question)]
    for index in set(claims).difference(fresh):
        features[index]["echoes_prompt"] = True
    if not fresh:
        return features
    opening = contexts[fresh[0]]
    answers_first = _answers_first(contexts, fresh, question)
    is_word_problem = question.stands_alone and question.numbers and opening.mention.number and not answers_first
    last_step = _last_step(contexts, fresh, question) if is_word_problem else []
    for index in last_step:
        features[index]["last_step"] = True
    for index in _conclusions(contexts, fresh, question):
        is_final = not answers_first and all(index >= step for step in last_step)
        features[index]["concludes" if is_final else "explains"] = True
    corrected = [contexts[index].sentence for index in fresh if index and _corrects(contexts[index])]
    current = [index for index in fresh if _IS_CURRENT.search(contexts[index].before)]
    bold = {contexts[index].mention.identity for index in fresh if contexts[index].is_bold}
    repeats = Counter(contexts[index].mention.identity for index in fresh)
    plainest = max(reversed(fresh), key=lambda index: features[index]["cues"])
    most_cues = features[plainest]["cues"]
    for index in fresh:
        context = contexts[index]
        is_earlier = _is_past(context, question) or context.mention.kind == "lookalike"
        features[index] |= {
            "opening": context.sentence == opening.sentence and not context.is_item,
            "corrects": context.sentence in corrected[-1:] and _corrects(context),
            "bold": context.is_bold / min(len(bold) or 1, 2),
            "superseded": bool(current) and index < current[-1] and is_earlier,
            "repeated": repeats[context.mention.identity] > 1,
            "overtaken": index < plainest and features[index]["cues"] < most_cues,
        }
    return features


def clause_features(clause: Clause, question: Question, most_cues: float, has_form: bool) -> Features:
    """Describes a clause that names no known value, and so may give an unknown one: "The default branch is master".

    `most_cues` is the cue weight of the claim that has the most. `has_form` says that the answer is a number, an id or
    an address, so that any rival would have been recognised.
    """
    words = stems(clause.text)
    is_negated = bool(_NEGATION.search(clause.text))
    gives_up = bool(UNABLE.search(clause.text))
    new_names = [name for name in clause.names if set(stems(name)) - question.stems - question.result_words]
    features: Features = {
        "bias": True,
        "cues": _cues(words, question),
        "most_cues": _cues(words, question) > most_cues,
        "opening": clause.is_first,
        "shares_sentence": clause.shares_sentence,
        "denies_question": clause.is_first and is_negated and not clause.is_caveat and _cues(words, question) > 1,
        "copula": bool(_COPULA.search(clause.text) or _cues(stems(clause.text.rpartition(": ")[0]), question) > 1),
        "name": bool(new_names),
        "retells_result": not question.result_words.isdisjoint(set(words) - question.stems),
        "refers_back": bool(regex.search(r"\b(?:it|that|this|which|making)\b", clause.text)) and not clause.is_first,
        "no_new_word": question.stems.issuperset(words),
        "gives_up": gives_up and not clause.is_caveat,
        "negated": is_negated,
        "caveat": clause.is_caveat and (gives_up or is_negated),
        "caveat_on_question": clause.is_caveat and gives_up and _cues(words, question) > most_cues,
        "lacks_form": has_form and not (gives_up or is_negated),
        "process": bool(_WORD_CLASSES["process"].search(clause.text) or _REPORTS.search(clause.text)),
    }
    return {f"clause_{name}": value for name, value in features.items()}


def may_answer(clause: Features) -> bool:
    """Whether a clause is a whole statement in the question's words, with a word of its own that could be a value."""
    reasons_against = (
        "clause_no_new_word",
        "clause_process",
        "clause_shares_sentence",
        "clause_negated",
        "clause_lacks_form",
        "clause_retells_result",
    )
    return bool(clause["clause_most_cues"]) and not any(clause[name] for name in reasons_against)


def cue_weight(context: Context, question: Question) -> float:
    """Says how much of the question the words around a mention repeat."""
    return _cues(stems(near(context)), question)


def _cues(words: Sequence[str], question: Question) -> float:
    return min(sum(question.cues.get(stem, 0.0) for stem in sorted(set(words))), _MOST_CUES)


def _coverage(words: Sequence[str], question: Question) -> float:
    return _cues(words, question) / (_cues(list(question.cues), question) or 1)


def near(context: Context) -> str:
    """Gives a mention's clause, less the words that belong to the mentions on either side."""
    if context.is_item and not context.lead.strip("| "):  # all of a line is about the value that opens it
        return context.rest
    before = context.before.rpartition(MASK)[2]
    if context.is_item or not stems(before):
        before = context.before
    after = context.after.partition(MASK)[0] if context.mention.number else context.after
    if regex.search(r"\w (?:¤+ )?and $", context.before) and stems(after):  # "… and Luis owns Globex"
        before = ""
    after = regex.split(r"\b(?:instead of|rather than|than|versus)\b", after)[0]
    after = regex.split(r", \w+ ¤", after)[0]
    joined = regex.match(r"(.*\w.*?) and ¤+ \w", after)
    return f"{before} {joined[1] if joined else after}"


def _wording(context: Context, question: Question) -> Features:
    """Gives the features that a mention's own sentence shows."""
    clause, kind = near(context), context.mention.kind
    words = stems(clause)
    other_words = [word for word in words if word not in question.stems]
    cues = _cues(words, question)
    before = stems(context.before.rpartition(MASK)[2])
    is_bare = not words and _is_whole_clause(context)
    features: Features = {
        "cues": cues,
        "coverage": _coverage(words, question),
        "selects": not question.selectors.isdisjoint(words),
        "selects_other": not question.other_selectors.isdisjoint(words) and question.selectors.isdisjoint(words),
        "negates_cues": cues > 1 and bool(_new_words(_NEGATION, context.before, question)),
        "conditional": bool(_SUPPOSES.match(context.lead)) and context.sentence > 0,
        "intends": bool(_INTENDS.search(context.lead)),
        "other_words": min(len(other_words), 3),
        "other_word_before": not question.stems.issuperset(before[-1:]),
        "contrary": not question.contraries.isdisjoint(words),
        "lookalike": kind == "lookalike",
        "other_field": kind == "other_field" and bool(other_words or not words),  # else the reply mixes fields up
        "beside_other_field": cues < 1 and not question.other_fields.isdisjoint(words),
        "bare": is_bare,
        "bare_opening": is_bare and context.sentence == 0,
        "predicate": bool(_PREDICATES.search(context.before)),
        "item": context.is_item,
        "contrast": context.before.startswith(("but ", "however")),
        "current": bool(_IS_CURRENT.search(context.before)),
        "past": _is_past(context, question),
        "subordinate": _is_subordinate(context) and not gives_the_reason(context.before, question),
        "relative": context.before.startswith(("which ", "who ", "with ", "and ", "while ", "whereas ")),
        "related": bool(_new_words(_RELATES, context.before, question)),
    }
    features |= {name: bool(_new_words(pattern, clause, question)) for name, pattern in _WORD_CLASSES.items()}
    if context.mention.number:
        return features | _as_a_quantity(context, question)
    next_word = regex.match(r"[ -]\p{L}+", context.after)
    features["modifier"] = bool(context.before and next_word and not question.stems.issuperset(stems(next_word[0])))
    features["inside_name"] = context.is_inside_name
    features["counted"] = bool(regex.search(r"(?:^| )\d+ $", context.before))
    features["plain_word"] = context.mention.value.isalpha() and not context.is_capitalized and bool(other_words)
    return features


def _new_words(pattern: regex.Pattern[str], text: str, question: Question) -> list[str]:
    found = set(pattern.findall(text))
    return [word for word in found if not question.mentions(word) and not question.cues.keys() & stems(word)]


def _as_a_quantity(context: Context, question: Question) -> Features:
    is_part = _PART.match(context.after) and cue_weight(context, question) < 1
    counted = _COUNTED.match(context.after)
    unit = context.mention.number_unit
    fits = bool(unit and (_ASKS_SHARE if unit == "%" else _ASKS_MONEY).search(question.asked)) and not question.counts
    beside = [*stems(context.before.rpartition(MASK)[2])[-1:], *stems(context.after.partition(MASK)[0])[:1]]
    return {
        "labelled": any(stem in question.answer_field or question.cues.get(stem) == FOCUS_WEIGHT for stem in beside),
        "total_row": context.is_item and stems(context.lead)[:1] == ["total"],
        "identifier": context.before.endswith("#") and not regex.search(r"\b(?:which|id|number)\b", question.asked),
        "operand": _is_operand(context),
        "part_or_whole": bool(is_part or _WHOLE.search(context.before)),
        "counts_other_thing": bool(counted and (question.stems | _ANY_COUNT).isdisjoint(stems(counted[0]))),
        "counts_unasked": bool(counted and not question.counts and not _MEASURES.search(question.asked)),
        "unit_unasked": bool(unit) and not fits,
        "unit_fits": fits,
        "unit_misfits": bool(unit and question.counts and not regex.search("dollar|euro|percent", question.asked)),
    }


def _conclusions(contexts: Sequence[Context], claims: Sequence[int], question: Question) -> list[int]:
    """Gives the last step of a reply's working, and the claims that restate it in the question's words."""
    steps = [index for index in claims if _concludes(contexts[index], question)]
    if not steps:
        return []
    alongside = [index for index in steps if contexts[index].before.startswith("so")]
    alongside = [index for index in alongside[:-1] if contexts[index].sentence == contexts[steps[-1]].sentence]
    restated = [index for index in claims if index > steps[-1] and cue_weight(contexts[index], question)]
    if restated and _is_overruled(contexts[steps[-1]], contexts[restated[-1]]):
        return restated
    return [*alongside, steps[-1], *restated]


def _is_overruled(step: Context, last: Context) -> bool:
    """Whether a bare sum is followed by a statement of another value, as in "312 / 24 = 13. He needs 14 days"."""
    return bool(_RESULT.search(step.before)) and step.mention.identity != last.mention.identity and not step.is_bold


def _concludes(context: Context, question: Question) -> bool:
    """Whether "=", "so" or the like leads to it, and not to something that the question does not ask about."""
    if _is_operand(context) or context.lead.count("(") > context.lead.count(")"):
        return False
    if _RESULT.search(context.before) or ("total" in question.cues and regex.match(r"\W*total\b", context.lead)):
        return True
    clause_start = max(len(context.lead) - len(context.before), 0)
    if not (_CONCLUDES.search(context.lead, clause_start) or _CONCLUDES.match(context.lead)):
        return False
    words = stems(_CONCLUDES.sub("", near(context)))
    if context.mention.number and not context.after.strip(" .\n"):
        return context.mention.kind != "other_field"
    is_on_topic = (
        not words or (not context.after.strip(" .\n") and len(words) < 2) or not question.stems.isdisjoint(words)
    )
    return is_on_topic and context.mention.kind != "other_field"


def _answers_first(contexts: Sequence[Context], claims: Sequence[int], question: Question) -> bool:
    """Whether a reply opens with its answer, and what follows only explains it."""
    first, last = contexts[claims[0]], contexts[claims[-1]]
    if _RESULT.search(first.before) or _is_operand(first) or (first.lead != first.before and question.stands_alone):
        return False
    if first.sentence > contexts[0].sentence and question.stands_alone:
        return False
    is_restated = first.mention.identity == last.mention.identity
    is_plain = question.stems.issuperset(stems(near(first))) or cue_weight(first, question) > 0
    is_bare = not stems(near(first)) and _is_whole_clause(first)
    return is_plain and (is_restated or first.is_bold or is_bare or not first.lead or cue_weight(first, question) >= 2)


def _last_step(contexts: Sequence[Context], claims: Sequence[int], question: Question) -> list[int]:
    """Gives the number that a word problem's working ends with, unless that is about something else."""
    steps = [index for index in claims if not (_is_operand(contexts[index]) or _is_subordinate(contexts[index]))]
    if not steps or contexts[steps[-1]].sentence == contexts[claims[0]].sentence:
        return []
    last = contexts[steps[-1]]
    return steps[-1:] if cue_weight(last, question) > 0 or question.stems.issuperset(stems(last.after)) else []


def _corrects(context: Context) -> bool:
    said = _CORRECTS.search(context.lead) or _CORRECTS.search(context.gap)
    return bool(said) and (context.mention.kind != "other_field" or not stems(near(context)))


def _is_whole_clause(context: Context) -> bool:
    begins = context.lead == context.before or context.before.startswith(("but ", "so ", "it ", "it'", "there"))
    is_phrase = regex.match(r"(?:of|with|at|for|in|from|on) ", context.before) and context.after.endswith(",")
    has_unit = regex.match(r" ?°?\p{L}\b", context.after)
    return begins and not is_phrase and not has_unit and not regex.search(r"[¤\d]", context.before + context.after)


def _is_subordinate(context: Context) -> bool:
    is_bracketed = context.lead.count("(") > context.lead.count(")")
    return is_bracketed or context.before.startswith(("because ", "since ", "after it ", "although ", "though ", "as "))


def _is_past(context: Context, question: Question) -> bool:
    return bool(_IS_PAST.search(context.before)) and not _IS_PAST.search(question.asked)


def _is_operand(context: Context) -> bool:
    if context.mention.value == "1" and regex.match(r"(?: \w+)? = ¤", context.after):  # 1 GBP = 191 JPY
        return True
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
