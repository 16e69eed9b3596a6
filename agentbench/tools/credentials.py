"""Credentials: read from named environment variables, and remembered so that no result shows them."""

import base64
import logging
import os
import re
from typing import Annotated
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator

from agentbench.errors import BadInput
from agentbench.records import Record
from agentbench.secrets import is_variable, mark_secret_variable

_VARIABLE = re.compile(r"\$\{(\w+)\}")


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in {"http", "https"} or not parts.hostname or parts.port == 0:
        raise ValueError("must be a whole address, such as http://127.0.0.1:8000")
    if parts.username is not None:
        raise ValueError("must not hold a user or a password: name their environment variables under auth")
    return url


def _variable_name(name: str) -> str:
    name = _VARIABLE.sub(r"\1", name).removeprefix("$")
    if not is_variable(name):
        raise ValueError("must be the name of an environment variable, such as API_TOKEN, and not its value")
    return name


Url = Annotated[str, AfterValidator(_http_url)]
Variable = Annotated[str, AfterValidator(_variable_name)]


class Auth(Record):
    bearer: Variable | None = None
    key: Variable | None = None  # sent wherever an OpenAPI file's apiKey schemes say
    username: Variable | None = None
    password: Variable | None = None


class Credentials:
    """Reads one source's variables, warns of those that are unset, and remembers the values as secrets."""

    def __init__(self, label: str) -> None:
        self._label = label
        self.secrets: list[str] = []

    def secret(self, name: str) -> str | None:
        mark_secret_variable(name)
        value = self._read(name)
        if value:
            self.secrets.append(value)
        return value

    def expand(self, settings: dict[str, str]) -> dict[str, str]:
        """Substitute each `${NAME}`. A setting that needs an unset variable is left out."""
        return {
            key: _VARIABLE.sub(lambda match: self._read(match[1]) or "", text)
            for key, text in settings.items()
            if None not in [self.secret(name) for name in _VARIABLE.findall(text)]
        }

    def expand_url(self, url: str) -> str:
        return _VARIABLE.sub(lambda match: quote(self.secret(match[1]) or "", safe=""), url)

    def headers(self, settings: dict[str, str], auth: Auth | None) -> dict[str, str]:
        headers = self.expand(settings)
        if auth and (auth.username or auth.password):
            password = self.secret(auth.password) if auth.password else None
            # With no password the user name is the credential, as with APIs that take their key that way.
            username = auth.username and (self._read if auth.password else self.secret)(auth.username)
            if username or password:
                self.secrets.append(base64.b64encode(f"{username or ''}:{password or ''}".encode()).decode())
                headers["Authorization"] = f"Basic {self.secrets[-1]}"
        if auth and auth.bearer and (token := self.secret(auth.bearer)):
            headers["Authorization"] = f"Bearer {token}"
        for name, value in headers.items():
            if not (name + value).isprintable():
                raise BadInput(f'{self._label}: the value for the header "{name}" holds a line break; remove it')
        return headers

    def _read(self, name: str) -> str | None:
        if value := os.environ.get(name, "").strip():
            return value
        logging.getLogger("agentbench").warning(
            f"{self._label}: the environment variable {name} is not set, so calls go without that credential"
        )
        return None
