"""Resolves an `mcp:` source's settings into a command line or an address, with its variables and keys filled in."""

import os
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

from agentbench.errors import BadInput
from agentbench.inputs.text import read_text
from agentbench.secrets import environment_secrets, find_secrets
from agentbench.tools.credentials import VARIABLE, Credentials, http_url, keys_in
from agentbench.tools.mcp.config import KEY_IN_ARGS, McpServer
from agentbench.tools.mcp.mcp_json import with_keys
from agentbench.tools.mcp.transports import HttpTarget, StdioTarget
from agentbench.tools.source import ToolSource


def resolve_target(source: ToolSource, config: McpServer, folder: Path) -> tuple[StdioTarget | HttpTarget, list[str]]:
    """Return what to connect to, and the secrets in it."""
    config = with_keys(config, folder)
    # In an mcp.json, a variable is as often a path or a level of logging, and hiding that would garble results.
    credentials = Credentials(source.label, every_variable_is_secret=config.name is None)
    target: StdioTarget | HttpTarget
    if config.command:
        target = _stdio_target(source, config, folder, credentials)
        settings = target.env
    else:
        url = credentials.expand_url(config.url or "")
        try:
            http_url(url)
        except ValueError as error:
            raise BadInput(f"{source.label}: its url {error}") from None
        sse = config.transport == "sse" if config.transport else urlsplit(url).path.rstrip("/").endswith("/sse")
        target = HttpTarget(url, credentials.headers(config.headers, config.auth), sse)
        settings = target.headers | {"url": url}
    typed = [key for name, value in settings.items() for key in keys_in(name, value)] if config.name else []
    return target, [*credentials.secrets, *typed, *(os.environ.get(name, "") for name in source.secrets)]


def _stdio_target(source: ToolSource, config: McpServer, folder: Path, credentials: Credentials) -> StdioTarget:
    label = source.label
    env = {name: os.environ[name] for name in source.secrets if name in os.environ}

    def expand(text: str) -> str:
        return VARIABLE.sub(fill, os.path.expanduser(text)) if config.name else text  # noqa: PTH111  (of any text)

    def fill(match: re.Match[str]) -> str:
        if match["name"] in (*config.env, *source.secrets):  # the program fills it in, as mcp-remote does
            return match[0]
        if (value := os.environ.get(match["name"]) or match["default"]) is None:
            raise BadInput(f"{label}: it needs the environment variable {match['name']}, which is not set")
        if any(secret in value for secret in environment_secrets()):
            raise BadInput(f"{label}: {KEY_IN_ARGS}")
        return value

    if config.env_file:
        from dotenv import dotenv_values

        path = folder / Path(expand(config.env_file)).expanduser()
        read_text(path, "an env file that can be read")
        loaded = {name: value for name, value in dotenv_values(path, encoding="utf-8-sig").items() if value is not None}
        credentials.secrets += [key for name, value in loaded.items() for key in keys_in(name, value)]
        env |= loaded
    env |= credentials.expand(config.env)
    cwd = folder / Path(expand(config.cwd)).expanduser()
    if not cwd.is_dir():
        raise BadInput(f"{label}: its cwd {cwd} is not a folder")
    command, *arguments = map(expand, (config.command or "", *config.args))
    if any(find_secrets((command, *arguments))):
        raise BadInput(f"{label}: {KEY_IN_ARGS}")
    # Our own environment's programs come first, as if it were activated.
    search = env.get("PATH") or os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    program = shutil.which(cwd / Path(command).expanduser() if os.sep in command else command, path=search)
    if not program:
        fix = "Put its arguments under args" if " " in command else "Install it, or give its path"
        raise BadInput(f'{label}: there is no program "{command}" that can be run. {fix}')
    return StdioTarget((os.path.abspath(program), *arguments), cwd, env)  # noqa: PTH100  (a link must stay one)
