"""Trying a cell: its checks alone, or all of it in such a way that its failure stays its own."""

import gc
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from agentbench.errors import BadInput
from agentbench.interrupts import reraise_interrupt
from agentbench.models import adapter
from agentbench.records import Record
from agentbench.scoring.tracking import Tracking, track
from agentbench.scripts.cli.console import visible
from agentbench.scripts.cli.invocation import TOLD, build, perform, plan, status_of
from agentbench.scripts.sweeps.cells import Cell
from agentbench.secrets import redact
from agentbench.store import Run, require_claimable

_WRITTEN_LAST = {"train": adapter.RECORD, "loop": "compare.json"}
_REASONS = {0: "done", 1: "a threshold was missed", 3: "some episodes could not run"}


class Outcome(Record):
    status: int  # as the command would exit
    reason: str


class Checked(NamedTuple):
    config: dict[str, Any] | None = None  # what it would store; None where that cannot be known yet
    finished: bool = False


def check_cell(cell: Cell) -> Checked:
    """Raises what the cell would refuse before it writes anything. No weights load, and no model is asked."""
    try:
        if cell.out is None or (planned := plan(cell.command, cell.settings)) is None:
            return Checked()
        require_claimable(cell.out, planned.config)
    except BadInput:
        raise
    except Exception as error:  # such as a tool server that is down: no bad value, so this cell alone fails, later
        reraise_interrupt(error)
        return Checked()
    return Checked(planned.config, _is_finished(cell.command, cell.out, planned.config))


def attempt(cell: Cell, work: Callable[[], int] | None = None) -> Outcome:
    """Runs the cell, or `work` in its name."""
    tracked = _tracked(cell)
    try:
        status = work() if work else perform(cell.command, cell.settings)
        return Outcome(status=status, reason=_REASONS.get(status, f"exit status {status}"))
    except BrokenPipeError:
        raise
    except TOLD as error:
        reraise_interrupt(error)
        print(visible(f"error: {error}"), file=sys.stderr)
        outcome = Outcome(status=status_of(error), reason=redact(str(error)))
    except (Exception, SystemExit) as error:
        reraise_interrupt(error)
        traceback.print_exc()
        outcome = Outcome(status=status_of(error), reason=redact(f"crashed: {type(error).__name__}: {error}"))
    finally:
        gc.collect()  # the next cell needs the memory of this one's model
    if _tracked(cell) == tracked:
        _mark_failed(cell)
    return outcome


def _is_finished(command: str, out: Path, config: dict[str, Any]) -> bool:
    if command != "run":
        return command in _WRITTEN_LAST and (out / _WRITTEN_LAST[command]).exists()
    if not (out / "trajectories").is_dir():
        return False
    played = sum(trajectory.stop != "outage" for trajectory in Run.open(out).trajectories())
    return bool(played >= config["provenance"]["planned"])


def _tracked(cell: Cell) -> set[Path]:
    return set(cell.out.glob("**/wandb/*run-*")) if cell.out else set()


def _mark_failed(cell: Cell) -> None:
    """A cell that failed before its W&B run began gets one, so that its group shows every cell."""
    if cell.out is None or "wandb" not in cell.settings:
        return
    tracking = build("wandb", cell.settings["wandb"], Tracking | None) or Tracking()
    # A folder with other files in it could not be claimed by the next attempt.
    folder = cell.out if (cell.out / "config.yaml").exists() else cell.out / ".failed"
    with suppress(_Failed), track(tracking, folder, cell.name, cell.command, {"command": cell.command}):
        raise _Failed


class _Failed(Exception):
    pass
