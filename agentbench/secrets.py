"""Detect secrets, such as API keys, and scrub them from text. docs/secrets.md says where each rule applies."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from agentbench.errors import BadInput
from agentbench.identifiers import name_words

REDACTED = "[secret]"
KEY_FIX = "keep keys in environment variables, and name a server's with model.api_key_env=MY_KEY"
SECRET_PATTERN = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
    r"|(?:\b|(?<=\\[nrt]))(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|wandb_v1_\w{20,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})",
    re.DOTALL,
)
_MIN_LENGTH = 4  # hiding anything shorter would garble results, and so give the value away
# Names are matched in lower case, with _ between their words.
_SECRET_NAME = re.compile(r"((api|access|secret|private)_?key|token|secret|passw(or)?d|authorization)$")
_AMBIGUOUS_NAME = re.compile(r"(^|_)(key|pass|pat|auth|sig|signature|cookie|credentials?)$")  # SORT_KEY=order_2024
_HARMLESS_NAME = re.compile(r"(^|_)(cache|public|idempotency|page|bos|eos|pad|stop|start|end)_?(key|token)$")
_ASSIGNED = re.compile(
    r"""(?<![\w-])([\w-]{1,64})(?=(?:=|["']?: |["']:|:(?=Bearer ))["']?(?:(?:Bearer|Basic|Token) )?([^\s"'&]{8,512}))"""
)
_PASSWORD = re.compile(r"://[^\s/:@]{0,200}:([^\s/@]{1,200})@")

Scrub = Callable[[str], str]
_marked: set[str] = set()
_noted: dict[str, str] = {}  # each secret that another process set, and its variable


def mark_secret_variable(name: str) -> None:
    """Treat this environment variable as a secret, whatever it is called."""
    _marked.add(name)


def note_variable(name: str, value: str) -> None:
    """Record a variable that a tool's process has set. If it holds a secret, every scrubber hides that from now on."""
    _noted.update(dict.fromkeys(_secrets_in_variable(name, value), name))


def looks_like_secret(value: str) -> bool:
    """Rule out a placeholder such as EMPTY or not-needed, a number, a reference to a variable, and a path."""
    if len(value) < 8 or not re.search("[A-Za-z]", value) or value[0] in "$<[" or "${" in value:
        return False
    if value.startswith(("/", "~/", "./")) and os.path.exists(os.path.expanduser(value)):  # noqa: PTH110, PTH111
        return False
    return len(value) >= 12 or not re.fullmatch(r"[a-z]+([-_][a-z]+)?", value)


def is_variable(name: str) -> bool:
    """Tell a variable's name from a key that was pasted in its place."""
    pasted = looks_like_secret(name) and not name.isupper() and (re.search(r"\d", name) or SECRET_PATTERN.search(name))
    return name.isidentifier() and (name in os.environ or not pasted)


def environment_secrets() -> dict[str, str]:
    """Map each secret in the environment to its variable. A tool can read these, even if it was not given them."""
    return {secret: name for name, text in os.environ.items() for secret in _secrets_in_variable(name, text)} | _noted


def find_secrets(value: Any, name: str = "") -> Iterator[str]:
    """Yield the secrets in settings, recognised by their pattern or by the name that they stand under."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from find_secrets(item, str(key))
    elif isinstance(value, list | tuple):
        for previous, item in zip(("", *value), value, strict=False):  # as in --token, VALUE
            yield from find_secrets(item, previous if isinstance(previous, str) and previous.startswith("-") else "")
    elif isinstance(value, str):
        pairs = [(name, re.sub(r"^(Bearer|Basic|Token) +", "", value.strip())), *_ASSIGNED.findall(value)]
        yield from (form for key, text in pairs if _is_secret(key, text) for form in (text, unquote(text)))
        yield from SECRET_PATTERN.findall(value)
        yield from _passwords(value)


def refuse_secrets(settings: Mapping[str, Any], fix: str, prefix: str = "") -> None:
    """Raise `BadInput` if settings that will be stored or shown hold a secret. The message never repeats it."""
    # A suite's ${NAME} may be a plain value, such as a model's name, that a setting rightly repeats.
    secrets = {key: var for key, var in environment_secrets().items() if var not in _marked or _is_secret(var, key)}

    def check(node: Mapping[str, Any], place: str) -> None:
        for key, value in node.items():
            if isinstance(value, Mapping):
                check(value, f"{place}{key}.")
            elif variable := next((name for secret, name in secrets.items() if secret in str(value)), None):
                raise BadInput(f"{place}{key} holds the value of {variable}, which must not be stored or shown; {fix}")
            elif any(find_secrets(value, str(key))):
                raise BadInput(f"{place}{key} holds a key, which must not be stored or shown; {fix}")

    check(settings, prefix)


def scrubber(keys: Iterable[str]) -> Scrub:
    """Return a function that hides each key, and each secret that `note_variable` is told of, even later."""
    given = tuple(keys)

    @lru_cache(maxsize=1)
    def current(_: int) -> Scrub:
        return _scrubber([*given, *_noted])

    return lambda text: current(len(_noted))(text)


def _scrubber(keys: Iterable[str]) -> Scrub:
    """Return a function that hides each key: as it is, and as JSON, nested JSON, Python or a URL would escape it."""
    spellings: set[str] = set()
    for key in (key for key in keys if len(key) >= _MIN_LENGTH):
        in_json, raw = json.dumps(key)[1:-1], os.fsencode(key)  # a variable need not be UTF-8
        escaped = (in_json, in_json.replace("/", "\\/"), json.dumps(key, ensure_ascii=False)[1:-1])
        spellings.update(escaped, (json.dumps(text)[1:-1] for text in escaped))
        spellings.update((key, repr(key)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw)))
    longest_first = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))

    def scrub(text: str) -> str:
        for spelling in longest_first:
            text = text.replace(spelling, REDACTED)
        return text

    return scrub


def scrub_bytes(scrub: Scrub, data: bytes) -> bytes:
    return scrub(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def redact(message: str) -> str:
    """Hide secrets in a warning or an error, which may quote a setting or another program."""
    return scrubber([*environment_secrets(), *find_secrets(message)])(message)


def _secrets_in_variable(name: str, text: str) -> list[str]:
    value = text.strip()
    whole = _is_secret(name, value) or (name in _marked and looks_like_secret(value))
    return [*([value] if whole else []), *_passwords(value)]


@lru_cache(maxsize=1024)
def _is_secret(name: str, value: str) -> bool:
    words = "_".join(name_words(name))
    secret_name = _SECRET_NAME.search(words) or (len(value) >= 16 and _AMBIGUOUS_NAME.search(words))
    return bool(secret_name) and not _HARMLESS_NAME.search(words) and looks_like_secret(value)


def _passwords(text: str) -> list[str]:
    passwords = filter(looks_like_secret, _PASSWORD.findall(text))
    return [spelling for password in passwords for spelling in (password, unquote(password))]
