"""Finds candidates that nothing else marks as values, by how a reply lines them up with the expected answer."""

import regex

from agentbench.scoring.matching.replies.prose import Prose
from agentbench.scoring.matching.replies.question import Question, stems
from agentbench.scoring.matching.replies.roles import Context

GUESS = r"\b(?:(?:could|might|may)(?: \w+)? (?:be|have)|possibly|perhaps|maybe|alternatively|possibility|either)\b"

_REACH = 400  # characters on each side of a mention. It keeps the work linear in the reply's length
_OR_AFTER = regex.compile(
    r"[\"']?(?:, [\w¤-]+)*,? or (?:maybe |possibly |perhaps |an? )?[\"']?[\w¤-]+[\"']?(?: \w+)?(?:[.,;]|\s*$)"
)
_OR_BEFORE = regex.compile(r"(?r)[\w-]+[\"']?,? or (?:maybe |possibly |perhaps )?[\"']?$")
_OR_GUESS = rf"(?:[,.;]? or (?:\w+ )?{GUESS}|, (?:maybe|perhaps|possibly)\b(?= \p{{L}}+[.,]))"
_GUESS_AFTER = regex.compile(rf"[^.,;\n]{{0,40}}?{_OR_GUESS}")
_GUESS_BEFORE = regex.compile(rf"(?r){_OR_GUESS}[\w' ]{{0,16}}$")
_JOINT = regex.compile(r"[,;]? (?:and|or) |[,;] | / ")
_STOP = regex.compile(r"[.!?](?: |$)|\n")
_LEAD_IN = regex.compile(r"^.*(?::|\b(?:are|include|includes|among))(?: |$)")
_MARKER = regex.compile(r"^[| ]*(?:\(?\w[.)] )?")
_ARTICLE = regex.compile(r"(?:(?:the|an?) )?[\"']?")
_HAS_ARTICLE = regex.compile(r"(?:the|an?|our|your|their) ")
_COMMENT = regex.compile(r"[:|=]|[.!?] |^(?:\w+ly )?(?:which|who|with|but|so|it|i|you|in|on|at|for|from|by|as|not)\b")


def is_enumerated(prose: Prose, context: Context, question: Question) -> bool:
    """Whether it is one of three or more like items, on lines or in a sentence, and nothing singles it out."""
    mention = context.mention
    if mention.number:
        return False
    start, end = max(mention.start - _REACH, 0), mention.end + _REACH
    before, after = prose.text[start : mention.start], prose.text[mention.end : end]
    if context.is_bold and len(prose.bold_edges) < 6:  # three bold items would be alike again
        return False
    said = prose.text[mention.start : mention.end]
    for sides in (
        _lines_beside(prose, context, before, after),
        _items_beside(before, said, after, context.is_capitalized),
    ):
        like = 0
        for side in sides:
            like += next((at for at, item in enumerate(side) if not _is_like(item, said, question)), len(side))
        if like > 1:
            return True
    return False


def has_alternative(prose: Prose, context: Context) -> bool:
    """Whether "or" offers other words in its place: "A or B", "It might be A, or it might be B"."""
    if context.mention.number:
        return False
    others = _OR_AFTER.match(context.rest) or _OR_BEFORE.search(context.lead)
    is_guess = _GUESS_AFTER.match(prose.text, context.mention.end) or _GUESS_BEFORE.search(context.lead)
    return bool(is_guess or (others and stems(others[0])))


def _lines_beside(prose: Prose, context: Context, before: str, after: str) -> list[list[str]]:
    """Gives the two lines above and the two below, nearest first, where the mention is all of its own line."""
    *above, head = before.split("\n")
    tail, *below = after.split("\n")
    if not _ARTICLE.fullmatch(_MARKER.sub("", head)) or tail.strip("\"'.,;?| "):
        return []
    above, below = above[:-3:-1], below[:2]
    ends_above = [context.mention.start - len(head) - 1 - at * (len(above[0]) + 1) for at in range(len(above))]
    ends_below = [context.mention.end + len("\n".join([tail, *below[: at + 1]])) for at in range(len(below))]
    return [
        [
            line.rstrip("| ")
            if (end in prose.item_ends) == context.is_item and (context.is_item or line[-1:].isalnum())
            else ""
            for line, end in zip(lines, ends, strict=True)
        ]
        for lines, ends in ((above, ends_above), (below, ends_below))
    ]


def _items_beside(before: str, said: str, after: str, is_capitalized: bool) -> list[list[str]]:
    """Gives the items on each side, nearest first, where a sentence lists candidates and not one thing's traits."""
    lead, rest = _STOP.split(before)[-1], _STOP.split(after)[0]
    listing = _LEAD_IN.sub("", lead)
    *left, head = _JOINT.split(listing)
    tail, *right = _JOINT.split(rest)
    joints = "".join(_JOINT.findall(f"{listing}¤{rest}"))
    if tail.strip("\"'") or not (_ARTICLE.fullmatch(head) or (" or " in joints and not left)):
        return []
    if left and " or " in joints:  # the first item may follow a verb: "It is a shelf, a pan or a vase"
        left[0] = regex.sub(r"^.*(?:\bis|'s|\bbe|\bwas) ", "", left[0])
    is_short = listing == lead and not joints.strip(", ") and len(left + right) < 3
    is_address = is_short and is_capitalized  # "Austin, Texas, USA"
    is_described = (
        not (left or head or _HAS_ARTICLE.match(said)) and right and _HAS_ARTICLE.match(right[0])
    )  # "Dana, the lead and reviewer"
    return [] if is_address or is_described or (" or " in joints and " and " in joints) else [left[::-1], right]


def _is_like(item: str, said: str, question: Question) -> bool:
    """Whether it has the answer's length and form, and is no comment on the answer or another field of its record."""
    item = _MARKER.sub("", item)
    words = set(stems(item))
    if not words or _COMMENT.search(item) or len(item.split()) > 2 * len(said.split()) + 2:
        return False
    is_detail = not (words - set(stems(said))).isdisjoint(question.record_words | question.other_fields)
    return not is_detail and bool(regex.search(r"\d", item)) <= bool(regex.search(r"\d", said))
