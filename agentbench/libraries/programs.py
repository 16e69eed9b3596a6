"""Runs git and installers on the host."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.secrets import redact

_LAST_LINES, _LONGEST_LINE = 20, 400
# These would turn git to the repository of a hook that runs agentbench, and Python to the user's own packages.
_NOT_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "PYTHONPATH", "PYTHONHOME")


def run_program(
    argv: Sequence[str | Path], failure: str, folder: Path | None = None, variables: Mapping[str, str] | None = None
) -> str:
    """What it printed. If it fails, `BadInput` gives `failure` and the program's last lines."""
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    try:
        done = subprocess.run(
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
    if done.returncode:
        lines = [line.rstrip() for line in redact(f"{done.stdout}\n{done.stderr}").splitlines() if line.strip()]
        last = "".join(f"\n  {line[:_LONGEST_LINE]}" for line in lines[-_LAST_LINES:])
        raise BadInput(f"{failure} (exit status {done.returncode}){':' if last else ''}{last}")
    return done.stdout.strip()
