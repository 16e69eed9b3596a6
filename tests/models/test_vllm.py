import json
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import torch
from peft import LoraConfig, get_peft_model

from agentbench import BadInput, LocalModel
from agentbench.errors import Outage
from tests.models.test_local import converse


@pytest.fixture
def notes(tmp_path, monkeypatch):
    """Makes the fake a program. Gives what it has noted of one kind."""
    program, file = tmp_path / "vllm", tmp_path / "notes.jsonl"
    program.write_text(f"#!{sys.executable}\n{Path(__file__).with_name('fake_vllm.py').read_text()}")
    program.chmod(0o755)
    monkeypatch.setenv("FAKE_VLLM_NOTES", str(file))
    return lambda kind: [note for note in map(json.loads, file.read_text().splitlines()) if note["kind"] == kind]


@pytest.fixture
def served(tiny, tmp_path, notes):
    return lambda **settings: LocalModel(name=tiny, engine="vllm", vllm_command=str(tmp_path / "vllm"), **settings)


def with_adapter(loaded, **options):
    return replace(loaded, module=get_peft_model(loaded.module, LoraConfig(target_modules=["q_proj"], **options)))


def test_a_run_gives_vllm_its_adapter_and_sampling_and_ends_it(tiny, tmp_path, notes, cli, stock_suite):
    with_adapter(LocalModel(name=tiny).load(), r=20).module.save_pretrained(tmp_path / "adapter")
    model = [f"model.name={tiny}", "model.adapter=adapter", "model.temperature=0.5", "model.top_k=7"]
    vllm = ["model.engine=vllm", "model.vllm_command=./vllm", 'model.vllm_arguments=["--gpu-memory-utilization=0.5"]']
    status, output = cli("run", f"suite={stock_suite(test=3)}", "model=hf", *model, *vllm, "out=run")
    assert status == 0, output
    (start,), (load,) = notes("start"), notes("load")
    assert (start["max_lora_rank"], start["max_model_len"], start["gpu_memory_utilization"]) == (32, 4096, 0.5)
    assert start["environment"]["VLLM_NO_USAGE_STATS"] == "1"
    sent = [(note["model"], note["temperature"], note["top_k"], note["top_p"]) for note in notes("completion")]
    assert sent == [(load["name"], 0.5, 7, 1.0)] * 3
    rows = map(json.loads, (tmp_path / "run/scores.jsonl").read_text().splitlines())
    assert [row["tokens"]["generated"] for row in rows] == [3, 3, 3]
    assert not psutil.pid_exists(start["pid"])
    assert not Path(start["uds"]).parent.exists()


def test_each_round_of_a_training_samples_from_the_weights_as_they_are_then(served, notes, monkeypatch):
    loaded = with_adapter(served().load(trainable=True))
    for name, value in {"RANK": "1", "LOCAL_RANK": "1", "MASTER_PORT": "1", "CUDA_VISIBLE_DEVICES": "4,6"}.items():
        monkeypatch.setenv(name, value)
    loaded.server._config = replace(loaded.server._config, device="cuda")
    ((first, second),) = converse(loaded, ["Hi"])
    assert notes("completion")[1]["prompt"] == [*first.ids.read, *first.ids.sampled, *second.ids.read]
    assert not first.truncated
    with torch.no_grad():
        next(weight for weight in loaded.module.parameters() if weight.requires_grad).add_(1)
    converse(loaded, ["Hi"], turns=1)
    (start,), (before, after) = notes("start"), notes("load")
    assert before["weights"] != after["weights"]
    assert notes("completion")[2]["model"] == after["name"] != before["name"]
    assert len(notes("unload")) == 2
    assert start["gpu_memory_utilization"] == 0.45
    assert {k: v for k, v in start["environment"].items() if "VLLM" not in k} == {"CUDA_VISIBLE_DEVICES": "6"}
    loaded.server.close()


def test_a_server_that_dies_is_an_outage_that_names_the_setting(served, monkeypatch):
    monkeypatch.setenv("FAKE_VLLM_DIES", "1")
    with pytest.raises(Outage, match=r"model\.vllm_memory.*concurrency"):
        converse(served().load(), ["Hi"])


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [({"vllm_memory": 1}, r"model\.vllm_memory"), ({"vllm_arguments": ["--fast"]}, "--fast")],
)
def test_a_server_that_does_not_start_says_why(served, settings, pattern):
    with pytest.raises(BadInput, match=f"model.engine=vllm.*{pattern}"):
        converse(served(**settings).load(), ["Hi"])


def test_an_adapter_that_vllm_cannot_serve_is_refused(served):
    loaded = with_adapter(served().load(trainable=True), use_dora=True)
    with pytest.raises(BadInput, match=r"DoRA.*model\.engine=null"):
        converse(loaded, ["Hi"])
    loaded.server.close()


def test_a_missing_vllm_names_its_install_command(tiny):
    with pytest.raises(BadInput, match=r"pip install \S+\[vllm\]"):
        LocalModel(name=tiny, engine="vllm", vllm_command="/nowhere/vllm").identify()
