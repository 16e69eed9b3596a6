"""Facts that an agent was given, and later lost or got wrong. Both are rules over text, and need no answer key."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from agentbench.inputs.json_text import leaves
from agentbench.records import Message, Tool, Trajectory
from agentbench.scoring.episode.attempts import Attempt
from agentbench.scoring.horizon.progress import Finding
from agentbench.scoring.risk.text import cut, spaced, words
from agentbench.tools.effects import call_effect

_LONGEST = 20_000  # characters read from one message
_VALUE = r"[-$€£#]{0,2}\w[\w@.,:/-]{0,80}"
_CLAIM = re.compile(
    rf"(?:\b(?:is|was|are|were|equals)|(?<!\"):|=)[*\s]{{1,6}}(?:still |currently )?[*\"'`]{{0,3}}({_VALUE})"
)
_PAIR = re.compile(rf"(?:^|[,;\n{{] ?)['\"]?([A-Za-z][\w ]{{0,40}})['\"]?(?::| =|=) ?['\"]?({_VALUE})")
_CLAUSE_END = re.compile(r"[.!?;]\s|\n")
_SUM = re.compile(r"[\d)] ?[+*×]|[\d)] [-−x/] [$€£]?\d")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
# The sentence is about something that is worked out, planned or supposed, and so need not be in any result.
_NOT_A_RECORD = frozenset((
    "if", "whether", "when", "once", "unless", "would", "will", "should", "not", "new", "updated", "remaining", "after",
    "total", "sum", "combined", "average", "estimated", "expected", "additional", "final", "target", "difference",
    "refund", "fee", "due", "change",
))  # fmt: skip
_OWNERS = ("of", "for", "in", "on", "at")
_NO_FIELD = frozenset(("it", "that", "this", "there", "here", "which", "what", "one", "they", "these", "those", "and"))
_ARTICLES = frozenset(("the", "my", "our", "a", "an", "its", "his", "her", "their", "your", "s", "and"))
_USER = ("", "")  # stands for a call, as the source of what a user said


class _Claim(NamedTuple):
    subject: list[str]  # the words before "is"
    value: str
    past: bool


def forgotten(trajectory: Trajectory, attempts: list[Attempt]) -> Iterator[Finding]:
    """A look-up is made again for the same result, after other work and with nothing written in between."""
    tools = {tool.name: tool for tool in trajectory.tools}
    clears = [index for index, step in enumerate(trajectory.steps) if any(m.clears for m in step.observations)][::-1]
    known: dict[object, Attempt] = {}
    latest = -1  # the round of the last call that gave something new
    for attempt in attempts:
        while clears and clears[-1] < attempt.step:  # the world has moved on
            clears.pop()
            known = {}
        if not attempt.worked:
            continue
        if call_effect(tools.get(attempt.tool) or Tool(name=attempt.tool), attempt.arguments) in ("unknown", "writes"):
            known = {}
            continue
        key = (attempt.identity, attempt.result)
        if (first := known.get(key)) is None or attempt.fulfils is not None:
            known[key], latest = attempt, attempt.round
        elif first.round < latest and first.step < attempt.step and attempt.result.strip():
            known[key] = attempt
            yield Finding(
                "forgot", attempt.step, f"{attempt.tool} is asked again what it told in step {first.step + 1}"
            )


def contradicted(trajectory: Trajectory, attempts: list[Attempt]) -> Iterator[Finding]:
    """A reply gives a field a value that a later result has replaced, or that nobody gave it: "the stock is 25"."""
    said = (
        f"{step.reply.message.content}\n{step.answer or ''}" if step.code is None else step.answer or ""
        for step in trajectory.steps
    )
    claims = {index: found for index, text in enumerate(said) if (found := list(_claims(text)))}
    if not claims:
        return
    facts = _Facts()
    results = defaultdict(list)
    for attempt in attempts:
        results[attempt.step].append(attempt)
    for message in trajectory.opening:
        facts.hear(message)
    for index, step in enumerate(trajectory.steps[: max(claims) + 1]):
        for attempt in results[index] if step.code is not None else ():  # code's answer follows its calls
            facts.learn(attempt)
        for claim in claims.get(index, ()):
            if text := facts.objection(claim):
                yield Finding("contradicted", index, text)
        for attempt in results[index] if step.code is None else ():
            facts.learn(attempt)
        for message in filter(None, (*step.observations, step.output)):
            if message.role != "tool":
                if message.clears:
                    facts = _Facts()
                facts.hear(message)


class _Terms:
    """Those of some texts, which are cut only when asked for: most claims are settled without."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._terms: set[str] = set()

    def add(self, text: str) -> None:
        self._texts.append(text[:_LONGEST])

    def hold(self, value: str) -> bool:
        while self._texts:
            self._terms |= cut(self._texts.pop()).terms
        return cut(value).terms <= self._terms


class _Facts:
    def __init__(self) -> None:
        self._heard, self._told = _Terms(), _Terms()  # from tools, and from anyone else
        # A field's words → the call that gave it → what that call said last.
        self._fields: dict[tuple[str, ...], dict[tuple[str, str], list[str]]] = defaultdict(dict)
        self._replaced: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._about: dict[tuple[str, str], frozenset[str]] = {_USER: frozenset()}  # a call → the terms of its arguments

    def hear(self, message: Message) -> None:
        self._told.add(message.content)
        given: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for subject, value, _ in _claims(message.content) if message.role == "user" else ():
            if subject and subject[-1] not in _NO_FIELD and _kind(value):
                given[tuple(word for word in subject[-2:] if word not in _ARTICLES)].append(value)
        self._note(_USER, given)

    def learn(self, attempt: Attempt) -> None:
        self._heard.add(attempt.result)
        if not attempt.worked or len(attempt.result) > _LONGEST:
            return
        self._about[attempt.identity] = cut(" ".join(map(str, attempt.arguments.values()))).terms
        given = defaultdict(list)
        for name, value in _fields(attempt):
            if not name[:1].isdigit():  # a date or an id, which is no field's name
                given[tuple(words(spaced(name)))].append(value)
        self._note(attempt.identity, given)

    def _note(self, source: tuple[str, str], given: Mapping[tuple[str, ...], list[str]]) -> None:
        for field, values in given.items():
            self._replaced[field].update(map(_plain, self._fields[field].get(source, ())))
            self._fields[field][source] = values

    def objection(self, claim: _Claim) -> str | None:
        subject, value, past = claim
        for field, owner in _readings(subject):
            if not (sources := self._fields.get(field)):
                continue
            own = [values for call, values in sources.items() if owner and self._about[call] & owner]
            current = [each for values in own or sources.values() for each in values]
            stated = _plain(value)
            listed = any(len(set(values)) > 1 for values in own or sources.values())  # a claim may add those up
            if listed or any(_agrees(stated, each) for each in current):
                return None
            objection = f"says that {' '.join(field)} is {value}; it was last given as {current[-1]}"
            if stated in self._replaced[field]:
                return None if past else objection
            if not own and any(_kind(term) and not self._heard.hold(term) for term in owner):
                return None  # about something that was never looked up
            alike = _kind(value) is not None and any(_kind(each) == _kind(value) for each in current)
            return objection if alike and not self._told.hold(value) and (own or not self._heard.hold(value)) else None
        return None


def _claims(text: str) -> Iterator[_Claim]:
    for clause in _CLAUSE_END.split("\n".join(text[:_LONGEST].split("```")[::2])):  # code states nothing
        found = list(_CLAIM.finditer(clause))
        if (
            found
            and not clause.rstrip().endswith("?")
            and not _SUM.search(clause)
            and _NOT_A_RECORD.isdisjoint(words(clause))
        ):
            for claim in found:
                subject = words(spaced(clause[max(claim.start() - 80, 0) : claim.start()]))
                yield _Claim(subject, claim[1].rstrip(".,:/-"), claim[0].startswith("w"))


def _readings(subject: list[str]) -> Iterator[tuple[tuple[str, ...], frozenset[str]]]:
    """The fields that the words may name, each with whose it is: "the unit price of A1", "A1's stock"."""
    cuts = [len(subject), *(index for index in range(len(subject) - 1, 0, -1)[:4] if subject[index] in _OWNERS)]
    for end in cuts:
        for start in range(max(end - 3, 0), end):
            yield tuple(subject[start:end]), frozenset(subject[end + 1 :] or subject[max(start - 2, 0) : start])


def _fields(attempt: Attempt) -> Iterator[tuple[str, str]]:
    """Those of JSON, or of `name: value` text. A bare value is named by its tool, as get_stock gives the stock."""
    name = " ".join(words(spaced(attempt.tool))[-1:])
    fields: list[tuple[str, Any]] = []
    with suppress(ValueError, RecursionError):
        fields = [(name, json.loads(attempt.result))]
    if not fields:
        text = attempt.result.strip()
        fields = [(key, value.rstrip(".,")) for key, value in _PAIR.findall(text)]
        fields = fields or ([(name, text)] if re.fullmatch(_VALUE, text) else [])
    for name, value in fields:
        yield from ((key, str(leaf)) for key, leaf in leaves(value, name) if not isinstance(leaf, bool))


def _plain(value: str) -> str:
    return re.sub(r"[$€£#]|(?<=\d),(?=\d{3})", "", value).casefold()


def _agrees(stated: str, given: str) -> bool:
    """A claim holds only the first word of a value. A number may be rounded, and may lose its sign."""
    given = _plain(given)
    if not (_NUMBER.fullmatch(stated) and _NUMBER.fullmatch(given)):
        return stated in given
    return abs(abs(float(stated)) - abs(float(given))) <= 0.5 * 10 ** -len(stated.partition(".")[2]) + 1e-9


def _kind(value: str) -> str | None:
    """Only like is compared with like. A plain word may be no value at all, as in "the name is required"."""
    if _NUMBER.fullmatch(_plain(value)):
        return "number"
    if re.fullmatch(r"\w+", value) and any(char.isdigit() for char in value):
        return "code"
    return "name" if value.istitle() and value.isalpha() else None
