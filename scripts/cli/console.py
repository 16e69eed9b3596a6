"""Sets up the output and logging of a command-line process."""

import logging
import os
import sys
from typing import Any, TextIO

from agentbench.errors import BadInput, Outage
from agentbench.secrets import redact
from agentbench.terminal import escape_controls

EXPECTED_ERRORS = (BadInput, Outage, OSError)  # shown with no traceback. OSError: a full disk, or a read-only folder


def report_error(error: Exception) -> int:
    """Print one of `EXPECTED_ERRORS`, and return its exit status."""
    print(escape_controls(f"error: {error}"), file=sys.stderr)
    return 2 if isinstance(error, BadInput | OSError) else 3


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_controls(super().format(record))


class _RedactingStream:
    """Standard error without secrets. Errors, tracebacks and what a user's tools print all pass through it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text) if len(text) > 4 else text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def set_up_output() -> None:
    """Log each distinct message once to standard error, and silence the libraries' own output."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if not isinstance(sys.stderr, _RedactingStream):
        sys.stderr = _RedactingStream(sys.stderr)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logging.raiseExceptions = False  # on a full disk, each line of W&B's own log would print a traceback
    logged: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        seen = record.getMessage() in logged
        logged.add(record.getMessage())
        return not seen

    handler = logging.StreamHandler()
    handler.addFilter(is_new)
    handler.setFormatter(_EscapingFormatter())
    log = logging.getLogger("agentbench")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
