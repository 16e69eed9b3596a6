"""A Docker container for each box, through the `docker` command."""

import asyncio
import csv
import io
import os
import shutil
import subprocess
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.sandboxes.channel import NOBODY, Channel, subprocess_channel, supervisor_command
from agentbench.sandboxes.grants import Grants
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.sandboxes.special_files import special_files

# Unless they are given, the docker command fills these in from ~/.docker/config.json, with any password in them.
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY")


class Docker(Sandbox):
    image: str = "python:3.12-slim"  # needs python3, sh and tar

    def require(self, grants: Grants | None = None) -> None:
        super().require(grants)
        if not shutil.which("docker"):
            raise BadInput(
                "The agent's code needs a sandbox, and Docker is not installed: see https://docs.docker.com/get-docker/"
                " (on macOS: brew install --cask docker)\nsandbox=none runs the code with no protection."
            )
        if problem := _run_docker("version"):
            raise BadInput(f"Docker's engine does not answer; start it. It said: {problem}")
        if _run_docker("image", "inspect", self.image):
            raise BadInput(f"sandbox.image: {self.image} is not on this machine; get it with: docker pull {self.image}")

    @asynccontextmanager
    async def connect(self, grants: Grants) -> AsyncIterator[Channel]:
        name = f"agentbench-{uuid.uuid4().hex}"
        memory = f"{self.memory_mb + self.disk_mb}m"  # Docker counts a tmpfs as memory
        user = f"{os.getuid() or NOBODY}:{os.getgid() or NOBODY}"  # with no group, Docker gives it root's
        argv = ["docker", "run", "--rm", "--interactive", "--name", name, "--pull", "never", "--log-driver", "none"]
        argv += ["--network", "bridge" if grants.network else "none"]
        argv += ["--user", user, "--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
        argv += ["--read-only", "--tmpfs", f"/tmp:rw,exec,mode=1777,size={self.disk_mb}m"]
        argv += ["--memory", memory, "--memory-swap", memory, "--pids-limit", str(self.processes + 1)]
        for variable in (*_PROXIES, *map(str.lower, _PROXIES)):
            argv += ["--env", f"{variable}="]
        mounts = {path: path for path in map(Path.absolute, grants.read)}
        mounts |= {file: Path("/dev/null") for path in mounts for file in special_files(path)}
        for target, source in mounts.items():
            argv += ["--mount", _mount_option(source, target)]
        python, *arguments = supervisor_command("python3", shut_sockets=bool(grants.read))
        try:
            async with subprocess_channel([*argv, "--entrypoint", python, self.image, *arguments]) as channel:
                yield channel
        finally:  # a container outlives a client that had to be killed
            await asyncio.to_thread(_run_docker, "rm", "--force", name)


def _mount_option(source: Path, target: Path) -> str:
    """Return the value of `--mount`, which Docker parses as a row of CSV."""
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(["type=bind", f"source={source}", f"target={target}", "readonly"])
    return row.getvalue()


def _run_docker(*arguments: str) -> str | None:
    """Run a docker command, and return its error, or None if it succeeded."""
    try:
        result = subprocess.run(["docker", *arguments], input="", capture_output=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (result.stderr.strip()[-300:] or f"exit status {result.returncode}") if result.returncode else None
