"""Runs a sweep: checks every cell, does what is missing, and says how each ended."""

import logging
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agentbench.errors import BadInput
from agentbench.scoring.compare.comparison import hardware_warning
from agentbench.scoring.compare.planned_cells import note_unfinished
from agentbench.scripts.cli.invocation import arguments
from agentbench.scripts.cli.tables import say
from agentbench.scripts.sweeps import shards
from agentbench.scripts.sweeps.attempts import Checked, Outcome, attempt, check_cell
from agentbench.scripts.sweeps.cells import Cell
from agentbench.scripts.sweeps.jobs import Job, Launcher
from agentbench.store import Run, locked

log = logging.getLogger("agentbench")
_JOBS = ".jobs"
_LOCK = ".sweep.lock"  # not the lock of `claim`, since a lone cell's folder is the sweep's own


class _Plan(NamedTuple):
    cell: Cell
    checked: Checked
    work: list[Cell]  # what is left to play: itself, some of its shards, or nothing


def sweep(root: Path | None, cells: Sequence[Cell], launcher: Launcher | None) -> int:
    """The exit status is 2 if any cell met bad input, and otherwise the highest of the cells'."""
    if launcher and root is None:
        raise BadInput(f"hydra/launcher: {cells[0].command} has no `out` for its jobs' files; leave the launcher out")
    for cell in cells:  # the quick checks of every cell come before the slow ones of any
        with _naming(cell, cells):
            arguments(cell.command, cell.settings)
    if root and any((root / name).exists() for name in (_LOCK, _JOBS)):
        with _holding(root):
            if launcher and (root / _JOBS).is_dir():
                launcher.rejoin(root / _JOBS)
    plans = []
    for cell in cells:
        with _naming(cell, cells):
            plans.append(_plan(cell))
    if len(cells) > 1:
        log.info(f"{len(cells)} cells, of which {sum(plan.checked.finished for plan in plans)} are finished already.")
    with _holding(root) if root else nullcontext():
        return _carry_out(root, plans, launcher)


def _carry_out(root: Path | None, plans: Sequence[_Plan], launcher: Launcher | None) -> int:
    cells = [plan.cell for plan in plans]
    outcomes: dict[str, Outcome] = {}
    note = partial(_note, root, cells, outcomes)
    note()
    played = _launch(launcher, root / _JOBS, [each for p in plans for each in p.work]) if launcher and root else {}
    for plan in plans:
        outcomes[plan.cell.name] = _finish(plan, played)
        note()
    _close(root, cells, outcomes)
    statuses = [outcome.status for outcome in outcomes.values()]
    if launcher and root and not launcher.keeps_logs and max(statuses) < 2:
        shutil.rmtree(root / _JOBS, ignore_errors=True)
    return 2 if 2 in statuses else max(statuses)


@contextmanager
def _naming(cell: Cell, cells: Sequence[Cell]) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{error}\nThat is in the cell {cell.name}. No cell was run." if cells[1:] else error) from None


@contextmanager
def _holding(root: Path) -> Iterator[None]:
    with locked(root, _LOCK):
        try:
            yield
        finally:
            (root / _LOCK).unlink(missing_ok=True)  # a finished sweep's folder holds only its cells


def _plan(cell: Cell) -> _Plan:
    checked = check_cell(cell)
    if checked.finished or cell.shards == 1:
        return _Plan(cell, checked, [] if checked.finished else [cell])
    parts = shards.split(cell)
    # A shard that has not begun can differ from the whole only in having no task, and the last would be the first to.
    done = [p for p in parts if (p is parts[-1] or (p.out and p.out.exists())) and check_cell(p).finished]
    return _Plan(cell, checked, [part for part in parts if part not in done])


def _launch(launcher: Launcher, folder: Path, cells: Sequence[Cell]) -> dict[str, Outcome]:
    jobs = {Job(folder / cell.name): cell for cell in cells}
    outcomes: dict[str, Outcome] = {}

    def ended(job: Job) -> None:
        say(f"\n{jobs[job].out}", "bold")
        if job.log.exists() and (output := job.log.read_text(encoding="utf-8", errors="replace").rstrip()):
            say(output)
        outcome = outcomes[jobs[job].name] = job.outcome()
        if outcome.status > 1:
            say(f"Not finished: {outcome.reason}", "red")

    for job, cell in jobs.items():
        job.prepare(cell)
    if jobs:
        launcher.launch(folder, list(jobs), ended)
    return outcomes


def _finish(plan: _Plan, played: dict[str, Outcome]) -> Outcome:
    """Plays here whatever no launcher has. A finished cell is still scored, and held to its thresholds."""
    cell, checked, work = plan
    if cell.shards > 1 and checked.finished:  # a kill may have come between the joining and this
        shards.discard(cell)
    if cell.shards == 1 or checked.finished:
        return played.get(cell.name) or _attempt_here(cell)
    outcomes = [played.get(part.name) or _attempt_here(part) for part in work]
    failed = [outcome for outcome in outcomes if outcome.status]
    if not (config := checked.config or check_cell(cell).config):
        return (
            failed[0] if failed else Outcome(status=3, reason="its shards could not be joined, as its tools are down")
        )
    joined = _attempt_here(cell, partial(shards.join, cell, config))
    return min(failed, key=lambda outcome: outcome.status) if failed and joined.status != 2 else joined


def _attempt_here(cell: Cell, work: Callable[[], int] | None = None) -> Outcome:
    say(f"\n{cell.out or cell.name}", "bold")
    return attempt(cell, work)


def _note(root: Path | None, cells: Sequence[Cell], outcomes: dict[str, Outcome]) -> None:
    if root is None or not cells[1:]:
        return
    reasons = {}
    for cell in cells:
        outcome = outcomes.get(cell.name) or Outcome(status=3, reason="it has not ended")
        if cell.out and cell.command in ("run", "loop") and outcome.status > 1:
            reasons[str(Path(cell.out.parent.resolve(), cell.name).relative_to(root.resolve()))] = outcome.reason
    note_unfinished(root, reasons)


def _close(root: Path | None, cells: Sequence[Cell], outcomes: dict[str, Outcome]) -> None:
    failed = sum(outcome.status > 1 for outcome in outcomes.values())
    if cells[1:] or failed:
        say(f"\n{len(cells) - failed} of {len(cells)} finished", "bold")
        for name, outcome in outcomes.items():
            say(
                f"  {name}: {outcome.reason.splitlines()[0] if outcome.reason else 'failed'}",
                "red" * (outcome.status > 1),
            )
    if failed:
        say("The same command does only what is missing.")
    played = [cell.out for cell in cells if cell.out and any(cell.out.glob("**/summary.json"))]
    if root and played[1:]:
        for warning in hardware_warning(Run.find(played)):
            say(warning, "yellow")
        page = shlex.quote(str(root / "report.html"))
        say(f"One report for all: agentbench report runs={shlex.quote(str(root))} out={page}")
