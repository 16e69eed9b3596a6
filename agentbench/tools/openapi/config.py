"""The settings under a suite's `openapi:` key."""

from pydantic import Field

from agentbench.records import Record
from agentbench.tools.credentials import Auth, Url


class Api(Record):
    spec: str  # a file, or an address
    base_url: Url  # never taken from the spec, which often names a production host
    auth: Auth | None = None
    # Sent with every request. ${NAME} is a secret from the environment.
    headers: dict[str, str] = Field(default_factory=dict)
    query: dict[str, str] = Field(default_factory=dict)
