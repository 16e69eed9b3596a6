"""A job: a cell in a process of its own, which shares only files with whoever launched it.

    python -m agentbench.scripts.sweeps.jobs FOLDER [OWNER_PID]

So a cell that is killed, as for want of memory, takes no other with it. Keys stay in the environment.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from agentbench.files import write_json
from agentbench.interrupts import INTERRUPTED, handling_interrupts
from agentbench.versioned import read_versioned

if TYPE_CHECKING:  # a launcher's worker only starts the process, and should not wait for these to load
    from agentbench.scripts.sweeps.attempts import Outcome
    from agentbench.scripts.sweeps.cells import Cell

FORMAT = 1
_LOOK_EVERY = 0.2  # seconds


@dataclass(frozen=True)
class Job:
    folder: Path

    @property
    def request(self) -> Path:
        return self.folder / "cell.json"

    @property
    def log(self) -> Path:
        return self.folder / "output.log"

    @property
    def result(self) -> Path:
        return self.folder / "outcome.json"

    def prepare(self, cell: "Cell") -> None:
        self.result.unlink(missing_ok=True)
        self.log.unlink(missing_ok=True)
        write_json(self.request, {"format": FORMAT, **cell.model_dump()})

    def cell(self) -> "Cell":
        from agentbench.scripts.sweeps.cells import Cell

        return Cell(**_read(self.request))

    def execute(self, owner: int | None = None) -> int:
        """Runs the cell in a new process, which does not outlive the process `owner`. Gives its return code."""
        with self.log.open("ab") as log:
            command = [sys.executable, "-P", "-u", "-m", "agentbench.scripts.sweeps.jobs", str(self.folder)]
            command += [str(owner)] if owner else []
            return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode

    def end(self, status: int, reason: str) -> None:
        """Records how it ended, unless that is known already."""
        if not self.result.exists():
            write_json(self.result, {"format": FORMAT, "status": status, "reason": reason})

    def end_with(self, code: int) -> None:
        """For a process that may have ended without a word."""
        hint = ", perhaps for want of memory" * (code == -signal.SIGKILL)
        self.end(3, f"killed by signal {-code}{hint}" if code < 0 else f"its process ended with status {code}")

    def outcome(self) -> "Outcome":
        from agentbench.scripts.sweeps.attempts import Outcome

        return Outcome(**_read(self.result))


class Launcher(Protocol):
    keeps_logs: bool  # whether the jobs' folder stays after a sweep that went well

    def rejoin(self, folder: Path) -> None:
        """Waits for jobs that an earlier command left running, and brings in their results."""

    def launch(self, folder: Path, jobs: Sequence[Job], ended: Callable[[Job], None]) -> None:
        """Runs the jobs, and calls `ended` for each once its outcome is written."""


def watch(jobs: Sequence[Job], ended: Callable[[Job], None], over: Callable[[], str | None]) -> None:
    """Hands on each job as its outcome appears, until `over` gives the reason why no more will."""
    waiting = list(jobs)
    while waiting:
        reason = over()
        for job in list(waiting):
            if reason:
                job.end(3, reason)
            if job.result.exists():
                waiting.remove(job)
                ended(job)
        time.sleep(_LOOK_EVERY * bool(waiting))


@cache
def follow(owner: int) -> None:
    """Ends this process once that one is gone. Left running, it would hold its cell against the next command."""
    import psutil

    def wait() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(owner)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_LOOK_EVERY)
        os._exit(3)

    threading.Thread(target=wait, daemon=True).start()


def _read(path: Path) -> dict[str, Any]:
    with read_versioned(path, FORMAT, "run the sweep again") as fields:
        return fields


def _main(job: Job, owner: str | None = None) -> None:
    if owner:
        follow(int(owner))
    from agentbench.scripts.cli.console import set_up_output

    set_up_output()
    from agentbench.scripts.sweeps.attempts import attempt

    outcome = attempt(job.cell())
    job.end(outcome.status, outcome.reason)


if __name__ == "__main__":
    try:
        with handling_interrupts(whole_process=True):
            _main(Job(Path(sys.argv[1])), *sys.argv[2:])
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
