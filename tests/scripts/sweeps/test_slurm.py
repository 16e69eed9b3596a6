"""Against a real Slurm: scripts/slurm.sh .venv/bin/pytest tests/scripts/sweeps/test_slurm.py"""

import asyncio
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.chat_server import chat_server
from tests.scripts.commands.test_run import solver
from tests.scripts.sweeps.studies import FRAGILE, KEY, by_seed, cells, files_with_key, metrics, scores

pytestmark = pytest.mark.skipif("AGENTBENCH_TEST_SLURM" not in os.environ, reason="run it through scripts/slurm.sh")
SLURM = "hydra/launcher=submitit_slurm"


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


@contextmanager
def started(*arguments):
    program = Path(sys.executable).with_name("agentbench")
    # A shell's background job ignores Ctrl-C, and so would its children.
    listening = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen([program, *arguments], preexec_fn=listening) as process:
        try:
            yield process
        finally:
            process.kill()


class Held:
    """A model that keeps the chosen requests waiting until it is let go."""

    def __init__(self, script, chosen):
        self.script, self.chosen, self.holding, self.waiting = script, chosen, True, 0

    async def __call__(self, body):
        if self.holding and self.chosen(body):
            self.waiting += 1
            while self.holding:
                await asyncio.sleep(0.1)
        return self.script(body)


def task_of(body):
    return int(re.search(r"Stock of A(\d+)", str(body))[1])


@pytest.mark.parametrize("how", ["pre-empted", "out of time"])
def test_shards_that_are_stopped_resume_and_score_as_the_whole_run(cli, settings, how):
    model = Held(by_seed, lambda body: task_of(body) >= 4)
    with chat_server(model) as server:
        run = *settings(server, tasks=8), "repeats=2", "model.temperature=1", "concurrency=1"
        with started(*run, SLURM, "shards=2") as command:
            until(lambda: model.waiting == 2)
            listeners = [
                line.split()[3] for line in slurm("ss", "-ltnpH").splitlines() if re.search("slurm|srun", line)
            ]
            assert listeners and all(address.startswith("127.0.0.1:") for address in listeners)
            assert KEY not in slurm("ps", "-eww", "-o", "args") + slurm("scontrol", "show", "job")
            if how == "pre-empted":
                slurm("sbatch", "--wait", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
            else:  # the signal that Slurm sends before the time limit
                slurm("scancel", "--signal=USR2", *slurm("squeue", "--noheader", "--format=%i").split())
            until(lambda: model.waiting == 4)
            assert slurm("scontrol", "show", "job").count("Restarts=1") >= 2
            model.holding = False
            assert command.wait(400) == 0
        asked = Counter(map(task_of, server.requests))
        server.requests.clear()
        assert cli(*run, "out=whole")[0] == 0
    assert asked - Counter(map(task_of, server.requests)) == {4: 1, 5: 1}  # only the two that were cut off
    assert (scores("out"), metrics("out")) == (scores("whole"), metrics("whole"))
    assert list(Path("out").rglob("*_submitted.pkl")) and list(Path("out").rglob("*_submission.sh"))
    assert files_with_key("out") == []


def test_a_cancelled_or_killed_job_stops_no_other_and_a_rerun_submits_only_what_is_missing(cli, settings):
    model = Held(solver, lambda body: body["model"] == "cancelled")
    with chat_server(model) as server:
        sweep = *settings(server), "-m", FRAGILE, SLURM, "concurrency=1"
        with started(*sweep, "model.name=cancelled,killed,org/a") as command:
            until(lambda: model.waiting)
            slurm("scancel", *(id for id in slurm("squeue", "--noheader", "--format=%i").split() if id.endswith("_0")))
            assert command.wait(400) == 3
        assert metrics(Path("out", cells()[-1]))["success"]["value"] == 1
        model.holding = False
        status, printed = cli(*sweep, "model.name=cancelled,org/a")
    assert (status, "Submitted 1 Slurm job" in printed) == (0, True)


def test_jobs_outlive_a_lost_login_and_ctrl_c_cancels_them(cli, settings):
    model = Held(solver, lambda body: True)
    with chat_server(model) as server:
        run = *settings(server, tasks=1), SLURM
        with started(*run) as command:
            until(lambda: model.waiting == 1)
            command.send_signal(signal.SIGINT)
            assert command.wait(60) == 130
        until(lambda: not slurm("squeue", "--noheader"), 60)
        with started(*run):
            until(lambda: model.waiting == 2)
        model.holding = False
        status, printed = cli(*run)
    assert (status, "Submitted" in printed, len(server.requests)) == (0, False, 3)


def test_what_slurm_refuses_is_bad_input(cli, settings):
    with chat_server(solver) as server:
        status, printed = cli(*settings(server), SLURM, "hydra.launcher.partition=nope")
    assert (status, "invalid partition" in printed.lower()) == (2, True)
