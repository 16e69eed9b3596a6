"""Runs the command line in a process that is killed, interrupted or denied room, and checks what that leaves.

Each such process is forked from one parent that has done the slow imports.
"""

import atexit
import functools
import json
import multiprocessing.util
import os
import re
import resource
import select
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from agentbench import Run

_FORKS = multiprocessing.get_context("forkserver")
_PRELOAD = [
    "agentbench.scripts.cli.main",
    "agentbench.scripts.commands.run",
    "agentbench.scripts.cli.composition",
    "aiohttp",
    "psutil",
]
_SIGNALS = {"kill": signal.SIGKILL, "ctrl-c": signal.SIGINT}
_TIMEOUT = 600  # seconds
_GRACE = 30  # seconds in which a killed process's children must end
_MAX_FILE_BYTES = 100  # bytes a file, once the disk is full: enough to tear a line


@dataclass(frozen=True)
class Fault:
    kind: str  # kill: SIGKILL to the one process. ctrl-c: SIGINT to its group. full: no file can grow
    write: int | None = None  # just before this change to a file
    seconds: float | None = None


@dataclass
class Attempt:
    status: int = 0
    output: str = ""
    seconds: float = 0
    injected: bool = False
    work: Counter = field(default_factory=Counter)  # writes, and a local model's episodes and updates
    orphans: list = field(default_factory=list)


def preload(*modules):
    """Choose what the fork server imports. Call it before the first attempt."""
    _FORKS.set_forkserver_preload([*_PRELOAD, *modules])


def run_attempt(arguments, out, fault=None):
    reader, writer = _FORKS.Pipe(duplex=False)
    process = _FORKS.Process(target=_child_main, args=([*map(str, arguments), f"out={out}"], str(out), fault, writer))
    process.start()
    writer.close()
    attempt, output, children, began = Attempt(), b"", set(), time.monotonic()

    def read(seconds):
        return os.read(reader.fileno(), 2**16) if select.select([reader], [], [], seconds)[0] else b""

    while process.is_alive():
        chunk = read(0.005)
        output += chunk
        if not chunk:
            time.sleep(0.002)
        if (age := time.monotonic() - began) > _TIMEOUT:
            process.kill()
            raise AssertionError(f"it hangs after {fault}:\n{output.decode()}")
        is_time = b"\0due\0" in output or (fault and output and age > (fault.seconds or _TIMEOUT))
        due = fault and not attempt.injected and is_time
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if due or (attempt.injected and chunk):
                children.update(psutil.Process(process.pid).children(recursive=True))
            if due and fault.kind in _SIGNALS:
                (os.killpg if fault.kind == "ctrl-c" else os.kill)(process.pid, _SIGNALS[fault.kind])
        attempt.injected |= bool(due)
    attempt.status, attempt.seconds = process.exitcode, time.monotonic() - began
    ended = time.monotonic()
    while (alive := [child for child in children if _is_running(child)]) and time.monotonic() - ended < _GRACE:
        time.sleep(0.05)
    for child in alive:
        with suppress(psutil.NoSuchProcess):
            attempt.orphans.append(" ".join(child.cmdline()))
            child.kill()
    while chunk := read(0):
        output += chunk
    reader.close()
    attempt.work.update(re.findall("\0(\\w+)\0", text := output.decode(errors="replace")))
    attempt.output = re.sub("\0\\w+\0", "", text)
    attempt.injected = (attempt.injected or "due" in attempt.work) and attempt.status != 0
    return attempt


def _is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _child_main(arguments, out, fault, pipe):
    from agentbench.scripts.cli.main import main

    os.setsid()
    atexit._clear()  # the parent's would remove what later attempts need, such as W&B's temporary folder
    for stream in (1, 2):
        os.dup2(pipe.fileno(), stream)
    sys.stdout, sys.stderr = (os.fdopen(stream, "w", 1, "utf-8", closefd=False) for stream in (1, 2))
    writes = 0

    def emit(word):
        os.write(pipe.fileno(), b"\0%s\0" % word.encode())

    def wait_for_signal():
        """Block until a signal arrives, even if its handler does not raise, as asyncio's does not."""
        wakeup_reader, wakeup_writer = os.pipe()
        os.set_blocking(wakeup_writer, False)
        before = signal.set_wakeup_fd(wakeup_writer)
        try:
            emit("due")
            select.select([wakeup_reader], [], [])
        finally:
            signal.set_wakeup_fd(before)

    def on_event(event, details):
        nonlocal writes
        opens = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        changes = opens or event in ("os.rename", "os.remove", "shutil.rmtree")
        if changes and str(details[0]).startswith(out) and threading.current_thread() is threading.main_thread():
            writes += 1
            emit("write")
            if fault and fault.write == writes:
                if fault.kind == "full":
                    resource.setrlimit(resource.RLIMIT_FSIZE, (_MAX_FILE_BYTES, _MAX_FILE_BYTES))
                    emit("due")
                else:
                    wait_for_signal()

    if "torch" in sys.modules:
        _count_local_work(emit)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(on_event)
    sys.argv = ["agentbench", *arguments]
    emit("born")
    status = main()
    threading._shutdown()  # as the interpreter ends, less the second that it takes to unload torch
    atexit._run_exitfuncs()
    multiprocessing.util._exit_function()
    sys.stdout.flush()
    os._exit(status)


def _count_local_work(emit):
    from agentbench import runner
    from agentbench.training.muon import Muon

    play, step = runner.run_episode, Muon.step

    async def counted_play(*arguments):
        trajectory = await play(*arguments)
        if trajectory.steps and trajectory.steps[0].reply.ids:  # not an expected path, which is replayed at each start
            emit("episode")
        return trajectory

    @functools.wraps(step)
    def counted_step(*arguments):
        step(*arguments)
        emit("update")

    runner.run_episode, Muon.step = counted_play, counted_step


def require_clean_end(attempt, fault):
    """Assert that the user sees no traceback, gets the right exit status, and is left with no orphan process."""
    context = f"after {fault}, with status {attempt.status}:\n{attempt.output}"
    assert "Traceback" not in attempt.output, context
    if attempt.status != -signal.SIGKILL:  # after which joblib warns of what it cleans up
        assert "Warning:" not in attempt.output, context
    assert "W&B failed" not in attempt.output or (fault and fault.kind == "full"), context
    assert not attempt.orphans, f"{attempt.orphans} left {context}"
    if not attempt.injected:
        assert attempt.status == 0, context
    elif fault.kind == "ctrl-c":  # the signal itself ends a process that has only its exit left to do
        handled = attempt.status == 130 and "The same command" in attempt.output
        assert handled or attempt.status == -signal.SIGINT, context
    elif fault.kind == "full":
        assert attempt.status == 2 and "make room" in attempt.output, context


def stored_episodes(out):
    """Return the whole lines of each run's episodes."""
    files = Path(out).glob("**/trajectories/episodes.jsonl")
    kept = (file for file in files if not {".shards", "checkpoints"} & set(file.relative_to(out).parts))
    return {file: file.read_bytes().rpartition(b"\n")[0] for file in kept}


def results_in(out):
    """Return all that must equal an unbroken command's: the files' names, the episodes' messages, and the weights."""
    results = {}
    for file in Path(out).rglob("*"):
        name = file.relative_to(out)
        if "wandb" in name.parts[:-1] and file.name != ".unfinished":
            continue  # each attempt is a W&B run of its own
        if file.name == "episodes.jsonl":
            episodes = Run.open(file.parents[1]).trajectories()
            results[name] = sorted((each.id, each.stop, repr(each.messages)) for each in episodes)
        elif file.suffix == ".safetensors":
            results[name] = file.read_bytes()
        elif file.name == "training.json":
            results[name] = json.loads(file.read_bytes())
        elif file.name == "summary.json":
            summary = json.loads(file.read_bytes())
            results[name] = summary["episodes"], summary["unfinished"], summary["metrics"]["success"]
        else:
            results[name] = None
    return results


def resume_until_done(arguments, out, faults, expected):
    """Rerun a command with each fault in turn, assert that its results are `expected`, and return the attempts."""
    attempts, earlier = [], {}
    for fault in (*faults, None):
        attempt = run_attempt(arguments, out, fault)
        attempts.append((attempt, fault))
        require_clean_end(attempt, fault)
        now = stored_episodes(out)
        assert all(now[file].startswith(lines) for file, lines in earlier.items()), f"episodes lost after {fault}"
        earlier = now
        if attempt.status == 0 and not (fault and fault.kind == "full"):  # which W&B alone may have met
            break
    results = results_in(out)
    different = [
        str(name) for name in results.keys() | expected.keys() if results.get(name, 0) != expected.get(name, 0)
    ]
    history = "\n".join(
        f"{fault} gave status {attempt.status}:\n{attempt.output[-600:]}" for attempt, fault in attempts
    )
    assert not different, f"these differ from an unbroken command's: {sorted(different)}\n{history}"
    return attempts
