"""`agentbench import`: other tools' traces as a run folder."""

import shutil
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.files import atomic_write
from agentbench.records import Record
from agentbench.scoring.metrics import thresholds
from agentbench.scoring.metrics.summary import Summary, counted
from agentbench.scripts.cli import results
from agentbench.scripts.cli.invocation import as_command
from agentbench.scripts.cli.progress import progress
from agentbench.scripts.cli.tables import print_line
from agentbench.scripts.planning.private_data import read_private, store_privacy
from agentbench.store import Run, RunWriter, claim
from agentbench.traces.identities import IdAssigner
from agentbench.traces.labels import read_labels
from agentbench.traces.reading import read_trajectories
from agentbench.traces.source import Skipped

_MAX_LISTED = 10


class Imported(Record):
    summary: Summary
    episodes: int  # read this time
    kept: int  # from an earlier import, and no longer in the files
    skipped: tuple[Skipped, ...]
    unmatched: tuple[str, ...]  # ids in the CSV file that no run has


@as_command
def import_runs(
    path: str | Path,
    out: str | Path,
    labels: str | Path | None = None,
    require: str | None = None,
    private: str | Path | None = None,
    outbound: str | list[str] | None = None,
    private_tools: str | list[str] | None = None,
) -> Imported:
    """Read every run at `path` into the run folder `out`. Labels in the CSV file `labels` replace a run's own."""
    thresholds.validate(require)
    csv_labels = {} if labels is None else read_labels(labels)
    privacy = read_private(private)
    previous = Run(Path(out), {})  # empty before the first import
    identities = IdAssigner(previous.trajectories())
    # Labels from an earlier CSV file last until another is given.
    old_labels = {old.id: old.labels for old in previous.trajectories()} if labels is None else {}
    skipped: list[Skipped] = []
    fresh = read_trajectories(path, skipped.append, identities)
    first = next(fresh)  # before `out` is made, so that bad input leaves nothing behind
    written: list[str] = []
    with claim(out, {"command": "import", "path": str(Path(path).expanduser().resolve())}) as run:
        with _rewriting(run) as writer, progress("Importing", None) as advance:
            kept = (old for old in run.trajectories() if old.id not in identities.ids)
            for new in chain([first], fresh, kept):
                merged = old_labels.get(new.id, {}) | new.labels | csv_labels.get(new.id, {})
                writer.add(new.model_copy(update={"labels": merged}))
                written.append(new.id)
                advance()
            if csv_labels:
                _require_matching_ids(csv_labels.keys(), written, labels)
        (run.path / "skipped.txt").unlink(missing_ok=True)
        if skipped:
            with atomic_write(run.path / "skipped.txt") as file:
                file.writelines(f"{entry}\n" for entry in skipped)
        store_privacy([run], privacy, outbound, private_tools)
        return Imported(
            summary=results.write_results(run, require=require),
            episodes=len(identities.ids),
            kept=len(written) - len(identities.ids),
            skipped=tuple(skipped),
            unmatched=tuple(sorted(csv_labels.keys() - written)),
        )


def show(result: Imported) -> int:
    """Print the result. Unfinished episodes cannot be rerun from here, so they do not give exit status 3."""
    results.show(result.summary)
    print_line(f"Imported {counted(result.episodes, 'episode')} into {result.summary.path}", "bold")
    if result.kept:
        print_line(f"Kept {counted(result.kept, 'episode')} from an earlier import, no longer in the files.")
    for kind, noun in (("broken", "broken record"), ("copy", "repeated record"), ("unknown", "unrecognised file")):
        if entries := [entry for entry in result.skipped if entry.kind == kind]:
            print_line(f"Skipped {counted(len(entries), noun)}:", "yellow")
            for entry in entries[:_MAX_LISTED]:
                print_line(f"  {entry}")
            if len(entries) > _MAX_LISTED:
                print_line(f"  and the rest in {result.summary.path / 'skipped.txt'}")
    if result.unmatched:
        count = counted(len(result.unmatched), "id")
        print_line(f"No run has {count} of the labels file: {_first_few(result.unmatched)}", "yellow")
    return results.exit_status(0, result.summary.missed)


def _require_matching_ids(labelled: Set[str], imported: Sequence[str], labels: str | Path | None) -> None:
    unmatched = labelled - set(imported)
    for run_id in imported:
        stripped = run_id.lstrip("0") or "0"  # a spreadsheet that opens a CSV file saves the id 007 as 7
        if run_id.isdecimal() and run_id not in labelled and stripped in unmatched:
            problem = f'no run has the id "{stripped}", but one has "{run_id}"'
            raise BadInput(f"labels={labels}: {problem}; format the column as text, and put the leading zeros back")
    if labelled.isdisjoint(imported):
        problem = f"no run has any of its ids ({_first_few(labelled)})"
        raise BadInput(f"labels={labels}: {problem}; use {_first_few(imported)}")


@contextmanager
def _rewriting(run: Run) -> Iterator[RunWriter]:
    """Yield a writer whose episodes replace the run's own only once all are written."""
    draft = run.path / ".draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    (run.path / "trajectories").mkdir(exist_ok=True)
    try:
        yield RunWriter(Run(draft, run.config))
        (run.path / "outages.jsonl").unlink(missing_ok=True)  # the draft has its own only if there are any
        for file in list(draft.glob("**/*.jsonl")):
            file.replace(run.path / file.relative_to(draft))
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _first_few(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_MAX_LISTED]) + (", …" if len(names) > _MAX_LISTED else "")
