"""Write files so that a crash leaves the old content or the new, and any text survives."""

import errno
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

# UTF-8 cannot hold a lone surrogate, which models and tools do produce. This spells it as JSON would.
_KEEP_SURROGATES = "backslashreplace"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def json_line(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    for ending in "\x85\u2028\u2029":  # JSON allows these in text, and some readers end a line there
        text = text.replace(ending, f"\\u{ord(ending):04x}")
    return text.encode("utf-8", _KEEP_SURROGATES) + b"\n"


def digest(value: Any) -> str:
    """Return a short hash of JSON data, the same in every process."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def reporting_full_disk(path: Path, failures: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Add the path and the fix to a full-disk error. `failures` are what a library raises in place of OSError."""
    resume = "and the same command goes on from here"
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        raise OSError(f"{path}: {error.strerror}; make room, {resume}") from None
    except failures as error:
        raise OSError(f"{path} could not be written ({error}); if the disk is full, make room, {resume}") from None


def append_line(path: Path, line: bytes) -> None:
    """Append all of a line or none of it, so that the next is not joined to a partial one."""
    with reporting_full_disk(path), path.open("ab", buffering=0) as file:
        size_before, rest = file.tell(), memoryview(line)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except BaseException:
            with suppress(OSError):
                file.truncate(size_before)
            raise


@contextmanager
def atomic_write(path: Path) -> Iterator[TextIO]:
    """Open a temporary text file that replaces `path` once it is complete."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.draft")
    with reporting_full_disk(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("w", encoding="utf-8", errors=_KEEP_SURROGATES, newline="") as file:
                yield file
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def remove_temp_files(folder: Path) -> None:
    """Remove the files that `atomic_write` left behind in processes that were killed."""
    for temporary in folder.glob(".*.*.draft"):
        try:
            os.kill(int(temporary.name.split(".")[-2]), 0)  # sends nothing
        except ProcessLookupError:
            temporary.unlink(missing_ok=True)
        except (ValueError, OverflowError, PermissionError):
            continue


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n")
