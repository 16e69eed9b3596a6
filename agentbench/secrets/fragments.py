"""Finds what is left of a known key once a program has cut it short, or has encoded it along with other text."""

import base64
import os
import re
import string
from collections.abc import Iterator

from agentbench.secrets.detection import looks_random

Span = tuple[int, int]

_BLOCK = 8  # any part of a key that is 15 characters long holds a whole block
_END = 6  # the fewest characters of a key's start or end that are looked for
_PIECE = re.compile(rf"""[^"'\\\n\r\t]{{{_BLOCK},}}""")  # no JSON syntax, so that a scrubbed record stays JSON
_CUT_MARKS = ("...", "…", "\\u2026", "***")
_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]+(?![A-Z])|[A-Z]+(?![a-z])|[\W_])*+")
_BASE64 = frozenset(string.ascii_letters + string.digits + "+/_-")


class Fragments:
    """Searches text for parts of one key. Text with none costs one substring search for each block of the key."""

    def __init__(self, key: str) -> None:
        self._anchors = [
            (piece[offset : offset + size], piece, offset)
            for piece in _PIECE.findall(key)
            for offset, size in _anchor_places(len(piece))
        ]
        self._encoded = set(_base64_cores(key)) if len(key) >= _BLOCK else set()

    def spans(self, text: str) -> Iterator[Span]:
        for anchor, piece, offset in self._anchors:
            if anchor in text:
                for at in _occurrences(anchor, text):
                    if span := _fragment_at(text, at, piece, offset):
                        yield span
        for core in self._encoded:
            if core in text:
                yield from _base64_runs(core, text)


def _anchor_places(length: int) -> list[tuple[int, int]]:
    return [(0, _END), *((offset, _BLOCK) for offset in range(_BLOCK, length - _BLOCK, _BLOCK)), (length - _END, _END)]


def _occurrences(part: str, text: str) -> Iterator[int]:
    at = -len(part)
    while (at := text.find(part, at + len(part))) >= 0:
        yield at


def _fragment_at(text: str, at: int, key: str, offset: int) -> Span | None:
    """Extend a match as far as the text agrees with the key, and return it unless it may be ordinary data.

    Data can share a part with a key: a word, a prefix such as sk-proj-, a JWT's header, an account's id. So a
    fragment must not run on into other characters, and the less it looks cut, the longer it must be.
    """
    back = len(os.path.commonprefix([text[max(at - offset, 0) : at][::-1], key[:offset][::-1]]))  # noqa: RUF071
    ahead = len(os.path.commonprefix([text[at : at + len(key) - offset], key[offset:]]))  # noqa: RUF071
    start, end = _after_escape(text, at - back), at + ahead
    first, last = offset - (at - start), offset + ahead
    before, after = _ESCAPE.sub(_unescaped, text[max(start - 6, 0) : start]), text[end : end + 6]
    if (first and before[-1:].isalnum()) or (last < len(key) and after[:1].isalnum()):
        return None
    part = text[start:end]
    # The key may itself go on with a full stop, which the match has then taken from the mark.
    if (before + part[:1]).endswith(_CUT_MARKS) or before.endswith(_CUT_MARKS) or _begins_with_mark(part, after):
        is_fragment = len(part) >= 12 or (len(part) >= _END and not _WORDS.fullmatch(part))
    elif _splits_word(key, first) or _splits_word(key, last):
        is_fragment = len(part) >= 16 or (len(part) >= _BLOCK and looks_random(part))
    else:
        is_fragment = len(part) >= 16 and looks_random(part)
    return (start, end) if is_fragment else None


def _begins_with_mark(part: str, after: str) -> bool:
    return after.startswith(_CUT_MARKS) or (part[-1:] + after).startswith(_CUT_MARKS)


def _unescaped(escape: re.Match[str]) -> str:
    return "…" if escape[0] == "\\u2026" else " "


def _splits_word(key: str, position: int) -> bool:
    return 0 < position < len(key) and key[position - 1 : position + 1].isalnum()


def _after_escape(text: str, start: int) -> int:
    """Move a position that lies inside a JSON escape, such as on the n of \\n, to that escape's end."""
    if (slash := text.rfind("\\", max(start - 5, 0), start)) < 0:
        return start
    window = text[max(slash - 63, 0) : slash + 1]
    is_escape = (len(window) - len(window.rstrip("\\"))) % 2
    return max(start, escape.end()) if is_escape and (escape := _ESCAPE.match(text, slash)) else start


def _base64_cores(key: str) -> Iterator[str]:
    """Yield the base64 characters that depend on the key alone, for each of the three offsets that it can have."""
    raw = os.fsencode(key)
    for offset in range(3):
        for encode in base64.b64encode, base64.urlsafe_b64encode:
            yield encode(bytes(offset) + raw).decode()[(0, 2, 3)[offset] : (offset + len(raw)) * 4 // 3]


def _base64_runs(core: str, text: str) -> Iterator[Span]:
    end = 0
    for at in _occurrences(core, text):
        if at >= end:
            start, end = at, at + len(core)
            while start and text[start - 1] in _BASE64:
                start -= 1
            while end < len(text) and text[end] in _BASE64:
                end += 1
            yield _after_escape(text, start), end + text.startswith("=", end) + text.startswith("==", end)
