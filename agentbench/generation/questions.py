"""Words a question about a field, in one of several phrasings."""

import random
import re
from dataclasses import dataclass, replace
from typing import Any

from agentbench.generation import vocabulary as english
from agentbench.generation.phrases import Phrase
from agentbench.generation.results import is_number, parse_datetime
from agentbench.generation.vocabulary import Words, humanize

_WORDINGS = ("What is {}?", "What is {}?", "What's {}?", "Tell me {}.", "Can you look up {}?", "I need {}.", "Find {}.")
_CONTEXTS = ("I'm looking at {}.", "I have a question about {}.", "I'm following up on {}.")
_MEETINGS = ("I'm about to call {}.", "I have a meeting with {}.")
ROLES = {("ship", "to"): "destination", ("deliver", "to"): "destination", ("to",): "destination", ("from",): "origin"}
ROLES |= {("assigned", "to"): "assignee", ("reports", "to"): "manager", ("created", "by"): "creator"}
ROLES |= {("owned", "by"): "owner", ("managed", "by"): "manager", ("borrowed", "by"): "borrower"}
ROLES |= {("written", "by"): "author", ("reported", "by"): "reporter", ("approved", "by"): "approver"}
ROLES |= {("works", "at"): "employer", ("works", "for"): "employer"}
_AMOUNTS = {("in", "stock"), ("on", "hand"), ("available",), ("remaining",), ("left",), ("free",)}


@dataclass(frozen=True)
class QuestionForm:
    """How to ask for a field."""

    noun: str  # "" where the subject itself is the answer
    direct: str = ""  # a whole question, with {} for the subject
    unit: str = ""
    prep: str = "of"

    def about(self, subject: Phrase | None) -> Phrase:
        if not self.noun and subject:
            return subject
        return Phrase(self.noun, prep=self.prep if subject else "", inner=subject)


def noun_for(name: Words, description: str = "") -> str | None:
    """Return a field's name as a noun, or None if it is not one."""
    if name in ROLES:
        return ROLES[name]
    if not name or name[0] in english.PREPOSITIONS | {"is", "has", "can"} or name[-1] in english.PREPOSITIONS:
        return None
    if english.is_participle(name[-1]) or not all(word[:1].isalpha() for word in name) or len(name) > 3:
        return None
    if any(not re.search("[aeiouy]|[^ -~]", word) or len(word) < 2 for word in name if humanize((word,)) == word):
        return None  # an abbreviation, which only its author knows
    noun = humanize(name)
    fuller = re.search(rf"\b{re.escape(noun)} (code|number|address|level)\b", description, re.IGNORECASE)
    return f"{noun} {fuller[1].lower()}" if fuller else noun


def choose_form(name: Words, value: Any, description: str) -> QuestionForm | None:
    """Choose how to ask for a field. Return None if nobody would, or if its name gives no wording."""
    if not name or name[-1] in english.PROTOCOL_WORDS or name[0] in english.PROTOCOL_WORDS:
        return None
    event = name[:-1] if name[-1] in ("at", "on") else name
    is_year = type(value) is int and 1000 <= value <= 2100
    if event and english.is_participle(event[-1]) and (parse_datetime(value) or is_year):
        when, was = "In what year" if is_year else "On what date", "is" if event == ("due",) else "was"
        return QuestionForm("", f"{when} {was} {{}} {humanize(event)}?")
    if parse_datetime(value) and event != name and event:  # expires_at, starts_on
        verb = english.singular(event[-1])
        return QuestionForm("", f"On what date does {{}} {verb}?") if verb != event[-1] else None
    if is_number(value):
        if len(name) == 2 and english.is_plural(name[0]) and english.is_participle(name[1]):
            return QuestionForm(f"number of {humanize(name)}", prep="for")
        if name in _AMOUNTS or (len(name) == 1 and english.is_participle(name[0])):
            return QuestionForm(f"number {humanize(name)}", prep="for")
        if len(name) > 1 and name[-1] in english.UNITS and name[-2] != "per" and name[0] not in ("num", "total"):
            measure = noun_for(name[:-2] if name[-2] == "in" else name[:-1])
            return QuestionForm(measure, unit=english.UNITS[name[-1]]) if measure else None
        counted = name[:-1] if name[-1] == "count" else name[1:] if name[0] in ("num", "n", "count") else None
        if counted is None and english.is_plural(name[-1]) and "per" not in name:
            counted = name
        if counted:
            plural = humanize(counted) + ("" if english.is_plural(counted[-1]) else "s")
            direct = f"How many {plural} does {{}} have?" if len(counted) == 1 else ""
            return QuestionForm(f"number of {plural}", direct, prep="for")
    if (noun := noun_for(name, description)) is None:
        return None
    if noun.split()[-1] in english.PEOPLE and isinstance(value, str) and re.fullmatch(r"[^\da-z]\D*", value):
        return QuestionForm(noun, f"Who is the {noun} of {{}}?")
    if noun in ("city", "country"):
        return QuestionForm(noun, f"Which {noun} is {{}} in?")
    return QuestionForm(noun)


def split_phrase(subject: Phrase, rng: random.Random) -> tuple[str, Phrase]:
    """Word a join as people do: "I'm looking at order 7. " sets the scene, and "the customer" is what remains."""
    levels = subject.levels
    roles = [depth for depth, level in enumerate(levels) if level.is_role and level.inner]
    if not roles:
        return "", subject.possessive()
    depth = 1 if 1 in roles else roles[0]
    role, scene = levels[depth], levels[depth + 1]
    if depth == 0 and scene.is_person and scene.is_name:  # "Ada's manager" needs no scene
        return "", subject.possessive()
    rest = subject.with_level(depth, replace(role, prep="", inner=None))
    return rng.choice(_CONTEXTS).format(scene.possessive()) + " ", rest.possessive()


def word_question(form: QuestionForm, subject: Phrase | None, rng: random.Random) -> str:
    opening, rest = split_phrase(subject, rng) if subject else ("", None)
    is_who = form.direct.startswith("Who")
    is_loose = " in " in str(rest) or (is_who and opening)  # "Which city is … in staff.csv in?"
    direct_rate = 1 if "many" in form.direct or not form.noun else 0 if is_loose else 0.4
    if rest and form.direct and rng.random() < direct_rate:
        return opening + form.direct.format(rest)
    whole = form.about(rest)
    is_contact = opening and subject and subject.is_person and subject.is_role and form.noun not in ("", "name", "ID")
    if is_contact and subject and subject.inner and subject.inner.is_name and rng.random() < 0.5:
        opening, whole = rng.choice(_MEETINGS).format(replace(subject, prep="on")) + " ", Phrase(form.noun, "their")
    whole = whole.possessive() if opening or rng.random() < 0.3 else whole
    wording = rng.choice(_WORDINGS[:3] if opening else _WORDINGS)
    wording = wording.replace("What", "Who") if is_who else wording
    if english.is_plural(whole.head.rpartition(" ")[2]) and " of " not in whole.head:
        wording = wording.replace("What is", "What are").replace("What's", "What are")
    return opening + wording.format(f"{whole}, in {form.unit}" if form.unit else whole)
