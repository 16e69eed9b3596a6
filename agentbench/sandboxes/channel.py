"""The byte stream between agentbench and the supervisor in a box."""

import asyncio
import marshal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Protocol

from agentbench.errors import Outage

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
NOBODY = 65534
GRACE_SECONDS = 10


class Channel(Protocol):
    """Only ASCII passes. Both methods raise Outage once the other end is gone."""

    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes: ...


@cache
def host_python() -> Path:
    """Return this interpreter's path outside any virtual environment."""
    return Path(sys.executable).resolve()


def supervisor_command(
    python: str | Path, *, root: str = "/tmp", processes: int = 0, user: int = 0, shut_sockets: bool = False
) -> list[str]:
    """Return the command that starts the supervisor, with its working folder under `root`.

    `processes` is the limit on processes, and `user` the uid that root drops to. 0 turns either off.
    `shut_sockets` keeps the box from the Unix sockets of processes outside it, where the kernel can.
    """
    program = _supervisor_source(compiled=python == host_python())
    return [str(python), "-I", "-S", "-c", program, root, str(processes), str(user), str(int(shut_sockets))]


@cache
def _supervisor_source(compiled: bool) -> str:
    source = Path(__file__).with_name("supervisor.py").read_text(encoding="utf-8")
    if not compiled:
        return source
    code = marshal.dumps(compile(source, "supervisor.py", "exec"))  # or each box would compile it again
    return f"import marshal; exec(marshal.loads(bytes.fromhex('{code.hex()}')))"


class _Pipes:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.stdin, self.stdout, self.stderr = process.stdin, process.stdout, process.stderr

    async def send(self, data: bytes) -> None:
        with suppress(ConnectionError):  # `receive` reports it, with the reason
            self.stdin.write(data)
            await self.stdin.drain()

    async def receive(self) -> bytes:
        if data := await self.stdout.read(2**18):
            return data
        reason = (await self.stderr.read(2**16)).decode(errors="replace").strip()[-500:]
        raise Outage(f"the sandbox stopped: {reason or 'it gave no reason'}")


@asynccontextmanager
async def subprocess_channel(
    argv: Sequence[str], env: Mapping[str, str] | None = None, pass_fds: Sequence[int] = ()
) -> AsyncIterator[Channel]:
    """Open a channel over a subprocess's pipes. The supervisor ends when they close, even if agentbench is killed."""
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, pass_fds=pass_fds, start_new_session=True
        )
    except OSError as error:
        raise Outage(f"the sandbox did not start: {error}") from error
    pipes = _Pipes(process)
    try:
        yield pipes
    finally:
        pipes.stdin.close()
        try:
            async with asyncio.timeout(GRACE_SECONDS):
                while await pipes.stdout.read(2**18):
                    pass
                await process.wait()
        except (TimeoutError, asyncio.CancelledError) as error:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
            if not isinstance(error, TimeoutError):
                raise
