"""Split the names of tools, arguments and variables into words."""

from functools import lru_cache

import regex

_CAMEL_BOUNDARY = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})")
_WORD = regex.compile(r"[\p{L}\p{N}]+?(?:(?<=\d)(?=\p{Lu})|(?![\p{L}\p{N}]))")  # `oauth2Token` is two


def split_camel_case(text: str) -> str:
    return _CAMEL_BOUNDARY.sub(" ", text)


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """Split `orderId`, `order_id` or `Order ID` into ("order", "id"). A name with no word, such as `$`, is one."""
    return tuple(word.lower() for word in _WORD.findall(split_camel_case(name))) or (name,)


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())
