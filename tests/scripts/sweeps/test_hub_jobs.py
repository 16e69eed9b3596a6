import json
import shutil
import tarfile
from pathlib import Path

import pytest

from agentbench.scoring.compare.planned_cells import missing_cells
from agentbench.scripts.sweeps import hub_jobs
from tests.chat_server import Server, chat_server
from tests.scripts.commands.test_run import solver
from tests.scripts.sweeps.fake_hub import TOKEN, fake_hub
from tests.scripts.sweeps.studies import KEY, cells, files_with_key, metrics

JOBS = "-m", "hydra/launcher=hf_jobs", "hydra.launcher.bucket=me/results", "hydra.launcher.flavor=a10g-small"
FILES = "hydra.launcher.files=[.]"
UNASKED = Server(url="http://127.0.0.1:1/v1")


@pytest.fixture
def hub(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(hub_jobs, "_POLL_SECONDS", 0.3)
    with fake_hub(tmp_path_factory.mktemp("hub"), tmp_path, monkeypatch) as hub:
        yield hub


@pytest.mark.skipif(not shutil.which("bwrap"), reason="the fake's jobs run in bubblewrap")
def test_a_job_runs_its_cell_on_a_bare_machine_and_a_later_command_collects_it(cli, settings, hub, monkeypatch):
    Path(".env").write_text(KEY)
    with chat_server(solver) as server:
        sweep = *settings(server), *JOBS, FILES, "model.name=choice('org/a; $(x)')"
        with monkeypatch.context() as offline:
            offline.setattr(hub_jobs, "_collect", lambda *_: (_ for _ in ()).throw(hub_jobs.Outage("no network")))
            assert "no network" in cli(*sweep)[1]
        status, printed = cli(*sweep)
    (cell,), (spec,) = cells(), hub.specs
    assert (status, metrics(Path("out", cell))["success"]["value"], len(server.requests)) == (0, 1, 4)
    assert list(hub.buckets.glob(f"me/results/out-*/results/{cell}/report.html"))
    assert spec.pop("secrets") == {"HF_TOKEN": TOKEN, "PLANTED_KEY": KEY}
    with tarfile.open(next(hub.buckets.rglob("bundle.tar.gz"))) as bundle:
        sent = sorted(Path(name).name for name in bundle.getnames() if name.startswith("files/"))
    assert sent == ["store.py", "suite.yaml"]
    for secret in (TOKEN, KEY):
        assert secret not in printed + json.dumps(spec)
        assert files_with_key("out", secret) + files_with_key(hub.buckets, secret) == []


def test_each_cell_is_one_job_on_the_same_hardware_and_one_that_dies_is_reported(cli, settings, hub):
    hub.real = False
    status, printed = cli(*settings(UNASKED), *JOBS, FILES, "seed=1,2,3")
    assert [(spec["flavor"], spec["timeoutSeconds"]) for spec in hub.specs] == [("a10g-small", 7200)] * 3
    reasons = missing_cells("out").values()
    assert (status, ["ERROR" in reason and "Job timeout" in reason for reason in reasons]) == (3, [True] * 3)
    assert "Job timeout" in printed


def test_ctrl_c_cancels_the_jobs(cli, settings, hub, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    hub.real = False
    monkeypatch.setattr(hub_jobs, "_end_reason", interrupted)
    assert (cli(*settings(UNASKED), *JOBS, FILES, "seed=1,2")[0], hub.cancelled) == (130, [0, 1])


def test_no_file_goes_unlisted_or_to_a_public_bucket(cli, settings, hub, tmp_path):
    status, printed = cli(*settings(UNASKED), *JOBS)
    assert (status, f"files=[{tmp_path}/suite.yaml,{tmp_path}/store.py]" in printed) == (2, True)
    hub.private = False
    status, printed = cli(*settings(UNASKED), *JOBS, FILES)
    assert (status, "bucket=me/results" in printed) == (2, True)
    assert (hub.specs, [file for file in hub.buckets.rglob("*") if file.is_file()]) == ([], [])


@pytest.mark.parametrize(("refusal", "expected"), [(402, 2), (503, 3)])
def test_a_refusal_is_reported_without_the_secrets_that_it_repeats(cli, settings, hub, refusal, expected):
    hub.refusal = refusal
    status, printed = cli(*settings(UNASKED), *JOBS, FILES)
    assert (status, "cannot start" in printed, TOKEN in printed, KEY in printed) == (expected, True, False, False)
