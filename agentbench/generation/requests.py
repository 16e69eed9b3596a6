"""Drafts tasks that ask for a change, for the tools that write on fresh state."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentbench.generation import vocabulary as english
from agentbench.generation.chains import MAX_CALLS, ChainSearch, group_name
from agentbench.generation.drafts import Draft
from agentbench.generation.phrases import Phrase, attach_argument, format_value, literal, mention
from agentbench.generation.questions import split_phrase
from agentbench.generation.results import is_number
from agentbench.generation.signatures import SETTERS, Param, Signature
from agentbench.generation.subjects import Subject
from agentbench.generation.survey import Survey
from agentbench.generation.vocabulary import humanize, singular, words
from agentbench.records import ExpectedCall

_WORDINGS = ("{}.", "{}.", "Please {}.", "Can you {}?", "I need you to {}.")
_TITLES = ("Spring review", "Quarterly audit", "Winter backlog", "Pilot project", "Annual renewal", "Weekly check")
_NOTES = ("Confirmed by phone", "Needs a second look", "Requested by email", "Entered twice", "Waiting for a reply")
_TEXTS = english.word_set("note text comment reason body message description content memo")
_MOVES = english.word_set("move assign reassign redirect rename transfer send ship reschedule lend")
_MAKES = english.word_set(
    "create add place open register send issue book pay schedule submit append insert write log record make start"
)
_MONEY = english.word_set("transfer deposit withdraw pay send charge")
_PARTICLES = english.word_set("in out on off up down")
Arguments = dict[Param, tuple[Any, Phrase | None]]  # each value, with its phrase if it must be looked up


def draft_requests(chains: ChainSearch, signature: Signature) -> Iterator[Draft]:
    survey = chains.survey
    options = {parameter: values_for(survey, parameter) for parameter in signature.parameters}
    optional = [p for p in signature.parameters if not p.required and not p.is_control and options[p]]
    # An update with nothing but an id changes nothing, so it is asked with one optional argument at a time.
    needs_more = signature.verb in SETTERS and all(p.kind or p.name in chains.settings for p in signature.required)
    for extra in [[p] for p in optional[:4]] if needs_more and optional else [[]]:
        parameters = [p for p in signature.parameters if p.required or p in extra]
        if not all(options[parameter] for parameter in parameters):
            return
        step = " ".join([signature.name, *(parameter.name for parameter in extra)])
        for number in range(chains.width):
            rng = survey.rng(step, number)
            yield _draft(chains, signature, _sample_arguments(parameters, options, rng), None, step, rng)
        target = next((p for p in parameters if p.kind or p.concept[-1:] == ("name",)), None)
        is_creation = signature.verb in ("create", "register")
        if target is None or (is_creation and target.kind in (humanize(signature.noun), "")):
            continue
        fields = {field for field, evidence in survey.sources(target) if evidence == "name"}
        fields |= {field for field, parameter in survey.links if parameter.concept == target.concept}
        for number, subject in enumerate(s for s in chains.reached if len(s.chain.results) < MAX_CALLS - 1):
            for field, value in subject.fields:
                if field in fields and target.accepts(value) and (phrase := chains.reference(subject, field, target)):
                    rng = survey.rng(step, "after", number)
                    arguments = _sample_arguments(parameters, options, rng) | {target: (target.coerce(value), phrase)}
                    via = f"{field.key[-1]} {step}" if field.key and phrase is not subject.phrase else step
                    yield _draft(chains, signature, arguments, subject, via, rng)


def values_for(survey: Survey, parameter: Param) -> list[Any]:
    """Return existing values for an identifier, and plausible new ones for any other parameter."""
    last = parameter.concept[-1] if parameter.concept else ""
    given, similar = survey.seed_values(parameter), survey.similar_values(parameter)
    if parameter.kind or parameter.choices:
        return parameter.choices or given + similar
    if parameter.type == "boolean":
        return [True, False]
    if len(given) > 1 or (given and parameter.required and parameter.type not in ("integer", "number")):
        return given
    if parameter.type in ("integer", "number"):
        low, high = int(parameter.schema.get("minimum", 2)), int(parameter.schema.get("maximum", 10**9))
        counts = last in ("quantity", "qty", "count", "amount") or english.is_plural(last)
        if len(similar) > 2 and not counts:
            return similar
        return list(range(low, min(high, low + (7 if last[:1] == "q" else 40)) + 1))
    if parameter.type not in ("string", "any"):
        return []
    verb = survey.signatures[parameter.tool].verb
    is_new = verb in ("create", "add", "register", "rename") or "new" in parameter.concept
    if last == "email":
        return [f"contact{number}@example.com" for number in range(10, 50)]
    if last in ("title", "subject") or (last == "name" and (is_new or not similar)):
        is_slug = similar and not any(" " in str(value) or not str(value).islower() for value in similar)
        return [title.lower().replace(" ", "-") if is_slug else title for title in _TITLES]
    return list(_NOTES) if last in _TEXTS else similar


def _sample_arguments(parameters: list[Param], options: dict[Param, list[Any]], rng: random.Random) -> Arguments:
    return {parameter: (parameter.coerce(rng.choice(options[parameter])), None) for parameter in parameters}


def _draft(
    chains: ChainSearch, tool: Signature, arguments: Arguments, subject: Subject | None, step: str, rng: random.Random
) -> Draft:
    call = ExpectedCall(tool=tool.name, arguments={p.name: value for p, (value, _) in arguments.items()})
    results = subject.chain.results if subject else ()
    in_prompt = {parameter: given for parameter, given in arguments.items() if parameter.name not in chains.settings}
    meaning, opening = _word_command(tool, in_prompt), ""
    for parameter, (value, phrase) in in_prompt.items():
        if phrase:
            opening, rest = split_phrase(phrase, rng)
            in_prompt[parameter] = (value, rest.possessive() if opening or rng.random() < 0.4 else rest)
    text = rng.choice(("Then {}.",) if opening else _WORDINGS).format(_word_command(tool, in_prompt))
    entities = [(p.entity, str(value)) for p, (value, _) in arguments.items() if p.kind]
    repeats = max(Counter(repr(value) for p, (value, _) in arguments.items() if p.kind).values(), default=1) > 1
    note = chains.settings_note([*(result.arguments for result in results), call.arguments])
    return Draft(
        group=group_name((*(subject.chain.template if subject else ()), step)),
        prompt=opening + text[0].upper() + text[1:] + note,
        meaning=meaning,
        calls=(*(result.call for result in results), call),
        results=results,
        entities=(*(chains.entities(subject) if subject else ()), *entities),
        cost=(1.5 * subject.chain.cost if subject else 0) + repeats,
    )


def _word_command(signature: Signature, arguments: Arguments) -> str:
    """Word a call in the imperative: "set the price of product A1 to 12"."""
    name_words = (signature.verb, *signature.rest) if signature.verb else signature.rest
    verb, rest = name_words[0], name_words[1:]
    verb = {"post": "create", "put": "update", "patch": "update"}.get(verb, verb)
    if rest and rest[0] in _PARTICLES:
        verb, rest = f"{verb} {rest[0]}", rest[1:]
    rest = tuple(map(singular, english.before_preposition(rest)))
    named = {p: phrase or mention(p.concept, value) for p, (value, phrase) in arguments.items()}
    is_new = verb in ("create", "register", "add", "place", "open")
    ids = [p for p in arguments if p.kind or (p.concept[-1:] == ("name",) and not is_new and "new" not in p.concept)]
    owned = [p for p in ids if set(p.kind.split() or p.concept[:-1]) & set(rest)]
    target = next(iter(owned or ids), None)
    unused = tuple(w for w in rest if not target or w not in (*target.concept, *target.kind.split(), "id"))
    others = [p for p in arguments if p != target]

    if verb in SETTERS and target and others:
        names = {p: unused if len(others) == 1 and unused and not p.kind else _attribute(p) for p in others}
        first, *more = [(humanize(names[p]), named[p] if p.kind else _value(arguments[p][0])) for p in others]
        verb = "set" if verb == "set" else "change"
        further = "".join(f" and its {name} to {value}" for name, value in more)
        return f"{verb} the {first[0]} of {named[target]} to {first[1]}{further}"
    amount = next((p for p in others if verb in _MONEY and is_number(arguments[p][0]) and not p.kind), None)
    if amount and not unused:
        head, others = f"{verb} {arguments[amount][0]}", [p for p in arguments if p != amount]
    elif target and (not unused or verb == "mark"):
        head = f"{verb} {named[target]} as {humanize(unused)}" if unused else f"{verb} {named[target]}"
    else:
        noun = humanize(unused)
        article = "the" if verb not in _MAKES else "an" if noun[:1] in "aeiou" else "a"
        head, others = f"{verb} {article} {noun}" if noun else verb, sorted(arguments, key=lambda p: not p.kind)
    parts, last = [head], ""
    for parameter in others:
        prep, phrase = _word_argument(verb, parameter, arguments[parameter][0], named[parameter], len(parts) == 1)
        parts.append(f"{'and' if prep == last == 'with' else prep} {phrase}")
        last = prep
    return " ".join(parts)


def _attribute(parameter: Param) -> english.Words:
    return tuple(word for word in english.strip_id(words(parameter.name)) if word != "new")


def _value(value: Any) -> str:
    return format_value(value) if value not in _TITLES + _NOTES else f'"{value}"'


def _word_argument(verb: str, parameter: Param, value: Any, named: Phrase, is_first: bool) -> tuple[str, str]:
    prep = attach_argument("", parameter, value, named)[0]
    name = humanize(_attribute(parameter))
    if prep in ("from", "to", "on"):
        return prep, str(named)
    if is_first and verb in _MOVES and (parameter.kind or not is_number(value)) and parameter.concept[-1] not in _TEXTS:
        return "to", str(named if parameter.kind or named.before == "" else literal(value))
    if parameter.kind:
        into = {"add": "to", "attach": "to", "deposit": "into", "remove": "from", "withdraw": "from", "enroll": "in"}
        return into.get(verb, "for") if is_first else "for", str(named)
    if is_number(value):
        return "with", f"{value} {name}" if english.is_plural(name) else f"a {name} of {value}"
    return ("named", _value(value)) if name == "name" and is_first else ("with", f"the {name} {_value(value)}")
