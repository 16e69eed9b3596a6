"""Recognises the ids that a tool generates for new records. Another path to the same outcome may get other ones."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentbench.identifiers import name_words
from agentbench.state.clocks import parse_time

_ID_WORDS = frozenset({"id", "ids", "uuid", "guid", "pk", "key", "number", "ref", "0"})  # 0: a tuple's first field
_NUMBERED = re.compile(r"\D*(\d{1,18})")
_RANDOM = re.compile(r"(?i)(?=[\da-f-]*\d)[\da-f-]{8,}$")


def is_id(name: str) -> bool:
    return name_words(name)[-1] in _ID_WORDS


def refers_to(field: str, table: Sequence[str]) -> bool:
    """Return whether a field is a foreign key of the table, as `ticket_id` is of `tickets`."""
    words = name_words(field)
    return len(words) > 1 and any(word.startswith(words[0][:-1]) for part in table for word in name_words(part))


def new_row_ids(row: Any, table: Sequence[str], others: Sequence[Any]) -> Iterator[str]:
    """Yield the values that identify a new row, and that none of the `others` has. Foreign keys are left out."""
    for index, (name, value) in enumerate(row.items() if isinstance(row, dict) else ()):
        if not is_id(name) or not isinstance(value, str | int):
            continue
        column = [str(other[name]) for other in others if isinstance(other, dict) and name in other]
        is_primary = (len(name_words(name)) == 1 and name != "0") or refers_to(name, table)
        if str(value) not in column and (is_primary or (index == 0 and column and looks_generated(str(value), column))):
            yield str(value)


def looks_generated(value: str, others: Iterable[str]) -> bool:
    """Return whether an id is random, or the next in a series."""
    if _RANDOM.search(value) and not value.isdigit() and parse_time(value) is None:
        return True
    numbered = _NUMBERED.fullmatch(value)
    return numbered is not None and all(
        (other := _NUMBERED.fullmatch(text)) and int(other[1]) < int(numbered[1]) for text in others
    )
