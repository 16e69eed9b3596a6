"""What a process of the command line prints, and what it keeps quiet."""

import logging
import os
import re
import sys
from typing import Any, TextIO

from agentbench.secrets import redact

# What a terminal would obey: control codes, and the marks that break a line or turn its text around.
_OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """With each such character spelled as its escape."""
    return _OBEYED.sub(lambda found: ascii(found[0])[1:-1], text)


class _Visibly(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return visible(super().format(record))


class _WithoutKeys:
    """Errors, tracebacks and what a user's tools print all pass through here."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text) if len(text) > 4 else text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def set_up_output() -> None:
    """Each notice once on standard error, with the libraries' chatter left out."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if not isinstance(sys.stderr, _WithoutKeys):
        sys.stderr = _WithoutKeys(sys.stderr)
    for name, value in {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_TELEMETRY": "1"}.items():
        os.environ.setdefault(name, value)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logging.raiseExceptions = False  # on a full disk, each line of W&B's own log would print a traceback
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(said)
        said.add(record.getMessage())
        return len(said) > before

    handler = logging.StreamHandler()
    handler.addFilter(is_new)
    handler.setFormatter(_Visibly())
    log = logging.getLogger("agentbench")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
