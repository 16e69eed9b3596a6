"""A write-ahead log of an unfinished episode's replies, replayed when the run is resumed.

A replay makes the calls again, which rebuilds the episode's world, and takes each reply from the file for as long as
the model would be reading what it read before. From there the model plays on.
"""

import json
import logging
import os
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentbench.clock import EpisodeClock
from agentbench.episode import Policy
from agentbench.errors import ContextFull
from agentbench.files import append_line, json_line
from agentbench.records import Call, Message, Record, Reply, Tool
from agentbench.secrets import environment_secrets, scrub_bytes, scrubber
from agentbench.versioned import require_format

if TYPE_CHECKING:
    from agentbench.tools.session import Session

FORMAT = 1
log = logging.getLogger("agentbench")


class _Entry(Record):
    """One request to the model, or else the note that ends a journal."""

    heard: tuple[Message, ...] = ()  # what its history had gained since the reply before
    reply: Reply | None = None
    full: str | None = None  # it did not fit
    seconds: float = 0
    wrote: str | None = None  # this tool was about to be called, and may have changed shared state


class Journal:
    def __init__(self, path: Path, episode: str, clock: EpisodeClock) -> None:
        self._path, self._episode, self.clock = path, episode, clock
        self._stored: deque[tuple[_Entry, int]] = deque()  # each with its size in the file
        self._size = 0  # of the entries that this play has been through
        self._replayed = 0
        self._closed = False
        self._scrub = scrubber(environment_secrets())
        if path.exists():
            self._load()

    def policy(self, policy: Policy) -> Policy:
        return _JournaledPolicy(self, policy)

    def session(self, session: "Session", shared: Collection[str]) -> "Session":
        """End the journal at the first call to a `shared` tool, since a replay would repeat its write."""
        return _JournaledSession(self, session, shared) if shared else session

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _load(self) -> None:
        """Read the entries up to the first torn or damaged line."""
        with self._path.open("rb") as lines, suppress(ValueError, AttributeError, TypeError):
            for line in lines:
                record = json.loads(line)
                if not line.endswith(b"\n") or not isinstance(version := record.pop("format", None), int):
                    break
                require_format(self._path, version, FORMAT)
                self._stored.append((_Entry.model_validate(record), len(line)))
        if tool := next((entry.wrote for entry, _ in self._stored if entry.wrote), None):
            log.warning(f"{self._episode} begins again: it had called {tool}, and a replay would repeat that write.")
            self._stored.clear()
        elif self._stored:
            log.info(f"{self._episode} goes on after {len(self._stored):,} stored replies.")
        os.truncate(self._path, sum(size for _, size in self._stored))

    def replay(self, new_messages: tuple[Message, ...]) -> _Entry | None:
        """Return the next stored entry, if the model would be reading what it read then."""
        if not self._stored:
            return None
        entry, size = self._stored.popleft()
        if entry.heard != new_messages:
            where = f"after {self._replayed:,} replies"
            log.warning(f"{self._episode}: {where} a result differs from the stored one, so the model plays on there.")
            self._stored.clear()
            os.truncate(self._path, self._size)
            return None
        self._size += size
        if entry.reply:
            self._replayed += 1
            self.clock.advance(entry.seconds)
        return entry

    def add(self, entry: _Entry) -> None:
        if self._closed:
            return
        self._closed = entry.wrote is not None
        line = json_line({"format": FORMAT, **entry.model_dump(exclude_defaults=True)})
        append_line(self._path, scrub_bytes(self._scrub, line))


@dataclass
class _JournaledPolicy:
    journal: Journal
    policy: Policy
    read: int = 0  # messages of the history, the last reply included

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        new_messages = tuple(history[self.read :])
        self.read = len(history) + 1
        if stored := self.journal.replay(new_messages):
            if stored.reply is None:
                raise ContextFull(stored.full)
            if recall := getattr(self.policy, "recall", None):
                recall(history, tools, stored.reply)
            return stored.reply
        began = self.journal.clock.elapsed()
        try:
            reply = await self.policy.reply(history, tools)
        except ContextFull as full:
            self.journal.add(_Entry(heard=new_messages, full=str(full)))
            raise
        self.journal.add(_Entry(heard=new_messages, reply=reply, seconds=self.journal.clock.elapsed() - began))
        return reply


@dataclass(frozen=True)
class _JournaledSession:
    journal: Journal
    session: "Session"
    shared: Collection[str]

    async def call(self, call: Call) -> Message:
        if call.name in self.shared and call.error is None:
            self.journal.add(_Entry(wrote=call.name))
        return await self.session.call(call)

    async def probe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        return await self.session.probe(tool, arguments)
