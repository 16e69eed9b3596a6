"""Follows a JSON Pointer, which is how a schema refers to another."""

from typing import Any
from urllib.parse import unquote


def resolve_pointer(document: Any, reference: str) -> Any:
    """Return the target of a JSON Pointer such as `#/a/b`, or None."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    for part in reference.split("/")[1:]:
        part = unquote(part).replace("~1", "/").replace("~0", "~")
        if isinstance(document, list) and part.isdecimal() and int(part) < len(document):
            document = document[int(part)]
        else:
            document = document.get(part) if isinstance(document, dict) else None
    return document
