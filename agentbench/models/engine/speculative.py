"""N-gram speculative decoding (prompt lookup): propose the next tokens, so that one forward pass can verify several.

A call's values are mostly copied from the episode's own context, and the rest from other episodes' replies. Each source
proposes what followed its longest n-gram match, and its acceptance rate so far says how far to trust it. A rejected
draft costs time and changes no output. Tokens are held as characters, so that `str.rfind` does the searching.
"""

from collections.abc import Container, Hashable

_NGRAM_SIZES = (1, 2, 3, 5, 8, 16)
_SEARCH_WINDOW = 16384
_MAX_STATS = 200_000
_SEPARATOR = chr(0x10FFFF)  # between replies; no vocabulary is this large

_Candidate = tuple[str, Hashable, Hashable]  # a token, and two keys of the stats: kind of match, and last tokens


class NgramProposer:
    def __init__(self) -> None:
        self._replies = ""
        self._stats: dict[Hashable, tuple[int, int]] = {}  # accepted, tried

    def propose(self, context: str, max_tokens: int, min_chance: float, stop_ids: Container[int]) -> list[int]:
        """Return draft tokens to follow `context`, while the chance that all are accepted is at least `min_chance`."""
        context, chance = context[-_SEARCH_WINDOW:], 1.0
        tokens: list[int] = []
        while len(tokens) < max_tokens and (candidates := self._candidates(context)):
            best, token = max((self._acceptance_rate(candidate), candidate[0]) for candidate in candidates)
            chance *= best
            if chance < min_chance or ord(token) in stop_ids:
                break
            tokens.append(ord(token))
            context += token
        return tokens

    def observe(self, context: str, token: int) -> None:
        """Update the acceptance rates with the `token` that the model sampled after `context`."""
        if len(self._stats) > _MAX_STATS:
            self._stats.clear()
        for proposed, *keys in self._candidates(context[-_SEARCH_WINDOW:]):
            for key in keys:
                accepted, tried = self._stats.get(key, (0, 0))
                self._stats[key] = (accepted + (proposed == chr(token)), tried + 1)

    def add_reply(self, context: str, length: int) -> None:
        """Add a finished reply, the last `length` tokens of `context`, to the text that is searched."""
        self._replies = (self._replies + _SEPARATOR + context[-length - _NGRAM_SIZES[-1] :])[-_SEARCH_WINDOW:]

    def _candidates(self, context: str) -> list[_Candidate]:
        in_context, in_replies = _longest_match(context, context), _longest_match(self._replies, context)
        agree = in_context[0] == in_replies[0]
        return [
            (token, (source, length, agree, length > rival), (source, agree, context[-2:], token if source else ""))
            for source, (token, length), rival in ((0, in_context, in_replies[1]), (1, in_replies, in_context[1]))
            if token not in ("", _SEPARATOR)
        ]

    def _acceptance_rate(self, candidate: _Candidate) -> float:
        """Estimate the acceptance rate after these tokens, with the rate of this kind of match as the prior."""
        accepted, tried = self._stats.get(candidate[1], (0, 0))
        prior = (accepted + 0.5) / (tried + 2)
        accepted, tried = self._stats.get(candidate[2], (0, 0))
        return (accepted + 2 * prior) / (tried + 2)


def _longest_match(text: str, context: str) -> tuple[str, int]:
    """Return what follows the latest, longest match of `context`'s end in `text`, and the length of that match."""
    match, end = ("", 0), len(text) - 1
    for length in _NGRAM_SIZES:
        if length > len(context) or (index := text.rfind(context[-length:], 0, end)) < 0:
            break
        end = index + length
        match = (text[end], length)
    return match
