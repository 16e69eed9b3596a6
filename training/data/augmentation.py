"""Varies the data in a trace each time that SFT draws it, so that the model must read a value, and cannot recall it.

A suite has few rows beside the weights that could store them. Unvaried, a model learns that the Growth team is 6, and
then answers 6 for every team. So ids are renamed, and a list that a row is picked from gets a new order and new dates.
No tool is called, and a value stays as it is wherever its meaning is in doubt.
"""

import calendar
import random
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from agentbench.generation.results import parse_datetime
from agentbench.generation.variations.cues import cues_of
from agentbench.identifiers import name_words
from agentbench.records import Message, Step, Trajectory
from agentbench.training.data.listings import Listing, find_listings

# A whole number that stands alone, with the JSON key or the word before it.
_NUMBER = re.compile(
    r'(?:["\'](?P<key>\w+)["\']: ?["\']?|\b(?P<word>[^\W\d]+) #?)?(?<!\w)(?<!\w[.:/-])(?P<number>[0-9]+)(?!\w|[.:/-]\w)'
)
_DAY = re.compile(r"(?<![0-9])[0-9]{4}-[0-9]{2}-[0-9]{2}(?![0-9])")
_NAMED = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:], "(?:19|20)[0-9]{2}", r"\w*days?", "tomorrow"])
_OF_THE_CALENDAR = re.compile(rf"\b(?:{_NAMED}|(?:hour|week|month|quarter|year)s?|age|old|long|due|overdue)\b", re.I)
_ORDER_CUES = {"early", "late", "high", "low", "rank", "sum", "mean", "difference"}
_DISTINCTIVE = 4  # digits, from which a number is taken to mean the same wherever it stands
_TRIES = 50  # to find a number that is not taken


@dataclass(frozen=True)
class Augmentation:
    """What may change in one trace."""

    trace: Trajectory
    ids: Sequence[str] = ()
    shuffled: Sequence[Listing] = ()
    days: Sequence[date] = ()  # sorted
    all_days: Sequence[date] = ()  # of every trace. The new days lie between the first and the last

    def __bool__(self) -> bool:
        return bool(self.ids or self.shuffled or self.days)

    def draw(self, rng: random.Random) -> Trajectory:
        ids, days = self._new_ids(rng), self._new_days(rng)
        reordered = {listing.text: listing.shuffled(rng) for listing in self.shuffled}

        def renamed(match: re.Match[str]) -> str:
            return match[0].removesuffix(old := match["number"]) + ids.get(old, old)

        def vary(text: str) -> str:
            text = _NUMBER.sub(renamed, reordered.get(text, text))
            return _DAY.sub(lambda match: days.get(match[0], match[0]), text)

        return _rewritten(self.trace, vary)

    def _new_ids(self, rng: random.Random) -> dict[str, str]:
        """Give each id a number of the same size. One of a single digit may get two."""
        renamed, taken = {}, {match["number"] for _, match in _numbers(self.trace)}.difference(self.ids)
        for old in self.ids:
            digits, width = len(old.lstrip("0")), len(old) * old.startswith("0")
            low, high = (1, 100) if digits < 3 else (10 ** (digits - 1), 10**digits)
            candidates = (str(rng.randrange(low, high)).zfill(width) for _ in range(_TRIES))
            if (new := next((each for each in candidates if each not in taken), None)) is None:
                return {}
            renamed[old] = new
            taken.add(new)
        return renamed

    def _new_days(self, rng: random.Random) -> dict[str, str]:
        """Move the days about, and keep their order."""
        if not self.days:
            return {}
        first, last = self.all_days[0], self.all_days[-1]
        offsets = sorted(rng.sample(range((last - first).days + 1), len(self.days)))
        return {str(day): str(first + timedelta(offset)) for day, offset in zip(self.days, offsets, strict=True)}


def find_augmentations(traces: Iterable[Trajectory]) -> list[Augmentation]:
    """Return one for each trace. Together they show which tools sort their lists by date, and those stay sorted."""
    listings = [(trace, list(find_listings(trace))) for trace in traces]
    unsorted = {each.tool for _, found in listings for each in found if not each.is_sorted_by_date}
    augmentations = [_augmentation(trace, found, unsorted) for trace, found in listings]
    all_days = sorted({day for each in augmentations for day in each.days})
    return [replace(each, all_days=all_days) for each in augmentations]


def _augmentation(trace: Trajectory, listings: Sequence[Listing], unsorted: Collection[str]) -> Augmentation:
    if any(step.code is not None or step.reply.context is not None or step.reply.request for step in trace.steps):
        return Augmentation(trace)
    request = " ".join(message.content for message in trace.messages if message.role == "user")
    by_date = [each for each in listings if each.is_picked_by_date(request)]
    shuffled = [
        each for each in listings if each.tool in unsorted and (each in by_date or each.is_picked_by_name(request))
    ]
    may_compare_ids = cues_of(request) & _ORDER_CUES and not by_date  # the newest may be the highest
    return Augmentation(trace, () if may_compare_ids else _free_ids(trace), shuffled, _free_days(trace) * bool(by_date))


def _free_ids(trace: Trajectory) -> list[str]:
    """Return the numbers that are plainly ids wherever they stand, and that the model is shown before it uses them."""
    numbers = _numbers(trace)
    keys = {match["key"]: name_words(match["key"]) for _, match in numbers if match["key"]}
    id_keys = {key for key, words in keys.items() if words and words[-1] == "id"}
    nouns = {word for key in id_keys for word in keys[key]}  # as in "ticket 7"
    nouns |= {word for tool in trace.tools for word in name_words(tool.name)[1:]}
    ids, shown = dict.fromkeys(match["number"] for _, match in numbers if match["key"] in id_keys), set[str]()
    for message, match in numbers:
        number = match["number"]
        is_id = len(number) >= _DISTINCTIVE or match["key"] in id_keys or (match["word"] or "").lower() in nouns
        if not is_id or message.role == "system" or (message.role == "assistant" and number not in shown):
            ids.pop(number, None)
        shown.add(number)
    written = (text for message in trace.messages if message.role != "tool" for text in _texts(message))
    embedded = {digits for text in written for digits in re.findall("[0-9]+", _NUMBER.sub(" ", text))}  # /tickets/7
    return [number for number in ids if number not in embedded and number.strip("0")]


def _free_days(trace: Trajectory) -> list[date]:
    """Return the days in the results, unless a message or a call refers to the calendar. An answer may repeat one."""
    for message in (message for message in trace.messages if message.role != "tool"):
        content = _DAY.sub(" ", message.content) if message.role == "assistant" else message.content
        text = " ".join([content, *_texts(message)[1:]])
        if _OF_THE_CALENDAR.search(text) or cues_of(text) & {"period", "future", "from", "until"}:
            return []
    days = [parse_datetime(day) for message in trace.messages for day in _DAY.findall(message.content)]
    return sorted({day.date() for day in days if day})


def _numbers(trace: Trajectory) -> list[tuple[Message, re.Match[str]]]:
    return [(m, match) for m in trace.messages for text in _texts(m) for match in _NUMBER.finditer(text)]


def _texts(message: Message) -> list[str]:
    return [message.content, message.thinking, *(call.arguments for call in message.calls)]


def _rewritten(trace: Trajectory, vary: Callable[[str], str]) -> Trajectory:
    def message(old: Message) -> Message:
        calls = tuple(call.model_copy(update={"arguments": vary(call.arguments)}) for call in old.calls)
        return old.model_copy(update={"content": vary(old.content), "thinking": vary(old.thinking), "calls": calls})

    def step(old: Step) -> Step:  # the recorded token ids are of the old text
        reply = old.reply.model_copy(update={"message": message(old.reply.message), "ids": None})
        return old.model_copy(update={"reply": reply, "observations": tuple(map(message, old.observations))})

    opening, steps = tuple(map(message, trace.opening)), tuple(map(step, trace.steps))
    return trace.model_copy(update={"opening": opening, "steps": steps})
