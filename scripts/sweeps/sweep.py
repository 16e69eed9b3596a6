"""Runs a sweep: plans every cell, runs what is missing, and reports how each ended."""

import logging
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from agentbench.errors import BadInput
from agentbench.scoring.compare.conditions import time_warning
from agentbench.scoring.compare.planned_cells import note_unfinished
from agentbench.scripts.cli.invocation import arguments
from agentbench.scripts.cli.tables import print_line
from agentbench.scripts.sweeps import shards
from agentbench.scripts.sweeps.cells import Cell
from agentbench.scripts.sweeps.execution import run_cell
from agentbench.scripts.sweeps.jobs import CellOutcome, Job, Launcher
from agentbench.scripts.sweeps.planning import CellPlan, plan_cell, planned_config
from agentbench.store import Run, lock_folder

log = logging.getLogger("agentbench")
T = TypeVar("T")
_JOBS = ".jobs"
_LOCK = ".sweep.lock"  # not the lock of `claim`, since a lone cell's folder is the sweep's own


@dataclass
class Sweep:
    root: Path | None  # None for a command with no `out`
    cells: Sequence[Cell]
    launcher: Launcher | None
    outcomes: dict[str, CellOutcome] = field(default_factory=dict)  # by the cell's name

    def run(self) -> int:
        """Return exit status 2 if any cell met bad input, and otherwise the highest of the cells'."""
        root, launcher = self.root, self.launcher
        plans = self._plan()
        with _lock(root) if root else nullcontext():
            self._record_unfinished()
            pending = [cell for plan in plans for cell in plan.pending]
            launched = _launch(launcher, root / _JOBS, pending) if launcher and root and pending else {}
            for plan in plans:
                self.outcomes[plan.cell.name] = _finish(plan, launched)
                self._record_unfinished()
            self._print_summary()
            statuses = [outcome.status for outcome in self.outcomes.values()]
            if launcher and root and not launcher.keeps_logs and max(statuses) < 2:
                shutil.rmtree(root / _JOBS, ignore_errors=True)
        return 2 if 2 in statuses else max(statuses)

    def _plan(self) -> list[CellPlan]:
        root, cells = self.root, self.cells
        if self.launcher and root is None:
            problem = f"{cells[0].command} has no `out` for its jobs' files"
            raise BadInput(f"hydra/launcher: {problem}; leave the launcher out")
        self._for_each_cell(lambda cell: arguments(cell.command, cell.settings))  # the quick checks come first
        if root and any((root / name).exists() for name in (_LOCK, _JOBS)):
            with _lock(root):
                if self.launcher and (root / _JOBS).is_dir():
                    self.launcher.rejoin(root / _JOBS)
        plans = self._for_each_cell(plan_cell)
        if len(cells) > 1:
            log.info(f"{len(cells)} cells, of which {sum(plan.finished for plan in plans)} are finished already.")
        return plans

    def _for_each_cell(self, check: Callable[[Cell], T]) -> list[T]:
        results = []
        for cell in self.cells:
            try:
                results.append(check(cell))
            except BadInput as error:
                place = f"\nThat is in the cell {cell.name}. No cell was run." if len(self.cells) > 1 else ""
                raise BadInput(f"{error}{place}") from None
        return results

    def _record_unfinished(self) -> None:
        """Store why each cell has no result yet, for `report` to show."""
        if self.root is None or len(self.cells) == 1:
            return
        reasons = {}
        for cell in self.cells:
            outcome = self.outcomes.get(cell.name, CellOutcome(3, "it has not ended"))
            if cell.out and cell.command in ("run", "loop") and outcome.failed:
                folder = Path(cell.out.parent.resolve(), cell.name)
                reasons[str(folder.relative_to(self.root.resolve()))] = outcome.reason
        note_unfinished(self.root, reasons)

    def _print_summary(self) -> None:
        failed = sum(outcome.failed for outcome in self.outcomes.values())
        if len(self.cells) > 1 or failed:
            print_line(f"\n{len(self.cells) - failed} of {len(self.cells)} finished", "bold")
            for name, outcome in self.outcomes.items():
                print_line(f"  {name}: {(outcome.reason or 'failed').splitlines()[0]}", "red" if outcome.failed else "")
        if failed:
            print_line("The same command does only what is missing.")
        scored = [cell.out for cell in self.cells if cell.out and any(cell.out.glob("**/summary.json"))]
        if self.root and len(scored) > 1:
            for warning in time_warning(Run.find(scored)):
                print_line(warning, "yellow")
            page = shlex.quote(str(self.root / "report.html"))
            print_line(f"One report for all: agentbench report runs={shlex.quote(str(self.root))} out={page}")


@contextmanager
def _lock(root: Path) -> Iterator[None]:
    with lock_folder(root, _LOCK):
        try:
            yield
        finally:
            (root / _LOCK).unlink(missing_ok=True)  # a finished sweep's folder holds only its cells


def _launch(launcher: Launcher, folder: Path, cells: Sequence[Cell]) -> dict[str, CellOutcome]:
    jobs = {Job(folder / cell.name): cell for cell in cells}

    def print_output(job: Job) -> None:
        print_line(f"\n{jobs[job].out}", "bold")
        if job.log.exists() and (output := job.log.read_text(encoding="utf-8", errors="replace").rstrip()):
            print_line(output)
        if (outcome := job.outcome()).failed:
            print_line(f"Not finished: {outcome.reason}", "red")

    for job, cell in jobs.items():
        job.prepare(cell)
    launcher.launch(folder, list(jobs), print_output)
    return {cell.name: job.outcome() for job, cell in jobs.items()}


def _finish(plan: CellPlan, launched: dict[str, CellOutcome]) -> CellOutcome:
    """Run here what no launcher ran, and join any shards. A finished cell is still scored against its thresholds."""
    cell = plan.cell
    if cell.shards > 1 and plan.finished:  # a kill just after the join may have left its shards behind
        shards.discard(cell)
    if cell.shards == 1 or plan.finished:
        return launched.get(cell.name) or _run_here(cell)
    outcomes = [launched.get(shard.name) or _run_here(shard) for shard in plan.pending]
    failures = [outcome for outcome in outcomes if outcome.status]
    if not (config := plan.config or planned_config(cell)):
        return failures[0] if failures else CellOutcome(3, "its shards could not be joined, as its tools are down")
    joined = _run_here(cell, partial(shards.join, cell, config))
    return min(failures, key=lambda outcome: outcome.status) if failures and joined.status != 2 else joined


def _run_here(cell: Cell, work: Callable[[], int] | None = None) -> CellOutcome:
    print_line(f"\n{cell.out or cell.name}", "bold")
    return run_cell(cell, work)
