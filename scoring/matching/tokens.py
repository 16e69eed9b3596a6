"""Splits folded text into words, numbers and signs, and finds a phrase among those tokens."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import regex

from agentbench.scoring.matching.numbers import NUMBER, same_value, unit_of, value_of

# In these scripts a word may end anywhere: they have no spaces, or (Korean) join particles to their words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_ALNUM = rf"[^\W_{_UNSPACED}\p{{Katakana}}ー]"
_JOINING = r"[\p{Arabic}\p{Hebrew}]"  # these write "and" or "about" right against a number
_TOKEN = regex.compile(
    rf"""(?: (?<!{_ALNUM}) (?<![0-9][-:/.^]|\^|\^-|_|{_ALNUM}-) | (?=[$€£¥₹\p{{Han}}]) | (?<={_JOINING})(?=[0-9]) )
         (?P<number>{NUMBER})
         (?: (?<=\p{{Han}}) | (?![-:/.^][0-9]|_)  # a unit may follow with no space, but 12b and 7f3a are names
             (?: (?!{_ALNUM}) | (?<![a-z]) (?=(?:[\p{{L}}\p{{M}}]{{2,24}}+|[gmslhxvw])(?![0-9a-z])) ) )
      | (?P<skip> [,'"、] | (?<={_ALNUM})(?:_|-(?![0-9])|(?<![0-9])-)(?={_ALNUM}) )
      | {_JOINING}++(?=[0-9]) | {_ALNUM}+ | \p{{Katakana}}[\p{{Katakana}}ー]* | \S\p{{M}}*""",
    regex.VERBOSE,
)
# Words that spell a number and do not mean one: "no one", "one of", 一共, 四川, 千万.
_NO_QUANTITY = regex.compile(
    r"""(?<=\b(?:no|the|this|that|which|each|any|every|another|other|new|right|wrong)[ ])one\b
      | one[ ](?:of|moment|another)\b | 十分(?!钟) | 一部分 | 万一 | 千万(?=[不别要])
      | (?!零下|百分之|[负負])\p{Han} (?![十百千万萬亿億点〇零一二三四五六七八九])
        (?![个個件本台张張名位人条條只次天年月日岁歳元円块枚冊册箱份笔项种度倍辆家单單部套盒包瓶袋间双隻支页组批款])\p{Han}""",
    regex.VERBOSE,
)
_NAME = regex.compile(r"(?<=\b(?:version|release|python|v)[ ])[0-9]|0[0-9]|[0-9]+(?:e[0-9]|/)")  # 3.10, 007, 3/4
# A position inside one thing, though between two tokens.
_INSIDE = regex.compile(
    r"""(?<=[0-9]) (?!:00\b|(?<=\b[0-9]{4})-[01][0-9]-) [-:/.^][0-9] | (?<=[0-9][-:/.]|\^|\^-) [0-9]  # dates, versions
      | (?<=[a-z0-9]) [_@][a-z0-9] | (?<=[a-z0-9][_@]) [a-z0-9]                      # identifiers
      | (?<=[a-z]) \.[a-z] | (?<=[a-z]\.) [a-z] | (?<=[a-z0-9][-+.]) [\w.]{1,64}@    # files, addresses
      | (?<=[a-z]-) [0-9]{1,3}\b | (?<=[a-z]) -[0-9] | (?<=[a-z]-?[0-9]{1,40}) -[a-z]{1,2}\b  # sku-7, a1-b
      | (?<=[a-z]) (?:\+\+|\#(?!\w)|'t\b) | (?<=[a-z]') (?:[stdm]|re|ll|ve)\b        # c++, can't, it's
    """,
    regex.VERBOSE,
)
_DENIED = regex.compile(
    r"""(?<= (?: (?:(?<!\bor[ ])\bnot|(?<!\bca)n't|\bnever|\bno[ ]longer) (?:[ ](?:yet|been|currently|be|an?)){0,3}
               | \bcannot[ ]be | \b(?:nicht|pas|não|не|no[ ]es|no[ ]está|ليس) ) [ ]["']?
           | \bnon[- ] | [不未没沒] | 不[是在] | (?<!有)[没沒]有 | [并並]非 )""",
    regex.VERBOSE,
)
# Japanese, Korean and Turkish put "is not" after the word.
_DENIED_AFTER = regex.compile(r"(?:では|じゃ)(?:ありません(?!か)|な[くい](?![かで]))|[이가] 아[니닙닌]| değil")
# Arabic and Hebrew write "and", "in", "to" and "the" as the first letters of the next word.
_PROCLITIC = regex.compile(r"[وف]?[بكل]?(?:ال)?|ו?ש?[בכלמ]?ה?")
_AMERICAN = {"ll": "l", "our": "or", "is": "iz", "tre": "ter", "grey": "gray", "ence": "ense", "ogue": "og"}
_BRITISH = regex.compile(
    r"""(?<=[a-z]{3}[ei])ll(?=ed$|ing$|ers?$|ations?$|ment$) | (?<=[a-z]{3})our(?=s?$|ed$|ites?$|able$)
      | (?<=[a-z]{4})is(?=e[ds]?$|ing$|ations?$) | (?<=cen|me|li|thea)tre(?=s?$) | ^grey$
      | (?<=^lic|^def|^off)ence | (?<=catal|dial|anal)ogue""",
    regex.VERBOSE,
)


class Token(NamedTuple):
    text: str
    start: int
    end: int
    value: Fraction | None = None
    unit: str | None = None
    is_verbatim: bool = False  # as text, 1.10 may not be 1.1, nor 007 be 7


def tokenize(folded: str) -> list[Token]:
    """Split text into tokens, leaving out commas, quotes and the hyphens between words."""
    tokens = []
    for match in _TOKEN.finditer(folded):
        start, end = match.span()
        if match["number"] and not (match["words"] and _NO_QUANTITY.match(folded, start)):
            is_name = _NAME.match(folded, start) is not None
            tokens.append(Token(match[0], start, end, value_of(match), unit_of(match), is_name))
        elif not match["skip"]:
            tokens.append(Token(_american(match[0]), start, end))
    return tokens


@lru_cache(maxsize=65536)
def _american(word: str) -> str:
    """Map a British spelling to the American one, as for cancelled, colour and authorised."""
    return _BRITISH.sub(lambda part: _AMERICAN[part[0]], word)


def find_phrase(phrase: list[Token], tokens: list[Token], folded: str) -> Iterator[int]:
    """Yield each index of `tokens` at which the phrase occurs whole and is not negated."""
    for index in range(len(tokens) - len(phrase) + 1):
        start, end = tokens[index].start, tokens[index + len(phrase) - 1].end
        if is_phrase_at(phrase, tokens, index, folded) and not is_denied(folded, start, end):
            yield index


def is_phrase_at(phrase: list[Token], tokens: list[Token], index: int, folded: str) -> bool:
    """Tell whether the phrase occurs whole at this index of `tokens`."""
    return (
        index + len(phrase) <= len(tokens)
        and all(_same_token(tokens[index + offset], expected) for offset, expected in enumerate(phrase))
        and not _INSIDE.match(folded, tokens[index].start)
        and not _INSIDE.match(folded, tokens[index + len(phrase) - 1].end)
    )


def is_denied(folded: str, start: int, end: int) -> bool:
    """Tell whether "not" or the like is right beside a span."""
    return bool(_DENIED.match(folded, start) or _DENIED_AFTER.match(folded, end))


def _same_token(actual: Token, expected: Token) -> bool:
    if actual.text == expected.text:
        return True
    if actual.value is None or expected.value is None:
        prefix = actual.text.removesuffix(expected.text)
        return len(expected.text) > 2 and prefix != actual.text and _PROCLITIC.fullmatch(prefix) is not None
    units_agree = expected.unit in (None, actual.unit) or (actual.unit is None and expected.unit != "%")
    return units_agree and not (actual.is_verbatim or expected.is_verbatim) and same_value(actual.value, expected.value)
