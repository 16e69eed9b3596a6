"""The one answer to "may this tool write?", for the checks, `generate`, training and the gate.

What was observed beats a user's mark, a mark beats what the source declares, and all three beat a guess from the tool's
name and description. The toolbox puts the first three into `Tool.writes` and `Tool.read_only`. This module guesses.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from agentbench.records import Tool

Effect = Literal["reads", "probably reads", "unknown", "writes"]


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


READ_VERBS = _set(
    "browse calculate can check compute count describe display estimate fetch filter find get glob grep has inspect is "
    "list load locate look lookup ls obtain query read retrieve search show think track view"
)
WRITE_VERBS = _set(
    "accept ack acknowledge activate add adjust alter append apply approve archive assign attach ban block book borrow "
    "buy cancel change charge checkin checkout clear close commit complete confirm copy create deactivate decrement "
    "delete deploy deposit destroy detach disable dismiss dispatch drop edit empty enable enqueue enroll erase escalate "
    "exchange flush forward grant increment insert install invite issue kill lend link lock log logout mark merge "
    "modify move notify patch pause pay place pop post publish purchase purge push put reassign reboot record redirect "
    "refund register reject release remove rename renew reopen replace reply reschedule reserve reset resolve restart "
    "restock restore resume revert revoke rollback rotate save schedule sell send set share ship start stop store "
    "submit subscribe suspend sync tag terminate toggle transfer trigger truncate turn unassign unblock uninstall "
    "unlink unlock unsubscribe update upload upsert void wipe withdraw write"
)
# These name things as often as actions (book_details, refund_status), so they count only where a verb would stand.
_ALSO_NOUNS = _set(
    "ack archive block book change charge checkin checkout commit complete copy deposit dispatch empty exchange forward "
    "grant invite issue link lock log merge patch pay place post purchase push record redirect refund release reply "
    "resume schedule set share ship start stop store sync tag transfer trigger turn upload"
)
_ASPECTS = _set("count detail details history info information list policy stats status summary total totals")
_ANY_EFFECT = _set("call do eval exec execute invoke perform request run")  # the arguments decide what they do
_JOINING = _set("and or then")
_WARNING = re.compile(r"(?i)\b(can(not|'t| not) be (undone|reversed)|irreversibl[ey]|(?<!non-)destructive)\b")
_SQL_READ = re.compile(r"(?is)[\s(]*(select|with|explain|show|describe|pragma)\s")
_SQL_WRITE = re.compile(
    r"(?is)\b(insert\s+(or\s+\w+\s+)?into|update\s+\S+\s+set|delete\s+from|(replace|merge)\s+into"
    r"|(create|drop|alter|truncate)\s+(table|index|view|database|schema))\b"
)
_SQL_TEXT = re.compile(r"'[^']*'")


def effect(tool: Tool) -> Effect:
    """Only "reads" is sure enough to call a tool on real data without the user's leave."""
    return "writes" if tool.writes else "reads" if tool.read_only else guess(tool.name, tool.description)


def may_write(tool: Tool) -> bool:
    return effect(tool) in ("unknown", "writes")


def call_effect(tool: Tool, arguments: Mapping[str, Any]) -> Effect:
    """The effect of one call. A tool that takes SQL reads or writes by its statement."""
    own = effect(tool)
    if own == "reads":
        return own
    for name, value in arguments.items():
        if isinstance(value, str) and {"sql", "query", "statement", "stmt", "q"} & set(name_words(name)):
            if _SQL_WRITE.search(_SQL_TEXT.sub("", value)) and (
                _SQL_READ.match(value) or _SQL_WRITE.match(value.lstrip())
            ):
                return "writes"
            if _SQL_READ.match(value) and not WRITE_VERBS.intersection(name_words(tool.name)):
                return "probably reads"
    return own


@lru_cache(maxsize=4096)
def guess(name: str, description: str = "") -> Effect:
    """The first verb of the name decides, and where it has none, the first verb of the description."""
    if _WARNING.search(description):
        return "writes"
    by_name, by_description = _by_name(name_words(name)), _by_description(description)
    if by_name == "probably reads" and by_description == "writes":
        return "writes"
    return by_name or by_description or "unknown"


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """`orderId`, `order_id` and `Order ID` are all ("order", "id"). A name with no word, such as `$`, is one."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower())) or (name,)


def _by_name(words: tuple[str, ...]) -> Effect | None:
    if len(words) > 1 and words[-1] == "get":  # the HTTP method, as FastAPI's default names end
        words = words[:-1]
    found: Effect | None = None
    for at, word in enumerate(words):
        after = words[at + 1] if at + 1 < len(words) else ""
        if found and words[at - 1] not in _JOINING:
            continue
        if word == "check" and after in ("in", "out") and words[at + 2 : at + 3] != ("stock",):
            return "writes"
        if word in WRITE_VERBS and not (word in _ALSO_NOUNS and _names_a_thing(words[at + 1 :])):
            return "writes"
        if word in _ANY_EFFECT:
            found = "unknown"
        elif word in READ_VERBS:
            found = found or "probably reads"
    return found


def _names_a_thing(following: tuple[str, ...]) -> bool:
    """As in refund_status and store_get_item, but not in set_ticket_status."""
    return bool(following) and following[0] in (_ASPECTS | READ_VERBS) - {"status", "list"}


def _by_description(description: str) -> Effect | None:
    """Reads the verbs that open the first sentence and its clauses: "Finds an order and cancels it"."""
    sentence = re.split(r"[.\n]", description.strip().lower(), maxsplit=1)[0]
    sentence = re.sub(r"^(use )?(this )?(tool|function|endpoint) (to )?|^(use this|used) to |^\w+ly ", "", sentence)
    first, *others = [clause.split() or [""] for clause in re.split(r",? (?:and|then) ", sentence)]
    verb = _stem(first[0])
    if verb in WRITE_VERBS and (verb not in _ALSO_NOUNS or _has_object(first)) and verb != "resolve":
        return "writes"
    if any(_stem(clause[0]) in WRITE_VERBS and _has_object(clause) for clause in others):
        return "writes"
    return "probably reads" if verb in READ_VERBS or verb == "return" else None


def _stem(word: str) -> str:
    stems = (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
    return next((stem for stem in stems if stem in WRITE_VERBS or stem in READ_VERBS or stem == "return"), word)


def _has_object(clause: list[str]) -> bool:
    return clause[1:2] != [] and clause[1] in ("a", "an", "the", "all", "it", "them", "one", "some", "this", "its")
