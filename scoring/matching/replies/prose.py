"""Converts a reply to plain text, keeping the positions of its capitals, bold words and list items."""

import unicodedata
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import regex

from agentbench.scoring.matching.normalization import fold, normalize, strip_markup
from agentbench.scoring.matching.tokens import Token, tokenize
from agentbench.scoring.matching.values import normalize_spelling, phrase_of

# Control characters carry the layout past the removal of the markup.
_OPENS_BOLD, _CLOSES_BOLD, _ENDS_ITEM = "\x02\x03\x04"
_SENTINEL = regex.compile("[\x02-\x04]")
_BOLD = regex.compile(r"\*\*(?=\S)([^*\n]{1,120})(?<=\S)\*\*")
_ITEM = regex.compile(r"^([ \t]*+(?:[-*•+][ ]|\d{1,3}[.)][ ]|\|))([^\n]*[^\s])", regex.MULTILINE)
TICK = regex.compile("[✅✔✓⭐★🏆←]")
_COMMAND = regex.compile(
    r"(?i)```(?:sql|bash|sh|shell)\n[^`]{1,4000}```|`(?:select|with) [^`]{1,500}\bfrom\b[^`]{1,500}`"
)
_RATING = regex.compile(r"(?<=\d\.\d)/(?=(?:5|10)\b(?![./]\d))")
_CALL = regex.compile(  # a tool call that was left as text
    r"""\{\s{0,9}"name": ?"[\w.-]{1,80}",\s{0,9}"(?:arguments|parameters)":[^\n]*|\A\[?\w++\(\w+=[^\n]*\)\]?\s*\Z"""
)
_BELOW_ZERO = regex.compile(r"(?i)(?|\b([\w.]{1,20}(?: ?°\w?| degrees?)?) below zero\b|(?<=overdrawn by )(\S))")
_NOISE = regex.compile(r"(?i)<<[^<>\n]{1,80}>>|\bstep \d{1,2}\b(?=\W{0,2}[:.])|(?<=[\d)}])\$(?!\d)|\$(?=[a-z\\(-])")


@dataclass(frozen=True)
class Prose:
    text: str  # folded
    cased: str  # the same characters at the same positions, with their capitals
    tokens: list[Token]
    bold_edges: list[int]  # a start, its end, the next start and so on
    item_ends: frozenset[int]  # where the lines of lists and tables end

    @cached_property
    def _indices(self) -> dict[object, list[int]]:
        indices: dict[object, list[int]] = {}
        for index, token in enumerate(self.tokens):
            indices.setdefault(token.text if token.value is None else token.value, []).append(index)
        return indices

    def starts_of(self, value: str) -> list[int]:
        """Return the indices of the tokens at which this value could begin."""
        phrase = phrase_of(value)
        return self._indices.get(phrase[0].text if phrase[0].value is None else phrase[0].value, []) if phrase else []

    def is_bold(self, position: int) -> bool:
        return bisect_right(self.bold_edges, position) % 2 == 1


def read_prose(reply: str, keeps_commands: bool = True) -> Prose:
    """Strip Markdown and LaTeX, and split the rest into tokens. Where a number is asked for, quoted SQL is noise."""
    if not keeps_commands:
        reply = _COMMAND.sub("query", reply)
    reply = _RATING.sub(" out of ", _CALL.sub("", _SENTINEL.sub("", reply)))
    marked = _ITEM.sub(_mark_item, _BELOW_ZERO.sub(r"minus \1", reply))
    marked = strip_markup(_BOLD.sub(rf"{_OPENS_BOLD}\1{_CLOSES_BOLD}", marked))
    marked = normalize_spelling(_NOISE.sub("", normalize(marked).replace("$-", "-$")))
    if not marked.isascii():  # folding ß or İ changes the length
        marked = "".join(letter if len(letter.casefold()) == 1 else fold(letter) for letter in marked)
    marked = "\n".join(filter(None, (" ".join(line.split()) for line in marked.splitlines())))
    marked = unicodedata.normalize("NFC", marked)
    bold_edges: list[int] = []
    item_ends = set()
    for removed, sentinel in enumerate(_SENTINEL.finditer(marked)):
        if sentinel[0] == _ENDS_ITEM:
            item_ends.add(sentinel.start() - removed)
        elif (sentinel[0] == _CLOSES_BOLD) == (len(bold_edges) % 2 == 1):
            bold_edges.append(sentinel.start() - removed)
    cased = _SENTINEL.sub("", marked)
    text = fold(cased)
    return Prose(text, cased if len(cased) == len(text) else text, tokenize(text), bold_edges, frozenset(item_ends))


def _mark_item(item: regex.Match[str]) -> str:
    """Mark the end of a list's or a table's line. A tick singles the line out as bold type does."""
    is_ticked = TICK.search(item[2]) and "**" not in item[2]
    return item[1] + (f"{_OPENS_BOLD}{item[2]}{_CLOSES_BOLD}" if is_ticked else item[2]) + _ENDS_ITEM
