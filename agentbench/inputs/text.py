"""Read a user's file as UTF-8 text."""

import re
from pathlib import Path

from agentbench import limits
from agentbench.errors import BadInput

_NOT_UTF8 = re.compile("[\0\udc80-\udcff]")  # a byte that was not decoded, or NUL, as in UTF-16 with no mark


def read_text(path: Path, wanted: str, save_as: str = "UTF-8") -> str:
    """Return the text with no byte-order mark and \\n for line ends. `wanted` is what to give if the path is bad."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            size = path.stat().st_size
            text = "" if size > limits.FILE_BYTES else file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; give {wanted}") from None
    if max(size, len(text)) > limits.FILE_BYTES:  # a pipe has no size
        raise BadInput(f"{path}: this file is over the limit of {limits.FILE_BYTES // limits.MB} MB; split it")
    if bad := _NOT_UTF8.search(text):
        nul, without = (", or holds a NUL character", ", with none") if bad[0] == "\0" else ("", "")
        place = f"{path}:{line_at(text, bad.start())}"
        raise BadInput(f"{place}: this is not UTF-8 text{nul}; save the file as {save_as}{without}")
    return text


def line_at(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def quote_line(text: str, line: int) -> str:
    """Quote a line for an error message, escaped so that a tab or a no-break space can be seen."""
    lines = text.split("\n", line)
    return f"at {lines[line - 1][:60]!r}" if text.strip() and line <= len(lines) else "at its end"
