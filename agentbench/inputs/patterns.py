"""Compile regular expressions from users and their schemas, within a limit on size."""

from functools import lru_cache

import regex

from agentbench.limits import PATTERN_PARTS

_PART = regex.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(?P<minimum>[0-9]{1,20})(?:,[0-9]*)?\}|.")


@lru_cache(maxsize=1024)
def compiled(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    """Compile, or raise `regex.error`. The library expands each count, as in a{3}, before any time limit applies."""
    groups, last = [0], 0  # the parts in each open group, and in what a count would repeat
    for part in _PART.finditer(pattern):
        if part[0] == "(":
            groups.append(0)
            continue
        if part["minimum"]:
            groups[-1] += last * max(int(part["minimum"]) - 1, 0)
        else:
            last = groups.pop() if part[0] == ")" and groups[1:] else 1
            groups[-1] += last
    if sum(groups) > PATTERN_PARTS:
        raise regex.error(f"its counts multiply to more than {PATTERN_PARTS:,} parts")
    return regex.compile(pattern, flags)
