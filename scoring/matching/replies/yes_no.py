"""Reads whether a reply says yes or no, in those words or by affirming or denying what was asked."""

import regex

from agentbench.scoring.matching.replies.question import ParsedPrompt, opposites_of, stems
from agentbench.scoring.matching.replies.roles import UNABLE

_YES = r"yes|yep|yeah|true|correct(?=[.,!])|ja|oui|s[ií](?=[.,!])|是的"
_NO = r"no|nope|false|incorrect(?=[.,!])|nein|non(?!-)|不是"
_EITHER = rf"(?:(?P<yes>{_YES})|(?P<no>{_NO}))"
# The word itself: standing alone, or as a field's value. "No refund was made" and "true to size" only begin with it.
_STATED = regex.compile(
    rf"""(?: (?:^|[.!?:;,—=]|[ ]-|'s|\b(?:so|is|to|as|returned|says|shows|actually))[ ]?["']?\W{{0,2}} )
         (?<!\w){_EITHER}["']?(?=[ ]?(?:$|[.,!;:—()}}]|-[ ]|(?:it|the|they|he|she|there|because|for|and)\b))""",
    regex.VERBOSE | regex.MULTILINE,
)
_BOTH = regex.compile(
    rf"\b(?:{_YES}|{_NO})\b,?(?: or | and |[ ]?/[ ]?| maybe )(?:maybe )?(?:{_YES}|{_NO}|not)\b(?! \w)"
    r"|\b(?:may|might) or (?:may|might) not\b"
)
_CORRECTS = regex.compile(r"\b(?:actually|correction|wait|so|therefore)\b\W{0,3}(?:\w+\W{1,2}){0,3}$")
_CLAUSE = regex.compile(r"[^.!?;,\n()—]+\??")
_CONJUNCTION = regex.compile(r"\b(?:but|and|although|though|however|because|so|while|with(?= no)|without(?= any))\b")
_NEGATION = regex.compile(
    r"\b(?:not|no|never|cannot|none|neither|nothing|without|yet to|out of|lacks?|false|(?:is|turned|switched) off)\b"
)
_UNASSERTED = regex.compile(r"\b(?:if|once|unless|might|may|need to|could be|maybe|let me|i will|i'll)\b|\?")
_SHORT_ANSWER = regex.compile(
    r"""(?:it|he|she|they|there)(?:'s|[ ](?:is|are|was|were|has|have|does|do|did))(?:[ ]turned|[ ]switched)?
        (?:[ ](?:enabled|on|(?P<no>not|disabled|off)))?
      | (?:unfortunately|sadly|i'm[ ]afraid)[ ](?P<no>not) | (?P<no>not)[ ](?:yet|at[ ]all|any[ ]?more)""",
    regex.VERBOSE,
)
_ADJECTIVE = regex.compile(r"\b\p{L}{3,}(?:ed|able|ive)\b")
_NEGATIVE_PREFIX = regex.compile(r"\b(?:un|in|non-?|dis|de|im)(\p{L}{3,})")


def truth_of(answer: str) -> bool | None:
    """Return what an expected `true`, `false`, `yes` or `no` stands for, and None for any other."""
    return {"true": True, "yes": True, "false": False, "no": False}.get(answer.strip(" .").casefold())


def yes_or_no(folded: str, question: ParsedPrompt) -> bool | None:
    """Return True for yes and False for no, or None where the reply says neither, or both."""
    if _BOTH.search(folded):
        return None
    stated = list(_STATED.finditer(folded))
    revised = [match for match in stated if _CORRECTS.search(folded[max(match.end() - 50, 0) : match.end()])]
    if stated and (revised or stated[0].start() == 0):
        opening = regex.split(r"[.!\n]", folded[:300])[0]
        return None if UNABLE.search(opening) and not revised else bool((revised[-1:] or stated)[0]["yes"])
    claimed = _implied_answer(folded, question)
    if claimed is None and len({bool(match["yes"]) for match in stated}) == 1 and not UNABLE.search(folded):
        return bool(stated[0]["yes"])
    return claimed


def _implied_answer(folded: str, question: ParsedPrompt) -> bool | None:
    """Find the clause that repeats most of the question, above all its last word, and return whether it affirms it."""
    asked = [stem for stem in stems(question.asked) if question.cues.get(stem, 0) > 1] or stems(question.asked)
    described = stems(" ".join(_ADJECTIVE.findall(question.asked)))
    predicate = {*(described or asked[-1:]), *question.answer_field}
    best, verdict = min(len(asked) / 2, 1.5), None
    for clause in (clause for sentence in _CLAUSE.findall(folded) for clause in _CONJUNCTION.split(sentence)):
        if UNABLE.search(clause) or _UNASSERTED.search(clause):
            continue
        if short := _SHORT_ANSWER.fullmatch(clause.strip()):
            return not short["no"]
        same, opposite = _polarities(clause)
        opposed = (opposite - same) & {*asked, *predicate}
        shared = (same & {*asked, *predicate}) | opposed
        is_denial = _NEGATION.search(clause) is not None
        if (weight := len(shared) + 2 * bool(shared & predicate) + 0.75 * (is_denial and bool(shared))) > best:
            best, verdict = weight, is_denial == bool(opposed)
    is_negated = _NEGATION.search(question.asked.replace(" or not", "").replace("false", "")) is not None
    return None if verdict is None else verdict != is_negated


def _polarities(clause: str) -> tuple[set[str], set[str]]:
    """Return the stems that a clause affirms, and those of which it says the opposite, as "unpaid" does of "paid"."""
    words = set(stems(clause.replace("non-", "non")))
    opposite = opposites_of(words)
    return words | opposites_of(opposite), opposite | set(stems(" ".join(_NEGATIVE_PREFIX.findall(clause))))
