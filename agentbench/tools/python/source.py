"""The `python:` source: a module's public functions, or the methods of a class with one instance an episode."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Self

from pydantic import Field

from agentbench.tools.source import Connection, ToolSource, rebase_target


class PythonSource(ToolSource):
    kind = "python"
    external = False

    python: str = Field(min_length=1)  # file.py or package.module, then :Class, :function or :object if any
    parallel: bool | None = None  # whether episodes may call it from several threads; by default, read from its code

    @property
    def label(self) -> str:
        return f"python: {self.python}"

    def connect(self, folder: Path) -> AbstractAsyncContextManager[Connection]:
        from agentbench.tools.python.host import connect  # reading a suite should not pay for the docstring parser

        return connect(self, self.python, self.parallel, folder)

    def hook_in(self, hook: str) -> str | None:
        """Return the function that a `file.py:function` hook names, if that file is this source's."""
        module, _, name = hook.partition(":")
        return name if Path(module) == Path(self.python.partition(":")[0]) else None

    def relative_to(self, old_folder: Path, new_folder: Path) -> Self:
        target = rebase_target(self.python, old_folder, new_folder)
        return super().relative_to(old_folder, new_folder).model_copy(update={"python": target})
