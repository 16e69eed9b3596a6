"""The loop of every worker process. Each is a fork server too, so the processes form a tree:

    base            one for each interpreter; has imported pydantic and nothing of the user's
    └─ template     one for each toolbox; has imported the user's modules
       └─ worker    one for each episode; runs its calls, on a copy-on-write copy of the template's memory

Each has a channel to agentbench, and a process group of its own. When the channel closes, however agentbench ended, the
process kills its children's groups and exits.
"""

import atexit
import gc
import io
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentbench.errors import BadInput, Outage, ToolError
from agentbench.tools.python.worker.audit import Audit
from agentbench.tools.python.worker.calls import Overtime, queued_seconds
from agentbench.tools.python.worker.channel import Channel
from agentbench.tools.python.worker.modules import describe_error
from agentbench.tools.python.worker.sources import Sources

_EXIT_SECONDS = 2  # for a template to end its own workers and run the user's atexit handlers


def serve(fd: int) -> None:
    with suppress(OSError):  # when memory runs out, Linux should kill a tool and not the benchmark
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        _Server(fd).serve()
    finally:
        os._exit(0)  # with no wait for threads that a tool left behind


class _Server:
    def __init__(self, fd: int) -> None:
        self._connect(fd)
        self._children: dict[int, int] = {}  # agentbench's number for each, and its process id
        self._is_base, self._has_forked = True, False
        self._sources = Sources(Audit(lambda name, value: self._channel.send("variable", name, value)))
        # In any forked child, a tool's too: an inherited channel would hide this process's death.
        os.register_at_fork(after_in_child=lambda: self._channel.socket.close())

    def serve(self) -> None:
        while message := self._receive():
            command, *arguments = message
            if command == "fork":
                self._fork(*arguments)
            elif command == "end":
                self._end(*arguments)
            else:
                self._answer(command, arguments)
        for number in list(self._children):
            self._end(number, self._is_base)
        if self._has_forked:  # or else all that is frozen is the parent's, and reading it would copy every page
            gc.unfreeze()
        self._close()

    def _connect(self, fd: int) -> None:
        os.set_inheritable(fd, False)
        self._channel = Channel(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, fd))

    def _receive(self) -> tuple[Any, ...] | None:
        self._sources.runner.idle(self._channel.socket.fileno())
        return self._channel.receive()

    def _answer(self, command: str, arguments: list[Any]) -> None:
        began, queued = time.monotonic(), queued_seconds(os.getpid())
        try:
            method: Any = self._close if command == "close" else getattr(self._sources, command)
            reply = "ok", method(*arguments)
        except Overtime:
            reply = "raised", TimeoutError(threading.active_count() > 1)  # whether another thread may carry it on
        except MemoryError:  # which may depend on what else is running
            reply = "raised", Outage("a Python tool ran out of memory; a lower concurrency leaves it more")
        except ToolError as error:
            reply = "raised", ToolError(str(error), error.argument)
        except (BadInput, Outage) as error:  # as the base class, since agentbench cannot import the user's subclass
            reply = "raised", (BadInput if isinstance(error, BadInput) else Outage)(str(error))
        except BaseException as error:
            reply = "raised", ToolError(describe_error(error))
        if (own_seconds := time.monotonic() - began) > 0.01:
            own_seconds = max(own_seconds - (queued_seconds(os.getpid()) - queued), 0)
        self._channel.send(*reply, own_seconds)

    def _fork(self, number: int, channel: int, output: int) -> None:
        gc.freeze()  # or the child's collector would touch, and so copy, every page
        self._has_forked = True
        try:
            pid = os.fork()
        except OSError as error:
            os.write(output, f"no process could be started: {error.strerror}\n".encode())
        else:
            if pid == 0:
                self._begin_child(channel, output)
                return
            with suppress(OSError):
                os.setpgid(pid, pid)  # in both processes, since either may run first
            self._children[number] = pid
        os.close(channel)
        os.close(output)

    def _begin_child(self, channel: int, output: int) -> None:
        os.setpgid(0, 0)
        self._children, self._is_base, self._has_forked = {}, False, False
        atexit._clear()  # the parent runs its own handlers
        self._sources.runner.redirect_output(output)
        os.close(output)
        self._connect(channel)
        self._channel.send("pid", os.getpid())

    def _end(self, number: int, gently: bool, report: int | None = None) -> None:
        """Kill a child's process group, and write its exit code to `report`. `gently` lets it exit by itself first."""
        ended = status = 0
        if pid := self._children.pop(number, 0):
            deadline = time.monotonic() + gently * _EXIT_SECONDS
            while not ended and time.monotonic() < deadline:
                time.sleep(0.001)
                ended, status = os.waitpid(pid, os.WNOHANG)
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            if not ended:
                os.kill(pid, signal.SIGKILL)  # it may have left its group
                status = os.waitpid(pid, 0)[1]
        if report is not None:
            with suppress(OSError), socket.socket(fileno=report) as connection:
                connection.sendall(str(os.waitstatus_to_exitcode(status)).encode())

    def _close(self) -> None:
        """Do what a normal exit would, for what this process has made: close hooks, atexit handlers, flushes."""
        self._sources.close()
        atexit._run_exitfuncs()
        atexit._clear()
        for file in (item for item in gc.get_objects() if issubclass(type(item), io.TextIOWrapper | io.BufferedWriter)):
            with suppress(OSError, ValueError):
                file.flush()
        sys.stderr.flush()
