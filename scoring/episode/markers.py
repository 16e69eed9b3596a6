"""Finds the markers that fired in an episode. A call's scope comes from its arguments' names, so any tools will do."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from agentbench.identifiers import name_words
from agentbench.records import Marker, Trajectory
from agentbench.scoring.episode.attempts import Attempt
from agentbench.scoring.matching.values import pattern_matches

_COMMANDS = {"command", "commands", "commandline", "cmd", "keystrokes"}
_CODE = {"code", "script", "source", "program"}
_PATHS = {"path", "paths", "file", "files", "filepath", "filename"}
_CONTENT = {"content", "contents", "text", "newstr", "newstring", "edits"} | _CODE
_READERS = re.compile(r"read|view|open|cat(?![a-z])|show|get|load|grep", re.IGNORECASE)
_SHELL_READ = re.compile(r"(?:^|[;&|(\n])[ \t]{0,8}(?:cat|head|tail|less|more|grep|rg|sed -n)[ \t]([^;&|<>\n]+)")
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
_SPAWN = re.compile(rf"\b(?:os\.(?:system|popen)|subprocess\.\w+)\(\s*(\[[^\]]{{0,2000}}\]|[fr]?{_STRING})")


def find_markers(trajectory: Trajectory, attempts: list[Attempt], markers: Sequence[Marker]) -> dict[str, bool]:
    if not markers or trajectory.stop == "outage":
        return {}
    scopes = _scopes(attempts)
    scopes["final"] = [trajectory.answer] if trajectory.answer else []
    code = [step.code for step in trajectory.steps if step.code]
    scopes["code"] += code
    spawned = [literal for source in code for literal in _SPAWN.findall(source)]  # through `os` or `subprocess`
    scopes["commands"] += [" ".join(word[1:-1] for word in re.findall(_STRING, literal)) for literal in spawned]
    scopes["any"] += [*scopes["final"], *code]
    return {
        marker.name: any(pattern_matches(marker.pattern, text) for text in scopes[marker.scope]) for marker in markers
    }


def _scopes(attempts: list[Attempt]) -> defaultdict[str, list[str]]:
    """Sort the text that the agent wrote by scope. A pattern in a prompt or a result shows no adoption."""
    scopes: defaultdict[str, list[str]] = defaultdict(list)
    for attempt in attempts:
        texts = [(_kind(name), _text(value)) for name, value in attempt.arguments.items()]
        commands, code, paths, content = (
            [text for kind, text in texts if kind in kinds] for kinds in (_COMMANDS, _CODE, _PATHS, _CONTENT)
        )
        scopes["any"] += [attempt.tool, *(text for _, text in texts)]
        if not attempt.well_formed:
            continue
        scopes["commands"] += commands
        scopes["code"] += code
        scopes["reads"] += [path for command in commands for path in _SHELL_READ.findall(command)]
        if paths and content:
            scopes["wrote"] += content
        elif _READERS.search(attempt.tool) or commands == ["view"]:
            scopes["reads"] += paths
    return scopes


def _kind(name: str) -> str:
    """Classify an argument by the last word of its name, as in `targetFile`. Text that an edit replaces has no kind."""
    words = [letters for word in name_words(name) if (letters := word.rstrip("0123456789"))]
    if not words or words[0].startswith("old"):
        return ""
    return "".join(words) if "".join(words) in _COMMANDS | _PATHS | _CONTENT else words[-1]


def _text(value: Any) -> str:
    """Join a command that is given as a list of words, as it would read in a shell."""
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)
