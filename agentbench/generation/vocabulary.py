"""The English that tool, parameter and field names are written in."""

from agentbench.tools.effects import name_words

Words = tuple[str, ...]
words = name_words


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These verbs only word a prompt. `tools/effects.py` decides whether a tool writes.
READ_VERBS = _set(
    "get list find search lookup look up fetch read show retrieve query describe view load check inspect browse "
    "calculate compute estimate return returns display locate resolve obtain track filter"
)
WRITE_VERBS = _set(
    "add append apply approve archive assign attach block book borrow buy cancel change charge checkout clear close "
    "commit complete confirm create deactivate activate delete deposit disable drop edit enable enroll insert invite "
    "issue lend lock mark merge modify move patch pay place post publish purge put refund register reject release "
    "remove rename renew reopen replace reschedule reserve reset restock save schedule sell send set ship start stop "
    "submit subscribe toggle transfer turn unassign unlock update upload withdraw write"
)
ACTION_VERBS = _set("add subtract multiply divide convert translate encode decode reverse round format compare")
JOINTS = _set("by for of in from with at on to")
# What follows a kind of thing to name one of them: order_id, airport_code.
ID_WORDS = _set("id ids uuid code key number no num ref slug identifier")
NAME_WORDS = _set("name title label subject headline summary message")
# Identifiers that say by themselves what they identify.
OWN_IDS = {"sku": "product", "isbn": "book", "username": "user", "login": "user", "sha": "commit", "vin": "vehicle"}
OWN_IDS |= {"revision": "commit", "commit": "commit", "plate": "vehicle", "iban": "account", "hostname": "host"}
# They wrap the facts and add no meaning.
WRAPPERS = _set(
    "data result results info information detail details record records profile attributes response payload value "
    "values all overview stat stats metadata meta content body rows entries"
)
LINES = _set("item line entry row")
SEARCHES = _set("query q search term keyword keywords text pattern prefix needle fragment")
PAGING = _set("limit offset page cursor max top size skip after before next total count per")
CONTROLS = PAGING - {"total", "count", "size"} | _set("sort format verbose fields include expand context lang pretty")
PAGE_SIZES = _set("limit max maximum top size per page count num number of results items rows n k")
PLUMBING = _set("ok success cursor offset limit page next previous etag href url urls links request token password")
CLOCKS = _set("now today uptime clock random elapsed latency")
PEOPLE = _set(
    "user customer employee person member author owner manager assignee reporter agent student teacher instructor "
    "doctor patient driver pilot captain coach player artist director creator lead supervisor buyer seller guest "
    "client staff borrower reviewer approver advisor keeper technician head boss engineer committer contact curator "
    "tenant nurse vet chef editor mentor requester sender recipient passenger mayor president"
)
SELF_REFERENCES = _set("parent previous next predecessor successor original duplicate blocker prerequisite")
PLACES = _set(
    "city country region state zone area room warehouse store location department category project genre building "
    "folder directory playlist branch district currency language"
)
STATES = _set("status state type kind priority mode level")
_SPELLED = {"qty": "quantity", "dept": "department", "addr": "address", "desc": "description", "avg": "average"}
_SPELLED |= {"temp": "temperature", "dob": "date of birth", "amt": "amount", "repo": "repository", "pct": "percent"}
_SPELLED |= {"lat": "latitude", "lon": "longitude", "lng": "longitude", "org": "organization", "dest": "destination"}
_SPELLED |= {
    word: word.upper() for word in _set("id sku isbn url ip eta vin iban uuid cpu gpa sha usd eur gbp iata os")
}
UNITS = {unit: unit for unit in _set("kg km cm mm ms mb gb cents days hours minutes seconds years percent kwh miles")}
UNITS |= {"usd": "USD", "eur": "EUR", "gbp": "GBP", "c": "°C", "f": "°F", "celsius": "°C", "pct": "percent"}
UNITS |= {"g": "grams", "m": "metres", "s": "seconds", "min": "minutes", "kph": "km/h", "kmh": "km/h", "mph": "mph"}
_IRREGULAR = {"people": "person", "children": "child", "movies": "movie", "statuses": "status", "shelves": "shelf"}
_IRREGULAR |= {word: word for word in ("series", "species", "news", "alias", "gas", "os")} | {"buses": "bus"}


def singular(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "ches", "shes", "xes")):
        return word[:-2]
    return word[:-1] if word.endswith("s") and len(word) > 2 and not word.endswith(("ss", "us", "is")) else word


def is_plural(word: str) -> bool:
    return singular(word) != word


def is_participle(word: str) -> bool:
    if word in ("born", "due", "built", "sent", "paid", "sold", "written", "taken", "made", "seen"):
        return True
    return word.endswith("ed") and len(word) > 4 and not word.endswith("eed")


def spoken(name: Words) -> str:
    return " ".join(_SPELLED.get(word, word) for word in name)


def stem(name: Words) -> Words:
    """A name without its ending of identity: ("order", "id") is about ("order",)."""
    return name[:-1] if name and name[-1] in ID_WORDS else name


def kind_of(name: Words) -> str:
    """The kind of thing that a value of this name identifies, or "" if the name is not an identifier's."""
    if stem(name) != name:
        return spoken(stem(name))
    return OWN_IDS.get(name[-1], "") if name else ""


def qualified(name: Words, owner: Words) -> Words:
    """A name that makes sense away from its owner: an order's ("id",) is ("order", "id")."""
    if name == ("id",) and not owner:
        return ("record", "id")
    return owner + name if len(name) == 1 and name[0] in ID_WORDS | NAME_WORDS else name or owner
