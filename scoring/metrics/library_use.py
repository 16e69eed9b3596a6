"""Measures how an agent used a library: the tokens spent on discovering it, and CLI commands mistaken for tools."""

import re
from collections.abc import Collection, Iterator

from agentbench.formats.syntax import arguments_of
from agentbench.records import Call, Trajectory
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
    """Estimate the tokens that the episode would have saved if the agent had known the library already.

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
    """Return the Skill's commands, and `known` ones, that the agent called as if they were tools or functions."""
    commands = dict.fromkeys([*known, *commands_in(_skill_text(trajectory))])
    tools = {tool.name for tool in trajectory.tools}
    called = [call.name for _, call, _ in trajectory.exchanges if call.name not in tools]
    return [command for command in commands if any(_normalise(name).startswith(_normalise(command)) for name in called)]


def _normalise(name: str) -> str:
    """Normalise a name, so that `tally_words` and `Tally.words` begin with `tally`, and `tallying` does not."""
    return re.sub(r"[\W_]+", " ", name.casefold()).strip() + " "


def _skill_text(trajectory: Trajectory) -> str:
    return next(filter(None, (skill_in(message.content) for message in trajectory.opening)), "")


def _skill_share(trajectory: Trajectory) -> float:
    if not (skill := _skill_text(trajectory)):
        return 0.0
    shown = {"name", "description", "parameters"}
    declared = sum(len(tool.model_dump_json(include=shown)) for tool in trajectory.offered)
    return len(skill) / (declared + sum(len(message.content) for message in trajectory.opening))


def _lookup_shares(trajectory: Trajectory) -> Iterator[float]:
    """Yield, for each step, the share of its calls and results that is a look-up."""
    task_files = set(_file_names(trajectory.task.prompt))  # the task's inputs, and then what the agent writes
    for step in trajectory.steps:
        results = {message.call_id: len(message.content) for message in step.observations}
        sizes = [
            (1 + len(call.arguments) + results.get(call.id, 0), _call_looks_up(call, task_files))
            for call in step.reply.message.calls
        ]
        if step.code is not None and step.answer is None and _text_looks_up(step.code, task_files):
            yield 1.0
        else:
            yield sum(size for size, looks_up in sizes if looks_up) / sum(size for size, _ in sizes) if sizes else 0.0


def _call_looks_up(call: Call, task_files: set[str]) -> bool:
    """Return whether the call reads docs, source or help. Add any file that it writes to `task_files`."""
    arguments = arguments_of(call)
    command, path = str(arguments.get("command", "")), str(arguments.get("path", ""))
    task_files.update(_file_names(" ".join([*_WRITTEN.findall(command), path if call.name == "write" else ""])))
    if call.name == "bash":
        return _text_looks_up(command, task_files)
    return call.name == "read" and _is_library_file(path, task_files)


def _text_looks_up(text: str, task_files: set[str]) -> bool:
    paths = [word.strip("'\"") for word in " ".join(_SHELL_READ.findall(text)).split()] + _OPENED.findall(text)
    return bool(_ASKS_FOR_HELP.search(text)) or any(_is_library_file(path, task_files) for path in paths)


def _is_library_file(path: str, task_files: set[str]) -> bool:
    return bool(_DOCS_OR_SOURCE.search(path)) and path.rpartition("/")[2] not in task_files


def _file_names(text: str) -> list[str]:
    names = (word.rstrip(".") for word in re.findall(r"[\w.-]+", text))
    return [name for name in names if "." in name and not name.lower().startswith("readme")]
