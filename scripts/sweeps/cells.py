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
from agentbench.scripts.cli.invocation import build

_LONGEST_NAME = 100  # bytes


class Cell(Record):
    command: str
    name: str
    settings: dict[str, Any] = Field(repr=False)  # plain data, as the config gave it
    shards: int = 1

    @property
    def out(self) -> Path | None:
        out = self.settings.get("out")
        return None if out is None else Path(str(out))

    def changed(self, name: str | None = None, **settings: Any) -> "Cell":
        return Cell(command=self.command, name=name or self.name, settings=self.settings | settings)


def lay_out(
    command: str, grid: Sequence[tuple[dict[str, Any], dict[str, str]]], is_sweep: bool
) -> tuple[Path | None, list[Cell]]:
    """The sweep's folder and its cells, from each one's settings and the values that vary."""
    outs = [str(settings["out"]) for settings, _ in grid if settings.get("out") is not None]
    root = _common(outs) if outs else None
    cells: dict[str, Cell] = {}
    for given, swept in grid:
        settings, name = dict(given), cell_name(swept)
        shards = build("shards", settings.pop("shards", None) or 1, PositiveInt)
        if shards > 1 and (command != "run" or settings.get("shard")):
            raise BadInput(f"shards={shards}: only a whole `run` can be split; leave it out")
        if root and (swept or (is_sweep and shards == 1)):
            _require_room(Path(str(settings["out"])))
            settings["out"] = str(Path(str(settings["out"]), name))
            if isinstance(tracking := settings.get("wandb"), dict):
                group = tracking.get("group") or group_of(root)
                settings["wandb"] = tracking | {"group": group, "swept": _as_config(swept)}
        elif root:
            name = root.resolve().name
        cells.setdefault(name, Cell(command=command, name=name, settings=settings, shards=shards))
    return root, list(cells.values())


def cell_name(swept: Mapping[str, str]) -> str:
    """One flat, distinct and stable folder name, from the settings that vary."""
    spelled = "_".join(f"{key}={value}" for key, value in sorted(swept.items())) or "cell"
    safe = re.sub(r"[^\w.=-]+", "-", spelled).encode()[:_LONGEST_NAME].decode(errors="ignore")
    plain = safe == spelled and not any("=" in value for value in swept.values())
    return safe if plain else f"{safe}-{digest(spelled if safe != spelled else swept)[:6]}"


def _common(outs: list[str]) -> Path:
    if len(set(outs)) == 1:
        return Path(outs[0])
    return Path(os.path.commonpath([Path(out).resolve() for out in outs]))


def _require_room(out: Path) -> None:
    if out.is_file() or (out / "config.yaml").exists():
        what = "is a file" if out.is_file() else "holds one command's results, and a sweep's cells would be lost in it"
        raise BadInput(f"out={out}: this {what}; choose another folder")


def _as_config(swept: Mapping[str, str]) -> dict[str, Any]:
    """Numbers are numbers again, so that W&B can plot against them. 1.10 stays text."""
    config: dict[str, Any] = {}
    for key, text in swept.items():
        value: Any = {"None": None, "True": True, "False": False}.get(text, text)
        with suppress(ValueError):
            number = int(text) if text.lstrip("-").isdigit() else float(text)
            value = number if str(number) == text and text[-1].isdigit() else text
        config[key.removeprefix("model@")] = value
    return config
