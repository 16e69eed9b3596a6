"""One run as several, each with a share of the tasks, and their joining."""

import shutil
from pathlib import Path
from typing import Any

from agentbench.errors import BadInput
from agentbench.scoring.tracking import Tracking, track
from agentbench.scripts.cli.invocation import arguments
from agentbench.scripts.cli.results import conclude, show
from agentbench.scripts.sweeps.cells import Cell
from agentbench.store import Run, RunWriter, as_stored, claim, differences, note_hardware

_FOLDER = ".shards"


def split(cell: Cell) -> list[Cell]:
    """Thresholds, a judge and W&B are for the whole run, so the shards have none."""
    folder, count = Path(cell.settings["out"], _FOLDER), cell.shards
    if begun := {part.name.rpartition("-")[2] for part in folder.glob("*-of-*")} - {str(count)}:
        raise BadInput(f"out={cell.out} was begun with shards={min(begun)}; keep that, or leave shards out")
    alone = {"require": None, "judge": None, "wandb": {"mode": "disabled"}}
    return [
        cell.changed(f"{cell.name}.{n}-of-{count}", out=str(folder / f"{n}-of-{count}"), shard=f"{n}/{count}", **alone)
        for n in range(1, count + 1)
    ]


def join(cell: Cell, config: dict[str, Any]) -> int:
    """Puts the shards' episodes into the run and scores it. `config` is what the run would store if played whole."""
    given, out = arguments(cell.command, cell.settings), Path(cell.settings["out"])
    parts = [Run.open(path.parent) for path in sorted((out / _FOLDER).glob("*/trajectories"))]
    for part in parts:
        if changed := differences(part.config, as_stored(config)).keys() - {"shard"}:
            fix = "give every machine the same suite and model, and delete that folder"
            raise BadInput(f"{part.path} was played with another {', '.join(sorted(changed))}; {fix}")
    machines = [machine for part in parts for machine in _machines(part)]
    if machines:  # this machine only joins them
        config = config | {"provenance": config["provenance"] | {"hardware": machines[0]}}
    tracking = given.get("wandb") or Tracking()
    with claim(out, config) as folder:
        writer = RunWriter(folder)
        for machine in machines:
            note_hardware(folder, machine)
        with track(tracking, out, out.name, "run", folder.config) as tracker:
            for trajectory in (each for part in parts for each in part.trajectories()):
                if trajectory.id not in writer.finished:
                    writer.add(trajectory)
            summary = conclude(folder, given.get("judge"), given.get("require"))
            tracker.summary(summary)
    if not summary.unfinished:
        discard(cell)
    return show(summary)


def discard(cell: Cell) -> None:
    """For a run that holds all its episodes itself."""
    shutil.rmtree(Path(cell.settings["out"], _FOLDER), ignore_errors=True)


def _machines(part: Run) -> list[dict[str, Any]]:
    hardware = dict(part.config["provenance"]["hardware"])
    others = hardware.pop("also", [])
    return [hardware, *others]
