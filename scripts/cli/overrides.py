"""Keeps what was typed on the command line as it was typed.

Hydra would read `revision=1.10` as 1.1, and refuse `HEAD~1` or `Zürich`. So values are quoted before it sees them, and
the commands' own annotations convert those that should be numbers.
"""

import json
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from agentbench.errors import BadInput
from agentbench.inputs.yaml_text import as_json
from agentbench.limits import DEPTH

# Hydra's own syntax.
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_PART = re.compile(rf"(?:^|(?<=[,:\[({{]))\s*(?:{_QUOTED.pattern})(?=\s*(?:[,:\])}}]|$))|[,\[\](){{}}]", re.DOTALL)
_PAIR = re.compile(r"""\s*["']?([\w.-]+)["']?\s*:(.*)""", re.DOTALL)
_FUNCTION = re.compile(r"(range|glob|sort|shuffle)\(.*\)", re.DOTALL)
_REFERENCE = re.compile(r"(?<!\\)\$\{(?:(?=\s*(?:(?P<resolver>[\w.]+):|(?P<key>\w+)[\w.\[\]-]*\s*\})))?")
_MOST_COMMAS = 8  # in one path
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
# Below the top level, as in a server's extra options, nothing may say what type a value has. These lose nothing.
_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9]))?")
_TEXT_KEYS = (".name", ".adapter", ".revision", ".group", ".project", ".entity", ".image", ".namespace")
_HOLD_JSON = {"extra_body", "template_options"}  # passed on as they are
_FLAGS = {"--config-dir": "config_dir", "-cd": "config_dir", "--cfg": "cfg", "-c": "cfg"}


class CommandLine(NamedTuple):
    overrides: list[str]
    sweep: bool = False
    config_dir: str | None = None
    cfg: str | None = None  # the part of the config to print, instead of running


def read_line(arguments: Iterable[str]) -> CommandLine:
    """Parts Hydra's flags from the overrides, and spells out the overrides' short forms."""
    overrides, sweep, flags, rest = [], False, {}, iter(arguments)
    for argument in rest:
        flag, equals, value = argument.partition("=")
        if argument in ("-m", "--multirun"):
            sweep = True
        elif flag in _FLAGS:
            flags[_FLAGS[flag]] = value if equals else next(rest, "")
            if not flags[_FLAGS[flag]]:
                raise BadInput(f"{flag} needs a value after it; see `agentbench --help`")
        else:
            overrides.append(_spelled_out(argument))
    if flags.get("cfg", "job") not in ("job", "hydra", "all"):
        raise BadInput(f"--cfg {flags['cfg']}: choose from: job, hydra, all")
    return CommandLine(overrides, sweep, flags.get("config_dir"), flags.get("cfg"))


def _spelled_out(override: str) -> str:
    override = re.sub(r"^\+?(?=students\.[\w-]+=)", "+model@", override)
    override = re.sub("^(?=(judge|adversary|teacher|student)=)", "model@", override)
    return re.sub(r"^\+?(?=shards=)", "++", re.sub("^(?=experiment=)", "+", override))


def protect_all(overrides: list[str], sweep: bool) -> list[str]:
    """Swept presets may not all spell out a key, so one inside them is added with ++, and their records judge it."""
    pairs = [override.partition("=")[::2] for override in overrides]
    swept = tuple(f"{key.rpartition('@')[2]}." for key, value in pairs if sweep and "," in value)
    return [protect("++" * override.startswith(swept) + override, sweep) for override in overrides]


def protect(override: str, sweep: bool) -> str:
    key, equals, value = override.partition("=")
    if key.startswith("~"):
        return override
    if not equals or not re.fullmatch(r"\+{0,2}[\w@./][\w@./-]*", key):
        raise BadInput(f'"{override}" is not a setting; write key=value, with no dashes before or spaces around =')
    if not value and "." not in key:  # as from an unset shell variable; as a path it would be this folder
        raise BadInput(f"{key}= has no value; give one, or leave it out")
    whole = not sweep or key in ("require", "out")  # every threshold holds for every cell
    parts = [value] if whole else _rejoined(_items(value) or value.split(","))
    return f"{key}={','.join(_written(key.lstrip('+'), part) for part in parts)}"


def bare_value(key: str, text: str) -> Any:
    """What a value with no quotes means, on the command line and in a user's preset."""
    if text == "null":
        return None
    if text and not _HOLD_JSON.isdisjoint(key.split(".")):
        return as_json(text)
    return json.loads(text) if "." in key and not key.endswith(_TEXT_KEYS) and _LITERAL.fullmatch(text) else text


def with_literal_references(override: str, is_known: Callable[[str], bool]) -> str:
    """`${x}` is text unless it names a setting or one of OmegaConf's resolvers."""

    def kept(found: re.Match[str]) -> str:
        name = found["key"] or found["resolver"]
        return found[0] if name and is_known(name) else "\\" + found[0]

    return _REFERENCE.sub(kept, override)


def _written(key: str, text: str, depth: int = 0) -> str:
    """One value in Hydra's grammar. That of `out`, or the name of a file that is there, is never a list."""
    if _QUOTED.fullmatch(text):
        return text
    if depth < DEPTH and key != "out" and not _is_there(text) and (built := _built(key, text, depth + 1)):
        return built
    if not isinstance(value := bare_value(key, text), str):
        return json.dumps(value)
    if text == "???":  # OmegaConf's mark of a missing value, for which it has no escape
        return "'?${oc.select:_,\"\"}??'"
    # Most shells leave ~ alone after = or a comma.
    return quoted(os.path.expanduser(text) if text.startswith("~/") else text)  # noqa: PTH111  (keeps the rest as typed)


def _built(key: str, text: str, depth: int) -> str | None:
    """A list, a mapping or a sweep function, if the text is one."""
    if _FUNCTION.fullmatch(text):
        return text
    opener = next((each for each in ("[", "{", "choice(") if text.startswith(each)), "")
    if not opener or text[-1] != _CLOSERS[opener[-1]] or (items := _items(text[len(opener) : -1])) is None:
        return None
    items = [item.strip() for item in _rejoined(items) if item.strip()]
    if opener == "{":
        pairs = [pair for item in items if (pair := _PAIR.fullmatch(item))]
        written = [f"{pair[1]}:{_written(f'{key}.{pair[1]}', pair[2].strip(), depth)}" for pair in pairs]
    else:
        written = [_written(key, item, depth) for item in items]
    return f"{opener}{','.join(written)}{text[-1]}" if len(written) == len(items) else None


def _items(text: str) -> list[str] | None:
    """Parted at the commas outside quotes and brackets. None where the brackets do not pair up."""
    items, begin = [], 0
    awaited: list[str] = []
    for mark in _PART.finditer(text):
        if mark[0] in _CLOSERS:
            awaited.append(_CLOSERS[mark[0]])
        elif mark[0] in _CLOSERS.values() and not (awaited and awaited.pop() == mark[0]):
            return None
        elif mark[0] == "," and not awaited:
            items.append(text[begin : mark.start()])
            begin = mark.end()
    return None if awaited else [*items, text[begin:]]


def _rejoined(items: list[str]) -> list[str]:
    """Items that together name a file or a folder were parted at a comma in that name."""
    joined, start = [], 0
    while start < len(items):
        ends = range(min(start + _MOST_COMMAS + 1, len(items)), start + 1, -1)
        end = next((end for end in ends if _is_there(",".join(items[start:end]).strip())), start + 1)
        joined.append(",".join(items[start:end]))
        start = end
    return joined


def _is_there(text: str) -> bool:
    return os.path.lexists(os.path.expanduser(text.replace("\\${", "${")))  # noqa: PTH111  (of any text)


def verbatim(text: str) -> str:
    """Quoted so that neither Hydra nor OmegaConf reads anything into it."""
    return quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", text))


def quoted(text: str) -> str:
    """In Hydra's grammar a backslash is special only before a quote, the closing one included."""
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text) + "'"
