"""Read agentbench's stored files. Each names its `format` version, and one from a newer release is refused."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentbench.errors import BadInput


def require_format(place: str | Path, version: Any, latest: int) -> None:
    if not isinstance(version, int):
        raise BadInput(f"{place}: this has no format version, so agentbench did not write it; choose another path")
    if version > latest:
        raise BadInput(f"{place}: format {version} is from a newer agentbench (this one reads up to {latest}); upgrade")


@contextmanager
def read_versioned(path: Path, latest: int, fix: str) -> Iterator[dict[str, Any]]:
    """Yield a JSON file's fields, less `format`. A missing or mistyped field in the block is reported as damage."""
    try:
        fields = json.loads(path.read_bytes())
        require_format(path, fields.pop("format", None), latest)
        yield fields
    except OSError as error:
        raise BadInput(f"{path}: this file cannot be read ({error.strerror}); {fix}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadInput(f"{path}: this file is damaged; {fix}") from None
