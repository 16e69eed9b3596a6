import json
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from agentbench.scoring.compare.comparison import compare_runs
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scoring.metrics.summary import summary_of
from agentbench.scoring.run_scores import read_scores
from agentbench.scoring.tracking import Tracking, track
from tests.scoring.made_runs import leaky, passing

SECRET = "s3cret" + "0" * 34


def records(folder):
    """The offline run in this folder, read back by W&B's own tool."""
    (file,) = folder.glob("wandb/offline-run-*/*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(file)]
    quiet = {"WANDB_ERROR_REPORTING": "false", "WANDB_CACHE_DIR": str(folder.parent), "WANDB_MODE": "offline"}
    printed = subprocess.run(command, env=os.environ | quiet, capture_output=True, text=True, check=True).stdout
    by_type = {}
    for record in map(json.loads, printed.splitlines()):
        by_type.setdefault(record["type"], []).append(record[record["type"]])
    return by_type


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three runs in one process, of which the second crashes."""
    root, settings = tmp_path_factory.mktemp("study"), Tracking(group="study")
    comparison = compare_runs(passing(root / "before", "1000"), passing(root / "after", "1110"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"WANDB_API_KEY": SECRET, "MY_TOKEN": SECRET, "WANDB_RUN_ID": "stale"}.items():
            patch.setenv(name, value)
        with track(settings, root / "before", "before", "run", {"model": {"name": "m"}}) as tracker:
            print(SECRET)
            tracker.summary(comparison.before)
        with pytest.raises(RuntimeError), track(settings, root / "train", "train", "train", {}) as tracker:
            tracker.log({"loss": 2.0, "success": None}, step=5)
            tracker.log({"success": 0.5}, step=0)
            raise RuntimeError
        with track(settings, root / "after", "after", "run", {}) as tracker:
            tracker.summary(comparison.after)
            tracker.comparison(comparison)
    return root, {name: records(root / name) for name in ("before", "train", "after")}


def history(run):
    return [row["item"] for row in run["history"]]


def test_a_run_logs_the_score_of_doing_nothing_and_its_undecided_episodes(study):
    row = history(study[1]["before"])[0]
    assert (row["idle_success"], row["undecided"]) == (0, 0)


def test_the_runs_share_a_group_and_the_names_of_their_metrics(study):
    runs = study[1].values()
    assert {run["run"][0]["run_group"] for run in runs} == {"study"}
    assert len({run["run"][0]["run_id"] for run in runs}) == 3
    assert [row["success"] for run in runs for row in history(run) if "success" in row] == [0.25, 0.5, 0.75]


def test_intervals_and_changes_are_logged_and_unknown_metrics_are_not(study):
    summary, _, change, _ = history(study[1]["after"])
    assert summary["low/success"] < 0.75 < summary["high/success"] and "leakage" not in summary
    assert change["compare/success/delta"] == 0.5


def test_a_second_stage_may_count_its_steps_from_zero(study):
    assert [row["step"] for row in history(study[1]["train"])] == [5, 0]


def test_only_the_run_that_crashed_is_marked_failed(study):
    assert [run["exit"][0]["exit_code"] for run in study[1].values()] == [0, 1, 0]


def test_nothing_is_stored_of_the_machine_the_console_or_the_environment(study):
    root, runs = study
    for run in runs.values():
        assert run.keys() <= {"header", "run", "telemetry", "summary", "history", "exit", "files", "artifact"}
        assert socket.gethostname() not in run["run"][0].values()
        assert run["run"][0]["telemetry"]["feature"]["offline"]
    assert not [file for file in root.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]


def stored_table(folder, name):
    (file,) = folder.glob(f"wandb/offline-run-*/files/media/table/tables/{name}_*.table.json")
    table = json.loads(file.read_text())
    return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def test_episodes_and_pairs_are_tables(study):
    episodes, pairs = (stored_table(study[0] / "after", name) for name in ("episodes", "paired"))
    assert [row["success"] for row in episodes] == [True, True, True, False]
    assert [row["change"] for row in pairs] == ["same", "better", "better", "same"]
    assert (pairs[1]["answer_before"], pairs[1]["answer_after"]) == ("There are 4.", "There are 17.")


def test_a_cell_has_its_swept_keys_and_is_failed_while_episodes_are_left(tmp_path):
    run = passing(tmp_path / "cell", "1-")
    with track(Tracking(swept={"model": "small", "seed": 1}), run.path, "cell", "run", run.config) as tracker:
        tracker.summary(summary_of(run, read_scores(run)))
    logged = records(run.path)
    assert logged["exit"][0]["exit_code"] == 1 and '{"model": "small", "seed": 1}' in json.dumps(
        logged["run"][0]["config"]
    )
    row = history(logged)[0]
    assert (row["success"], row["least/success"], row["most/success"], row["least/tokens"]) == (1, 0.5, 1, 510)


def logged_adapter(root, config, private=False, **settings):
    """The contents of the files that W&B gets of an adapter with this config."""
    adapter = root / "adapter"
    (adapter / "checkpoints").mkdir(parents=True)
    files = {"adapter_model.safetensors": "weights", "training.json": "record", "checkpoints/big": "checkpoint"}
    for name, text in (files | {"config.yaml": json.dumps(config)}).items():
        (adapter / name).write_text(text)
    Privacy(private_tools=("crm",) if private else ()).save(adapter)
    with track(Tracking(**settings), root / "log", "a", "train", {}) as tracker:
        tracker.artifact(adapter, "adapter")
    stored = {file.read_bytes() for file in (root / "log").rglob("*") if file.is_file()}
    return [text for text in files.values() if text.encode() in stored]


def test_an_adapter_is_logged_without_checkpoints_and_not_if_it_learned_from_private_data(tmp_path):
    public, private = passing(tmp_path / "public", "1"), leaky(tmp_path / "private", {"t": []})
    assert logged_adapter(tmp_path / "a", {"runs": str(public.path)}) == ["weights", "record"]
    assert logged_adapter(tmp_path / "b", {}, private=True) == []
    assert logged_adapter(tmp_path / "c", {"runs": [str(private.path)]}) == []
    assert logged_adapter(tmp_path / "d", {"model": {"adapter": str(tmp_path / "c" / "adapter")}}) == []
    assert logged_adapter(tmp_path / "e", {}, private=True, share_content=True) == ["weights", "record"]


def test_a_private_run_s_table_has_its_scores_and_its_masked_text_only_if_asked(tmp_path):
    run = leaky(tmp_path / "run", {"t": ["blue heron price"]})
    for name, settings in ("kept", Tracking()), ("shared", Tracking(share_content=True)):
        with track(settings, tmp_path / name, "a", "run", {}) as tracker:
            tracker.summary(summary_of(run, read_scores(run)))
    (kept,), (shared,) = (stored_table(tmp_path / name, "episodes") for name in ("kept", "shared"))
    assert shared.keys() - kept.keys() == {"prompt", "expected", "answer", "calls"}
    assert (kept["task_id"], kept["leaked"], shared["answer"]) == ("t", True, "17 of [private]")


def test_disabled_tracking_writes_nothing(tmp_path):
    with track(Tracking(mode="disabled"), tmp_path, "a", "run", {}) as tracker:
        tracker.log({"success": 1})
    assert not list(tmp_path.iterdir())


def test_the_work_goes_on_when_wandb_cannot_start(tmp_path, caplog):
    (tmp_path / "wandb").write_text("a file in the way")
    with track(Tracking(), tmp_path, "a", "run", {}) as tracker:
        tracker.log({"success": 1})
    assert caplog.text.count("wandb.mode=disabled") == 1


def test_the_work_goes_on_when_wandb_refuses_a_row(tmp_path, caplog):
    with track(Tracking(), tmp_path, "a", "run", {}) as tracker:
        tracker.log({"success": object()})
        tracker.log({"success": object()})
    assert caplog.text.count("wandb.mode=disabled") == 1


def test_weave_is_not_started_for_a_tool_that_has_loaded_it(tmp_path, monkeypatch):
    started = []
    monkeypatch.setitem(sys.modules, "weave", SimpleNamespace())
    monkeypatch.setattr("wandb.integration.weave.weave._weave_init", started.append)
    with track(Tracking(), tmp_path, "run", "run", {}) as tracker:
        tracker.log({"loss": 1.0}, step=0)
    assert list(tmp_path.glob("wandb/offline-run-*"))
    assert not started
