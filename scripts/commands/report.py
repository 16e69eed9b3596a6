"""`agentbench report`: one file for a run or a sweep, which it can also publish."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.records import Record
from agentbench.scoring.compare.planned_cells import missing_cells
from agentbench.scoring.compare.revisions import Changes, compare_revisions
from agentbench.scoring.masking import Mask
from agentbench.scoring.metrics.summary import Summary, counted, summary_of
from agentbench.scoring.report.gates import find_gates
from agentbench.scoring.report.markdown import write_markdown, write_ranking_markdown
from agentbench.scoring.report.pages import Extras, labelled, write_changes_page, write_run_page, write_sweep_page
from agentbench.scoring.report.ranking import Ranking
from agentbench.scoring.report.sections import ReportedRun
from agentbench.scoring.report.shell import SIGNATURE, require_page
from agentbench.scoring.report.space import Space
from agentbench.scoring.report.trust import mismatches, notes_of
from agentbench.scoring.run_scores import read_scores
from agentbench.scoring.tables import CSV_START, episode_rows, write_csv
from agentbench.scripts.cli.invocation import as_command
from agentbench.scripts.cli.results import exit_status
from agentbench.scripts.cli.tables import print_changes, print_notes, print_runs, say
from agentbench.store import Paths, Run, each_path


class Report(Record):
    path: Path
    runs: dict[str, Summary]  # by label
    headline: str | None = None  # which run to use, where there are several
    notes: tuple[str, ...] = ()
    changes: Changes | None = None  # where the runs hold several revisions of a library
    missing: tuple[Path, ...] = ()  # the cells that a sweep planned, and that are no run yet
    url: str | None = None  # of the Space


@as_command
def report(
    runs: Paths,
    out: str | Path,
    baseline: str | None = None,
    mask: bool = False,
    space: str | None = None,
    public: bool = False,
    dry_run: bool = False,
) -> Report:
    """Writes one page for the runs at or under `runs`: Markdown if `out` ends in .md, a table of episodes if in .csv.

    `mask` hides secrets and private values. With `space` the page is masked, listed, and pushed to that Space.
    """
    path = Path(out)
    kind = path.suffix.lower()
    require_page(path, CSV_START if kind == ".csv" else SIGNATURE)
    if space is None and (public or dry_run):
        raise BadInput(f"{'public' if public else 'dry_run'}=true is a setting of a Space; add space=OWNER/NAME")
    if space is not None and kind in (".md", ".csv"):
        raise BadInput(f"out={out}: a Space shows a page; name an .html file")
    target = None if space is None else Space(space, public)

    sides = []
    for run in Run.find(runs):
        scores = read_scores(run)
        sides.append(ReportedRun(run, scores, summary_of(run, scores)))
    if len(sides) > 1:
        sides = labelled(sides)
    roots, found = each_path(runs), [s.run for s in sides]
    present = {run.path.resolve() for run in found}
    undone = missing_cells(roots)
    missing = [cell for cell in undone if cell.resolve() not in present]
    told = (f"The cell {c.name} is {'missing' if c in missing else 'unfinished'}: {why}" for c, why in undone.items())
    extras = Extras(notes=list(told))
    if mask or target:
        extras = replace(extras, mask=Mask(found, [target.token() or ""] if target else []))
    changes = compare_revisions(found, baseline)
    if changes and not changes.cells:
        extras, changes = replace(extras, notes=[*extras.notes, *changes.notes]), None
    notes = (*extras.notes, *mismatches(sides))

    if kind == ".csv":
        name = extras.mask.name if extras.mask else str
        rows = ((side, row) for side in sides for row in episode_rows(side.run, side.scores, extras.mask))
        write_csv(path, ((name(side.label or side.run.path.name), row) for side, row in rows))
        headline = None
    elif kind == ".md":
        headline = _write_markdown(path, sides, changes, notes, extras)
    else:
        headline = _write_page(path, sides, changes, replace(extras, gates=find_gates(sides, roots)))
    return Report(
        path=path,
        runs={side.label or side.summary.title: side.summary for side in sides},
        headline=headline,
        notes=tuple(extras.notes if changes else notes),
        changes=changes,
        missing=tuple(missing),
        url=_publish(target, path, sides, extras.mask, dry_run) if target and extras.mask else None,
    )


def _write_page(path: Path, sides: Sequence[ReportedRun], changes: Changes | None, extras: Extras) -> str | None:
    if changes:
        write_changes_page(path, ", ".join(changes.steps), changes, sides=sides, extras=extras)
        return changes.headline
    if len(sides) > 1:
        return write_sweep_page(path, sides, extras)
    write_run_page(path, sides[0], extras)
    return None


def _write_markdown(
    path: Path, sides: Sequence[ReportedRun], changes: Changes | None, doubts: Sequence[str], extras: Extras
) -> str:
    if changes:
        write_markdown(path, changes.model_copy(update={"notes": (*extras.notes, *changes.notes)}), extras.mask)
        return changes.headline
    if len(sides) == 1:
        raise BadInput(
            " ".join([f"out={path}: Markdown compares two runs or more; name an .html or .csv file.", *doubts])
        )
    ranking = Ranking(sides)
    write_ranking_markdown(path, ranking, [*doubts, *notes_of(sides)], extras.mask)
    return ranking.answer


def _publish(space: Space, page: Path, sides: Sequence[ReportedRun], mask: Mask, dry_run: bool) -> str | None:
    """Lists what will be shared. At a terminal it then asks."""
    say(f"To be shared in the {'PUBLIC' if space.public else 'private'} Space {space.name}:", "bold")
    for name, content in space.files(page).items():
        say(f"  {name} ({len(content) / 1000:,.1f} kB){f', a copy of {page}' * (name == 'index.html')}")
    for side in sides:
        say(f"  {side.label or side.summary.title}: {counted(len(side.scores), 'episode')}")
    say("  Of each run: its figures, settings, hardware and tools. Of each episode: its prompts, expected answer,")
    say("  reference calls, thinking, calls, results, answer, and the checks' reasons, which quote the tools' state.")
    hidden = ", ".join(f"{kind} in {counted(mask.hidden[kind], 'text')}" for kind in ("secrets", "private values"))
    say(f"Masked: {hidden}. Whatever the suite does not call private is shared as it stands.")
    if dry_run or (sys.stdin and sys.stdin.isatty() and not _confirmed()):
        say("Nothing was pushed.")
        return None
    url, private = space.push(page)
    if private and space.public:
        say("The Space was private already, and stays so: its settings on the Hub can open it.", "yellow")
    return url


def _confirmed() -> bool:
    try:
        return input("Push it? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def show(result: Report) -> int:
    if result.changes:
        print_changes(result.changes)
        print_notes(result.notes)
    else:
        print_runs(result.runs)
        if result.headline:
            say(result.headline, "bold")
        print_notes([*result.notes, *(f"{label}: {n}" for label, each in result.runs.items() for n in each.notes)])
    say(f"Report: {result.path}")
    if result.url:
        say(f"Space: {result.url}")
    return exit_status(sum(summary.unfinished for summary in result.runs.values()) + len(result.missing), ())
