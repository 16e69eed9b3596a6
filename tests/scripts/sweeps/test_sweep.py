import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import settings as property_settings
from hypothesis import strategies as st

from agentbench import Run
from agentbench.scoring.compare.planned_cells import missing_cells
from agentbench.scripts.planning import provenance
from agentbench.scripts.sweeps.cells import cell_name
from tests.chat_server import chat_server, error
from tests.scripts.commands.test_run import solver
from tests.scripts.sweeps.studies import FRAGILE, KEY, by_seed, cells, files_with_key, metrics, scores


def test_a_failed_cell_stops_no_other_and_a_rerun_does_only_what_is_missing(cli, settings):
    down = ["b"]
    with chat_server(lambda body: error(503) if body["model"] in down else solver(body)) as server:
        sweep = *settings(server), "-m", FRAGILE
        status, printed = cli(*sweep, "model.name=raises,b,c")
        assert (status, "1 of 3" in printed, "RuntimeError: a bug" in printed) == (3, True, True)
        assert metrics("out/model.name=c")["success"]["value"] == 1
        assert missing_cells("out") == {Path("out/model.name=raises"): "crashed: RuntimeError: a bug"}
        down.clear()
        server.requests.clear()
        assert cli(*sweep, "model.name=b,c,d,d")[0] == 0
    assert [request["model"] for request in server.requests] == ["b"] * 4 + ["d"] * 4
    assert missing_cells("out") == {}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("model.temperature=0,hot", "model.temperature=hot"),
        ("split=test,tset", '"test"'),
        ("faults=none,eror", '"error"'),
        ("model.api_key_env=PLANTED_KEY,UNSET_KEY", "UNSET_KEY"),
        ("suite=shop,missing.yaml", "suite=missing.yaml"),
        ("seed=range(3,3)", "seed=range(3,3)"),
        ("shards=3", "3 shards"),
        ("experiment=fault", '"faults"'),
        ("hydra/launcher=joblb", '"joblib"'),
        ("hydra/launcher=joblib hydra.launcher.njobs=2", '"hydra.launcher.n_jobs"'),
        ("hydra/launcher=joblib hydra.launcher.n_jobs=two", "two"),
        ("hydra/launcher=joblib hydra.job.env_copy=[PLANTED_KEY]", "hydra.job.env_copy"),
        ("hydra/launcher=hf_jobs", "hydra.launcher.bucket=OWNER/NAME"),
        ("hydra/launcher=hf_jobs hydra.launcher.bucket=me/b hydra.launcher.flavor=a10g-smal", '"a10g-small"'),
        (f"hydra/launcher=hf_jobs hydra.launcher.bucket=me/b hydra.launcher.secrets=[{KEY}]", "hydra.launcher.secrets"),
        ("hydra/launcher=hf_jobs hydra.launcher.bucket=me/b hydra.launcher.secrets=[NOT_SET]", "entry 1"),
    ],
)
def test_a_bad_value_in_any_cell_is_found_before_the_first_runs(cli, settings, bad, message):
    with chat_server(solver) as server:
        status, printed = cli(*settings(server), "-m", *bad.split())
    assert (status, server.requests, Path("out").exists(), KEY in printed) == (2, [], False, False)
    assert message in printed


def test_a_cell_begun_with_other_settings_is_found_first_too(cli, settings):
    with chat_server(solver) as server:
        cli(*settings(server, tasks=1), "-m", "seed=range(2,3)")
        status, printed = cli(*settings(server, tasks=1), "-m", "seed=1,2", "max_steps=3")
        assert (status, "max_steps" in printed, cells()) == (2, True, ["seed=2"])
        status, printed = cli(*settings(server), "-m", "seed=1,2", "out=out/seed=2")
        assert (status, "out=out/seed=2:" in printed, Path("out/seed=2/seed=1").exists()) == (2, True, False)


def test_each_cell_has_a_wandb_run_in_one_group_and_a_crashed_one_is_failed(cli, settings, monkeypatch):
    import wandb

    runs = []

    class Recorded:
        def __init__(self, **given):
            self.given, self.exit_code = given, None
            Path(given["dir"], "wandb", f"offline-run-{len(runs)}").mkdir()
            runs.append(self)

        def finish(self, exit_code):
            self.exit_code = exit_code

        def __getattr__(self, name):
            return lambda *_, **__: None

    monkeypatch.setattr(wandb, "init", Recorded)
    with chat_server(solver) as server:
        cli(*settings(server, tasks=1), "-m", FRAGILE, "model.name=1.10,raises,raises-early,7", "wandb.mode=offline")
    ends = [(run.given["config"]["sweep"]["model.name"], run.exit_code) for run in runs]
    assert ends == [("1.10", 0), ("raises", 1), ("raises-early", 1), (7, 0)]
    assert len({run.given["group"] for run in runs}) == 1


@property_settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(*[st.text("a/-_=b. 語", max_size=3).map(lambda t: t * len(t) ** 3)] * 2), unique=True))
def test_cells_have_flat_and_distinct_names(values):
    names = [cell_name({"a": a, "b": b}) for a, b in [*values, ("1_b=2", "3"), ("1", "2_b=3")]]
    assert len(set(names)) == len(names)
    assert all("/" not in name and len(name.encode()) < 128 for name in names)


@pytest.mark.parametrize("experiment", ["model-sizes", "revisions-by-tiers", "json-vs-code", "faults", "before-after"])
def test_every_standard_study_is_a_grid_of_distinct_cells(cli, experiment, capsys):
    from agentbench.scripts.cli.main import main

    model = ["model=smollm2-135m"] * (experiment != "model-sizes")
    adapter = ["experiment.adapter=runs/a b"] * (experiment == "before-after")
    assert main(["run", f"experiment={experiment}", "out=out", *model, *adapter, "--cfg", "job"]) == 0
    grid = [json.dumps(cell) for cell in yaml.safe_load_all(capsys.readouterr().out)]
    assert len(set(grid)) == len(grid) > 1


def test_what_is_typed_takes_the_place_of_an_experiments_own_values(cli, settings):
    with chat_server(solver) as server:
        assert cli(*settings(server, tasks=1), "+experiment=faults", "faults=none,empty")[0] == 0
    assert cells() == ["faults=empty", "faults=none"]


def test_before_and_after_names_the_adapter_that_it_needs(cli):
    status, printed = cli("run", "experiment=before-after", "model=smollm2-135m", "out=out")
    assert (status, "experiment.adapter=…" in printed) == (2, True)


def test_a_run_in_shards_scores_as_a_whole_one_does_and_resumes(cli, settings):
    down = [True]
    with chat_server(lambda body: error(503) if down and "A4" in str(body) else by_seed(body)) as server:
        run = *settings(server, tasks=7), "repeats=2", "model.temperature=1", "concurrency=1"
        assert cli(*run, "shards=3")[0] == 3
        assert json.loads(Path("out/summary.json").read_text())["unfinished"] == 2
        assert "shards=3" in cli(*run, "shards=2")[1]
        down.clear()
        server.requests.clear()
        assert cli(*run, "shards=3")[0] == 0
        assert all("A4" in str(request) for request in server.requests)
        assert cli(*run, "out=whole")[0] == 0
    assert (scores("out"), metrics("out")) == (scores("whole"), metrics("whole"))
    assert 0 < metrics("out")["success"]["value"] < 1
    assert (Run.open("out").config, Path("out/.shards").exists()) == (Run.open("whole").config, False)


def test_times_from_different_hardware_come_with_a_warning(cli, settings, monkeypatch):
    with chat_server(solver) as server:
        run = settings(server)
        cli(*run, "-m", "seed=1,2")
        cli(*run, "shard=1/2", "out=split/.shards/1-of-2")
        monkeypatch.setattr(provenance, "_hardware", lambda: {"cpu": "another"})
        assert "hardware, " not in cli(*run, "-m", "seed=1,2")[1]  # nothing was played here
        assert "hardware, " in cli(*run, "-m", "seed=2,3")[1]
        assert "hardware, " in cli(*run, "shards=2", "out=split")[1]


def test_under_joblib_a_killed_cell_takes_no_other_with_it(cli, settings):
    with chat_server(solver) as server:
        sweep = *settings(server, tasks=1), "-m", FRAGILE, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
        status, printed = cli(*sweep, "model.name=killed,org/a")
        assert (status, "signal 9" in printed, files_with_key("out")) == (3, True, [])
        assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
        before = cells()
        assert cli(*settings(server, tasks=1), "-m", FRAGILE, "model.name=choice('org/a')")[0] == 0
    assert (cells(), len(server.requests)) == (before, 2)
