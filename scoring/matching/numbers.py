"""Regular expressions for the ways to write a number in folded text, and the value of a match."""

from fractions import Fraction

import regex

_SMALL = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES = (
    {word: value for value, word in enumerate(_SMALL)}
    | {word: 20 + 10 * index for index, word in enumerate(_TENS)}
    | dict(zip("零〇一二两兩三四五六七八九", (0, 0, 1, 2, 2, 2, 3, 4, 5, 6, 7, 8, 9), strict=True))
)
_SCALES = {
    "dozen": 12, "hundred": 100, "k": 10**3, "thousand": 10**3, "lakh": 10**5, "million": 10**6, "crore": 10**7,
    "billion": 10**9, "bn": 10**9, "trillion": 10**12,
    "十": 10, "百": 100, "千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8,
    "천": 10**3, "만": 10**4, "억": 10**8,
}  # fmt: skip

_DIGITS = r"""(?:
    (?P<grouped> (?:[1-9][0-9]{0,2} (?:,[0-9]{3}){1,12} | [1-9][0-9]? (?:,[0-9]{2}){1,6} ,[0-9]{3}) )
        (?:\.(?P<decimals>[0-9]{1,40}))? (?!,[0-9])
  | (?P<grouped> [1-9][0-9]{0,2} (?:[ '][0-9]{3}){1,12} ) (?:[.,](?P<decimals>[0-9]{1,40}))?
  | (?P<grouped> [1-9][0-9]{0,2} (?:\.[0-9]{3}){1,2} )  # one dot alone is a decimal point, except before €
        (?: ,(?P<decimals>[0-9]{1,40}) | (?<=\.[0-9]{3}\.[0-9]{3}) | (?=[ ]?€) )
  | (?<![0-9],) (?: (?P<grouped>[0-9]{1,40}) ,(?P<decimals>[0-9]{1,2})
                  | (?P<grouped>[0-9]) ,(?P<decimals>[0-9]{3,40}) ) (?!,[0-9])
  | (?P<grouped>[0-9]{1,40}) (?:\.(?P<decimals>[0-9]{1,40}))?
        (?: (?:e | [ ]?[x×*][ ]?10\^) (?P<exponent>[-+]?[0-9]{1,3}) )?
  | (?<![\w.]) \.(?P<decimals>[0-9]{1,40})
)(?![0-9])"""
_FRACTION = r"(?:(?P<whole>[0-9]{1,9})[ ])? (?P<over>[0-9]{1,9})/(?P<under>[1-9][0-9]{0,8})"

_ONES = "|".join(_SMALL[1:10])
_UNDER_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{_ONES}))?|{'|'.join(_SMALL)})\b"
_SCALE = r"(?:dozen|hundred|thousand|lakh|million|crore|billion|trillion)\b"
_ENGLISH = rf"""(?:{_UNDER_100} | a(?=[ ]{_SCALE}))
    (?: [- ]{_SCALE} (?: (?:[ ]and|(?<=thousand|illion),)? [- ]{_UNDER_100} )? ){{0,8}}
    (?: [ ]point (?:[ ](?:zero|{_ONES})\b){{1,20}} )?"""
_HAN_DIGIT = "[一二两兩三四五六七八九]"
_HAN = rf"""(?: [〇零一二三四五六七八九]{{4}}(?=年)
  | (?: (?: (?:{_HAN_DIGIT}|[0-9]{{1,4}}(?:\.[0-9]{{1,4}})?)?[十百千万萬亿億] | [0-9]{{1,4}}[천만억] )
        (?![克米瓦큼]) 零? ){{1,12}} (?:{_HAN_DIGIT}|[0-9]{{1,4}})?
  | [零〇] | {_HAN_DIGIT} ) (?:点[零一二三四五六七八九]{{1,20}}(?![十刻分]))?"""

_UNITS = {
    "$": r"(?:us|[acr])?\$|usd|dollars?|美元", "€": "€|eur|euros?|欧元", "£": "£|gbp", "¥": "¥|jpy|cny|yen|yuan|円|元",
    "₹": r"₹|inr|rs\.?|rupees?", "₽": "₽|rub", "₩": "₩|krw|원", "chf": "chf", "%": "%|per[ ]?cent|百分之",
}  # fmt: skip
_UNIT = "|".join(_UNITS.values())
_SIGN = r"(?P<minus>-|(?<![0-9][ ])(?:minus|negative)[ ]|[负負]|零下|マイナス)"

NUMBER = rf"""(?:{_SIGN}|(?<!\+)\+)? (?:(?P<unit>(?!%){_UNIT})[ ]??(?P<minus>-)?)?
    (?: {_FRACTION} | (?P<words>{_HAN}|{_ENGLISH}) | {_DIGITS} (?:[ ]?(?P<scale>{_SCALE}|bn\b)|(?P<scale>k\b))? )
    (?:[ ]?(?P<unit>{_UNIT})(?![a-z0-9]))?"""  # for regex.VERBOSE


def value_of(number: regex.Match[str]) -> Fraction:
    """Return the value of a match of `NUMBER`."""
    if number["words"]:
        magnitude = _parse_words(number["words"])
    elif number["over"]:
        magnitude = int(number["whole"] or 0) + Fraction(int(number["over"]), int(number["under"]))
    else:
        whole = "".join(filter(str.isdigit, number["grouped"] or "0"))
        magnitude = Fraction(f"{whole}.{number['decimals'] or 0}e{number['exponent'] or 0}")
        magnitude *= _SCALES.get(number["scale"], 1)
    return -magnitude if number["minus"] else magnitude


def unit_of(number: regex.Match[str]) -> str | None:
    """Return the currency sign of a match of `NUMBER`, or "%"."""
    if not number["unit"]:
        return None
    return next(sign for sign, names in _UNITS.items() if regex.fullmatch(names, number["unit"]))


def same_value(first: Fraction | float, second: Fraction | float) -> bool:
    """Compare up to floating-point noise, so that 0.1 + 0.2 is 0.3. Whole numbers must be equal."""
    if first == second or (first % 1 == 0 and second % 1 == 0):
        return first == second
    return abs(Fraction(first) - Fraction(second)) * 10**13 <= abs(Fraction(second))


def _parse_words(words: str) -> Fraction:
    whole, _, decimals = words.replace("点", "point").partition("point")
    parts = regex.findall(r"[a-z]+|[0-9.]+|\w", whole)
    if len(parts) == 4 and all(len(part) == 1 and part in _VALUES for part in parts):  # a year, digit by digit
        return Fraction("".join(str(_VALUES[part]) for part in parts))
    terms: list[Fraction] = []
    for part in parts:
        if scale := _SCALES.get(part):  # multiplies the smaller terms before it: [2000, 3] "hundred" is [2000, 300]
            factor = Fraction(0)
            while terms and (terms[-1] < scale or not factor):
                factor += terms.pop()
            terms.append((factor or Fraction(1)) * scale)
        elif part in _VALUES or part[0].isdigit():
            terms.append(Fraction(_VALUES.get(part, part)))
    digits = "".join(str(_VALUES[part]) for part in regex.findall(r"[a-z]+|\w", decimals))
    return sum(terms, Fraction(f"0.{digits or 0}"))
