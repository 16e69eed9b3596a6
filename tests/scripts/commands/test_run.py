import json
import re
from pathlib import Path

import pytest
import yaml

from tests.chat_server import calling, chat_server, error, results


def solver(body):
    return results(body)[0] if results(body) else calling("stock", sku=re.search(r"A\d+", str(body["messages"]))[0])


@pytest.fixture
def run(cli):
    def call(server, suite, *more):
        model = "model=openai", f"model.base_url={server.url}", "model.name=scripted", "model.retries=0"
        return cli("run", *model, f"suite={suite}", "wandb.mode=disabled", "out=out", *more)

    return call


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def test_a_run_leaves_the_files_of_the_contract(run, stock_suite):
    with chat_server(solver) as server:
        status, printed = run(server, stock_suite(train=2, test=3), "repeats=2")
    assert status == 0
    assert all(word in printed for word in ("Success", "Turns", "Tokens", "Time", "Errors", "Silent"))
    rows = [json.loads(line) for line in Path("out/scores.jsonl").read_text().splitlines()]
    assert sorted((row["task_id"], row["repeat"]) for row in rows) == [(f"t{n}", r) for n in (2, 3, 4) for r in (0, 1)]
    assert {(row["success"], row["turns"], row["tool_calls"]) for row in rows} == {(True, 2, 1)}
    assert (summary()["episodes"], summary()["metrics"]["pass^2"]["value"]) == (6, 1)
    assert yaml.safe_load(Path("out/config.yaml").read_text())["provenance"]["versions"]["transformers"]
    assert Path("out/report.html").stat().st_size


def test_only_episodes_that_could_not_run_are_run_again(run, stock_suite):
    suite, down = stock_suite(test=4), [True]
    with chat_server(lambda body: error(503) if down and "A0" not in str(body["messages"]) else solver(body)) as server:
        assert run(server, suite, "concurrency=1")[0] == 3
        assert (summary()["unfinished"], summary()["metrics"]["success"]["value"]) == (3, 1)
        down.clear()
        server.requests.clear()
        assert run(server, suite)[0] == 0
        assert len(server.requests) == 6
    assert (summary()["episodes"], summary()["unfinished"]) == (4, 0)


def test_a_finished_run_is_kept_and_other_settings_are_refused(run, stock_suite):
    suite = stock_suite(test=2)
    with chat_server(solver) as server:
        run(server, suite)
        stored = Path("out/trajectories/episodes.jsonl").read_bytes()
        assert run(server, f"{suite.parent}/./{suite.name}")[0] == 0
        status, printed = run(server, suite, "seed=5")
        assert (status, re.findall(r"\d+", printed.partition("seed")[2])) == (2, ["0", "5"])
        assert "suite_hash" in run(server, stock_suite(test=3))[1]
        assert len(server.requests) == 4
    assert Path("out/trajectories/episodes.jsonl").read_bytes() == stored


def test_a_missed_threshold_is_exit_status_one(run, stock_suite):
    with chat_server(lambda body: "No idea.") as server:
        assert run(server, stock_suite(test=2), "require=success>=0.5")[0] == 1


def test_a_sweep_gives_each_cell_a_flat_folder(cli, stock_suite):
    with chat_server(solver) as server:
        model = "model=openai", f"model.base_url={server.url}", "model.name=org/a,org-a,1.10"
        status, _ = cli("run", "-m", *model, f"suite={stock_suite(test=1)}", "wandb.mode=disabled", "out=Zürich 1")
    configs = [yaml.safe_load(file.read_text()) for file in Path("Zürich 1").glob("*/config.yaml")]
    assert (status, sorted(config["model"]["name"] for config in configs)) == (0, ["1.10", "org-a", "org/a"])


def test_a_sweep_over_presets_takes_keys_inside_them(cli, stock_suite):
    with chat_server(solver) as server:
        sweep = "run", "-m", "model=qwen3-14b,llama-3.1-8b", f"model.base_url={server.url}", "model.max_tokens=7"
        more = f"suite={stock_suite(test=1)}", "wandb.mode=disabled", "out=out"
        assert cli(*sweep, *more)[0] == 0
        assert [request["max_tokens"] for request in server.requests] == [7] * 4
        assert '"temperature"' in cli(*sweep, "model.temprature=1", *more)[1]
    assert sorted(cell.name for cell in Path("out").iterdir()) == ["model=llama-3.1-8b", "model=qwen3-14b"]
