"""No sandbox: the code runs as you, in a temporary folder, and can reach all that you can."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import ClassVar

from agentbench.sandboxes.channel import SYSTEM_PATH, Channel, host_python, subprocess_channel, supervisor_command
from agentbench.sandboxes.grants import Grants
from agentbench.sandboxes.sandbox import Sandbox


class Unsandboxed(Sandbox):
    isolates: ClassVar[bool] = False
    local: ClassVar[bool] = True

    @asynccontextmanager
    async def connect(self, grants: Grants) -> AsyncIterator[Channel]:
        python = host_python()
        with tempfile.TemporaryDirectory(prefix="agentbench-", ignore_cleanup_errors=True) as root:
            command = supervisor_command(python, root=root)
            async with subprocess_channel(command, {"PATH": f"{python.parent}:{SYSTEM_PATH}"}) as channel:
                yield channel
