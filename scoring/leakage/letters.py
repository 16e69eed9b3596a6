"""Reduces text to a skeleton of letters and digits, which ignores case, accents, script, spacing and punctuation."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from functools import lru_cache
from itertools import accumulate

import regex
from anyascii import anyascii

SEPARATOR = "\x1f"  # joins the arguments of calls into one text
# A word may end anywhere in these scripts, and their Latin spellings would confuse different words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Arabic}\p{Hebrew}"
UNSPACED = regex.compile(rf"(?=[\p{{L}}])[{_UNSPACED}]")
_SMALL = rf"[^\P{{L}}\p{{Lu}}{_UNSPACED}]\p{{M}}*"
_TOKEN = regex.compile(
    rf"{UNSPACED.pattern}\p{{M}}*|\p{{Nd}}+|(?:\p{{Lu}}\p{{M}}*)?(?:{_SMALL})+|(?:\p{{Lu}}\p{{M}}*+(?!\p{{Ll}}))+"
)
_ASCII_TOKEN = re.compile(r"[0-9]+|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_AS_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}
_OPTIONAL_MARKS = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u0655\u0670\ufe00-\ufe0f]")


class Letters:
    """A token is a word, a part of a camelCase word, a run of digits, or one character of an unspaced script."""

    def __init__(self, text: str) -> None:
        self.text = text
        folded = [(m.span(), _fold(m[0])) for m in (_ASCII_TOKEN if text.isascii() else _TOKEN).finditer(text)]
        self.spans = [span for span, token in folded if token]
        self.tokens = [token for _, token in folded if token]
        self.skeleton = "".join(self.tokens)
        self.offsets = [0, *accumulate(map(len, self.tokens))]  # of each token in the skeleton, and of its end

    def covering(self, start: int, end: int) -> tuple[int, int]:
        """Return the first token of a span of the skeleton, and the one after its last."""
        return bisect_right(self.offsets, start) - 1, bisect_left(self.offsets, end)

    def gaps(self, first: int, last: int) -> dict[int, str]:
        """Return the text between these tokens, by its offset in their skeleton."""
        between = ((n, self.text[self.spans[n - 1][1] : self.spans[n][0]]) for n in range(first + 1, last))
        return {self.offsets[n] - self.offsets[first]: gap for n, gap in between if gap}


def skeleton(text: str) -> str:
    return Letters(text).skeleton


def latin_length(letters: str) -> int:
    """Measure a skeleton in Latin letters: a Chinese character says about as much as three."""
    return len(letters) if letters.isascii() else sum(3 if "\u3400" <= char <= "\u9fff" else 1 for char in letters)


def _fold(token: str) -> str:
    return token.lower() if token.isascii() else _fold_other(token)


@lru_cache(maxsize=50_000)
def _fold_other(token: str) -> str:
    if UNSPACED.match(token):
        return _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", token)).translate(_AS_HIRAGANA)
    latin = anyascii(_OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", token.casefold())))
    return "".join(filter(str.isalnum, latin)).lower()
