"""A Skill: documentation for an agent, kept as NAME/SKILL.md. The format is that of agentskills.io/specification."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator

from agentbench.errors import BadInput
from agentbench.files import atomic_write, digest
from agentbench.inputs.text import read_text
from agentbench.inputs.yaml_text import read_yaml, write_yaml
from agentbench.records import Record
from agentbench.validation import explain_error

FILE = "SKILL.md"
MAX_NAME_LENGTH, LONGEST_DESCRIPTION = 64, 1024
_FRONT_MATTER = re.compile(r"\s*^---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_IN_PROMPT = re.compile(r'<skill name="[a-z0-9-]+">\n.*\n</skill>', re.DOTALL)
_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*(\w*).*\n((?s:.*?))^[ \t]*\1", re.MULTILINE)
_SHELLS = ("sh", "bash", "zsh", "shell", "console")
# A program, after any prompt, variables and launcher. `x = 1` and `f(x)` are code, not commands.
_PROGRAM = re.compile(
    r"(?:\$ )?(?:\w+=\S* +)*(?:python3? -m |uvx |uv run |npx )?(?:\./)?([a-z][\w.-]*)(?: +(?![ =])|$)", re.ASCII
)
_ONLY_WORDS = re.compile(r"(?!(?:import|from|class|def|return|raise|with) )[a-z][\w-]*( [\w./<>-]+)+")
_HAS_OPTION = re.compile(r" --?[a-z]")
_COMMON_PROGRAMS = re.compile(
    r"awk|bash|cat|cd|cp|curl|do|done|echo|else|export|fi|find|for|from|git|grep|head|if|import|jq|ls|mkdir|mv|pip3?"
    r"|print|printf|python3?|rm|sed|sh|sort|source|sudo|tail|then|uv|wc|while|xargs"
)


class Skill(Record):
    name: str
    description: str
    body: str  # Markdown
    more: dict[str, Any] = Field(default_factory=dict)  # the rest of the front matter, such as `license`

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name != skill_name(name):
            rule = f"at most {MAX_NAME_LENGTH} lower-case letters and digits, with single hyphens between them"
            raise ValueError(f'the name "{name[:80]}" must be {rule}; write "{skill_name(name)}"')
        return name

    @field_validator("description")
    @classmethod
    def _check_description(cls, text: str) -> str:
        if not 0 < len(text := text.strip()) <= LONGEST_DESCRIPTION:
            fix = f"say in 1 to {LONGEST_DESCRIPTION:,} what the Skill does and when to use it"
            raise ValueError(f"the description has {len(text):,} characters; {fix}")
        return text

    @field_validator("body")
    @classmethod
    def _check_body(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("nothing follows the front matter; write the instructions there")
        return text.strip()

    @property
    def text(self) -> str:
        front = {"name": self.name, "description": self.description, **self.more}
        return f"---\n{write_yaml(front)}---\n\n{self.body}\n"

    @property
    def digest(self) -> str:
        """Hash the parts that a model reads."""
        return digest([self.name, self.description, self.body])

    @property
    def commands(self) -> tuple[str, ...]:
        return commands_in(self.body)


def skill_name(text: str) -> str:
    """Return the nearest valid name."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:MAX_NAME_LENGTH].rstrip("-") or "skill"


def commands_in(markdown: str) -> tuple[str, ...]:
    """Return the programs that the Markdown shows being run, apart from common ones such as `cat` and `python`.

    Outside a shell's code block, a line counts only if it has a prompt or an option, or is inline and only words.
    """
    inline_code = re.findall(r"`([^`\n]+)`", _FENCED.sub("", markdown))
    lines = [(span, bool(_ONLY_WORDS.fullmatch(span))) for span in inline_code]
    for _, language, block in _FENCED.findall(markdown):
        block = re.sub(r"(?ms)<<-? ?['\"]?(\w+).*?^\1$", "", block.replace("\\\n", " "))  # a here-document is input
        prompted = re.search(r"(?m)^\s*\$ ", block)  # then the other lines are output
        if not language or language.lower() in _SHELLS:
            lines += [(line.strip(), bool(language) and not prompted) for line in block.splitlines()]
    commands = [line for line, is_shell in lines if is_shell or line.startswith("$ ") or _HAS_OPTION.search(line)]
    matches = (_PROGRAM.match(part) for line in commands for part in re.split(r" (?:\||&&) ", line))
    programs = [match[1] for match in matches if match]
    return tuple(name for name in dict.fromkeys(programs) if not _COMMON_PROGRAMS.fullmatch(name))


def read_skill(path: Path) -> Skill:
    """Read a SKILL.md, or the one in a folder. The Skill's name must be its folder's."""
    file = path
    if path.is_dir():
        file = next((entry for entry in sorted(path.iterdir()) if entry.name.lower() == FILE.lower()), path / FILE)
    skill = parse_skill(read_text(file, f"a {FILE}, or the folder that holds it"), str(file))
    if skill.name != (folder := file.absolute().parent.name):
        fix = f"move the file to {skill.name}/{FILE}, or change the name"
        raise BadInput(f'{file}: the name "{skill.name}" must be that of its folder, "{folder}"; {fix}')
    return skill


def parse_skill(text: str, place: str) -> Skill:
    """Parse the text of a SKILL.md. Any error message begins with `place`."""
    if not (match := _FRONT_MATTER.match(text.replace("\r\n", "\n"))):
        raise BadInput(f"{place}:1: a Skill begins with `name:` and `description:` between two lines of ---; add them")
    lines_before = "\n" * match.string.count("\n", 0, match.start(1))
    front = read_yaml(lines_before + match[1], place, lambda _, text: text, strict=False).data
    more = dict(front) if isinstance(front, dict) else {}
    fields = {key: more.pop(key) for key in ("name", "description") if key in more}
    try:
        return Skill.model_validate({**fields, "body": match[2], "more": more})
    except ValidationError as invalid:
        raise BadInput(f"{place}: {explain_error(invalid.errors()[0], Skill)}") from None


def write_skill(skill: Skill, parent: Path) -> Path:
    path = parent / skill.name / FILE
    with atomic_write(path) as file:
        file.write(skill.text)
    return path


def with_skill(system: str | None, skill: Skill) -> str:
    """Append the Skill to a system prompt. A task's own prompt replaces the suite's, so it needs this too."""
    block = f'<skill name="{skill.name}">\n{skill.description}\n\n{skill.body}\n</skill>'
    return f"{system}\n\n{block}" if system else block


def skill_in(prompt: str) -> str:
    """Return the part of a prompt that `with_skill` added, if any."""
    match = _IN_PROMPT.search(prompt)
    return match[0] if match else ""
