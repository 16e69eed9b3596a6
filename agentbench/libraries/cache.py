"""A disk cache of folders, each built once and shared by every later run and process."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from agentbench.errors import BadInput
from agentbench.files import digest, write_json

FORMAT = 1  # a part of every key, so a folder of another layout is never read


def folder_lock(folder: Path) -> FileLock:
    return FileLock(f"{folder}.lock")


def cached_folder(kind: str, key: Any, build: Callable[[Path], object]) -> Path:
    """Return the folder for `key`, which is JSON data, and call `build` to fill it if it is not cached.

    A virtual environment holds its own path, so it cannot be built elsewhere and moved. A marker file beside the folder
    says that the build finished, and a folder without one is built again.
    """
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "agentbench"
    root = Path(os.environ.get("AGENTBENCH_CACHE") or default).expanduser().resolve()
    folder = root / "libraries" / f"{kind}-{digest([FORMAT, key])}"
    marker = folder.with_suffix(".json")
    if marker.exists() and folder.exists():
        return folder
    try:
        with folder_lock(folder):
            if marker.exists() and folder.exists():
                return folder
            marker.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                build(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            write_json(marker, {"format": FORMAT, "key": key})
    except OSError as error:
        raise BadInput(f"{folder} cannot be made: {error}; fix that, or set AGENTBENCH_CACHE to a folder") from None
    return folder
