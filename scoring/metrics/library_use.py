"""How an agent met a library: the tokens that it spent finding out about it, and commands that it took for tools."""

import re
from collections.abc import Collection, Iterator

from agentbench.formats.syntax import arguments_of
from agentbench.records import Call, Step, Trajectory
from agentbench.skills import commands_in, skill_in

_ASKS_FOR_HELP = re.compile(
    r"--help\b|(?<!\bls)(?<!\bdu)(?<!\bdf)(?<!\bfree) -h[ \t]*(?:$|[;&|]|2>)|(?:^|[;&|] ?)(?:man|\S+ help)\b(?! ?[=(])"
    r"|\bpydoc3?\b|\bpip3? (?:show|list|freeze)\b|(?<![\w.])(?:help|dir)\(|\binspect\.(?:getsource|getdoc|signature)"
    r"|\.__(?:doc|all)__\b|\bgit (?:log|show|grep|ls-files)\b",
    re.MULTILINE,
)
_SHELL_READ = re.compile(
    r"(?:^|[;&|(])[ \t]{0,8}(?:cat|head|tail|less|more|grep|rg|sed -n|ls|find|tree)[ \t]([^;&|<>\n]+)", re.MULTILINE
)
_OPENED = re.compile(r"""\b(?:open|Path)\(["']([^"'\n]+)["'](?!, *(?:mode=)?["'][wax])""")
_WRITTEN = re.compile(r"(?:>|\btee )[ \t]*([^\s;&|<>]+)")
_DOCS_OR_SOURCE = re.compile(
    r"\.(?:md|mdx|rst|py|pyi|toml|cfg|ipynb)$|(?:^|/)(?:readme[^/]*|docs?|src|examples?|site-packages)(?:/|$)", re.I
)


def discovery_tokens(trajectory: Trajectory) -> float | None:
    """How many of its tokens the episode would not have needed, had the agent known the library already.

    A turn that only looks something up counts whole. What a look-up or the Skill adds to the context counts in every
    turn that reads it. Servers count whole turns, so a part of one is estimated by its share of the characters.
    """
    usages = [step.reply.usage for step in trajectory.steps]
    if not usages or any(usage.new is None or usage.generated is None for usage in usages):
        return None
    inputs = [(usage.new or 0) + (usage.cached or 0) for usage in usages]
    spent, carried = 0.0, inputs[0] * _skill_share(trajectory)
    for index, share in enumerate(_lookup_shares(trajectory)):
        generated = usages[index].generated or 0
        spent += share * generated + (inputs[index] if share == 1 else min(carried, inputs[index]))
        if index + 1 < len(inputs):
            carried += share * max(0, inputs[index + 1] - inputs[index])
    return spent


def commands_called_as_tools(trajectory: Trajectory, known: Collection[str] = ()) -> list[str]:
    """The Skill's commands, and `known` ones, that the agent called as a tool or a function where there is none."""
    commands = dict.fromkeys([*known, *commands_in(_skill(trajectory))])
    tools = {tool.name for tool in trajectory.tools}
    called = [call.name for _, call, _ in trajectory.exchanges if call.name not in tools]
    return [command for command in commands if any(_words(name).startswith(_words(command)) for name in called)]


def _words(name: str) -> str:
    """So that `tally_words`, `Tally.words` and `tally words` all begin with `tally`, and `tallying` does not."""
    return re.sub(r"[\W_]+", " ", name.casefold()).strip() + " "


def _skill(trajectory: Trajectory) -> str:
    return next(filter(None, (skill_in(message.content) for message in trajectory.opening)), "")


def _skill_share(trajectory: Trajectory) -> float:
    if not (skill := _skill(trajectory)):
        return 0.0
    shown = {"name", "description", "parameters"}
    declared = sum(len(tool.model_dump_json(include=shown)) for tool in trajectory.offered)
    return len(skill) / (declared + sum(len(message.content) for message in trajectory.opening))


def _lookup_shares(trajectory: Trajectory) -> Iterator[float]:
    """For each step, the share of its calls and results that is a look-up."""
    own = set(_file_names(trajectory.task.prompt))  # the task's inputs, and then what the agent writes
    for step in trajectory.steps:
        results = {message.call_id: len(message.content) for message in step.observations}
        sizes = [
            (1 + len(call.arguments) + results.get(call.id, 0), _call_looks_up(call, own))
            for call in step.reply.message.calls
        ]
        if _code_looks_up(step, own):
            yield 1.0
        else:
            yield sum(size for size, looks_up in sizes if looks_up) / sum(size for size, _ in sizes) if sizes else 0.0


def _code_looks_up(step: Step, own: set[str]) -> bool:
    return step.code is not None and step.answer is None and _text_looks_up(step.code, own)


def _call_looks_up(call: Call, own: set[str]) -> bool:
    """Adds to `own` any file that the call writes."""
    arguments = arguments_of(call)
    command, path = str(arguments.get("command", "")), str(arguments.get("path", ""))
    own.update(_file_names(" ".join([*_WRITTEN.findall(command), path if call.name == "write" else ""])))
    if call.name == "bash":
        return _text_looks_up(command, own)
    return call.name == "read" and _is_the_library_s(path, own)


def _text_looks_up(text: str, own: set[str]) -> bool:
    paths = [word.strip("'\"") for found in _SHELL_READ.findall(text) for word in found.split()] + _OPENED.findall(text)
    return bool(_ASKS_FOR_HELP.search(text)) or any(_is_the_library_s(path, own) for path in paths)


def _is_the_library_s(path: str, own: set[str]) -> bool:
    return bool(_DOCS_OR_SOURCE.search(path)) and path.rpartition("/")[2] not in own


def _file_names(text: str) -> list[str]:
    names = (word.rstrip(".") for word in re.findall(r"[\w.-]+", text))
    return [name for name in names if "." in name and not name.lower().startswith("readme")]
