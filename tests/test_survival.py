"""A few seeded faults, and some narrow timing windows. benchmarks/survival.py injects a hundred."""

import asyncio
import json
import random
import signal
import sys
import threading
from pathlib import Path

import pytest

from agentbench import Run
from agentbench.interrupts import handling_interrupts, interruptible
from agentbench.store import lock_folder, steps_file
from tests.chat_server import chat_server
from tests.fault_injection import Fault, preload, require_clean_end, results_in, resume_until_done, run_attempt
from tests.scripts.commands.test_run import solver


def served(server, suite, *more, wandb="disabled"):
    model = "model=openai", f"model.base_url={server.url}", "model.name=m"
    return ["run", f"suite={suite}", *model, f"wandb.mode={wandb}", "concurrency=2", *more]


@pytest.mark.parametrize("more", [(), ("-m", "seed=0,1", "shards=2")], ids=["run", "sweep"])
def test_after_a_kill_a_full_disk_and_ctrl_c_the_same_command_ends_as_an_unbroken_one(stock_suite, tmp_path, more):
    preload()
    with chat_server(solver) as server:
        command = served(server, stock_suite(test=8), *more)
        require_clean_end(unbroken := run_attempt(command, tmp_path / "whole"), None)
        writes = unbroken.work["write"]
        needed, rng = len(server.requests), random.Random(0)
        faults = [Fault(kind, write=rng.randint(5, writes // 3)) for kind in ("kill", "full", "ctrl-c")]
        attempts = resume_until_done(command, tmp_path / "broken", faults, results_in(tmp_path / "whole"))
    assert [attempt.injected for attempt, _ in attempts] == [True, True, True, False]
    assert len(server.requests) - 2 * needed <= 2 * len(faults)


def test_a_torn_last_line_costs_one_episode_and_leftovers_go(cli, stock_suite):
    with chat_server(solver) as server:
        command = served(server, stock_suite(test=3), "out=out")
        cli(*command)
        whole, file = results_in("out"), Path("out/trajectories/episodes.jsonl")
        first = next(Run.open("out").trajectories()).id
        file.write_bytes(file.read_bytes()[:-40])
        Path("out/steps").mkdir()
        steps_file(Path("out/steps"), first).write_text("{")
        Path(f"out/.report.html.{2**31 - 1}.draft").touch()
        assert cli(*command)[0] == 0
    assert (len(server.requests), results_in("out")) == (8, whole)


def test_a_second_sweep_on_the_same_folder_is_refused_before_it_plays(cli, stock_suite, tmp_path):
    preload()
    second = []

    def script(body):
        if not second:
            second.append(None)
            second.append(run_attempt(command, tmp_path / "out"))
        return solver(body)

    with chat_server(script) as server:
        command = served(server, stock_suite(test=1), "-m", "seed=0,1")
        assert cli(*command, "out=out")[0] == 0
    assert (second[1].status, "another process" in second[1].output, len(server.requests)) == (2, True, 4)


@pytest.mark.parametrize("command", ["run", "train", "loop"])
def test_a_second_process_on_the_same_folder_is_refused(cli, stock_suite, tiny, tmp_path, command):
    with lock_folder(tmp_path / "out"):
        status, printed = cli(
            command, f"suite={stock_suite(train=4, test=2)}", "model=hf", f"model.name={tiny}", "out=out"
        )
    assert (status, "another process" in printed, list(Path("out").glob("[!.]*"))) == (2, True, [])


def test_metrics_that_wandb_never_got_are_logged_by_the_same_command(cli, stock_suite, monkeypatch):
    logged = []

    class Recorder:
        def log(self, row):
            logged.append(row)
            if len(logged) == 1:
                raise KeyboardInterrupt

        def finish(self, exit_code):
            pass

    monkeypatch.setattr("wandb.init", lambda **_: Recorder())
    with chat_server(solver) as server:
        command = served(server, stock_suite(test=1), "out=out", wandb="offline")
        assert [cli(*command)[0] for _ in range(3)] == [130, 0, 0]
    assert (sum("success" in row for row in logged), len(server.requests)) == (2, 2)


def test_a_judges_verdicts_are_stored_as_they_come(cli, write_suite):
    stored = []

    def script(body):
        if body["model"] == "judge":
            stored.append(Path("out/verdicts.json").exists())
        return "yes"

    tasks = "".join(f"  - {{id: t{n}, split: test, prompt: p{n}, expected: x, match: judge}}\n" for n in range(80))
    with chat_server(script) as server:
        judge = "model@judge=openai", f"judge.base_url={server.url}", "judge.name=judge"
        assert cli(*served(server, write_suite("tasks:\n" + tasks), *judge, "out=out"))[0] == 0
    assert stored[-1]
    assert json.loads(Path("out/summary.json").read_text())["metrics"]["success"]["value"] == 1


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_is_heeded_where_a_library_makes_its_own_error_of_it(ctrl_c):
    with pytest.raises(KeyboardInterrupt), handling_interrupts(False):
        try:
            ctrl_c()
        except BaseException:
            raise ImportError from None


def test_ctrl_c_is_heeded_in_a_finaliser(ctrl_c):
    class Slow:
        def __del__(self):
            ctrl_c()

    hook = sys.unraisablehook
    with pytest.raises(KeyboardInterrupt), handling_interrupts(False):
        Slow()
        for _ in range(1000):
            threading.Event().wait(0.01)
    assert sys.unraisablehook is hook


def test_ctrl_c_does_not_wait_for_weights_to_load(ctrl_c):
    loaded = []

    async def load():
        with interruptible():
            ctrl_c()
            loaded.append(True)

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(load())
    assert not loaded
