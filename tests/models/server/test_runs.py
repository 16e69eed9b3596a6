"""Whole runs from the command line, against a scripted server."""

import json
import logging

import pytest

from agentbench.scripts.cli.main import main
from tests.chat_server import calling, chat_server, error, results


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "depot.py").write_text("def stock(skus: list[str]) -> int:\n    return 17 * len(skus)\n")
    tasks = "".join(f"- {{id: t{n}, prompt: Task {n}, expected: '17'}}\n" for n in range(10))
    (tmp_path / "suite.yaml").write_text(f"tools: [{{python: depot.py}}]\ntasks:\n{tasks}")
    monkeypatch.chdir(tmp_path)
    for setting in ("handlers", "propagate"):  # the command line sets these for its process
        monkeypatch.setattr(log := logging.getLogger("agentbench"), setting, getattr(log, setting))

    def command(server, *overrides, model=("model=openai", "model.name=tiny")):
        fixed = ("suite=suite.yaml", "out=out", "concurrency=1", "wandb.mode=disabled", "model.retries=0")
        return main(["run", *model, f"model.base_url={server.url}", *fixed, *overrides])

    return command


def scores(folder):
    return [json.loads(line) for line in (folder / "out" / "scores.jsonl").read_text().splitlines()]


def test_after_an_outage_only_the_unfinished_episodes_run_again(run, tmp_path):
    replies = iter(["17", *[error(503)] * 9])
    with chat_server(lambda body: next(replies, "17")) as server:
        assert run(server) == 3
        summary = json.loads((tmp_path / "out" / "summary.json").read_text())
        assert (summary["unfinished"], summary["metrics"]["success"]["value"]) == (9, 1)
        assert run(server) == 0
    assert [request["messages"][0]["content"] for request in server.requests[10:]] == [
        f"Task {n}" for n in range(1, 10)
    ]
    assert [score["success"] for score in scores(tmp_path)] == [True] * 10


def test_a_wrong_key_stops_the_run_and_is_written_nowhere(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    with chat_server(lambda body: error(401, "Wrong key: made-up-key")) as server:
        assert run(server) == 2
    written = [file.read_text() for file in tmp_path.glob("out/**/*") if file.is_file()]
    assert len(server.requests) == 1
    assert "made-up-key" not in "".join([*written, *capsys.readouterr()])


def test_an_overlong_context_fails_as_limit(run, tmp_path):
    with chat_server(lambda body: error(400, "This model's maximum context length is 8 tokens")) as server:
        assert run(server, "limit=1") == 0
    assert scores(tmp_path)[0]["failure"] == "limit"


def test_an_array_sent_as_a_string_runs_as_a_repair(run, tmp_path):
    with chat_server(lambda body: results(body)[0] if results(body) else calling("stock", skus='["A1"]')) as server:
        run(server, "limit=1")
    (score,) = scores(tmp_path)
    assert (score["success"], score["strict_success"], score["repairs"]) == (True, False, 1)


def test_a_presets_sampling_and_price_reach_the_request_and_the_summary(run, tmp_path):
    changes = ("~model.extra_body.top_k", "+model.extra_body.presence_penalty=1.5", "model.price={input: 1, output: 5}")
    with chat_server(lambda body: "17") as server:
        assert run(server, "limit=1", *changes, model=["model=qwen3-14b"]) == 0
    sent = server.requests[0]
    assert (sent["temperature"], sent["top_p"], sent["presence_penalty"], "top_k" in sent) == (0.6, 0.95, 1.5, False)
    metrics = json.loads((tmp_path / "out" / "summary.json").read_text())["metrics"]
    assert metrics["cost"]["value"] == pytest.approx((100 * 1 + 10 * 5) / 1e6)


@pytest.mark.parametrize("context", [(), ("context=window", "context.steps=2", "context.keep=1")])
def test_a_providers_fields_come_back_after_a_resume_and_in_a_shortened_context(run, tmp_path, context):
    sent = {}

    def script(body):
        if any(message != sent[message["seal"]] for message in body["messages"] if message["role"] == "assistant"):
            return error(400)
        if len(server.requests) == 3:
            return error(503)
        if len(sent) == 5:
            return "17"
        seal = f"s{len(sent)}"
        sent[seal] = calling("stock", skus=[]) | {"role": "assistant", "content": "", "seal": seal}
        sent[seal]["reasoning_content"] = f"\n{seal}: " + "I must look at the stock. " * 3
        sent[seal]["tool_calls"][0] |= {"id": seal, "extra_content": {"google": {"thought_signature": seal}}}
        return sent[seal]

    (tmp_path / "depot.py").write_text("def stock(skus: list[str]) -> int:\n    'Get the stock.'\n    return 17\n")
    with chat_server(script) as server:
        assert [run(server, "limit=1", *context) for _ in range(2)] == [3, 0]
    assert (len(server.requests), scores(tmp_path)[0]["success"]) == (7, True)
