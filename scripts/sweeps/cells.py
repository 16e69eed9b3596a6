"""A cell: one call of a command, in a folder of its own."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.records import Record
from agentbench.scoring.tracking import group_of
from agentbench.scripts.cli.invocation import convert

_MAX_NAME = 100  # bytes


class Cell(Record):
    command: str
    name: str
    settings: dict[str, Any] = Field(repr=False)  # plain data, as the config gave it
    shards: int = 1

    @property
    def out(self) -> Path | None:
        out = self.settings.get("out")
        return None if out is None else Path(str(out))


def make_cells(
    command: str, grid: Sequence[tuple[dict[str, Any], dict[str, str]]], is_sweep: bool
) -> tuple[Path | None, list[Cell]]:
    """Return the sweep's folder and its cells, given each cell's settings and swept values."""
    outs = {str(settings["out"]) for settings, _ in grid if settings.get("out") is not None}
    if len(outs) > 1:
        outs = {os.path.commonpath([Path(out).resolve() for out in outs])}
    root = Path(outs.pop()) if outs else None
    cells: dict[str, Cell] = {}
    for composed, swept in grid:
        settings, name = dict(composed), cell_name(swept)
        shards = convert("shards", settings.pop("shards", None) or 1, PositiveInt)
        if shards > 1 and (command != "run" or settings.get("shard")):
            raise BadInput(f"shards={shards}: only a whole `run` can be split; leave it out")
        if root and (swept or (is_sweep and shards == 1)):
            _require_sweep_folder(Path(str(settings["out"])))
            settings["out"] = str(Path(str(settings["out"]), name))
            if isinstance(tracking := settings.get("wandb"), dict):
                group = tracking.get("group") or group_of(root)
                settings["wandb"] = tracking | {"group": group, "swept": _wandb_config(swept)}
        elif root:
            name = root.resolve().name
        cells.setdefault(name, Cell(command=command, name=name, settings=settings, shards=shards))
    return root, list(cells.values())


def cell_name(swept: Mapping[str, str]) -> str:
    """Return a flat, distinct and stable folder name for the swept values."""
    full = "_".join(f"{key}={value}" for key, value in sorted(swept.items())) or "cell"
    safe = re.sub(r"[^\w.=-]+", "-", full).encode()[:_MAX_NAME].decode(errors="ignore")
    plain = safe == full and not any("=" in value for value in swept.values())
    return safe if plain else f"{safe}-{digest(full if safe != full else swept)[:6]}"


def _require_sweep_folder(out: Path) -> None:
    if out.is_file() or (out / "config.yaml").exists():
        what = "is a file" if out.is_file() else "holds one command's results, and a sweep's cells would be lost in it"
        raise BadInput(f"out={out}: this {what}; choose another folder")


def _wandb_config(swept: Mapping[str, str]) -> dict[str, Any]:
    """Parse swept values back into numbers, so that W&B can plot against them. 1.10 stays text."""
    config: dict[str, Any] = {}
    for key, text in swept.items():
        value: Any = {"None": None, "True": True, "False": False}.get(text, text)
        with suppress(ValueError):
            number = int(text) if text.lstrip("-").isdigit() else float(text)
            value = number if str(number) == text and text[-1].isdigit() else text
        config[key.removeprefix("model@")] = value
    return config
