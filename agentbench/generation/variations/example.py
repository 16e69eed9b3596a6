"""A user's task, with what its prompt names and how its words choose among rows."""

import re
from collections import Counter
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import Any

from agentbench.generation.results import FieldPath, parse_datetime
from agentbench.generation.variations.catalog import Catalog, is_identifier, stems
from agentbench.generation.variations.cues import cues_of
from agentbench.generation.variations.mentions import Mention, as_number, fold, names, quoted, typed_mentions, whole
from agentbench.records import Task

_MAX_NAME_WORDS = 10
_STATED_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d[ T]|\btime is )([01]\d|2[0-3]):([0-5]\d)(?!:?\d* ?[ap]m)", re.I)


class Uncertain(Exception):
    """A task's answer or writes cannot be worked out with certainty. The message is the reason that is counted."""


class Example:
    def __init__(self, task: Task, catalog: Catalog) -> None:
        self.task, self.catalog, self.survey, self.prompt = task, catalog, catalog.survey, task.prompt
        self.system = task.system or self.survey.suite.system or ""
        self.rules = typed_mentions(self.system, None, 1)  # the system prompt's values, such as a limit on refunds
        states_today = re.search(r"\b(?:today|current (?:date|time)|now|date is)\b", self.system, re.I)
        dates = (m.value for m in self.rules if m.kind == "date" and m.value.year > 1 and states_today)
        self.today: date | None = next(dates, None)
        clock = _STATED_TIME.search(self.system)
        self.now = self.today and clock and datetime.combine(self.today, time(int(clock[1]), int(clock[2])), UTC)
        self.typed = typed_mentions(self.prompt, self.today, self.today.year if self.today else self._likely_year())
        self._own_words = self.prompt  # without quotations, whose words are data
        for text in quoted(self.prompt):
            self._own_words = self._own_words.replace(text, "…")
        self.words = stems(self._own_words)

    def _likely_year(self) -> int:
        years = Counter(re.findall(r"\b([12]\d{3})-\d\d-\d\d", repr(self.task.reference)))
        return int(years.most_common(1)[0][0]) if years else 1

    @cached_property
    def cues(self) -> frozenset[str]:
        text = self._own_words
        for thing in self.things:  # the "Next" of a meeting called "Next Steps" is no cue
            text = whole(thing.text).sub("…", text) if " " in thing.text else text
        return cues_of(text)

    def is_ahead(self, value: Any) -> bool:
        """Tell whether a date lies in the future, by the date and time that the system prompt states."""
        if (when := parse_datetime(value)) is None or self.today is None:
            return False
        if when.date() == self.today and not (self.now and len(value) > len("2000-01-01")):
            raise Uncertain("a row of today may or may not be past")
        return when > self.now if self.now else when.date() > self.today

    def of_kind(self, *kinds: str) -> list[Mention]:
        return [mention for mention in self.typed if mention.kind in kinds and mention.value is not None]

    def mention(self, value: Any) -> Mention | None:
        """Return the prompt's mention of a value, if it has one."""
        if isinstance(value, date):
            return next((mention for mention in self.of_kind("date", "day") if mention.value == value), None)
        if (number := as_number(value)) is not None:
            return next((mention for mention in self.of_kind("number") if mention.value == number), None)
        text = value.strip() if isinstance(value, str) else ""
        spellings = dict.fromkeys([text, text.replace("\n", "\\n")] if text else [])  # a cell may spell out its breaks
        match = next(filter(None, (whole(spelling).search(self.prompt) for spelling in spellings)), None)
        if not match or any(whole(match[0]).search(mention.text) for mention in self.typed):
            return None
        return Mention(match[0], "text", match[0])

    @cached_property
    def things(self) -> list[Mention]:
        """Return the texts that name something: known values, and whatever looks like a name. The longest win."""
        tokens = list(re.finditer(r"\w(?:[\w@./+-]*\w)?", self.prompt))
        runs = (
            self.prompt[first.start() : last.end()]
            for index, first in enumerate(tokens)
            for last in tokens[index : index + _MAX_NAME_WORDS]
        )
        texts = [text for text in runs if self._is_known(text)]
        texts += [
            text for text in names(self.prompt) if not stems(text) <= self.catalog.tool_words | stems(self.system)
        ]
        rest, things = self.prompt, []
        for text in sorted(dict.fromkeys(texts), key=len, reverse=True):
            if whole(text).search(rest) and (mention := self.mention(text)) and mention.kind == "text":
                rest = whole(text).sub("…", rest)
                things.append(mention)
        return things

    def _is_known(self, text: str) -> bool:
        """Tell whether the data holds a text. A word that the tools use, such as "search", is taken for a word."""
        places = self.catalog.places.get(fold(text), ())
        if len(text) < 3 or (stems(text) <= self.catalog.tool_words and text not in names(self.prompt)):
            return False
        return any(
            place.part == "whole" or text[0].isupper() or "@" in str(place.row[place.field.key])
            for place in places[:50]
        )

    def is_category(self, mention: Mention) -> bool:
        places = self.catalog.places.get(fold(mention.text), ())
        return bool(places) and all(self.catalog.is_category(field) for field in {place.field for place in places})

    def words_field(self, field: FieldPath, text: str | None = None) -> bool:
        """Tell whether the prompt, or another text, uses a field's name or, if it is a category, one of its values."""
        words = self.words if text is None else stems(text)
        name = stems(" ".join(field.key[-1:])) - {"is", "has", "at", "on", "in", "of", "to", "by", ""}
        if name & words and not (is_identifier(field) and field.name[-1:] == ("id",)):
            return True
        values = self.catalog.columns[field] if self.catalog.is_category(field) else ()
        return any(isinstance(value, str) and stems(value) <= words for value in values)
