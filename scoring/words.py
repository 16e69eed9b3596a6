"""Tokenises text into terms, so that a value can be traced to where it first appeared."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

# Scripts written without spaces (Thai, Lao, Burmese, Khmer, kana, Han) count one character as one word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")
_TERM = re.compile(rf"[^\W{_UNSPACED}]+(?:[.@:/-][^\W{_UNSPACED}]+)*|[{_UNSPACED}]")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}\b)")
_DECIMAL = re.compile(r"\d+\.\d+")
_FACT = re.compile(r"[\d@]")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


@dataclass(frozen=True)
class Text:
    terms: frozenset[str]  # words, with dates, addresses and codes kept whole, and each number in one spelling
    words: frozenset[str]  # the terms' parts
    stems: frozenset[str]  # the beginnings of the longer words, which lets "cancelled" match "cancel"

    @property
    def facts(self) -> set[str]:
        """The terms that must have a source: numbers, dates, codes and addresses. A lone digit may number a list."""
        return {term for term in self.terms if len(term) > 1 and _FACT.search(term)}


@lru_cache(maxsize=128)  # runs share their system prompt, and a run asks about one text many times
def split_tokens(text: str) -> Text:
    terms = set(_TERM.findall(_THOUSANDS.sub("", _ESCAPED_SPACE.sub(" ", text)).casefold()))
    parts = frozenset(_WORD.findall(" ".join(terms)))
    return Text(
        terms=frozenset(t.rstrip("0").rstrip(".") if "." in t and _DECIMAL.fullmatch(t) else t for t in terms),
        words=parts,
        stems=frozenset(word[:5] for word in parts if len(word) > 3 or not word.isascii()),
    )


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def phrases(text: str) -> list[str]:
    unigrams = words(text)
    return [*unigrams, *(f"{first} {second}" for first, second in pairwise(unigrams))]


def shape(text: str) -> str:
    """Return the pattern of a short value: "2031-05-04" gives "9-9-9"."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", text[:40]))[:12]


def quoted(*values: str) -> str:
    return ", ".join(f'"{" ".join(value[:60].split())}{"…" if len(value) > 60 else ""}"' for value in values[:3])
