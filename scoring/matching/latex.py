"""Rewrites the LaTeX in which models write numbers as plain text. It evaluates nothing."""

import regex

_SIGNS = {
    "times": "×", "cdot": "×", "div": "÷", "approx": "≈", "pm": "±", "pi": "π", "infty": "∞", "le": "≤", "leq": "≤",
    "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "to": "→", "rightarrow": "→", "Rightarrow": "→", "implies": "→",
    "quad": " ", "qquad": " ", "left": "", "right": "", "displaystyle": "",
}  # fmt: skip
_SIGN = regex.compile(rf"\\({'|'.join(_SIGNS)})(?![A-Za-z])")
_FRACTION = regex.compile(
    r"(?P<minus>-)?(?:(?<![\w.])(?P<whole>\d{1,9})[ ]?)?\\[dtc]?frac[ ]?"
    r"(?:\{(?P<over>[^{}]{1,80})\}[ ]?\{(?P<under>[^{}]{1,80})\}|(?P<over>\d)(?P<under>\d))"
)
_INTEGER = regex.compile(r"-?\d+")
_WRAPPER = regex.compile(
    r"\\(?:text(?:bf|it|rm|tt)?|math(?:rm|bf|it)|mbox|boxed|fbox|operatorname)[ ]?\{([^{}]{0,200})\}"
)
_REWRITES = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:\\[,;: ]|\{,\}|,\\!)[ ]?(?=\d{3}(?!\d))", ","),
        (r"\{,\}", ","),
        (r"\\[,;: ]", " "),
        (r"\^\{?\\circ\}?", "°"),
        (r"\^\{([-+]?\w{1,20})\}", r"^\1"),
        (r"\\sqrt[ ]?\{([^{}]{1,80})\}", r"√\1"),
    )
]
_MAX_DEPTH = 3  # as in \boxed{\frac{\text{a}}{b}}


def strip_latex(text: str) -> str:
    r"""Return `9,500` for `9\,500`, `2 1/2` for `2\frac{1}{2}` and `3 × 10^4` for `3 \times 10^{4}`."""
    if "\\" not in text and "{" not in text:
        return text
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _SIGN.sub(lambda sign: _SIGNS[sign[1]], text)
    for _ in range(_MAX_DEPTH):
        text = _FRACTION.sub(_fraction, _WRAPPER.sub(r"\1", text))
    return text


def _fraction(match: regex.Match[str]) -> str:
    numerator, denominator = match["over"].strip(), match["under"].strip()
    whole = f"{match['whole']} " if match["whole"] else ""
    if not (_INTEGER.fullmatch(numerator) and _INTEGER.fullmatch(denominator)):
        return f"{match['minus'] or ''}{whole}({numerator} ÷ {denominator})"
    negative = (bool(match["minus"]) + numerator.startswith("-") + denominator.startswith("-")) % 2
    return f"{'-' * negative}{whole}{numerator.lstrip('-')}/{denominator.lstrip('-')}"
