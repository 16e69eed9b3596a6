"""Runs one cell in this process, and turns any failure into an outcome so that the other cells go on."""

import gc
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agentbench.errors import Outage
from agentbench.interrupts import reraise_interrupt
from agentbench.scoring.tracking import Tracking, track
from agentbench.scripts.cli.console import EXPECTED_ERRORS, report_error
from agentbench.scripts.cli.invocation import convert, run_command
from agentbench.scripts.sweeps.cells import Cell
from agentbench.scripts.sweeps.jobs import CellOutcome
from agentbench.secrets import redact

_REASONS = {0: "done", 1: "a threshold was missed", 3: "some episodes could not run"}


def run_cell(cell: Cell, work: Callable[[], int] | None = None) -> CellOutcome:
    """Run the cell's command, or `work` in its place."""
    wandb_runs = _wandb_runs(cell)
    try:
        status = work() if work else run_command(cell.command, cell.settings)
        return CellOutcome(status, _REASONS.get(status, f"exit status {status}"))
    except BrokenPipeError:
        raise
    except EXPECTED_ERRORS as error:
        reraise_interrupt(error)
        outcome = CellOutcome(report_error(error), redact(str(error)))
    except (Exception, SystemExit) as error:
        reraise_interrupt(error)
        traceback.print_exc()
        outcome = CellOutcome(3, redact(f"crashed: {type(error).__name__}: {error}"))
    finally:
        gc.collect()  # the next cell needs the memory of this one's model
    if _wandb_runs(cell) == wandb_runs:
        _log_failed_run(cell)
    return outcome


def _wandb_runs(cell: Cell) -> set[Path]:
    return set(cell.out.glob("**/wandb/*run-*")) if cell.out else set()


def _log_failed_run(cell: Cell) -> None:
    """Log a failed W&B run for a cell that failed before its own began, so that the group shows every cell."""
    if cell.out is None or "wandb" not in cell.settings:
        return
    tracking = convert("wandb", cell.settings["wandb"], Tracking | None) or Tracking()
    # A folder with other files in it could not be claimed by the next attempt.
    folder = cell.out if (cell.out / "config.yaml").exists() else cell.out / ".failed"
    with suppress(Outage), track(tracking, folder, cell.name, cell.command, {"command": cell.command}):
        raise Outage  # `track` marks its run as failed if the block raises
