"""Guesses a model's next tokens, so that one pass can check several. A wrong guess costs time and changes nothing.

A call's values are mostly copied from the episode's own context, and the rest from what other episodes wrote. Each of
the two offers what followed the longest match of the latest tokens, and its record says how far to trust it.
Tokens are held as characters, so that `str.rfind` does the searching.
"""

from collections.abc import Container, Hashable, Iterable

_MATCHES = (1, 2, 3, 5, 8, 16)  # the lengths that are tried
_TOKENS_SEARCHED = 16384
_MOST_RECORDS = 200_000
_BREAK = chr(0x10FFFF)  # between replies; no vocabulary is this large

_Guess = tuple[str, Hashable, Hashable]  # a token, the kind of match, and the place


def as_text(ids: Iterable[int]) -> str:
    return "".join(map(chr, ids))


class Drafter:
    def __init__(self) -> None:
        self._replies = ""
        self._records: dict[Hashable, tuple[int, int]] = {}  # right, tried

    def draft(self, context: str, most: int, least_chance: float, stop_ids: Container[int]) -> list[int]:
        """Tokens to follow `context`, for as long as the chance that all are right stays above `least_chance`."""
        context, chance = context[-_TOKENS_SEARCHED:], 1.0
        tokens: list[int] = []
        while len(tokens) < most and (guesses := self._guesses(context)):
            best, token = max((self._chance(guess), guess[0]) for guess in guesses)
            chance *= best
            if chance < least_chance or ord(token) in stop_ids:
                break
            tokens.append(ord(token))
            context += token
        return tokens

    def learn(self, context: str, token: int) -> None:
        """The model wrote `token` after `context`."""
        if len(self._records) > _MOST_RECORDS:
            self._records.clear()
        for guessed, *keys in self._guesses(context[-_TOKENS_SEARCHED:]):
            for key in keys:
                right, tried = self._records.get(key, (0, 0))
                self._records[key] = (right + (guessed == chr(token)), tried + 1)

    def remember(self, context: str, length: int) -> None:
        """The last `length` tokens of `context` are a finished reply."""
        self._replies = (self._replies + _BREAK + context[-length - _MATCHES[-1] :])[-_TOKENS_SEARCHED:]

    def _guesses(self, context: str) -> list[_Guess]:
        own, other = _longest_match(context, context), _longest_match(self._replies, context)
        agree = own[0] == other[0]
        return [
            (token, (source, length, agree, length > rival), (source, agree, context[-2:], token if source else ""))
            for source, (token, length), rival in ((0, own, other[1]), (1, other, own[1]))
            if token not in ("", _BREAK)
        ]

    def _chance(self, guess: _Guess) -> float:
        """How often it was right in this place, leaning on its kind of match where the place is new."""
        right, tried = self._records.get(guess[1], (0, 0))
        usual = (right + 0.5) / (tried + 2)
        right, tried = self._records.get(guess[2], (0, 0))
        return (right + 2 * usual) / (tried + 2)


def _longest_match(text: str, context: str) -> tuple[str, int]:
    """What follows the latest, longest match of `context`'s end in `text`, and the length of that match."""
    found, end = ("", 0), len(text) - 1
    for length in _MATCHES:
        if length > len(context) or (at := text.rfind(context[-length:], 0, end)) < 0:
            break
        end = at + length
        found = (text[end], length)
    return found
