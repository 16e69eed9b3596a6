"""A model behind an OpenAI-compatible server: its settings, and which key goes to it."""

import ipaddress
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from pydantic import Field, field_validator

from agentbench.errors import BadInput, suggest
from agentbench.formats.registry import NAMES
from agentbench.models.model import Model, Policies
from agentbench.secrets import KEY_FIX, mark_secret_variable

_SECRET_PARAMETER = re.compile(r"(?<![a-z])(api.?key|key|access.?token|token|secret|password|sig|authorization)$", re.I)
_SETTING_FOR_FIELD = {"model": "model.name", "temperature": "model.temperature", "max_tokens": "model.max_tokens"}
_HUGGING_FACE = (".huggingface.co", ".endpoints.huggingface.cloud")


class ServerModel(Model):
    base_url: str
    api_key_env: str | None = None
    extra_body: dict[str, Any] = Field(default_factory=dict)
    retries: int = Field(default=4, ge=0)
    timeout: float = Field(default=600, gt=0)  # seconds for one request

    # These raise BadInput, since a ValidationError would repeat the value, which may be a secret.
    @field_validator("base_url")
    @classmethod
    def _check_url(cls, text: str) -> str:
        if "@" in text.partition("//")[2].partition("/")[0] or re.match(r"[^/]*@", text):
            raise BadInput(f"model.base_url holds a password, which would be stored with the run; {KEY_FIX}")
        if any(_SECRET_PARAMETER.search(name) for name in re.findall(r"[?&]([^=&]*)=", text)):
            raise BadInput(f"model.base_url holds a key, which would be stored with the run; {KEY_FIX}")
        try:
            url = urlsplit(text.strip())
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc
        except ValueError:
            valid = False
        if not valid:
            shown = text.rpartition("@")[2]
            raise BadInput(
                f"model.base_url={shown}: this is not an HTTP address; give one like http://127.0.0.1:8000/v1"
            )
        return urlunsplit(url._replace(path=url.path.rstrip("/").removesuffix("/chat/completions"), fragment=""))

    @field_validator("api_key_env")
    @classmethod
    def _check_variable(cls, name: str | None) -> str | None:
        if name and name not in os.environ and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise BadInput(f"model.api_key_env takes the name of a variable that is set, never a key; {KEY_FIX}")
        return name or None

    @field_validator("extra_body")
    @classmethod
    def _check_body(cls, body: dict[str, Any]) -> dict[str, Any]:
        for key in body:
            if key in _SETTING_FOR_FIELD:
                raise BadInput(f"model.extra_body.{key}: set {_SETTING_FOR_FIELD[key]} instead")
            if key in ("messages", "tools", "stream", "n"):
                raise BadInput(f"model.extra_body.{key}: agentbench decides this field; remove it")
            if key.lower() in ("api_key", "authorization"):
                raise BadInput(f"model.extra_body.{key} would be stored with the run; {KEY_FIX}")
        return body

    @field_validator("format")
    @classmethod
    def _check_format(cls, name: str) -> str:
        if name not in (known := {"auto", "native", *NAMES}):
            raise BadInput(f'model.format: unknown format "{name}"; {suggest(name, known)}')
        return name

    def identify(self) -> dict[str, Any]:
        self.key()  # an unset key is reported before anything is written
        return {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Policies]:
        # aiohttp is slow to import, and a config can be composed without it.
        from agentbench.models.server.connection import ServerEndpoint, connect
        from agentbench.models.server.policy import ServerPolicy, ServerState

        endpoint = ServerEndpoint(
            self.base_url, self.name, self.loopback, self.retries, self.timeout, self.key_variable, self.key()
        )
        async with connect(endpoint) as connection:
            server = ServerState(self, self.extra_body, connection)
            yield lambda seed: ServerPolicy(server, seed)
            server.close()

    @property
    def loopback(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost"
        return address.is_loopback or address.is_unspecified

    @property
    def key_variable(self) -> str | None:
        """Name the variable that holds this server's key. A well-known one is sent only to its own provider's hosts."""
        if self.api_key_env:
            return self.api_key_env
        url = urlsplit(self.base_url)
        secure_host = (url.hostname or "") if url.scheme == "https" else ""
        if f".{secure_host}".endswith(_HUGGING_FACE):
            return "HF_TOKEN"
        paired = f"{os.environ.get('OPENAI_BASE_URL', '')}/".startswith(f"{url.scheme}://{url.netloc}/")
        return "OPENAI_API_KEY" if self.loopback or paired or secure_host == "api.openai.com" else None

    def key(self) -> str | None:
        variable = self.key_variable
        key = os.environ.get(variable, "").strip() if variable else ""
        if variable:
            mark_secret_variable(variable)
        if not key and self.api_key_env:
            raise BadInput(f"model.api_key_env={variable}: this variable is not set; export the server's key in it")
        if not key and variable == "HF_TOKEN":
            from huggingface_hub import get_token

            key = get_token() or ""  # from `hf auth login`
        if not (key.isascii() and key.isprintable()):
            raise BadInput(f"{variable} holds a line break or another character that no key has; set it again")
        return key or None
