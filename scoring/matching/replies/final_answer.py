"""Finds the answer that a reply marks as final."""

import regex

_LINE = r"(?P<answer>[^\n]{1,2000}(?:\n+[ \t]*(?:[-*•]|\d{1,2}[.)])[ ][^\n]{1,500}){0,200})"
_GAP = r"[\s*_:]{0,20}+(?:(?:\$\$|\\\[|```\w*)\s{1,20}+)?"
# A reply's marks of the first kind outrank those of the second: "the answer is" may introduce a box, or a first try.
_MARKS = [
    regex.compile(pattern, regex.VERBOSE | regex.IGNORECASE | regex.MULTILINE)
    for pattern in (
        rf"""\\(?:boxed|fbox)[ ]?\{{(?P<answer>(?:[^{{}}]|\{{(?:[^{{}}]|\{{[^{{}}]{{0,80}}\}}){{0,80}}\}}){{1,300}}+)\}}
          | <(?:final_)?answer>(?P<answer>(?:(?!</?(?:final_)?answer>)[\s\S]){{1,4000}}+)
          | (?<![\S])\#{{4}}[ ]*(?P<answer>[-$€£]?\d[\d,./]{{0,40}}(?:[ ]?[\w%]{{1,20}})?)(?=\s*\Z)
          | ^\#{{4}}[ ]*(?P<answer>[^\n]{{1,60}})(?=\s*\Z)
          | \bfinal[ _]answer(?:[*_"]*(?:[ ]is\b|[ ]?[:=—])|[*_]*[ ]*$){_GAP}{_LINE}""",
        rf"""(?:\b(?:the|my|our|correct|right|short)[ ]answer(?:[ ]to[ ](?:your|the|this)[ ]question)?[*_]*
                  [ ](?:is|would[ ]be|should[ ]be|must[ ]be)\b(?![ ]not\b)
              | (?<!\b(?:wrong|incorrect|previous|earlier|first|possible)[ ])\banswer[*_"]*[ ]?[:=]
              | ^[\#*_ ]{{1,8}}answer[*_]*[ ]*$ | 答案[是为：:]){_GAP}{_LINE}""",
    )
]
_SENTENCE_END = regex.compile(r"(?<=[^\s.]{2}|\d|\s\w(?=\.[ ]\w\w))[.!](?:[*_]*)[ ](?=[*_]*\p{Lu})|。")
_OPENS_A_LIST = regex.compile(r"(?:[-*•]|1[.)])[ ]|[^\n]*:\n")
_POINTER = regex.compile(r"(?i)\W*(?:as follows|below|(?:shown|given|found|listed|based|in the|that|because)\b|\Z)")
_RETRACTION = regex.compile(r"(?i)\b(?:wait|actually|correction|scratch that|on second thought|alternatively)\b")
_BETWEEN_BOXES = regex.compile(r"(?i)[\s$\\(),]{0,12}(?:or|and)?[\s$\\(),]{0,12}")


def final_answer(reply: str) -> str | None:
    r"""Return what follows the last "Final answer" or "the answer is", or stands in `\boxed{}`, `<answer>` or `####`.

    Return None if there is no such mark, or if the reply goes on to take that answer back.
    """
    for mark in _MARKS:
        stated = [match for match in mark.finditer(reply) if not _POINTER.match(match["answer"])]
        if not stated:
            continue
        answer = stated[-1]["answer"].strip()
        if not stated[-1][0].startswith("<"):  # only a tag marks where its answer ends
            answer = answer if _OPENS_A_LIST.match(answer) else answer.partition("\n")[0]
            if "\n" not in answer and (end := _SENTENCE_END.search(answer)):
                answer = answer[: end.start()]
        if _RETRACTION.search(reply, stated[-1].start("answer") + len(answer)):
            return None
        while len(stated) > 1 and _BETWEEN_BOXES.fullmatch(reply, stated[-2].end(), stated[-1].start()):
            separator = " or " if "or" in reply[stated[-2].end() : stated.pop().start()] else " and "
            answer = stated[-1]["answer"] + separator + answer[:2000]
        return answer.strip("*_ ") if answer.count("**") % 2 else answer
    return None
