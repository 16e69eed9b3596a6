"""Writing files so that a crash leaves the old content or the new, and any text survives."""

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
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def json_line(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    for ending in "\x85\u2028\u2029":  # JSON allows these in text, and some readers end a line there
        text = text.replace(ending, f"\\u{ord(ending):04x}")
    return text.encode("utf-8", _KEEP_SURROGATES) + b"\n"


def digest(value: Any) -> str:
    """A short hash of JSON data, the same in every process."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def writing(path: Path, failures: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Says where room ran out, and the way on. `failures` are what a library raises for that in place of OSError."""
    way_on = "and the same command goes on from here"
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(f"{path}: {error.strerror}; make room, {way_on}") from None
    except failures as error:
        raise OSError(f"{path} could not be written ({error}); if the disk is full, make room, {way_on}") from None


def append(path: Path, line: bytes) -> None:
    """Adds all of a line or none of it, so that the next is not joined to a half."""
    with writing(path), path.open("ab", buffering=0) as file:
        whole, rest = file.tell(), memoryview(line)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except BaseException:
            with suppress(OSError):
                file.truncate(whole)
            raise


@contextmanager
def atomic_write(path: Path) -> Iterator[TextIO]:
    """A text file that takes the place of `path` once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", errors=_KEEP_SURROGATES, newline="") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def remove_temp_files(folder: Path) -> None:
    """Removes what `replacing` left there in processes that were killed."""
    for draft in folder.glob(".*.*.draft"):
        try:
            os.kill(int(draft.name.split(".")[-2]), 0)  # sends nothing
        except ProcessLookupError:
            draft.unlink(missing_ok=True)
        except (ValueError, OverflowError, PermissionError):
            continue


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n")
