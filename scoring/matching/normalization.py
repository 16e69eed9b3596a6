"""Normalises text for comparison: Unicode form, case, Markdown, dates and times."""

import unicodedata

import regex

from agentbench.scoring.matching.latex import strip_latex

_SUPERSCRIPT = regex.compile(r"[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_OTHER_DIGIT = regex.compile(r"(?![0-9])\p{Nd}")
# Zero-width and direction marks, and the vowel signs that Arabic and Hebrew usually leave out.
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}™®\u0640\u064b-\u0652\u0670\u0591-\u05bd\u05c1\u05c2]")
# NFKC would weld these to a number beside them: 1½ to 11/2, and 17，200 (two clauses) to 17,200.
_WELDED = regex.compile(r"[¼-¾⅐-⅞①-⑳]|(?<![０-９])，|，(?![０-９]{3})")
_PUNCTUATION = str.maketrans("‘’ʼ“”„«»「」『』−‐‑‒–⁄٫٬٪،、", "'''" + '"' * 9 + "-----/.,%,、")
# Capitals lose these distinctions (Turkish I, Greek accents), Russian print drops the dots of ё, and Arabic the
# hamza of an alef. Persian and Arabic keyboards give different code points for one yeh and one kaf.
_LETTERS = str.maketrans("ıёάέήίόύώ\u0623\u0625\u06cc\u06a9", "iеαεηιουω\u0627\u0627\u064a\u0643")

_LIST_NUMBER = regex.compile(r"^[ \t#*]*+(\d{1,3})[.)](?=\**[ \t]+\S)", regex.MULTILINE)
# Spans are bounded, so that a flood of opening marks takes linear time.
_MARKUP = [
    (regex.compile(pattern, regex.MULTILINE), replacement)
    for pattern, replacement in (
        (r"^[ \t]*+```[\w+-]*[ \t]*\r?$|^[ \t]*+(?:#{1,6}|[>*•-])[ \t]+(?=\S)", ""),
        (r"~~[^~\n]{1,200}~~|`+|\\[()\[\]]|</?(?:b|i|u|em|strong|code|p|answer)>", ""),
        (r"\[([^\[\]\n]{1,200})\]\(([^()\s]{1,500})\)", r"\1\n\2"),
        (r"\\([_*$%#&.!-])", r"\1"),
        (r"(?<![\w$])\$\$?([^$\s]{1,200})\$\$?(?!\w)", r"\1"),
        (r"(?<![A-Za-z0-9*])(\*{1,3})(?=[^\s*])([^*\n]{1,200})(?<=\S)\1", r"\2"),
        (r"(?<!\w)(_{1,3})(?=[^\s_])([^\n]{1,200}?)(?<=\S)\1(?!\w)", r"\2"),
    )
]
_MAY_HOLD_MARKUP = regex.compile(r"[`#>*•~\\\[{$_]|^[ \t]*+-\s", regex.MULTILINE)


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = rf"(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_DATE = regex.compile(
    rf"(?<![a-z0-9])(?:(?:{MONTH}\.? {_DAY}|{_DAY} (?:of )?{MONTH}\.?),? (?P<year>[0-9]{{4}})"
    r"|(?<!\.)(?P<day>[0-9]{1,2})\.(?P<month>0?[1-9]|1[0-2])\.(?P<year>(?:19|20)[0-9]{2})"
    r"|(?P<year>[0-9]{4})[-/年년] ?(?P<month>[0-9]{1,2})[-/月월] ?(?P<day>[0-9]{1,2})[日일]?)(?:t(?=[0-9])|(?![0-9]))"
)
_TIME = regex.compile(
    r" ?(?<![0-9:.])(?P<hour>[01]?[0-9]|2[0-3])"
    r"(?::(?P<minute>[0-5][0-9])(?::00|(?P<second>:[0-5][0-9]))?|(?= ?[ap]\.?m\b))"
    r"(?: ?(?P<half>[ap])\.?m\b)?(?!:?[0-9]) ?"
)


def normalize(text: str) -> str:
    """Normalise to NFKC, with ASCII digits, quotes and minus signs."""
    if text.isascii():
        return text
    text = _WELDED.sub(r" \g<0>", _SUPERSCRIPT.sub(r"^\g<0>", _INVISIBLE.sub("", text)))
    text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)
    return _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), text)


def fold(text: str) -> str:
    """Apply `normalize`, fold the case and collapse spaces. Accents stay, since they tell words apart."""
    text = "\n".join(" ".join(line.split()) for line in normalize(text).casefold().splitlines())
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("i\u0307", "i")).translate(_LETTERS)


def strip_markup(text: str) -> str:
    """Strip Markdown and LaTeX, the numbers of a numbered list, and anything struck out."""
    if "\n" in text and [item[1] for item in _LIST_NUMBER.finditer(text)][:2] == ["1", "2"]:
        text = _LIST_NUMBER.sub(lambda item: "*" * item[0].count("*"), text)
    if _MAY_HOLD_MARKUP.search(text):
        text = strip_latex(text)
        for pattern, replacement in _MARKUP:
            text = pattern.sub(replacement, text)
    return text


def month_of(date: regex.Match[str]) -> int:
    return int(date["month"]) if date["month"].isdigit() else _MONTHS.index(date["month"]) + 1


def hour_of(time: regex.Match[str]) -> int:
    return int(time["hour"]) % 12 + 12 * (time["half"] == "p") if time["half"] else int(time["hour"])


def with_iso_dates(folded: str) -> tuple[str, int]:
    """Rewrite each full date as 2024-03-05, and count them. 03/05/2024 is ambiguous, so it is left alone."""

    def iso(date: regex.Match[str]) -> str:
        separator = " " if date[0].endswith("t") else ""  # the T of a timestamp
        return f"{date['year']}-{month_of(date):02}-{int(date['day']):02}{separator}"

    return _DATE.subn(iso, folded)


def with_clock_times(folded: str) -> tuple[str, int]:
    """Rewrite each time of day as 14:30, spaced apart from a zone or a range, and count them."""

    def clock(time: regex.Match[str]) -> str:
        return f" {hour_of(time):02}:{time['minute'] or '00'}{time['second'] or ''} "

    return _TIME.subn(clock, folded)
