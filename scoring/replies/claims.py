"""Picks the value that a reply commits to, among all those that it names."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import regex

from agentbench.scoring.replies.mentions import Mention
from agentbench.scoring.replies.question import FUNCTION_WORDS, Question, stems
from agentbench.scoring.replies.roles import MASK, Context
from agentbench.scoring.replies.weights import KIND, OPENING, cue_weight, near, weigh

Outcome = Literal[
    "committed",
    "absent",  # the reply never names the expected answer
    "in_passing",  # it names it, but never as a claim
    "listed",  # it offers it among others
    "other",  # it commits to another value
]

_GUESSES = regex.compile(
    r"\b(?:(?:could|might|may)(?: \w+)? (?:be|have)|possibly|perhaps|maybe|alternatively|possibility|either)\b|^or\b"
)
_ALTERNATIVE = regex.compile(
    r"""(?:[ ][\w/]+){0,2}["')]*(?:[ ]\([^()]{1,40}\))?,?[ ]\(?(?:or|oder|ou|или)[ ](?:[\w']+[ ]){0,4}["'\#(]?
      | [ ]?[/或][ ]?""",
    regex.VERBOSE,
)
_COORDINATED = regex.compile(
    r"""["']?(?:[ ]\([^()]{1,40}\)|:?[ ][$€£]?\d[\d.,]{0,12}%?)?
        (?:[,;、]?[ ](?:and|&)[ ]|[,;、]?\s?)(?:(?:the|an?)[ ])?["'\#]?""",
    regex.VERBOSE,
)
_OR_AFTER = regex.compile(
    r"[\"']?(?:, [\w¤-]+)*,? or (?:maybe |possibly |perhaps )?[\"']?(?P<word>[\w¤-]+)[\"']?(?:[.,;]|\s*$)"
)
_OR_BEFORE = regex.compile(r"(?r)(?P<word>[\w-]+)[\"']?,? or (?:maybe |possibly |perhaps )?[\"']?$")
_RUN_BEFORE = regex.compile(r"(?:^|\b(?:are|of|include|values|options):? )(?:(?P<word>[\w-]+)[,;] )*(?:and )?$")
RUN_AFTER = regex.compile(r"(?:(?:[,;]|,? and) (?P<word>[\w-]+))*\.?\s*")
_TIE = 0.5  # weights this close do not choose between two values that are told alike


class Commitment(NamedTuple):
    outcome: Outcome
    chosen: Mention | None = None  # the other value, or one that is listed beside the expected one


def commitment(contexts: Sequence[Context], question: Question, gives_up: bool = False) -> Commitment:
    """The heaviest claim wins, and of equals the first.

    In a reply that `gives_up` somewhere, a value counts only if it is plainly offered as the answer all the same.
    """
    if not any(context.mention.kind == "expected" for context in contexts):
        return Commitment("absent")
    claims = [index for index, context in enumerate(contexts) if context.role == "claim"]
    expected = [index for index in claims if contexts[index].mention.kind == "expected"]
    listed = _listed(contexts)
    if not expected:
        return Commitment("in_passing")
    if all(index in listed for index in expected):
        return Commitment("listed", listed[expected[0]])
    # In "Pia lives in Lisbon" the two names are parts of one claim.
    clauses = {contexts[index].clause for index in expected}
    partners = {index for index in claims if contexts[index].clause in clauses and _is_weak_text(contexts[index])}
    weights = weigh(contexts, [index for index in claims if index not in listed and index not in partners], question)
    best = max(weights, key=lambda index: (weights[index], -index))
    winner = contexts[best]
    if winner.mention.kind != "expected":
        return Commitment("other", winner.mention)
    if _is_among_unknown_words(winner):
        return Commitment("listed")
    if gives_up and not cue_weight(winner, question) and not question.stems.issuperset(stems(near(winner))):
        return Commitment("in_passing")
    for index, weight in weights.items():
        other = contexts[index]
        if other.mention.kind not in ("rival", "lookalike"):
            continue
        is_tied = weights[best] - weight <= OPENING + _TIE - KIND[other.mention.kind]
        is_parallel = is_tied and all(_are_parallel(other, contexts[each]) for each in (best, expected[-1]))
        if is_parallel or _is_second_guess(other, winner):
            return Commitment("listed", other.mention)
    return Commitment("committed")


def is_coordinated(context: Context) -> bool:
    """Whether only a comma, "and" or a line break parts a mention from the one before."""
    return _COORDINATED.fullmatch(context.gap) is not None


def is_alternative(context: Context) -> bool:
    """Whether "or" joins a mention to the one before."""
    return _ALTERNATIVE.fullmatch(context.gap) is not None


def _is_among_unknown_words(context: Context) -> bool:
    """Whether it is one of several words that nothing else marks as values: "dev, staging, production", "A or B"."""
    if context.mention.number:
        return False
    others = _OR_AFTER.match(context.rest) or _OR_BEFORE.search(context.lead)
    if others and stems(others[0]):
        return True
    before, after = _RUN_BEFORE.search(context.lead), RUN_AFTER.fullmatch(context.rest)
    return bool(before and after and len(stems(" ".join(before.captures("word") + after.captures("word")))) > 1)


def _is_weak_text(context: Context) -> bool:
    return context.mention.kind in ("lookalike", "other_field") and not context.mention.number


def _listed(contexts: Sequence[Context]) -> dict[int, Mention]:
    """Gives the index of each mention in a run such as "A, B and C" or "A or B", and a rival from its run."""
    runs: list[list[int]] = []
    for index, context in enumerate(contexts):
        begins_sentence = context.gap.endswith("\n") and len(stems(context.after)) > 1 and not context.is_item
        joins = runs and (is_coordinated(context) or is_alternative(context)) and not begins_sentence
        if joins and context.role == contexts[index - 1].role and not _differ_in_unit(contexts[index - 1], context):
            runs[-1].append(index)
        else:
            runs.append([index])
    listed: dict[int, Mention] = {}
    for run in runs:
        members = [contexts[index] for index in run]
        if len({each.mention.identity for each in members}) > 1 and (len(run) > 2 or _are_two_answers(*members)):
            listed |= dict.fromkeys(run, next(each.mention for each in members if each.mention.kind != "expected"))
    return listed


def _are_two_answers(first: Context, second: Context) -> bool:
    """Tells "Billing and Platform" from "Lisbon, Portugal", "paid and shipped" and "on page 3, 17 are open"."""
    if is_alternative(second):
        return True
    begins_clause = regex.match(r" (?:of|is|are|was|were|has|comes)\b", second.after)
    if second.mention.number:
        return not stems(second.after) or ("and" in second.gap and not begins_clause and not first.mention.number_unit)
    if begins_clause and ("," in second.gap or regex.search(r"\b(?:is|was|to|by)\b", first.before)):
        return False
    if not first.lead and not second.rest.strip(" .\n") and regex.search(r"[@\d]", second.mention.value):
        return True  # two ids, and nothing else
    are_names = not any(each.mention.kind == "expected" and each.mention.value.islower() for each in (first, second))
    return "rival" in (first.mention.kind, second.mention.kind) or ("and" in second.gap and are_names)


def _differ_in_unit(first: Context, second: Context) -> bool:
    """Whether the second restates the first, as in "90 minutes, or 1.5 hours"."""
    if not (first.mention.number and second.mention.number):
        return False
    units = [each.mention.number_unit or _next_word(each).removesuffix("s") for each in (first, second)]
    units = ["" if not unit.strip(":(|=-") or {unit, f"{unit}s"} & FUNCTION_WORDS else unit for unit in units]
    return units[0] != units[1] and (all(units) or "%" in units)


def _next_word(context: Context) -> str:
    word = regex.match(r"[ -]?(°?\p{L}+|[:(|=-])", context.after)
    return word[1] if word else ""


def _is_second_guess(other: Context, winner: Context) -> bool:
    """Whether another value is put forward too, as in "It is 5. It could also be 6"."""
    if other.mention.start < winner.mention.start and not _GUESSES.search(winner.lead):
        return False
    is_about_more = len(stems(_GUESSES.sub("", near(other)))) > 2
    return bool(_GUESSES.search(other.before)) and not is_about_more and not _differ_in_unit(winner, other)


def _are_parallel(other: Context, winner: Context) -> bool:
    """Whether two values are told in the same way, as the lines of a list are."""
    if other.is_bold != winner.is_bold or winner.before.startswith(("but ", "so ")):
        return False
    if other.is_item and winner.is_item:
        return other.sentence != winner.sentence and (other.mention.kind == "rival" or not stems(other.before))
    if winner.mention.number and not winner.mention.number.text.isdigit():
        return False
    before = [stems(each.before.rpartition(MASK)[2]) for each in (other, winner)]
    after = [set(stems(each.after.partition(MASK)[0])) for each in (other, winner)]
    is_subject = not winner.mention.number or bool(before[0])
    return (
        is_subject and before[0] == before[1] and after[0] <= after[1] and _next_word(other) == _next_word(winner) != ""
    )
