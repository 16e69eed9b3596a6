"""Varies the data in a trace each time that SFT draws it, so that the model must read a value, and cannot recall it.

A suite has few rows beside the weights that could store them. Unvaried, a model learns that the Growth team is 6, and
then answers 6 for every team. So ids are renamed, and where a row is picked from a list by its name, the rows and their
names trade places. No tool is called, and a value stays as it is wherever its meaning is in doubt.
"""

import random
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from agentbench.generation.variations.catalog import stems
from agentbench.generation.variations.cues import cues_of
from agentbench.generation.variations.mentions import whole
from agentbench.identifiers import name_words
from agentbench.records import Message, Step, Trajectory
from agentbench.training.data.listings import Listing, find_listings

# A whole number that stands alone, with the JSON key or the word before it.
_NUMBER = re.compile(
    r'(?:["\'](?P<key>\w+)["\']: ?["\']?|\b(?P<word>[^\W\d]+) #?)?(?<!\w)(?<!\w[.:/-])(?P<number>[0-9]+)(?!\w|[.:/-]\w)'
)
_ORDER_CUES = {"early", "late", "high", "low", "rank", "sum", "mean", "difference"}
_DISTINCTIVE = 4  # digits, from which a number is taken to mean the same wherever it stands
_TRIES = 50  # to find a number that is not taken


@dataclass(frozen=True)
class Augmentation:
    """What may change in one trace."""

    trace: Trajectory
    ids: Sequence[str] = ()
    shuffled: Sequence[Listing] = ()
    names: Sequence[str] = ()  # of a list's rows. They trade places, in the request too
    thinned: bool = False

    def __bool__(self) -> bool:
        return bool(self.ids or self.shuffled or self.names)

    def draw(self, rng: random.Random) -> Trajectory:
        ids = self._new_ids(rng)
        reordered = {listing.text: listing.shuffled(rng, self.thinned) for listing in self.shuffled}
        names = dict(zip(self.names, rng.sample(self.names, len(self.names)), strict=True))

        def renamed(match: re.Match[str]) -> str:
            return match[0].removesuffix(old := match["number"]) + ids.get(old, old)

        def vary(text: str) -> str:
            text = _NUMBER.sub(renamed, reordered.get(text, text))
            return _any_of(names).sub(lambda match: names[match[0]], text) if names else text

        return _rewritten(self.trace, vary)

    def through_pick(self) -> "Augmentation | None":
        """Cut the trace after the first call that picks a row. Nothing then rests on the other rows, so some may go."""
        listing = next((each for each in self.shuffled if self.trace.steps[each.step].reply.message.calls), None)
        if listing is None:
            return None
        trace = self.trace.model_copy(update={"steps": self.trace.steps[: listing.step + 1]})
        return replace(self, trace=trace, shuffled=[listing], thinned=True)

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


def find_augmentation(trace: Trajectory) -> Augmentation:
    if any(step.code is not None or step.reply.context is not None or step.reply.request for step in trace.steps):
        return Augmentation(trace)
    request = " ".join(message.content for message in trace.messages if message.role == "user")
    listings = [listing for listing in find_listings(trace) if listing.is_picked_by_name(request)]
    ids = () if cues_of(request) & _ORDER_CUES else _free_ids(trace)  # the newest may be the highest
    return Augmentation(trace, ids, listings, _free_names(trace, listings, request))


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


def _free_names(trace: Trajectory, listings: Sequence[Listing], request: str) -> list[str]:
    """Return the names that the request picks one of, unless the system prompt has one, or any is spelt another way."""
    names = next(filter(None, (listing.names(request) for listing in listings)), [])
    words = stems(" ".join(names))
    for message in (message for message in trace.messages if names and message.role != "tool"):
        text = " ".join(_texts(message))
        if words & stems(text if message.role == "system" else _any_of(names).sub(" ", text)):
            return []
    return names


def _any_of(names: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(whole(name).pattern for name in sorted(names, key=len, reverse=True)))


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
