"""Word lists and inflection rules for the English in tool, parameter and field names."""

from itertools import takewhile

from agentbench.identifiers import name_words, word_set

Words = tuple[str, ...]
words = name_words


# These verbs only word a prompt. `tools/effects.py` decides whether a tool writes.
READ_VERBS = word_set(
    "get list find search lookup look up fetch read show retrieve query describe view load check inspect browse "
    "calculate compute estimate return returns display locate resolve obtain track filter"
)
WRITE_VERBS = word_set(
    "add append apply approve archive assign attach block book borrow buy cancel change charge checkout clear close "
    "commit complete confirm create deactivate activate delete deposit disable drop edit enable enroll insert invite "
    "issue lend lock mark merge modify move patch pay place post publish purge put refund register reject release "
    "remove rename renew reopen replace reschedule reserve reset restock save schedule sell send set ship start stop "
    "submit subscribe toggle transfer turn unassign unlock update upload withdraw write"
)
ACTION_VERBS = word_set("add subtract multiply divide convert translate encode decode reverse round format compare")
VERBS = READ_VERBS | WRITE_VERBS | ACTION_VERBS
PREPOSITIONS = word_set("by per for of in from with at on to")
# Suffixes that make a name an identifier: order_id, airport_code.
ID_WORDS = word_set("id ids uuid code key number no num ref slug identifier")
NAME_WORDS = word_set("name title label subject headline summary message")
# Identifiers that imply a kind of entity.
IMPLIED_KINDS = {"sku": "product", "isbn": "book", "username": "user", "login": "user", "iban": "account"}
IMPLIED_KINDS |= {"vin": "vehicle", "plate": "vehicle", "hostname": "host"}
IMPLIED_KINDS |= dict.fromkeys(("sha", "revision", "commit"), "commit")
# Envelope keys, which wrap a result's fields and add no meaning.
WRAPPERS = word_set(
    "data result results info information detail details record records profile attributes response payload value "
    "values all overview stat stats metadata meta content body rows entries"
)
LINE_ITEMS = word_set("item line entry row file")
GOODS = word_set("product item article part")  # which are "in" an order
SEARCHES = word_set("query q search term keyword keywords text pattern prefix needle fragment contains")
CONTROLS = word_set(
    "limit offset page cursor max top skip after before next per sort format verbose fields include expand context "
    "lang pretty option"
)
PAGE_SIZES = word_set("limit max maximum top size per page count num number of results items rows n k")
PROTOCOL_WORDS = word_set(
    "ok success cursor offset limit page next previous etag href url urls links request token password secret"
)
CLOCKS = word_set("now today uptime clock random elapsed latency ago until since accessed")
PEOPLE = word_set(
    "user customer employee person member author owner manager assignee reporter agent student teacher instructor "
    "doctor patient driver pilot captain coach player artist director creator lead supervisor buyer seller guest "
    "client staff borrower reviewer approver advisor keeper technician head boss engineer committer contact curator "
    "tenant nurse vet chef editor mentor requester sender recipient passenger mayor president rep"
)
SELF_REFERENCES = word_set("parent previous next predecessor successor original duplicate blocker prerequisite")
PLACES = word_set(
    "city country region state zone area room warehouse store location department category project genre building "
    "folder directory playlist branch district currency language"
)
TEXTS = word_set("note text comment reason body message description content memo")
STATES = word_set("status state type kind priority mode level")
_EXPANSIONS = {"qty": "quantity", "dept": "department", "addr": "address", "desc": "description", "avg": "average"}
_EXPANSIONS |= {"temp": "temperature", "dob": "date of birth", "amt": "amount", "repo": "repository", "pct": "percent"}
_EXPANSIONS |= {"lat": "latitude", "lon": "longitude", "lng": "longitude", "org": "organization", "dest": "destination"}
_EXPANSIONS |= {w: w.upper() for w in word_set("id sku isbn url ip eta vin iban uuid cpu gpa sha usd eur gbp iata os")}
UNITS = {u: u for u in word_set("kg km cm mm ms mb gb cents days hours minutes seconds years percent kwh miles")}
UNITS |= {"usd": "USD", "eur": "EUR", "gbp": "GBP", "c": "°C", "f": "°F", "celsius": "°C", "pct": "percent"}
UNITS |= {"g": "grams", "m": "metres", "s": "seconds", "min": "minutes", "kph": "km/h", "kmh": "km/h", "mph": "mph"}
_IRREGULAR = {"people": "person", "children": "child", "movies": "movie", "statuses": "status", "shelves": "shelf"}
_IRREGULAR |= {word: word for word in ("series", "species", "news", "alias", "gas", "os")} | {"buses": "bus"}


def singular(word: str) -> str:
    # Not `inflect` (7.6), which takes 2.4 s to import and must be told that a word is a plural ("radius" → "radiu").
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "ches", "shes", "xes")):
        return word[:-2]
    return word[:-1] if word.endswith("s") and len(word) > 2 and not word.endswith(("ss", "us", "is")) else word


def singular_head(name: Words) -> Words:
    return (*name[:-1], singular(name[-1]))


def plural(noun: str) -> str:
    """Return the plural of a noun's last word."""
    first, _, last = noun.rpartition(" ")
    guesses = (*(w for w, one in _IRREGULAR.items() if one == last), last[:-1] + "ies", last + "es", last + "s")
    fits = (w for w in guesses if singular(w) == last and not w.endswith(("aies", "eies", "oies")))
    return f"{first} {last if is_plural(last) else next(fits, last + 's')}".strip()


def with_article(noun: str) -> str:
    return f"{'an' if noun[:1] in 'aeio' else 'a'} {noun}"


def is_plural(word: str) -> bool:
    return singular(word) != word


def is_participle(word: str) -> bool:
    if word in ("born", "due", "built", "sent", "paid", "sold", "written", "taken", "made", "seen", "spent"):
        return True
    return word.endswith("ed") and len(word) > 4 and not word.endswith("eed")


def before_preposition(name: Words) -> Words:
    return tuple(takewhile(lambda word: word not in PREPOSITIONS, name))


def humanize(name: Words) -> str:
    return "phone number" if name == ("phone",) else " ".join(_EXPANSIONS.get(word, word) for word in name)


def strip_id(name: Words) -> Words:
    """Drop an identifier suffix: ("order", "id") gives ("order",)."""
    return name[:-1] if name and name[-1] in ID_WORDS else name


def kind_of(name: Words) -> str:
    """Return the kind of entity that a name identifies ("order" for order_id), or "" if it is no identifier."""
    if strip_id(name) != name:
        return humanize(strip_id(name))
    return IMPLIED_KINDS.get(name[-1], "") if name else ""


def qualified(name: Words, owner: Words) -> Words:
    """Prefix a generic name with its owner: an order's ("id",) becomes ("order", "id")."""
    if name == ("id",) and not owner:
        return ("record", "id")
    return owner + name if len(name) == 1 and name[0] in ID_WORDS | NAME_WORDS else name or owner
