"""`agentbench export`: stored trajectories in other tools' formats."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from agentbench.errors import BadInput, suggest
from agentbench.files import write_json
from agentbench.records import Record, Trajectory
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.run_scores import read_scores
from agentbench.scripts.cli.invocation import as_command
from agentbench.scripts.cli.tables import say
from agentbench.store import Paths, Run
from agentbench.traces.identities import Identities
from agentbench.traces.writing import WRITERS
from agentbench.versioned import read_versioned

_MANIFEST = ".agentbench-export"  # the files that the next export here may replace
_FORMAT = 1


class Exported(Record):
    path: Path
    format: str
    episodes: int
    files: tuple[str, ...]


@as_command
def export(runs: Paths, out: str | Path, format: str = "chat") -> Exported:
    """Writes the runs' trajectories into the folder `out`, each with the `success` of its score."""
    if format not in WRITERS:
        raise BadInput(f"format={format}: no such format; {suggest(format, WRITERS)}")
    found, folder, identities = Run.find(runs), Path(out), Identities()
    if not any(next(run.trajectories(), None) for run in found):
        raise BadInput(f"runs={runs}: there are no episodes here; finish `agentbench run` or `import` first")
    earlier = _earlier_files(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft", dir=folder) as draft:
        WRITERS[format](map(identities.assign, _scored(found)), Path(draft))
        files = sorted(file.name for file in Path(draft).iterdir())
        write_json(folder / _MANIFEST, {"format": _FORMAT, "files": [*files, *earlier]})
        for name in files:
            Path(draft, name).replace(folder / name)
    for name in earlier.difference(files):
        (folder / name).unlink()
    write_json(folder / _MANIFEST, {"format": _FORMAT, "files": files})
    return Exported(path=folder, format=format, episodes=len(identities.ids), files=tuple(files))


def show(result: Exported) -> int:
    place = result.path / result.files[0] if len(result.files) == 1 else result.path
    say(f"Wrote {counted(result.episodes, 'episode')} as {result.format} to {place}", "bold")
    if result.format == "datasets":
        say(f"Load it with datasets.load_from_disk({str(result.path)!r})")
    say("Traces hold whole prompts and tool results: read them before you share them.")
    return 0


def _scored(runs: list[Run]) -> Iterator[Trajectory]:
    shared = os.path.commonpath([run.path.resolve() for run in runs])
    for run in runs:
        scores = {score.id: score for score in read_scores(run)}
        model = (run.config.get("model") or {}).get("name")
        for trajectory in run.trajectories():
            score = scores.get(trajectory.id)
            judged = score.model_dump(include={"success", "leaked"}, exclude_none=True) if score else {}
            source = run.path.resolve().relative_to(shared).as_posix()  # tells apart the same id in two runs
            known = {"labels": trajectory.labels | judged, "model": trajectory.model or model, "source": source}
            yield trajectory.model_copy(update=known)


def _earlier_files(folder: Path) -> set[str]:
    """What an earlier export left in the folder. Nobody else's file is ever replaced."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"out={folder}: this is a file; choose a folder")
    present = {file.name for file in folder.glob("[!.]*")}
    own: set[str] = set()
    if (folder / _MANIFEST).exists():
        with read_versioned(folder / _MANIFEST, _FORMAT, "choose a new or empty folder") as manifest:
            own = set(manifest["files"])
    if others := sorted(present - own):
        raise BadInput(f"out={folder}: this folder holds other files, such as {others[0]}; choose a new or empty one")
    return present
