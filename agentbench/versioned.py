"""Reading what agentbench has stored. Each file names its `format`, and one from a newer release is refused."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentbench.errors import BadInput


def require_format(place: str | Path, found: Any, known: int) -> None:
    if not isinstance(found, int):
        raise BadInput(f"{place}: this has no format version, so agentbench did not write it; choose another path")
    if found > known:
        raise BadInput(f"{place}: format {found} is from a newer agentbench (this one reads up to {known}); upgrade")


@contextmanager
def read_versioned(path: Path, known: int, fix: str) -> Iterator[dict[str, Any]]:
    """A JSON file's fields, less its format. One that the block finds missing or of the wrong kind is damage too."""
    try:
        fields = json.loads(path.read_bytes())
        require_format(path, fields.pop("format", None), known)
        yield fields
    except OSError as error:
        raise BadInput(f"{path}: this file cannot be read ({error.strerror}); {fix}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadInput(f"{path}: this file is damaged; {fix}") from None
