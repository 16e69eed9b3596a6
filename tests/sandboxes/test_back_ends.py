"""What is particular to each back end: how it refuses, how it breaks, and what it asks of its service."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agentbench.errors import BadInput, Outage
from agentbench.sandboxes.bubblewrap import Bubblewrap
from agentbench.sandboxes.docker import Docker
from agentbench.sandboxes.e2b import E2B
from agentbench.sandboxes.grants import Grants
from agentbench.sandboxes.modal import Modal
from agentbench.sandboxes.seccomp import seccomp_filter
from agentbench.sandboxes.unsandboxed import Unsandboxed
from tests.sandboxes.conftest import put_on_path
from tests.sandboxes.test_conformance import nap, on, python, running, shell

pytestmark = pytest.mark.anyio
linux = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap runs only on Linux")


@pytest.mark.parametrize(
    ("missing", "fix"),
    [
        pytest.param(Bubblewrap, "install bubblewrap", marks=linux),
        (Docker, "get-docker"),
        (E2B, r'pip install -e "\.\[e2b\]"'),
        (Modal, r'pip install -e "\.\[modal\]"'),
    ],
)
def test_a_missing_sandbox_is_refused_with_its_install_command(missing, fix, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "e2b", None)
    monkeypatch.setitem(sys.modules, "modal", None)
    with pytest.raises(BadInput, match=fix):
        missing().require()


@linux
async def test_a_bubblewrap_that_fails_is_refused_before_a_run_and_is_an_outage_in_one(monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path, "bwrap", "echo 'bwrap: No permissions' >&2; exit 1")
    with pytest.raises(BadInput, match="No permissions"):
        Bubblewrap().require()
    with pytest.raises(Outage, match="No permissions"):
        async with Bubblewrap().open():
            pass


@pytest.mark.parametrize("damage", ["kill -KILL $PPID", pytest.param("echo junk > /proc/$PPID/fd/1", marks=linux)])
async def test_a_box_that_breaks_is_an_outage_for_all_that_wait_on_it(damage):
    async with Unsandboxed().open() as box:
        waiting = await box.spawn(["cat"])
        for broken in shell(box, damage), waiting.readline(), box.run(["true"]):
            with pytest.raises(Outage):
                await broken


async def test_nothing_outlives_a_killed_agentbench(bubblewrap):
    child = nap()
    code = (
        "import asyncio\nfrom agentbench.sandboxes.bubblewrap import Bubblewrap\n"
        f"async def main():\n async with Bubblewrap().open() as box: await box.run({child.split()})\n"
        "asyncio.run(main())"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as host:
        started = await running(child, 1)
        host.kill()
    assert started and await running(child, 0)


@on(["bubblewrap", "bubblewrap_as_a_user"])
async def test_bubblewrap_has_no_room_that_its_limits_do_not_count(kind):
    if not seccomp_filter(os.uname().machine):
        pytest.skip("there is no filter for this processor")
    async with kind(disk_mb=1).open() as box:
        assert "not permitted" in (await box.run(["unshare", "--user", "true"])).stderr
        assert "not implemented" in (await python(box, "import os; os.memfd_create('a')")).stderr
        assert (await shell(box, "echo > /dev/a || echo > /etc/a || echo > /a")).status != 0
        result = await shell(box, "for f in a b; do head -c 900000 /dev/zero > /dev/shm/$f && echo ok; done")
        assert result.stdout == "ok\n"
        threads = "from concurrent.futures import *; print(*ThreadPoolExecutor().map(abs, [-1]))"
        assert (await python(box, threads)).stdout == "1\n"


async def test_a_private_folder_can_be_granted(bubblewrap, tmp_path):
    (tmp_path / "note").write_text("here")
    (tmp_path / "note").chmod(0o644)
    (tmp_path / "link").symlink_to("note")
    tmp_path.chmod(0o700)
    async with bubblewrap().open(Grants(read=[tmp_path])) as box:
        assert await box.read(f"{tmp_path}/link") == b"here"
    with pytest.raises(BadInput, match=r"sandbox\.read: /tmp "):
        bubblewrap().require(Grants(read=["/tmp"]))


async def test_bundled_answers_stay_hidden_in_a_granted_installation(bubblewrap, monkeypatch, tmp_path):
    installation = tmp_path / "site-packages"
    for name in "other.py", "agentbench/answers.yaml", "agentbench/input.csv":
        (installation / name).parent.mkdir(exist_ok=True)
        (installation / name).write_text("text")
    monkeypatch.setattr("agentbench.sandboxes.bubblewrap.PACKAGE", package := installation / "agentbench")
    async with bubblewrap().open(Grants(read=[installation, package / "input.csv"])) as box:
        assert (await box.run(["ls", str(package)])).stdout == "input.csv\n"
        assert await box.read(f"{installation}/other.py") == b"text"


async def test_docker_is_given_every_limit_and_no_secret(faked_docker):
    async with Docker(image="mine", memory_mb=100, disk_mb=10, processes=7).open(Grants(variables={"KEY": "s3cret"})):
        pass
    run, remove = map(json.loads, Path(os.environ["FAKE_DOCKER_LOG"]).read_text().splitlines())
    after = dict(itertools.pairwise(run))
    assert [after[key] for key in ("--memory", "--memory-swap", "--pids-limit")] == ["110m", "110m", "8"]
    assert (after["--cap-drop"], after["python3"]) == ("ALL", "mine")
    assert ":" in after["--user"] and "0" not in after["--user"].split(":")
    assert {"HTTPS_PROXY=", "https_proxy="} <= set(run)
    assert remove == ["rm", "--force", after["--name"]]
    assert "s3cret" not in str(run)


@pytest.mark.parametrize("command", ["version", "image"])
def test_docker_asks_for_a_pull_only_when_the_engine_answers(faked_docker, monkeypatch, command):
    monkeypatch.setenv("FAKE_DOCKER_FAILS", command)
    with pytest.raises(BadInput) as error:
        Docker().require()
    assert ("docker pull python:3.12-slim" in str(error.value)) == (command == "image")


def test_docker_refuses_a_virtual_environment_that_it_cannot_run(faked_docker, tmp_path):
    (tmp_path / "pyvenv.cfg").touch()
    with pytest.raises(BadInput, match=f"sandbox=docker.*{tmp_path}.*sandbox=bubblewrap"):
        Docker().require(Grants(read=[tmp_path], path=[f"{tmp_path}/bin"]))


@on(["faked_e2b", "faked_modal"])
async def test_a_hosted_machine_that_ends_is_an_outage_and_is_destroyed(kind):
    with pytest.raises(Outage):
        async with kind(lifetime=90).open() as box:
            (machine,) = sys.modules[kind.package].machines
            asyncio.get_running_loop().call_soon(machine.process.kill)
            await box.run(["sleep", "20"])
    assert machine.destroyed and machine.settings["timeout"] == 90


@on(["faked_e2b", "faked_modal"])
async def test_a_hosted_machine_that_does_not_start_is_an_outage_and_is_destroyed(kind, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Outage, match=kind.package):
        async with kind().open():
            pass
    assert sys.modules[kind.package].machines[0].destroyed


@on(["faked_e2b", "faked_modal"])
async def test_a_login_that_the_service_refuses_stops_the_run_with_its_fix(kind, monkeypatch):
    sdk = sys.modules[kind.package]

    async def refuse(*arguments, **settings):
        raise (sdk.AuthenticationException if kind is E2B else sdk.exception.AuthError)("no such key: made-up-key-1")

    monkeypatch.setenv("E2B_API_KEY", "made-up-key-1")
    monkeypatch.setattr(*((sdk.AsyncSandbox, "create") if kind is E2B else (sdk.App.lookup, "aio")), refuse)
    with pytest.raises(BadInput, match=r"key: \[secret\].*(E2B_API_KEY|modal setup)"):
        async with kind().open():
            pass


async def test_modals_connection_to_a_machine_is_closed_with_it(faked_modal):
    async with Modal().open():
        pass
    assert not sys.modules["modal"].machines[0].attached


@on(["faked_e2b", "faked_modal"])
def test_a_hosted_sandbox_uploads_no_folder_that_was_only_granted_for_reading(kind, tmp_path):
    kind().require()
    with pytest.raises(BadInput, match=r"sandbox\.files"):
        kind().require(Grants(read=[tmp_path]))


def test_e2b_asks_for_its_key(faked_e2b, monkeypatch):
    monkeypatch.delenv("E2B_API_KEY")
    with pytest.raises(BadInput, match="E2B_API_KEY"):
        E2B().require()
