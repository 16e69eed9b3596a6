"""The `workspace:` source: read, write, edit and bash. All four act through the episode's box, never on the host."""

from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import field_validator

from agentbench.errors import BadInput, ToolError
from agentbench.records import Tool
from agentbench.sandboxes.box import Box
from agentbench.tools.source import Connection, Invoke, ToolSource, ToolTimeout

_NOTE_CHARACTERS = 100  # characters kept free for a note on what was left out


class WorkspaceSource(ToolSource):
    kind = "workspace"
    external = False
    needs_sandbox = True

    workspace: bool

    @field_validator("workspace")
    @classmethod
    def _is_on(cls, on: bool) -> bool:
        if not on:
            raise ValueError("workspace can only be true; remove the entry, or list tools under exclude")
        return on

    @property
    def label(self) -> str:
        return "workspace"

    def connect(self, folder: Path) -> AbstractAsyncContextManager[Connection]:
        def episode(box: Box | None) -> AbstractAsyncContextManager[Invoke]:
            if box is None:
                raise BadInput("the workspace tools need a sandbox, and this command opens none; use `run` or `check`")
            timeout = self.timeout if "timeout" in self.model_fields_set else box.timeout
            return nullcontext(_Workspace(box, timeout, max(self.max_output - _NOTE_CHARACTERS, 2)).invoke)

        return nullcontext(Connection(_tools(), episode, fresh=True))


def _tools() -> tuple[Tool, ...]:
    def tool(name: str, description: str, *texts: str, **optional: dict[str, Any]) -> Tool:
        properties = {text: {"type": "string"} for text in texts} | optional
        schema = {"type": "object", "properties": properties, "required": list(texts), "additionalProperties": False}
        reads, writes = name == "read", name in ("write", "edit")
        return Tool(name=name, description=description, parameters=schema, read_only=reads, writes=writes)

    return (
        tool("read", "Read a text file, from line `offset` on.", "path", offset={"type": "integer", "minimum": 1}),
        tool("write", "Create or replace a file.", "path", "content"),
        tool("edit", "Replace text that occurs once in a file.", "path", "old_text", "new_text"),
        tool("bash", "Run a shell command in the working folder, and see its output.", "command"),
    )


@dataclass(frozen=True)
class _Workspace:
    box: Box
    timeout: float
    max_characters: int

    async def invoke(self, name: str, arguments: dict[str, Any]) -> str:
        try:
            return await getattr(self, name)(**arguments)
        except OSError as error:
            raise ToolError(str(error)) from None

    async def read(self, path: str, offset: int = 1) -> str:
        data = await self.box.read(path)
        if b"\0" in data:
            raise ToolError(f"{path} is not text: it holds {len(data):,} bytes of binary data")
        lines = data.decode("utf-8-sig", "replace").split("\n")
        if offset > len(lines):
            raise ToolError(f"{path} ends before line {offset}")
        text = "\n".join(lines[int(offset) - 1 :])
        if len(text) <= self.max_characters:
            return text
        shown = text[: self.max_characters].rpartition("\n")[0] or text[: self.max_characters]
        next_line = offset + shown.count("\n") + 1
        return f"{shown}\n[cut: {len(text) - len(shown):,} more characters; the next line is offset={next_line}]"

    async def write(self, path: str, content: str) -> str:
        await self.box.write(path, content)
        return f"Wrote {path}"

    async def edit(self, path: str, old_text: str, new_text: str) -> str:
        data = await self.box.read(path)  # bytes, so that the rest stays as it is in any encoding
        old, new = (text.encode(errors="replace") for text in (old_text, new_text))
        if old not in data and b"\r\n" in data:
            old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
        if not old:
            raise ToolError("old_text is empty; give the text to replace")
        count = data.count(old)
        if count == 1 and data.find(old) != data.rfind(old):  # they overlap
            count = 2
        if count != 1:
            raise ToolError(f"old_text occurs {count} times in {path}; give text that occurs exactly once")
        await self.box.write(path, data.replace(old, new))
        return f"Edited {path}"

    async def bash(self, command: str) -> str:
        result = await self.box.run(["bash", "-c", f"exec 2>&1; {command}"], timeout=self.timeout)
        output = (result.stdout + result.stderr).rstrip("\n")
        if (excess := len(output) - self.max_characters) > 0:  # a traceback's cause is at the end
            half = self.max_characters // 2
            output = f"{output[:half]}\n[cut: {excess + result.cut:,} characters]\n{output[-half:]}"
        if result.timed_out:
            raise ToolTimeout(f"stopped after {self.timeout:g} seconds\n{output}".rstrip())
        if result.status:
            reason = "out of memory" if result.out_of_memory else f"exit status {result.status}"
            raise ToolError(f"{reason}\n{output}".rstrip())
        return output or "(no output)"
