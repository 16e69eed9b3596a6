"""What counts as a key, and how one is kept out of text. docs/secrets.md says where each applies."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from agentbench.errors import BadInput

HIDDEN = "[secret]"
KEY_FIX = "keep keys in environment variables, and name a server's with model.api_key_env=MY_KEY"
SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
    r"|(?:\b|(?<=\\[nrt]))(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|wandb_v1_\w{20,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})",
    re.DOTALL,
)
_SHORTEST = 4  # hiding anything shorter would garble results, and so give the value away
# Names are matched in lower case, with _ between their words.
_CREDENTIAL = re.compile(r"((api|access|secret|private)_?key|token|secret|passw(or)?d|authorization)$")
_PERHAPS = re.compile(r"(^|_)(key|pass|pat|auth|sig|signature|cookie|credentials?)$")  # as in SORT_KEY=order_2024
_NEVER = re.compile(r"(^|_)(cache|public|idempotency|page|bos|eos|pad|stop|start|end)_?(key|token)$")
_ASSIGNED = re.compile(
    r"""(?<![\w-])([\w-]{1,64})(?=(?:=|["']?: |["']:|:(?=Bearer ))["']?(?:(?:Bearer|Basic|Token) )?([^\s"'&]{8,512}))"""
)
_PASSWORD = re.compile(r"://[^\s/:@]{0,200}:([^\s/@]{1,200})@")

Scrub = Callable[[str], str]
_named: set[str] = set()


def mark_secret_variable(name: str) -> None:
    """Says that this environment variable holds a key, whatever it is called."""
    _named.add(name)


def looks_like_secret(value: str) -> bool:
    """False for a placeholder such as EMPTY or not-needed, a number, a reference to a variable, and a path."""
    if len(value) < 8 or not re.search("[A-Za-z]", value) or value[0] in "$<[" or "${" in value:
        return False
    if value.startswith(("/", "~/", "./")) and os.path.exists(os.path.expanduser(value)):  # noqa: PTH110, PTH111
        return False
    return len(value) >= 12 or not re.fullmatch(r"[a-z]+([-_][a-z]+)?", value)


def is_variable(name: str) -> bool:
    """False for a key that was pasted where its variable's name belongs."""
    pasted = looks_like_secret(name) and not name.isupper() and (re.search(r"\d", name) or SHAPES.search(name))
    return name.isidentifier() and (name in os.environ or not pasted)


def environment_secrets() -> dict[str, str]:
    """Each key in the environment, with its variable. A tool can read these, whether or not it was given them."""
    held = {}
    for name, text in os.environ.items():
        if _is_key(name, value := text.strip()) or (name in _named and looks_like_secret(value)):
            held[value] = name
        if "@" in value:  # a database's or a proxy's address
            held |= dict.fromkeys(_passwords(value), name)
    return held


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """The keys that stand in settings, known by their shape or by what they are called."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from secrets_in(each, str(key))
    elif isinstance(value, list | tuple):
        for before, each in zip(("", *value), value, strict=False):  # as in --token, VALUE
            yield from secrets_in(each, before if isinstance(before, str) and before.startswith("-") else "")
    elif isinstance(value, str):
        pairs = [(name, re.sub(r"^(Bearer|Basic|Token) +", "", value.strip())), *_ASSIGNED.findall(value)]
        yield from (each for pair in pairs if _is_key(*pair) for each in (pair[1], unquote(pair[1])))
        yield from SHAPES.findall(value)
        yield from _passwords(value)


def refuse_secrets(settings: Mapping[str, Any], fix: str, prefix: str = "") -> None:
    """For settings that would be stored or shown. The message never repeats the value."""
    # A suite's ${NAME} may be a plain value, such as a model's name, that a setting rightly repeats.
    held = {key: name for key, name in environment_secrets().items() if name not in _named or _is_key(name, key)}

    def look(node: Mapping[str, Any], place: str) -> None:
        for key, value in node.items():
            if isinstance(value, Mapping):
                look(value, f"{place}{key}.")
            elif variable := next((name for found, name in held.items() if found in str(value)), None):
                raise BadInput(f"{place}{key} holds the value of {variable}, which must not be stored or shown; {fix}")
            elif any(secrets_in(value, str(key))):
                raise BadInput(f"{place}{key} holds a key, which must not be stored or shown; {fix}")

    look(settings, prefix)


def scrubber(keys: Iterable[str]) -> Scrub:
    """Hides each key: as it is, and as JSON, JSON within JSON, Python or a URL would spell it."""
    spellings = {
        spelling
        for key in keys
        if len(key) >= _SHORTEST
        for escaped in (_in_json(key), _in_json(key).replace("/", "\\/"), json.dumps(key, ensure_ascii=False)[1:-1])
        for spelling in (key, escaped, _in_json(escaped), repr(key)[1:-1], *_in_url(key))
    }
    longest_first = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))

    def scrub(text: str) -> str:
        for spelling in longest_first:
            text = text.replace(spelling, HIDDEN)
        return text

    return scrub


def scrub_bytes(scrub: Scrub, data: bytes) -> bytes:
    return scrub(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def redact(message: str) -> str:
    """For a notice or an error, which may quote a setting or another program."""
    return scrubber([*environment_secrets(), *secrets_in(message)])(message)


@lru_cache(maxsize=1024)
def _is_key(name: str, value: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).lower()
    called = _CREDENTIAL.search(words) or (len(value) >= 16 and _PERHAPS.search(words))
    return bool(called) and not _NEVER.search(words) and looks_like_secret(value)


def _passwords(text: str) -> list[str]:
    return [each for found in _PASSWORD.findall(text) if looks_like_secret(found) for each in (found, unquote(found))]


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _in_url(text: str) -> tuple[str, ...]:
    raw = os.fsencode(text)  # a variable need not be UTF-8
    return quote(raw), quote(raw, safe=""), quote_plus(raw)
