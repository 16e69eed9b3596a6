"""A command in two phases: planning checks its input and writes nothing, and executing does the work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Plan(Generic[T]):
    """A sweep plans every cell before it executes any, so that a bad value is refused before a model loads."""

    config: dict[str, Any]  # what `out/config.yaml` will hold
    execute: Callable[[], T]
