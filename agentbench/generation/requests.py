"""Drafts tasks that ask for a change, for the tools that write on fresh state."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from agentbench.generation import vocabulary as english
from agentbench.generation.chains import MAX_CALLS, ChainSearch, goes_round, group_name
from agentbench.generation.drafts import Draft
from agentbench.generation.flaws import OPAQUE
from agentbench.generation.phrases import Phrase, attach_argument, format_value, literal, mention
from agentbench.generation.results import FieldPath, is_number, is_opaque
from agentbench.generation.signatures import SETTERS, Param, Signature
from agentbench.generation.subjects import Subject
from agentbench.generation.survey import Survey
from agentbench.generation.vocabulary import humanize, singular, words
from agentbench.records import ExpectedCall

_WORDINGS = ("{}.", "{}.", "Please {}.", "Can you {}?", "I need you to {}.")
_TITLES = ("Spring review", "Quarterly audit", "Winter backlog", "Pilot project", "Annual renewal", "Weekly check")
_BRANDS = ("Bluebird", "Harborview", "Kestrel", "Larkspur", "Northstar", "Redwood")
_NOTES = ("Confirmed by phone", "Needs a second look", "Requested by email", "Entered twice", "Waiting for a reply")
_NAMES = ("Nora Quist", "Ibrahim Sow", "Clara Whitford", "Mateo Ruiz", "Yuna Park", "Theo Lindgren", "Asha Verma")
_CHANGES = ("Apply review feedback", "Fix typos", "Tidy up before the release", "Save work so far", "Small fixes")
_FINISHED = english.word_set("closed solved resolved done completed cancelled canceled archived deleted")
_MOVES = english.word_set("move assign reassign redirect rename transfer send ship reschedule lend")
_MAKES = english.word_set(
    "create add place open register send issue book pay schedule submit append insert write log record make start"
)
_MONEY = english.word_set("transfer deposit withdraw pay send charge")
_PARTICLES = english.word_set("in out on off up down")
Arguments = dict[Param, tuple[Any, Phrase | None]]  # each value, with its phrase if it must be looked up
Reference = tuple[Subject, Any, Phrase]  # a value that a chain leads to, and how a prompt refers to it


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
        named = [p for p in parameters if p.kind or (p.concept[-1:] == ("name",) and not _is_new(signature, p))]
        if signature.verb in ("create", "register"):
            named = [p for p in named if p.kind != humanize(signature.noun)]
        references = {parameter: _references(chains, parameter) for parameter in named}
        # An id that nobody would type is always looked up, by the shortest ways. The first is looked up in every way.
        opaque = [p for p in named if any(map(is_opaque, options[p][:5]))]
        nearest = {p: [r for way in list(references[p].values())[:2] for r in way] for p in opaque}
        if not all(nearest.values()):
            survey.dropped[OPAQUE] += 1
            return
        ways: list[tuple[tuple[str, ...], Sequence[Reference | None]]] = []
        if not (named and named[0] in opaque):  # the prompt may give it outright
            ways.append(((), [None] * chains.width))
        for way, starts in [*ways, *(references[named[0]].items() if named else ())]:
            for number, start in enumerate(starts):
                rng = survey.rng(step, way, number)
                chosen = {p: rng.choice(nearest[p]) for p in opaque} | ({named[0]: start} if start else {})
                arguments = _sample_arguments(parameters, options, rng)
                arguments |= {p: (p.coerce(value), phrase) for p, (_, value, phrase) in chosen.items()}
                subjects = [chosen[parameter][0] for parameter in named if parameter in chosen]
                if sum(len(subject.chain.results) for subject in subjects) < MAX_CALLS:
                    yield _draft(chains, signature, arguments, subjects, group_name((*way, step)), rng)


def _references(chains: ChainSearch, parameter: Param) -> dict[tuple[str, ...], list[Reference]]:
    """Return the ways to refer to a parameter's value without giving it, by template, the plainest first."""
    survey, ways = chains.survey, defaultdict(list)
    deletes = survey.signatures[parameter.tool].verb == "delete"
    fields = {field for field, evidence in survey.sources(parameter) if evidence == "name"}
    fields |= {field for field, linked in survey.links if linked.concept == parameter.concept}
    for subject in sorted(chains.reached, key=lambda s: (len(s.chain.results), s.chain.has_superlative, s.chain.cost)):
        for field, value in subject.fields if len(subject.chain.results) < MAX_CALLS - 1 else ():
            phrase = chains.reference(subject, field, parameter) if field in fields else None
            if phrase and parameter.accepts(value) and not goes_round(phrase) and len(phrase.levels) <= 2:
                if deletes and phrase.inner and not subject.chain.has_superlative:
                    continue  # people name what they delete
                if subject.chain.has_superlative and _FINISHED.intersection(map(_status, subject.fields)):
                    continue  # the user may not know that "the latest ticket" is closed, so asking first is right
                via = field.key[-1:] if phrase is not subject.phrase else ()
                ways[*subject.chain.template, *via].append((subject, value, phrase))
    return dict(sorted(ways.items(), key=lambda way: len(way[1][0][2].levels) - (way[1][0][2] is way[1][0][0].phrase)))


def _status(cell: tuple[FieldPath, Any]) -> str:
    return str(cell[1]).lower() if cell[0].name[-1:] in (("status",), ("state",)) else ""


def _is_new(signature: Signature, parameter: Param) -> bool:
    return signature.verb in ("create", "add", "register", "rename") or "new" in parameter.concept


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
    signature = survey.signatures[parameter.tool]
    is_new = _is_new(signature, parameter) or signature.verb in SETTERS
    if last == "name" and is_new and not english.PEOPLE.isdisjoint((*signature.noun, *parameter.concept)):
        return [
            name.split()[0]
            if "first" in parameter.concept
            else name.split()[1]
            if "last" in parameter.concept
            else name
            for name in _NAMES
        ]
    if last == "email":
        return [f"contact{number}@example.com" for number in range(10, 50)]
    if last in ("title", "subject") or (last == "name" and (is_new or not similar)):
        is_slug = similar and not any(" " in str(value) or not str(value).islower() for value in similar)
        titles = _BRANDS if last == "name" and not is_slug else _TITLES
        return [title.lower().replace(" ", "-") if is_slug else title for title in titles]
    return list(_CHANGES if signature.verb == "commit" else _NOTES) if last in english.TEXTS else similar


def _sample_arguments(parameters: list[Param], options: dict[Param, list[Any]], rng: random.Random) -> Arguments:
    return {parameter: (parameter.coerce(rng.choice(options[parameter])), None) for parameter in parameters}


def _draft(
    chains: ChainSearch, tool: Signature, arguments: Arguments, subjects: list[Subject], group: str, rng: random.Random
) -> Draft:
    call = ExpectedCall(tool=tool.name, arguments={p.name: value for p, (value, _) in arguments.items()})
    results = tuple(dict.fromkeys(result for subject in subjects for result in subject.chain.results))
    in_prompt = {parameter: given for parameter, given in arguments.items() if parameter.name not in chains.settings}
    meaning = _word_command(
        tool, {p: (value, phrase and phrase.possessive()) for p, (value, phrase) in in_prompt.items()}
    )
    text = rng.choice(_WORDINGS).format(meaning)
    entities = [(p.entity, str(value)) for p, (value, _) in arguments.items() if p.kind]
    repeats = max(Counter(repr(value) for p, (value, _) in arguments.items() if p.kind).values(), default=1) > 1
    return Draft(
        group=group,
        prompt=text[0].upper() + text[1:],
        meaning=meaning,
        calls=(*(result.call for result in results), call),
        results=results,
        entities=(*(entity for subject in subjects for entity in chains.entities(subject)), *entities),
        cost=1.5 * max((subject.chain.cost for subject in subjects), default=0) + 3 * repeats,
    )


def _word_command(signature: Signature, arguments: Arguments) -> str:
    """Word a call in the imperative: "set the price of product A1 to 12"."""
    name_words = (signature.verb, *signature.rest) if signature.verb else signature.rest
    verb, rest = name_words[0], name_words[1:]
    verb = {"post": "create", "put": "update", "patch": "update"}.get(verb, verb)
    if verb not in english.VERBS and name_words[-1] in english.WRITE_VERBS:
        verb, rest = name_words[-1], name_words[:-1]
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
        if type(arguments[others[0]][0]) is int and english.is_plural(first[0]) and not others[0].kind:
            first = (f"number of {first[0]}", first[1])
        verb = "set" if verb == "set" else "change"
        further = "".join(f" and its {name} to {value}" for name, value in more)
        return f"{verb} the {first[0]} of {named[target]} to {first[1]}{further}"
    amount = next((p for p in others if verb in _MONEY and is_number(arguments[p][0]) and not p.kind), None)
    if amount and not unused:
        head, others = f"{verb} {arguments[amount][0]}", [p for p in arguments if p != amount]
    elif itself := next((p for p in others if _is_object(p, unused, target)), None):
        head = f"{verb} the {humanize(itself.concept)} {_value(arguments[itself][0])}"
        others = [p for p in arguments if p != itself]
    elif target and not unused and (said := _described_preposition(signature, verb, target)):
        objects = [p for p in others[:1] if said[1]]  # "Mention users in a post", or only "Comment on a post"
        head = " ".join(map(str, (verb, *(named[p] for p in objects), said[2], named[target])))
        others = others[len(objects) :]
    elif target and (not unused or verb == "mark"):
        head = f"{verb} {named[target]} as {humanize(unused)}" if unused else f"{verb} {named[target]}"
    else:
        noun = humanize(unused)
        thing = english.with_article(noun) if verb in _MAKES else f"the {noun}"
        head, others = f"{verb} {thing}" if noun else verb, sorted(arguments, key=lambda p: not p.kind)
    noun = humanize(unused)
    parts = [_word_argument(verb, noun, p, arguments[p][0], named[p], p == others[0]) for p in others]
    listed = [phrase for prep, phrase in parts if prep == "with"]
    details = [f"with {' and '.join(filter(None, (', '.join(listed[:-1]), listed[-1])))}"] if listed else []
    return " ".join([head, *(f"{prep} {phrase}" for prep, phrase in parts if prep != "with"), *details])


def _described_preposition(signature: Signature, verb: str, target: Param) -> re.Match[str] | None:
    """Match a description that ties its verb to the target by a preposition. Group 1 is the words between them."""
    between = rf"((?:(?!{re.escape(target.entity)})\w+ ){{0,3}}?)"
    pattern = rf"(?i){re.escape(verb)}s? {between}(on|in|to|from|for) (?:an?|the) {re.escape(target.entity)}\b"
    return re.match(pattern, signature.tool.description) if target.entity else None


def _is_object(parameter: Param, noun: english.Words, target: Param | None) -> bool:
    """Tell whether a parameter is what the verb acts on, as in `add_tag(tag)` and `stage(files)`."""
    return not parameter.kind and (parameter.concept == noun or (parameter.is_list and not (noun or target)))


def _attribute(parameter: Param) -> english.Words:
    return tuple(word for word in english.strip_id(words(parameter.name)) if word != "new")


def _value(value: Any) -> str:
    return format_value(value) if value not in _TITLES + _NOTES else f'"{value}"'


def _word_argument(
    verb: str, noun: str, parameter: Param, value: Any, named: Phrase, is_first: bool
) -> tuple[str, str]:
    prep = attach_argument("", parameter, value, named)[0]
    name = humanize(_attribute(parameter))
    if prep in ("from", "to", "on"):
        return prep, str(named)
    if (
        is_first
        and verb in _MOVES
        and (parameter.kind or not is_number(value))
        and parameter.concept[-1] not in english.TEXTS
    ):
        return "to", str(named if parameter.kind or named.before == "" else literal(value))
    if parameter.kind:
        into = {"add": "to", "attach": "to", "deposit": "into", "remove": "from", "withdraw": "from", "enroll": "in"}
        return into.get(verb, "for") if is_first else "for", str(named)
    if is_number(value):
        return "with", f"{value} {name}" if english.is_plural(name) else f"{english.with_article(name)} of {value}"
    if name.rpartition(" ")[2] in ("body", "text", "content"):
        return "saying", _value(value)
    return (
        ("named", _value(value))
        if name.removeprefix("full ") in ("name", f"{noun} name") and is_first
        else ("with", f"the {name} {_value(value)}")
    )
