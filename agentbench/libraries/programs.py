"""Run git and installers on the host."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.secrets import redact

_LAST_LINES, _MAX_LINE_LENGTH = 20, 400
# These would point git at the repository of a hook that runs agentbench, and Python at the user's own packages.
_NOT_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "PYTHONPATH", "PYTHONHOME")


def run_program(
    argv: Sequence[str | Path], failure: str, folder: Path | None = None, variables: Mapping[str, str] | None = None
) -> str:
    """Return the program's stdout. If it fails, raise `BadInput` with `failure` and its last lines of output."""
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    try:
        result = subprocess.run(
            argv,
            cwd=folder,
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", **(variables or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise BadInput(f"{failure}: {argv[0]} cannot be run ({error.strerror}); install it") from None
    if result.returncode:
        lines = [line.rstrip() for line in redact(f"{result.stdout}\n{result.stderr}").splitlines() if line.strip()]
        last = "".join(f"\n  {line[:_MAX_LINE_LENGTH]}" for line in lines[-_LAST_LINES:])
        raise BadInput(f"{failure} (exit status {result.returncode}){':' if last else ''}{last}")
    return result.stdout.strip()
