"""Records a sweep's unfinished cells beside them, so that a report can tell which are missing."""

from collections.abc import Mapping
from pathlib import Path

from agentbench.files import write_json
from agentbench.store import Paths, as_paths
from agentbench.versioned import read_versioned

FORMAT = 1
_FILE = ".unfinished.json"


def note_unfinished(root: Path, reasons: Mapping[str, str]) -> None:
    """Record why each cell is not done, by its folder under `root`. With none left, remove the record."""
    if reasons:
        write_json(root / _FILE, {"format": FORMAT, "cells": reasons})
    else:
        (root / _FILE).unlink(missing_ok=True)


def missing_cells(paths: Paths) -> dict[Path, str]:
    """Return the cells that sweeps under these folders planned and that have no summary, each with the reason."""
    missing: dict[Path, str] = {}
    for file in sorted(file for root in as_paths(paths) for file in root.glob(f"**/{_FILE}")):
        with read_versioned(file, FORMAT, "delete it, or run the sweep again") as note:
            reasons = {file.parent / name: str(reason) for name, reason in note["cells"].items()}
        missing |= {cell: reason for cell, reason in reasons.items() if not any(cell.glob("**/summary.json"))}
    return missing
