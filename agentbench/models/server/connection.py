"""HTTP to a model server, with the retries and waits that a run's episodes share."""

import asyncio
import difflib
import json
import logging
import math
import random
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from agentbench.errors import BadInput, Outage, suggest
from agentbench.limits import MB, REPLY_BYTES
from agentbench.models.server.errors import Problem, classify
from agentbench.models.server.model import ServerModel
from agentbench.secrets import environment_secrets, looks_like_secret, scrubber

FIRST_WAIT = 0.5  # seconds, doubled for each retry
LONGEST_WAIT = 120.0  # a server that asks for more is as good as down
DOWN_AFTER = 3  # requests in a row that ran out of retries; fewer could be one task that breaks the server


@dataclass(frozen=True)
class Completion:
    body: dict[str, Any]
    # vLLM, SGLang and transformers serve (all on uvicorn), llama.cpp and Ollama count with the model's tokenizer.
    exact_counts: bool


class Connection:
    def __init__(self, model: ServerModel, session: aiohttp.ClientSession, key: str | None) -> None:
        self._model, self._session, self._key = model, session, key
        self._base = URL(model.base_url)
        self._url = self._base.with_path(f"{self._base.path.rstrip('/')}/chat/completions", keep_query=True)
        # Some servers quote a key. A placeholder such as "ollama" is none, and a reply may hold that word.
        self._scrub = scrubber([*environment_secrets(), *filter(looks_like_secret, [key or ""])])
        self._jitter = random.Random()
        self._answered = False
        self._in_flight = 0
        self._failures = 0  # since the last answer
        self._quiet_until = 0.0
        self._last_problem = ""
        self._warned: set[str] = set()

    async def post(self, payload: bytes) -> Completion | Problem:
        """A completion, or a problem that another try would not mend. Raises `Outage` once the retries are spent."""
        timeouts = 0
        for attempt in range(self._model.retries + 1):
            while (quiet := self._quiet_until - time.monotonic()) > 0:
                if self._down or quiet > LONGEST_WAIT:
                    raise Outage(f"{self._model.base_url}: not tried, since the server is down: {self._last_problem}")
                await asyncio.sleep(quiet)
            self._in_flight += 1
            try:
                result = await self._try(payload)
            except TimeoutError:
                timeouts += 1
                fix = "if the model is still writing, set model.max_tokens or raise model.timeout"
                result = Problem("passing", f"no reply in time; {fix}")
            except aiohttp.ClientError as error:
                result = Problem("passing", self._hide(str(error) or type(error).__name__))
            finally:
                self._in_flight -= 1
            if isinstance(result, Completion):
                if self._down:
                    self._quiet_until = 0.0
                self._answered, self._failures = True, 0
                return result
            if result.kind != "passing":
                return result
            self._last_problem = result.message
            if self._down or timeouts > 1 or attempt == self._model.retries:
                break
            if self._quiet_until - time.monotonic() > LONGEST_WAIT:
                break
            await asyncio.sleep(min(FIRST_WAIT * 2**attempt, LONGEST_WAIT / 4) * self._jitter.uniform(0.75, 1.25))
        self._failures += 1
        if self._down:
            self.warn("down", f"the server is down ({self._last_problem}); no more retries until it answers")
            if timeouts:  # finding a hung server still hung is slow, so not every episode may try
                self._quiet_until = time.monotonic() + self._model.timeout
        raise Outage(f"{self._model.base_url}: {self._last_problem}")

    async def refusal(self, problem: Problem) -> BadInput | Outage:
        """Stops the run if the settings are at fault. Once they have worked, only the episode is lost."""
        model = self._model
        while problem.kind == "refused" and self._in_flight and not self._answered:
            await asyncio.sleep(0.05)  # a refusal is quicker than an answer, and only this task may be at fault
        if self._answered and problem.kind != "tools" and not problem.message.startswith("HTTP 401"):
            return Outage(f"{model.base_url}: {problem.message}")
        place, fix = f"model.base_url={model.base_url}", "check model.name, model.max_tokens and model.extra_body"
        if problem.kind == "key" and self._key:
            fix = f"check the key in {model.key_variable}, or name another variable with model.api_key_env=MY_KEY"
        elif problem.kind == "key":
            fix = "no key was sent; export it, and name its variable with model.api_key_env=MY_KEY"
        elif problem.kind == "credit":
            fix = "add credit to the account, and run the same command again"
        elif problem.kind == "tools":
            fix = "turn on tool calls in the server, or put the tools in the prompt with model.format=prompted"
        elif problem.kind == "address":
            fix = "check model.name, and give the address of the API, which for most servers ends in /v1"
        elif problem.kind == "refused" and "temperature" in problem.message:
            fix = "set model.temperature to a value that it takes; OpenAI's reasoning models take only 1"
        elif problem.kind == "model":
            names = await self._names()
            place, fix = f"model.name={model.name}", "give the name that the server uses"
            if names and model.name not in names:
                fix = suggest(model.name, names if len(names) < 20 else _nearest(model.name, names))
        return BadInput(f"{place}: {problem.message.rstrip('.')}; {fix}")

    def warn(self, topic: str, message: str) -> None:
        """Once a run for each topic."""
        if topic not in self._warned:
            self._warned.add(topic)
            logging.getLogger("agentbench").warning("%s: %s", self._model.base_url, message)

    @property
    def _down(self) -> bool:
        return self._failures >= DOWN_AFTER

    async def _try(self, payload: bytes) -> Completion | Problem:
        # A redirect is not followed, since it would take the prompts to a host that the user never named.
        async with self._session.post(self._url, data=payload, allow_redirects=False) as response:
            data = await _body(response)
        if len(data) > REPLY_BYTES:
            return Problem("refused", f"the reply is over the limit of {REPLY_BYTES // MB} MB")
        text = self._scrub(data.decode("utf-8-sig", "replace"))
        if response.status == 200 and (body := _completion(text)):
            if (reason := body["choices"][0].get("finish_reason")) in ("abort", "error", "server_interrupted"):
                return Problem("passing", f'the server ended the reply with "{reason}"')
            exact = response.headers.get("Server") in ("uvicorn", "llama.cpp")
            return Completion(body, exact or body.get("system_fingerprint") == "fp_ollama")
        if 300 <= response.status < 400:
            text = f"redirected to {response.headers.get('Location')}"
        problem = classify(response.status, self._hide(text))
        if response.status == 200 and problem.kind == "passing":
            return Problem("passing", f"not a chat completion ({problem.message})")
        if problem.kind == "passing" and (wait := _retry_after(response.headers)):
            self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
            return Problem("passing", f"{problem.message} (try again in {wait:.0f} s)")
        return problem

    async def _names(self) -> list[str]:
        url = self._base.with_path(f"{self._base.path.rstrip('/')}/models", keep_query=True)
        try:
            async with self._session.get(url, allow_redirects=False, timeout=aiohttp.ClientTimeout(5)) as response:
                return [str(entry["id"]) for entry in json.loads(await _body(response))["data"]]
        except (aiohttp.ClientError, TimeoutError, ValueError, KeyError, TypeError):
            return []

    def _hide(self, text: str) -> str:
        """An error may lose a word to a short key, though not to one such as "x", which is in many words."""
        return scrubber([self._key] if self._key and len(self._key) > 5 else [])(self._scrub(text))


@asynccontextmanager
async def connect(model: ServerModel) -> AsyncIterator[Connection]:
    key, url = model.key(), URL(model.base_url)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # the run's concurrency is the limit
        headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {}),
        timeout=aiohttp.ClientTimeout(total=model.timeout, sock_connect=min(model.timeout, 20)),
        cookie_jar=aiohttp.DummyCookieJar(),
        # Looked up once: `trust_env` would do it for each request, and send the passwords in ~/.netrc too.
        proxy=None if model.loopback or proxy_bypass(url.host or "") else getproxies().get(url.scheme),
    ) as session:
        yield Connection(model, session, key)


async def _body(response: aiohttp.ClientResponse) -> bytearray:
    """Read only until it is past the limit, as it may be endless."""
    data = bytearray()
    while len(data) <= REPLY_BYTES and (chunk := await response.content.readany()):
        data += chunk
    return data


def _completion(text: str) -> dict[str, Any] | None:
    try:
        body = json.loads(text)
        return body if isinstance(body["choices"][0]["message"], dict) else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _retry_after(headers: Mapping[str, str]) -> float:
    """Seconds, from OpenAI's milliseconds, a number or a date (RFC 9110, 10.2.3), or Hugging Face's spent quota."""
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", milliseconds := headers.get("Retry-After-Ms", "")):
        return float(milliseconds) / 1000
    spent = re.search(r";\s*r=0\s*;\s*t=([0-9]+)", headers.get("RateLimit", ""))
    value = headers.get("Retry-After") or (spent[1] if spent else "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return 0.0
    return max(seconds, 0.0) if math.isfinite(seconds) else 0.0


def _nearest(name: str, names: list[str]) -> list[str]:
    return difflib.get_close_matches(name, names, n=5, cutoff=0)
