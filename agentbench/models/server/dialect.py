"""The fields that one server refuses or demands, learned from its errors."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

THINKING_FIELDS = ("reasoning_content", "reasoning")
SIGNATURE = "thought_signature"
_OPTIONAL = frozenset({"seed", "skip_special_tokens"})
_DEMAND = re.compile(r"missing|(is|are) required|must (be )?(pass|sen[dt]|provide|preserve|include)", re.I)
_REFUSAL = re.compile(r"unsupported|not (supported|permitted|allowed)|forbidden|unrecognized|unknown", re.I)


@dataclass(frozen=True)
class Dialect:
    omitted: frozenset[str] = frozenset()  # fields of the request, or ones that the server attached to its replies
    required: frozenset[str] = frozenset()  # filled in on a reply that came without them

    def alternatives(self, error: str, attached: Set[str], accepted: Set[str]) -> Iterator[tuple["Dialect", bool]]:
        """Yield the dialects that might avoid this error, each with whether it would hold for the whole run.

        `attached` names the provider's fields in the refused request, and `accepted` those that it has taken before.
        """
        words = set(re.findall(r"\w+", error))
        if {"max_tokens", "max_completion_tokens"} <= words:
            yield replace(self, omitted=self.omitted | {"max_tokens"}), True
        if named := words & _OPTIONAL:
            yield replace(self, omitted=self.omitted | named), True
        if _DEMAND.search(error) and not _REFUSAL.search(error):
            demanded = {name for name in THINKING_FIELDS if name in words}
            demanded = {SIGNATURE} if re.search("thought.?signature", error, re.I) else {*sorted(demanded)[-1:]}
            if restored := self.omitted - _OPTIONAL - {"max_tokens"}:
                yield replace(self, omitted=self.omitted - restored), True
            yield replace(self, required=self.required | demanded), True
            return
        # A router's next provider may need what this one refuses. An error that names no field proves nothing.
        if named := words & attached:
            yield replace(self, omitted=self.omitted | named), not named & accepted
        yield replace(self, omitted=self.omitted | (attached - accepted)), False
