"""Runs one MCP server, and ends it and all that it started when it exits, when told to, or when agentbench dies.

Usage: python -I -S supervisor.py PARENT_PID PROGRAM [ARGUMENT...]. The server inherits the standard streams.
"""

import ctypes
import os
import signal
import sys
import time

POLL_SECONDS = 0.2
GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL
PR_SET_CHILD_SUBREAPER = 36


def descendants() -> list[int]:
    """List the processes below this one. Without Linux's /proc there are none, and the process group must do."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():  # noqa: PTH112, PTH208  (pathlib is slow to import)
        try:
            with open(f"/proc/{int(name)}/stat", "rb") as file:  # noqa: PTH123
                children.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
        except (OSError, ValueError, IndexError):
            continue
    below = list(children.get(os.getpid(), ()))
    for pid in below:
        below += children.get(pid, ())
    return below


def reap() -> tuple[list[int], bool]:
    """Return the children that have exited, and whether any is left."""
    exited: list[int] = []
    try:
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            exited.append(pid)
    except ChildProcessError:
        return exited, False
    return exited, True


def send(server: int, number: int) -> None:
    for pid in (-server, *descendants()):
        try:  # noqa: SIM105
            os.kill(pid, number)
        except OSError:
            pass


def main(parent: int, command: list[str]) -> None:
    if sys.platform == "linux":  # a daemon that leaves the server's process group is then adopted here
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wakers = {signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, wakers)
    try:
        server = os.posix_spawn(
            command[0], command, os.environ, setpgroup=0, setsigmask=(), setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    os.close(0)
    os.close(1)
    while os.getppid() == parent and server not in reap()[0] and signal.sigpending() <= {signal.SIGCHLD}:
        if sys.platform != "linux":
            time.sleep(POLL_SECONDS)
        elif (received := signal.sigtimedwait(wakers, POLL_SECONDS)) and received.si_signo != signal.SIGCHLD:
            break
    send(server, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while reap()[1] and time.monotonic() < deadline + GRACE_SECONDS:
        if time.monotonic() > deadline:
            send(server, signal.SIGKILL)
        time.sleep(0.01)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
