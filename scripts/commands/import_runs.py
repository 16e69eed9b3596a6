"""`agentbench import`: other tools' traces as a run folder."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.files import atomic_write
from agentbench.records import Record, Trajectory
from agentbench.scoring.metrics import thresholds
from agentbench.scoring.metrics.summary import Summary, counted
from agentbench.scripts.cli import results
from agentbench.scripts.cli.invocation import as_command
from agentbench.scripts.cli.progress import progress
from agentbench.scripts.cli.tables import say
from agentbench.scripts.planning.private_data import declare, read_private
from agentbench.store import Run, RunWriter, claim
from agentbench.traces.identities import Identities
from agentbench.traces.labels import read_labels
from agentbench.traces.reading import read_trajectories
from agentbench.traces.source import Skipped

_MOST_SHOWN = 10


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
    """Reads every run at `path` into the run folder `out`. Labels in the CSV file `labels` replace a run's own."""
    thresholds.validate(require)
    given = {} if labels is None else read_labels(labels)
    privacy = read_private(private)
    identities = Identities(_stored(out))
    # Labels from an earlier CSV file last until another is given.
    earlier = {old.id: old.labels for old in _stored(out)} if labels is None else {}
    skipped: list[Skipped] = []
    fresh = read_trajectories(path, skipped.append, identities)
    first = next(fresh)  # before `out` is made, so that bad input leaves nothing behind
    written: list[str] = []
    with claim(out, {"command": "import", "path": str(Path(path).expanduser().resolve())}) as run:
        with _rewriting(run) as writer, progress("Importing", None) as advance:
            gone = (old for old in run.trajectories() if old.id not in identities.ids)
            for new in chain([first], fresh, gone):
                writer.add(
                    new.model_copy(update={"labels": earlier.get(new.id, {}) | new.labels | given.get(new.id, {})})
                )
                written.append(new.id)
                advance()
            _require_zeros(given.keys() - written, (each for each in written if each not in given), labels)
            if given and given.keys().isdisjoint(written):
                raise BadInput(f"labels={labels}: no run has any of its ids ({_some(given)}); use {_some(written)}")
        (run.path / "skipped.txt").unlink(missing_ok=True)
        if skipped:
            with atomic_write(run.path / "skipped.txt") as file:
                file.writelines(f"{entry}\n" for entry in skipped)
        declare([run], privacy, outbound, private_tools)
        return Imported(
            summary=results.conclude(run, require=require),
            episodes=len(identities.ids),
            kept=len(written) - len(identities.ids),
            skipped=tuple(skipped),
            unmatched=tuple(sorted(given.keys() - written)),
        )


def show(result: Imported) -> int:
    """A run that its own harness could not finish cannot be run again from here, so it is no cause for exit 3."""
    results.show(result.summary)
    say(f"Imported {counted(result.episodes, 'episode')} into {result.summary.path}", "bold")
    if result.kept:
        say(f"Kept {counted(result.kept, 'episode')} from an earlier import, no longer in the files.")
    for kind, noun in (("broken", "broken record"), ("copy", "repeated record"), ("unknown", "unrecognised file")):
        if entries := [entry for entry in result.skipped if entry.kind == kind]:
            say(f"Skipped {counted(len(entries), noun)}:", "yellow")
            for entry in entries[:_MOST_SHOWN]:
                say(f"  {entry}")
            if len(entries) > _MOST_SHOWN:
                say(f"  and the rest in {result.summary.path / 'skipped.txt'}")
    if result.unmatched:
        say(
            f"No run has {counted(len(result.unmatched), 'id')} of the labels file: {_some(result.unmatched)}", "yellow"
        )
    return results.exit_status(0, result.summary.missed)


def _require_zeros(unmatched: Collection[str], ids: Iterable[str], labels: str | Path | None) -> None:
    """A spreadsheet that opens a CSV file saves the id 007 as 7."""
    if whole := next((each for each in ids if each.isdecimal() and (each.lstrip("0") or "0") in unmatched), None):
        problem = f'no run has the id "{whole.lstrip("0") or "0"}", but one has "{whole}"'
        raise BadInput(f"labels={labels}: {problem}; format the column as text, and put the leading zeros back")


def _stored(out: str | Path) -> Iterator[Trajectory]:
    return Run(Path(out), {}).trajectories()


@contextmanager
def _rewriting(run: Run) -> Iterator[RunWriter]:
    """The episodes written take the place of the run's own only once all are there."""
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


def _some(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_MOST_SHOWN]) + (", …" if len(names) > _MOST_SHOWN else "")
