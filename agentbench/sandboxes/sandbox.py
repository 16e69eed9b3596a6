"""The interface of every sandbox. A back end only starts the supervisor somewhere, and opens a channel to it."""

import asyncio
import os
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt

from agentbench.errors import BadInput
from agentbench.limits import MB
from agentbench.records import Record
from agentbench.sandboxes.box import Box
from agentbench.sandboxes.channel import Channel
from agentbench.sandboxes.grants import Grants
from agentbench.secrets import environment_secrets, find_secrets, looks_like_secret, scrubber


class Sandbox(Record):
    timeout: PositiveFloat = 60  # seconds for one command
    memory_mb: PositiveInt = 4096
    processes: PositiveInt = 256  # threads count too
    disk_mb: PositiveInt = 1024
    output_bytes: PositiveInt = 100_000  # kept of a command's stdout, and of its stderr: the start and the end

    isolates: ClassVar[bool] = True
    local: ClassVar[bool] = False  # whether this machine's programs, such as a granted virtual environment, run there

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def require(self, grants: Grants | None = None) -> None:
        """Raise BadInput, with the fix, unless a box with these grants can be opened."""
        grants = grants or Grants()
        grants.require()
        sources = [source.resolve() for source in grants.files.values()]
        size = sum(path.lstat().st_size for source in sources for path in (source, *source.rglob("*"))) / MB
        if size > self.disk_mb:
            raise BadInput(
                f"sandbox.files: {size:.0f} MB do not fit the box's {self.disk_mb} MB. "
                "Raise sandbox.disk_mb, or grant them with sandbox.read"
            )
        for folder in map(Path, grants.path):
            if not self.local and (folder.parent / "pyvenv.cfg").exists():
                raise BadInput(
                    f"sandbox={self.name} cannot run {folder.parent}, a virtual environment of this machine; "
                    "use sandbox=bubblewrap, on Linux"
                )

    @abstractmethod
    def connect(self, grants: Grants) -> AbstractAsyncContextManager[Channel]:
        """Start `supervisor_command()` in a fresh place, which is destroyed on exit. Raises Outage if it cannot."""

    @asynccontextmanager
    async def open(self, grants: Grants | None = None) -> AsyncIterator[Box]:
        """Open a fresh box. On exit its processes and files are gone."""
        grants = grants or Grants()
        grants.require()
        host_variables = {name: os.environ[name] for name in grants.env}
        secrets = [
            *environment_secrets(),
            *filter(looks_like_secret, map(str.strip, host_variables.values())),
            *find_secrets(grants.variables),
        ]
        async with (
            self.connect(grants) as channel,
            Box(channel, self.timeout, self.output_bytes, scrubber(secrets)) as box,
        ):
            await box.set_up(self.memory_mb * MB, self.disk_mb * MB, grants.path, host_variables | grants.variables)
            if grants.files:
                await box.unpack(await asyncio.to_thread(grants.archive))
            yield box
