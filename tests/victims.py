"""Runs the command line in a process that is killed, interrupted or denied room, and checks what that leaves.

Each victim is forked from one parent that has done the slow imports.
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
_WARM = [
    "agentbench.scripts.cli.main",
    "agentbench.scripts.commands.run",
    "agentbench.scripts.cli.composition",
    "aiohttp",
    "psutil",
]
_SIGNALS = {"kill": signal.SIGKILL, "ctrl-c": signal.SIGINT}
_PATIENCE = 600  # seconds
_GRACE = 30  # seconds in which a victim's children must end
_ROOM = 100  # bytes a file, once the disk is full: enough to tear a line


@dataclass(frozen=True)
class Blow:
    kind: str  # kill: SIGKILL to the one process. ctrl-c: SIGINT to its group. full: no file can grow
    write: int | None = None  # just before this change to a file
    seconds: float | None = None


@dataclass
class Life:
    status: int = 0
    output: str = ""
    seconds: float = 0
    struck: bool = False
    work: Counter = field(default_factory=Counter)  # writes, and a local model's episodes and updates
    orphans: list = field(default_factory=list)


def warm(*modules):
    """Before the first victim."""
    _FORKS.set_forkserver_preload([*_WARM, *modules])


def live(arguments, out, blow=None):
    reader, writer = _FORKS.Pipe(duplex=False)
    victim = _FORKS.Process(target=_victim, args=([*map(str, arguments), f"out={out}"], str(out), blow, writer))
    victim.start()
    writer.close()
    life, said, children, began = Life(), b"", set(), time.monotonic()

    def listen(seconds):
        return os.read(reader.fileno(), 2**16) if select.select([reader], [], [], seconds)[0] else b""

    while victim.is_alive():
        said += (news := listen(0.005))
        if not news:
            time.sleep(0.002)
        if (age := time.monotonic() - began) > _PATIENCE:
            victim.kill()
            raise AssertionError(f"it hangs after {blow}:\n{said.decode()}")
        due = blow and not life.struck and (b"\0due\0" in said or (said and age > (blow.seconds or _PATIENCE)))
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if due or (life.struck and news):
                children.update(psutil.Process(victim.pid).children(recursive=True))
            if due and blow.kind in _SIGNALS:
                (os.killpg if blow.kind == "ctrl-c" else os.kill)(victim.pid, _SIGNALS[blow.kind])
        life.struck |= bool(due)
    life.status, life.seconds = victim.exitcode, time.monotonic() - began
    ended = time.monotonic()
    while (alive := [child for child in children if _is_running(child)]) and time.monotonic() - ended < _GRACE:
        time.sleep(0.05)
    for child in alive:
        with suppress(psutil.NoSuchProcess):
            life.orphans.append(" ".join(child.cmdline()))
            child.kill()
    while news := listen(0):
        said += news
    reader.close()
    life.work.update(re.findall("\0(\\w+)\0", text := said.decode(errors="replace")))
    life.output = re.sub("\0\\w+\0", "", text)
    life.struck = (life.struck or "due" in life.work) and life.status != 0
    return life


def _is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _victim(arguments, out, blow, pipe):
    from agentbench.scripts.cli.main import main

    os.setsid()
    atexit._clear()  # the parent's would remove what later victims need, such as W&B's temporary folder
    for stream in (1, 2):
        os.dup2(pipe.fileno(), stream)
    sys.stdout, sys.stderr = (os.fdopen(stream, "w", 1, "utf-8", closefd=False) for stream in (1, 2))
    writes = 0

    def tell(word):
        os.write(pipe.fileno(), b"\0%s\0" % word.encode())

    def wait_for_signal():
        """Whether or not its handler raises: asyncio's does not."""
        heard, ringer = os.pipe()
        os.set_blocking(ringer, False)
        before = signal.set_wakeup_fd(ringer)
        try:
            tell("due")
            select.select([heard], [], [])
        finally:
            signal.set_wakeup_fd(before)

    def on_event(event, details):
        nonlocal writes
        opens = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        changes = opens or event in ("os.rename", "os.remove", "shutil.rmtree")
        if changes and str(details[0]).startswith(out) and threading.current_thread() is threading.main_thread():
            writes += 1
            tell("write")
            if blow and blow.write == writes:
                if blow.kind == "full":
                    resource.setrlimit(resource.RLIMIT_FSIZE, (_ROOM, _ROOM))
                    tell("due")
                else:
                    wait_for_signal()

    if "torch" in sys.modules:
        _count_local_work(tell)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(on_event)
    sys.argv = ["agentbench", *arguments]
    tell("born")
    status = main()
    threading._shutdown()  # as the interpreter ends, less the second that it takes to unload torch
    atexit._run_exitfuncs()
    multiprocessing.util._exit_function()
    sys.stdout.flush()
    os._exit(status)


def _count_local_work(tell):
    from agentbench.agents.json_agent import JsonAgent
    from agentbench.training.muon import Muon

    play, step = JsonAgent.play, Muon.step

    async def counted_play(*arguments):
        trajectory = await play(*arguments)
        if trajectory.steps and trajectory.steps[0].reply.ids:  # not an expected path, which is replayed at each start
            tell("episode")
        return trajectory

    @functools.wraps(step)
    def counted_step(*arguments):
        step(*arguments)
        tell("update")

    JsonAgent.play, Muon.step = counted_play, counted_step


def require_clean_end(life, blow):
    """What the person at the terminal sees."""
    told = f"after {blow}, with status {life.status}:\n{life.output}"
    assert "Traceback" not in life.output, told
    assert "Warning:" not in life.output or life.status == -signal.SIGKILL, told  # joblib tells of what it cleans up
    assert "W&B failed" not in life.output or (blow and blow.kind == "full"), told
    assert not life.orphans, f"{life.orphans} left {told}"
    if not life.struck:
        assert life.status == 0, told
    elif blow.kind == "ctrl-c":  # the signal itself ends a process that has only its exit left to do
        assert life.status == -signal.SIGINT or (life.status == 130 and "The same command" in life.output), told
    elif blow.kind == "full":
        assert life.status == 2 and "make room" in life.output, told


def stored_episodes(out):
    """The whole lines of each run's episodes."""
    files = Path(out).glob("**/trajectories/episodes.jsonl")
    kept = (file for file in files if not {".shards", "checkpoints"} & set(file.relative_to(out).parts))
    return {file: file.read_bytes().rpartition(b"\n")[0] for file in kept}


def results_in(out):
    """All that must equal an unbroken command's: the files' names, each episode's messages, and every weight."""
    found = {}
    for file in Path(out).rglob("*"):
        name = file.relative_to(out)
        if "wandb" in name.parts[:-1] and file.name != ".unfinished":
            continue  # each attempt is a W&B run of its own
        if file.name == "episodes.jsonl":
            episodes = Run.open(file.parents[1]).trajectories()
            found[name] = sorted((each.id, each.stop, repr(each.messages)) for each in episodes)
        elif file.suffix == ".safetensors":
            found[name] = file.read_bytes()
        elif file.name == "training.json":
            found[name] = json.loads(file.read_bytes())
        elif file.name == "summary.json":
            summary = json.loads(file.read_bytes())
            found[name] = summary["episodes"], summary["unfinished"], summary["metrics"]["success"]
        else:
            found[name] = None
    return found


def survive(arguments, out, blows, whole):
    """Deals the blows to one folder until it is finished. `whole` is `results_in` an unbroken one. Gives each life."""
    lives, earlier = [], {}
    for blow in (*blows, None):
        lives.append((life := live(arguments, out, blow), blow))
        require_clean_end(life, blow)
        now = stored_episodes(out)
        assert all(now[file].startswith(lines) for file, lines in earlier.items()), f"episodes lost after {blow}"
        earlier = now
        if life.status == 0 and not (blow and blow.kind == "full"):  # which W&B alone may have met
            break
    found = results_in(out)
    odd = [str(name) for name in found.keys() | whole.keys() if found.get(name, 0) != whole.get(name, 0)]
    story = "\n".join(f"{blow} gave status {life.status}:\n{life.output[-600:]}" for life, blow in lives)
    assert not odd, f"these differ from an unbroken command's: {sorted(odd)}\n{story}"
    return lives
