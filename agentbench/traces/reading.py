"""Find trace files, recognise the format of each, and read them."""

import logging
import os
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.records import Trajectory
from agentbench.store import is_run
from agentbench.traces import atif, chat, claude_code, inspect_ai, otel, pi, tau
from agentbench.traces.identities import IdAssigner
from agentbench.traces.source import SUFFIX, Json, OnSkip, Records, Skipped, TraceFile, Where

Reader = Callable[[Records, TraceFile], Iterator[Trajectory]]
# Chat comes last, since records of other formats have `messages` too.
_FORMATS: dict[str, tuple[Callable[[Json], bool], Reader]] = {
    "ATIF": (atif.recognises, atif.read),
    "Inspect AI": (inspect_ai.recognises, inspect_ai.read),
    "tau-bench": (tau.recognises_tau, tau.read_tau),
    "tau2-bench": (tau.recognises_tau2, tau.read_tau2),
    "pi": (pi.recognises, pi.read),
    "Claude Code": (claude_code.recognises, claude_code.read),
    "chat JSON Lines": (chat.recognises, chat.read),
    "OpenTelemetry GenAI spans": (otel.recognises, otel.read),
}
_KNOWN = f"the known formats are {', '.join(sorted(_FORMATS, key=str.lower))}"
_RECORDS_TO_TRY = 200  # a transcript may open with many summaries and snapshots


def _warn(skipped: Skipped) -> None:
    logging.getLogger("agentbench").warning("skipped %s", skipped)


def read_trajectories(
    path: str | Path, skip: OnSkip = _warn, identities: IdAssigner | None = None
) -> Iterator[Trajectory]:
    """Yield each run in a file or a folder, lazily, and pass what is left out to `skip`.

    Raise `BadInput` at the end if there was no run at all.
    """
    root, identities = Path(path).expanduser(), identities or IdAssigner()
    if not root.exists():
        raise BadInput(f"path={root}: no such file or folder; give a file of traces, or a folder of them")
    if is_run(root):
        raise BadInput(f"path={root}: this is a run folder already; give it to a command as runs={root}")
    first_skipped: list[Skipped] = []

    def note(skipped: Skipped) -> None:
        if len(first_skipped) < 5:
            first_skipped.append(skipped)
        skip(skipped)

    for sources in _folders(root, note):
        for source, run in _read_folder(sources):
            run = run.model_copy(update={"source": source.name})
            if (earlier := identities.find_duplicate(run)) is None:
                yield identities.assign(run)
            else:
                note(Skipped(str(source.path), f'"{run.id}" is an exact copy of a run in {earlier}', "copy"))
    if not identities.ids:
        causes = "".join(f"\n  {skipped}" for skipped in first_skipped)
        hint = "" if first_skipped or root.is_file() else " in .json, .jsonl, .ndjson, .eval or .gz files"
        raise BadInput(f"path={root}: found no runs{hint}; {_KNOWN}{causes}")


def _folders(root: Path, skip: OnSkip) -> Iterator[list[TraceFile]]:
    """Yield each folder's trace files. Hidden entries and run folders, such as `out` itself, are passed over."""
    if not root.is_dir():
        yield [TraceFile(root, root.name, skip)]
        return
    walk = os.walk(root, onerror=lambda error: skip(Skipped(error.filename, error.strerror or "")))
    for parent, folders, files in walk:
        folders[:] = sorted(name for name in folders if name[0] != "." and not is_run(Path(parent, name)))
        paths = [Path(parent, name) for name in sorted(files) if name[0] != "." and SUFFIX.search(name)]
        yield [TraceFile(path, path.relative_to(root).as_posix(), skip) for path in paths]


def _read_folder(sources: list[TraceFile]) -> Iterator[tuple[TraceFile, Trajectory]]:
    continuations: set[str] | None = None
    events: list[tuple[TraceFile, Json]] = []  # Claude Code's, saved one to a file
    for source in sources:
        reader, head, rest = _recognise(source)
        if reader is atif.read:
            continuations = _continuations(sources) if continuations is None else continuations
            if source.path.name.removesuffix(".gz") in continuations:
                continue
        if reader is claude_code.read:
            head += islice(rest, 1)
        if reader is claude_code.read and len(head) == 1:
            events.append((source, head[0][1]))
        elif reader:
            yield from _read(reader, chain(head, rest), source)
    if events:
        source = events[0][0]
        records: Records = [(1 if other is source else other.name, event) for other, event in events]
        yield from _read(claude_code.read, records, source)


def _read(reader: Reader, records: Records, source: TraceFile) -> Iterator[tuple[TraceFile, Trajectory]]:
    """Run a reader, which reports broken records itself. If the file's outer structure is wrong, skip the file."""
    with source.skip_malformed(None):
        yield from ((source, run) for run in reader(records, source))


def _recognise(source: TraceFile) -> tuple[Reader | None, list[tuple[Where, Json]], Iterator[tuple[Where, Json]]]:
    """Return the file's reader, the records read to choose it, and the rest. An unknown file is reported just once."""
    deferred: list[Skipped] = []
    head: list[tuple[Where, Json]] = []
    report: OnSkip = deferred.append
    records = TraceFile(source.path, source.name, lambda skipped: report(skipped)).records()
    for where, record in islice(records, _RECORDS_TO_TRY):
        head.append((where, record))
        if reader := next((read for recognises, read in _FORMATS.values() if recognises(record)), None):
            report = source.skip
            for skipped in deferred:
                report(skipped)
            return reader, head, records
    if deferred and not head:
        source.skip(deferred[0])
    else:
        reason = f"unknown format, with the keys {', '.join(islice(head[0][1], 8))}" if head else "it holds no records"
        source.skip(Skipped(str(source.path), reason, "unknown"))
    return None, [], iter(())


def _continuations(sources: list[TraceFile]) -> set[str]:
    """Return the ATIF files that are read as part of another. In a cycle of references, none is."""
    following = {}
    for source in sources if len(sources) > 1 else ():
        for _, document in islice(TraceFile(source.path, source.name, lambda _: None).records(), 1):
            following[source.path.name.removesuffix(".gz")] = atif.continuation(document)
    continued = set()
    for name in following.keys() - following.values():
        while (name := (following.get(name) or "").removesuffix(".gz")) and name not in continued:
            continued.add(name)
    return continued
