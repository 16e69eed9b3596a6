"""The steps of an episode that has not ended: stored as they finish, and replayed when the run is resumed.

A replay makes the calls again, which rebuilds the episode's world, and takes each reply from the file for as long as
the model would be reading what it read before. From there the model plays on.
"""

import json
import logging
import os
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentbench.episode import Policy
from agentbench.errors import ContextFull
from agentbench.files import append, json_line
from agentbench.records import Call, Message, Record, Reply, Tool, Trajectory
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
    def __init__(self, path: Path, episode: str) -> None:
        self._path, self._episode = path, episode
        self._stored: deque[tuple[_Entry, int]] = deque()  # each with its size in the file
        self._size = 0  # of the entries that this play has been through
        self._spared: list[float] = []  # what each replayed reply once took
        self._closed = False
        self._scrub = scrubber(environment_secrets())
        if path.exists():
            self._load()

    def policy(self, policy: Policy) -> Policy:
        return _Journaled(self, policy)

    def session(self, session: "Session", shared: Collection[str]) -> "Session":
        """A replay would repeat a write on shared state, so a call to one of those tools ends the journal."""
        return _Watched(self, session, shared) if shared else session

    def timed(self, trajectory: Trajectory) -> Trajectory:
        """With the time that the replayed replies took when they were made."""
        if not self._spared:
            return trajectory
        spared, steps = iter(self._spared), []
        for step in trajectory.steps:
            seconds = sum(next(spared, 0.0) for _ in range(1 + len(step.reply.asides)))
            steps.append(step.model_copy(update={"seconds": (step.seconds or 0) + seconds}))
        whole = (trajectory.seconds or 0) + sum(self._spared)
        return trajectory.model_copy(update={"steps": tuple(steps), "seconds": whole})

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _load(self) -> None:
        """A line that is torn or damaged ends what can be replayed."""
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

    def _recall(self, heard: tuple[Message, ...]) -> _Entry | None:
        if not self._stored:
            return None
        entry, size = self._stored.popleft()
        if entry.heard != heard:
            where = f"after {len(self._spared):,} replies"
            log.warning(f"{self._episode}: {where} a result differs from the stored one, so the model plays on there.")
            self._stored.clear()
            os.truncate(self._path, self._size)
            return None
        self._size += size
        if entry.reply:
            self._spared.append(entry.seconds)
        return entry

    def _add(self, entry: _Entry) -> None:
        if self._closed:
            return
        self._closed = entry.wrote is not None
        line = json_line({"format": FORMAT, **entry.model_dump(exclude_defaults=True)})
        append(self._path, scrub_bytes(self._scrub, line))


@dataclass
class _Journaled:
    journal: Journal
    policy: Policy
    read: int = 0  # messages of the history, the last reply included

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        heard = tuple(history[self.read :])
        self.read = len(history) + 1
        if stored := self.journal._recall(heard):
            if stored.reply is None:
                raise ContextFull(stored.full)
            if recall := getattr(self.policy, "recall", None):
                recall(history, tools, stored.reply)
            return stored.reply
        began = time.perf_counter()
        try:
            reply = await self.policy.reply(history, tools)
        except ContextFull as full:
            self.journal._add(_Entry(heard=heard, full=str(full)))
            raise
        self.journal._add(_Entry(heard=heard, reply=reply, seconds=time.perf_counter() - began))
        return reply


@dataclass(frozen=True)
class _Watched:
    journal: Journal
    session: "Session"
    shared: Collection[str]

    async def call(self, call: Call) -> Message:
        if call.name in self.shared and call.error is None:
            self.journal._add(_Entry(wrote=call.name))
        return await self.session.call(call)

    async def probe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        return await self.session.probe(tool, arguments)
