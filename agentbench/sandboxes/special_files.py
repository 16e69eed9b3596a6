"""Finds the sockets and named pipes in a granted folder. A read-only mount still lets code talk through them."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

_REUSE = 50  # a scan serves for this many times as long as it took, so that a huge folder costs 2% of a run
_QUICK = 0.02  # seconds; a scan that takes no longer is made again for every box
_scans: dict[Path, tuple[float, list[Path]]] = {}


def special_files(granted: Path) -> list[Path]:
    """List the sockets and named pipes at or under a path. Links are not followed, as they lead out of the mount."""
    expires, found = _scans.get(granted, (0, []))
    if (start := time.monotonic()) >= expires:
        found = _scan(granted) if granted.is_dir() else [granted]
        seconds = time.monotonic() - start
        _scans[granted] = start + _REUSE * seconds * (seconds > _QUICK), found
    return list(filter(_is_special, found))


def _scan(root: Path) -> list[Path]:
    found, folders = [], [str(root)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                    found.append(Path(entry.path))
    return found


def _is_special(path: Path) -> bool:
    try:
        return stat.S_IFMT(path.stat().st_mode) in (stat.S_IFSOCK, stat.S_IFIFO)
    except OSError:
        return False
