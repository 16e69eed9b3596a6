"""A sandbox on Linux namespaces, through bubblewrap. It holds only the system's programs, this Python and a tmpfs."""

import os
import random
import shutil
import stat
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import cache
from pathlib import Path
from typing import ClassVar

from agentbench.errors import BadInput
from agentbench.limits import MB
from agentbench.sandboxes.channel import SYSTEM_PATH, Channel, host_python, subprocess_channel, supervisor_command
from agentbench.sandboxes.grants import Grants
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.sandboxes.seccomp import seccomp_filter
from agentbench.sandboxes.special_files import special_files

INSTALL = {
    "apt-get": "sudo apt-get install bubblewrap",
    "dnf": "sudo dnf install bubblewrap",
    "pacman": "sudo pacman -S bubblewrap",
    "zypper": "sudo zypper install bubblewrap",
    "apk": "sudo apk add bubblewrap",
}
OTHERWISE = "Or use sandbox=docker. sandbox=none runs the code with no protection."
SYSTEM_PATHS = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"]
NETWORK_PATHS = ["/etc/resolv.conf", "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust"]
PACKAGE = Path(__file__).resolve().parent.parent  # its bundled suites hold their answers


class Bubblewrap(Sandbox):
    local: ClassVar[bool] = True

    def require(self, grants: Grants | None = None) -> None:
        super().require(grants)
        if sys.platform != "linux":
            raise BadInput("bubblewrap runs only on Linux: use sandbox=docker")
        if not shutil.which("bwrap"):
            install = next((line for tool, line in INSTALL.items() if shutil.which(tool)), INSTALL["apt-get"])
            raise BadInput(f"The agent's code needs a sandbox, and bubblewrap is not installed: {install}\n{OTHERWISE}")
        with ExitStack() as stack:
            argv, env, fds = self._command(grants or Grants(), stack)
            trial = subprocess.run(argv, env=env, pass_fds=fds, input="", capture_output=True, errors="replace")
        if trial.returncode:
            raise BadInput(
                f"bubblewrap does not work here: {trial.stderr.strip()[-300:]}\n"
                "It needs version 0.7 or later, and user namespaces, which most containers forbid. On Ubuntu: "
                f"sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0\n{OTHERWISE}"
            )

    @asynccontextmanager
    async def connect(self, grants: Grants) -> AsyncIterator[Channel]:
        with ExitStack() as stack:
            async with subprocess_channel(*self._command(grants, stack)) as channel:
                stack.close()
                yield channel

    def _command(self, grants: Grants, stack: ExitStack) -> tuple[list[str], dict[str, str], list[int]]:
        fds: list[int] = []

        def pipe_fd(data: bytes) -> str:
            reader, writer = os.pipe()
            stack.callback(os.close, reader)
            os.write(writer, data)
            os.close(writer)
            fds.append(reader)
            return str(reader)

        python = host_python()
        argv = [shutil.which("bwrap") or "bwrap", "--as-pid-1", "--die-with-parent", "--new-session"]
        argv += ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--hostname", "sandbox"]
        argv += ["--cap-drop", "ALL"] + ([] if grants.network else ["--unshare-net"])
        if _is_root():
            # The kernel's process limit skips root, so the supervisor becomes a user that exists only for this box.
            user = uid = random.SystemRandom().randrange(0x7000_0000, 0x7FFE_0000)
            argv += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        else:
            user, uid = 0, 1000
            argv += ["--unshare-user", "--uid", "1000", "--gid", "1000"]

        argv += ["--proc", "/proc", "--dev", "/dev"]
        for folder, megabytes in ("/tmp", self.disk_mb), ("/dev/shm", min(64, self.disk_mb)):
            argv += ["--perms", "1777", "--size", str(megabytes * MB), "--tmpfs", folder]
        etc_files = {
            "/etc/passwd": f"agent:x:{uid}:{uid}::/tmp/box-home:/bin/sh\n",
            "/etc/group": f"agent:x:{uid}:\n",
            "/etc/hosts": "127.0.0.1 localhost sandbox\n",
        }
        for path, text in etc_files.items():
            argv += ["--perms", "0644", "--file", pipe_fd(text.encode()), path]
        if program := seccomp_filter(os.uname().machine):
            argv += ["--seccomp", pipe_fd(program)]
        argv += _mounts(grants)
        argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
        argv += supervisor_command(python, processes=self.processes, user=user, shut_sockets=bool(grants.read))
        return argv, {"PATH": f"{python.parent}:{SYSTEM_PATH}", "LC_ALL": "C"}, fds


@cache
def _is_root() -> bool:
    """Return whether this is the machine's root, and not merely a rootless container's."""
    return os.getuid() == 0 and Path("/proc/self/uid_map").read_text().split()[:2] == ["0", "0"]


def _mounts(grants: Grants) -> list[str]:
    system, system_argv = _system_mounts(grants.network)
    granted = {form for path in grants.read for form in (path.absolute(), path.resolve())}
    for path in grants.read:
        if path.resolve() in (Path("/"), Path("/tmp")):
            raise BadInput(f"sandbox.read: {path} would cover the box's own /tmp; grant the folders inside it")
    argv = system_argv + _bind(separate := {path for path in granted - system if system.isdisjoint(path.parents)})
    argv += _cover_special_files(separate | {path.resolve() for path in granted - separate})
    if PACKAGE not in granted and not (system | granted).isdisjoint(PACKAGE.parents):  # as in a conda environment
        granted_inside = {path for path in granted if path.is_relative_to(PACKAGE)}
        argv += ["--tmpfs", str(PACKAGE), *_bind(granted_inside), *_cover_special_files(granted_inside)]
        argv += ["--remount-ro", str(PACKAGE)]
    return argv


@cache
def _system_mounts(network: bool) -> tuple[set[Path], list[str]]:
    paths = [*map(Path, SYSTEM_PATHS + (NETWORK_PATHS if network else []))]
    for prefix in Path(sys.base_prefix), host_python().parent.parent:
        paths += [prefix / "bin", prefix / "lib", prefix / "lib64"]
    present = {path for path in paths if path.exists()}
    links = {path for path in present if len(path.parts) == 2 and path.resolve().parent == Path("/usr")}
    argv = [word for link in sorted(links) for word in ("--symlink", str(link.resolve()), str(link))]
    return present, argv + _bind(present - links)


def _bind(paths: set[Path]) -> list[str]:
    return [word for path in sorted(paths) if paths.isdisjoint(path.parents) for word in _bind_readably(path)]


def _cover_special_files(paths: set[Path]) -> list[str]:
    special = (file for path in sorted(paths) if paths.isdisjoint(path.parents) for file in special_files(path))
    return [word for file in special for word in ("--ro-bind", os.devnull, str(file))]


def _bind_readably(path: Path) -> list[str]:
    """Mount a path. Under root the code runs as another user, so a private folder (mkdtemp's) goes entry by entry."""
    if path.stat().st_mode & stat.S_IROTH or not _is_root() or path.is_socket() or path.is_fifo():
        return ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
    if not path.is_dir():
        raise BadInput(f"sandbox.read: {path} is private. Copy it with sandbox.files, or run: chmod o+r {path}")
    argv = ["--dir", str(path)]
    for entry in path.iterdir():
        argv += ["--symlink", str(entry.readlink()), str(entry)] if entry.is_symlink() else _bind_readably(entry)
    return argv
