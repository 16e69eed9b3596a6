"""The base of every model back end: frozen settings, which `open` turns into policies."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from pydantic import Field, model_validator

from agentbench.episode import Policy
from agentbench.records import Record
from agentbench.secrets import KEY_FIX, refuse_secrets

Policies = Callable[[int], Policy]  # an episode's seed → its policy


class Price(Record):
    """In US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(default=None, ge=0)  # as `input` where None


class Model(Record):
    """A model's settings. Creating one loads nothing. Its fields go into `config.yaml`, so none may hold a secret."""

    name: str = Field(min_length=1)
    temperature: float = Field(default=0.0, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)  # for one reply
    format: str = "auto"
    price: Price | None = None

    @model_validator(mode="before")  # since a ValidationError would repeat the value
    @classmethod
    def _refuse_secrets(cls, settings: Any) -> Any:
        if isinstance(settings, dict):
            refuse_secrets(settings, KEY_FIX, "model.")
        return settings

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Policies]: ...

    @property
    def deterministic(self) -> bool:
        """Whether repeats of a task cannot differ."""
        return False

    @property
    def concurrency(self) -> int:
        """How many episodes to run at once, unless the user says."""
        return 8

    def identify(self) -> dict[str, Any]:
        """Return what pins the model down beyond its settings, such as its revision. Raises `BadInput` if unusable."""
        return {}

    def hardware(self) -> dict[str, Any]:
        """Describe what the model runs on, if that is more than this machine's CPU."""
        return {}

    def seen(self) -> frozenset[str]:
        """Return the digests of the prompts that the model was trained or validated on."""
        return frozenset()
