import json
import os
import re
import resource
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import ModelCard
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import agentbench
from agentbench import BadInput, LocalModel, Run, ServerModel
from agentbench.scripts.commands.loop import _outcome_notes
from agentbench.scripts.planning.training import plan_training
from agentbench.training import packing, pipeline, rollouts, trl_adapter
from agentbench.training.job import TrainingSettings
from agentbench.training.rewards.reward import EpisodeReward
from tests.chat_server import chat_server
from tests.scripts.commands.test_run import solver

OFF = {"mode": "disabled"}
QUICK = {"sft": {"steps": 2}, "grpo": {"steps": 1, "group": 2, "tasks": 2}, "generate": 0, "wandb": OFF}


@pytest.fixture
def model(tiny):
    return LocalModel(name=tiny, max_tokens=6)


@pytest.fixture
def no_weights(monkeypatch):
    monkeypatch.setattr(LocalModel, "load", lambda *_, **__: pytest.fail("the model was loaded"))


def teacher_run(suite, out, split):
    with chat_server(solver) as server:
        teacher = ServerModel(name="scripted", base_url=server.url)
        return agentbench.run(suite=suite, model=teacher, out=out, split=split, repeats=2, wandb=OFF).path


def test_the_loop_teaches_a_model_and_plain_peft_loads_its_adapter(cli, write_suite, tiny):
    splits = ["train"] * 8 + ["validation"] * 2 + ["calibration"] * 2 + ["test"] * 8
    call = "calls: [{tool: stock, arguments: {sku: A1}}]"
    tasks = [
        f"  - {{id: t{n}, split: {s}, prompt: 'Stock {n:02}?', expected: 107, {call}}}\n" for n, s in enumerate(splits)
    ]
    suite = write_suite("tasks:\n" + "".join(tasks))
    command = (
        "loop", f"suite={suite}", "model=hf", f"model.name={tiny}", "out=out",
        "model.max_tokens=24", "sft.steps=80", "sft.epochs=99", "sft.learning_rate=0.02", "grpo.steps=1", "max_steps=3",
        "sft.traces=4", "grpo.tasks=2", "generate=0", "require=success_seen.delta>0",
    )  # fmt: skip
    status, printed = cli(*command)
    success = json.loads(Path("out/compare.json").read_text())["metrics"]["success"]
    assert (status, success["before"], success["after"]) == (0, 0, 1)
    assert not Path("out/gate-after/gate.json").exists()  # every calibration task passes
    assert json.dumps(json.loads(Path("out/adapter/training.json").read_text())["chosen"]) in printed
    stages = json.loads(Path("out/compare.json").read_text())["stages"]
    assert {stage["name"]: stage["metrics"]["success_seen"]["value"] for stage in stages} == {
        "start": 0,
        "sft": 1,
        "grpo": 1,
    }
    assert {row["stage"] for row in json.loads(Path("out/adapter/training.json").read_text())["curve"]} == {
        "sft",
        "grpo",
    }

    adapted = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny), "out/adapter")
    ids = next(Run.open("out/after").trajectories()).steps[0].reply.ids
    assert adapted.generate(torch.tensor([ids.read]), max_new_tokens=24)[0].tolist() == [*ids.read, *ids.sampled]

    tracked = sorted(Path("out").glob("**/*.wandb"))
    assert [file.relative_to("out").parts[0] for file in tracked] == ["adapter", "after", "before", "wandb"]
    weights = Path("out/adapter/adapter_model.safetensors").stat().st_mtime_ns
    assert cli(*command)[0] == 0
    assert Path("out/adapter/adapter_model.safetensors").stat().st_mtime_ns == weights
    assert sorted(Path("out").glob("**/*.wandb")) == tracked
    status, printed = cli(*command, "seed=1")
    assert status == 2 and re.search(r"seed\D+0\D+1", printed)


def test_tasks_that_an_adapter_saw_count_in_no_figure(model, stock_suite, tmp_path):
    suite = stock_suite(train=3, validation=1, test=2)
    adapted = model.model_copy(
        update={"adapter": str(agentbench.train(suite=suite, model=model, out=tmp_path / "a", **QUICK).path)}
    )
    assert agentbench.run(suite=suite, model=adapted, out=tmp_path / "all", split="all", wandb=OFF).episodes == 2
    with pytest.raises(BadInput, match="run split=test"):
        agentbench.run(suite=suite, model=adapted, out=tmp_path / "seen", split="validation", wandb=OFF)


def test_it_learns_from_a_teachers_distinct_successes_on_training_tasks(model, stock_suite, tmp_path):
    suite = stock_suite(train=3, test=2)
    runs = teacher_run(suite, tmp_path / "teacher", "all")
    assert agentbench.train(suite=suite, model=model, runs=runs, out=tmp_path / "a", **QUICK).traces == 3


def test_training_on_test_tasks_is_refused_with_the_run_that_is_needed(model, stock_suite, tmp_path, no_weights):
    suite = stock_suite(train=3, test=2)
    with pytest.raises(BadInput, match="split=train"):
        agentbench.train(suite=suite, model=model, runs=teacher_run(suite, tmp_path / "t", None), out=tmp_path / "a")


def test_an_interrupted_training_ends_with_the_weights_of_an_unbroken_one(model, stock_suite, tmp_path, monkeypatch):
    settings = {"suite": stock_suite(train=9), "model": model, **QUICK, "sft": {"steps": 6}}
    whole = agentbench.train(out=tmp_path / "whole", **settings)
    steps = []

    def log(self, metrics, step):
        steps.append(step)
        if steps == [1, 2, 3, 4]:
            raise KeyboardInterrupt

    monkeypatch.setattr(pipeline.Tracker, "log", log)
    with pytest.raises(KeyboardInterrupt):
        agentbench.train(out=tmp_path / "broken", **settings)
    resumed = agentbench.train(out=tmp_path / "broken", **settings)
    assert steps[4] == 4
    assert resumed.curve == whole.curve
    assert len({(t.path / "adapter_model.safetensors").read_bytes() for t in (whole, resumed)}) == 1


def test_the_loop_refuses_before_any_model_loads(model, stock_suite, write_suite, tmp_path, no_weights):
    def refusal(suite, model=model):
        with pytest.raises(BadInput) as raised:
            agentbench.loop(suite=suite, model=model, out=tmp_path / "out", generate=0)
        return str(raised.value)

    assert "model=hf" in refusal("shop", ServerModel(name="m", base_url="http://127.0.0.1:1/v1"))
    assert "8 train and 1 test" in refusal(stock_suite(train=8, test=1))
    tasks = "tasks:\n" + "".join(f"  - {{id: t{n}, prompt: p{n}, expected: x}}\n" for n in range(30))
    assert "traces.rounds=3" in refusal(write_suite(tasks))
    (tmp_path / "real.py").write_text("import smtplib\ndef purge(): ...")
    assert "allow_writes" in refusal(write_suite(tasks, source="real.py"))
    assert not (tmp_path / "out").exists()


@pytest.fixture
def by_length(tmp_path):
    """A reward under which a model with random weights has something to learn."""
    (tmp_path / "own.py").write_text(
        "def reward(episode):\n    return sum(episode.steps[0].reply.ids.sampled) / 1000\n"
    )
    return {"function": f"{tmp_path / 'own.py'}:reward"}


def weights_of(folder):
    return load_file(Path(folder) / "adapter_model.safetensors")


def test_validation_stops_a_collapse_and_keeps_the_best_checkpoint(
    model, stock_suite, tmp_path, by_length, monkeypatch
):
    solved, at_best = {"start": 2, "grpo-1": 8, "grpo-2": 7, "grpo-3": 0}, {}

    def validate(self, name, tasks):
        at_best[name] = torch.cat([p.detach().flatten() for p in self._model.module.parameters() if p.requires_grad])
        return [
            EpisodeReward(float(n < solved[name]), (), {"success": float(n < solved[name])}) for n in range(len(tasks))
        ]

    monkeypatch.setattr(pipeline.Pipeline, "_validate", validate)
    trained = agentbench.train(
        suite=stock_suite(train=4, validation=8), model=model, out=tmp_path / "a", reward=by_length, sft={"steps": 0},
        grpo={"steps": 9, "epochs": 9, "tasks": 2, "group": 2, "validate_every": 1}, generate=0, wandb=OFF,
    )  # fmt: skip
    assert (trained.chosen, trained.collapsed, len(trained.curve)) == ("grpo-1", "grpo-3", 3)
    kept = torch.cat([value.flatten() for value in weights_of(trained.path).values()]).sort().values
    assert [name for name, flat in at_best.items() if torch.equal(flat.sort().values, kept)] == ["grpo-1"]


def test_a_kill_during_validation_changes_no_weight_and_plays_no_episode_twice(
    model, stock_suite, tmp_path, by_length, monkeypatch
):
    """A copy of the folder is what a kill would leave at that moment."""
    settings = {
        "suite": stock_suite(train=4, validation=4), "model": model, "reward": by_length, "sft": {"steps": 0},
        "grpo": {"steps": 4, "epochs": 9, "tasks": 1, "group": 2, "rehearse": 1, "validate_every": 1},
        "concurrency": 1, "generate": 0, "wandb": OFF,
    }  # fmt: skip
    solved, added, kills = {"start": 0.5, "grpo-1": 1.0, "grpo-2": 0.0}, [], ["episode", "grpo-1", "grpo-2"]
    validate, add, write = pipeline.Pipeline._validate, rollouts.RunWriter.add, pipeline.write_json

    def kill(moment):
        if moment in kills and not (tmp_path / moment).exists():
            shutil.copytree(tmp_path / "whole", tmp_path / moment)

    def scored(self, name, tasks):
        return [EpisodeReward(solved[name], (), {"success": solved[name]}) for _ in validate(self, name, tasks)]

    def adding(self, episode):
        add(self, episode)
        added.append(episode.id)
        kill("episode")

    monkeypatch.setattr(pipeline.Pipeline, "_validate", scored)
    monkeypatch.setattr(rollouts.RunWriter, "add", adding)
    monkeypatch.setattr(
        pipeline.Tracker, "log", lambda _, metrics, step: "grpo/tied_share" in metrics and kill("grpo-1")
    )
    monkeypatch.setattr(pipeline, "write_json", lambda *given: (kill("grpo-2"), write(*given)))
    whole = agentbench.train(out=tmp_path / "whole", **settings)
    assert (whole.collapsed, ["rollout_reward" in row for row in whole.curve]) == ("grpo-2", [True, True])
    assert all(row["rehearsal_loss"] > 0 for row in whole.curve)  # with no SFT stage, the traces are still gathered
    for moment, left in zip(kills, (11, 4, 0), strict=True):
        added.clear()
        resumed = agentbench.train(out=tmp_path / moment, **settings)
        assert (resumed.model_copy(update={"path": whole.path}), len(added)) == (whole, left)
        assert len({(t.path / "adapter_model.safetensors").read_bytes() for t in (whole, resumed)}) == 1


def test_a_full_disk_under_a_checkpoint_is_told_and_the_training_resumes(model, stock_suite, tmp_path):
    settings = {"suite": stock_suite(train=3), "model": model, "out": tmp_path / "a", **QUICK, "grpo": {"steps": 0}}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match="checkpoints"):
            agentbench.train(**settings)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(agentbench.train(**settings).curve) == 2


def outcome_notes(delta, low, high):
    change = SimpleNamespace(undecided=False, delta=delta, low=low, high=high)
    return _outcome_notes(SimpleNamespace(metrics={"success": change}))


def test_the_loop_tells_apart_each_outcome_short_of_a_clear_gain():
    assert outcome_notes(0.3, 0.1, 0.5) == []
    assert len({outcome_notes(delta, delta - 0.2, delta + 0.2)[0] for delta in (0.1, 0, -0.3)}) == 3


def test_a_training_that_does_harm_leaves_the_model_as_it_was(cli, tiny, stock_suite, monkeypatch):
    def validate(self, name, tasks):
        return [EpisodeReward(float(name == "start"), (), {"success": float(name == "start")})] * len(tasks)

    monkeypatch.setattr(pipeline.Pipeline, "_validate", validate)
    status, printed = cli(
        "loop", f"suite={stock_suite(train=4, validation=2, test=2)}", "model=hf", f"model.name={tiny}", "out=out",
        "model.max_tokens=4", "sft.steps=2", "grpo.steps=0", "generate=0", "wandb.mode=disabled",
    )  # fmt: skip
    assert status == 0
    assert json.loads(Path("out/adapter/training.json").read_text())["chosen"] == "start"
    comparison = json.loads(Path("out/compare.json").read_text())
    assert comparison["metrics"]["success"]["delta"] == 0
    assert outcome_notes(0, -0.5, 0.5)[0] in printed
    assert not any(value.any() for name, value in weights_of("out/adapter").items() if "lora_B" in name)


def test_rounds_learn_from_the_models_own_successes(model, write_suite, tmp_path):
    tasks = "".join(
        f"  - {{id: t{n}, split: train, prompt: p{n}, expected: '[a-z]', match: regex}}\n" for n in range(4)
    )
    trained = agentbench.train(
        suite=write_suite("tasks:\n" + tasks), model=model.model_copy(update={"max_tokens": 400}), out=tmp_path / "a",
        traces={"rounds": 2, "samples": 3, "temperature": 3}, sft={"steps": 1}, grpo={"steps": 0}, generate=0,
        wandb=OFF,
    )  # fmt: skip
    record = json.loads((trained.path / "training.json").read_text())
    assert record["sources"] == {"own": trained.traces}
    assert [row["stage"] for row in trained.curve] == ["round-1", "round-2"]


def test_a_time_budget_is_spent_on_both_methods_with_guided_groups_and_generated_tasks(
    model, stock_suite, tmp_path, monkeypatch
):
    monkeypatch.setattr(pipeline.Costs, "measure", lambda *_: pipeline.Costs(sft_step=600, grpo_step=1, episode=0))
    settings = {
        "suite": stock_suite(train=2, validation=1), "model": model, "generate": 8, "wandb": OFF,
        "sft": {"epochs": 1}, "grpo": {"tasks": 2, "group": 2, "epochs": 0.1},
    }  # fmt: skip
    with pytest.raises(BadInput, match="minutes=10"):
        agentbench.train(**settings, out=tmp_path / "a", minutes=5)
    trained = agentbench.train(**settings, out=tmp_path / "a", minutes=60)
    stages = {row["stage"]: row for row in trained.curve}
    assert list(stages) == ["sft", "grpo", "sft-part-2"]
    assert (stages["grpo"]["guided_share"], stages["grpo"]["tied_share"]) == (1, 0)
    assert trained.traces > 2
    assert agentbench.train(**settings, out=tmp_path / "a", minutes=60) == trained


@pytest.mark.parametrize("estimate", [1e-3, 60])
def test_under_a_budget_the_rate_follows_the_clock_whatever_the_estimate_and_across_a_resume(
    model, stock_suite, tmp_path, monkeypatch, estimate
):
    rates, stops, clock = [], [2], SimpleNamespace(monotonic=lambda: 60 * len(rates))  # a step takes a minute

    def step(optimizer, closure=None):
        if len(rates) in stops:
            raise KeyboardInterrupt(stops.pop())
        rates.append(optimizer.param_groups[0]["lr"])

    monkeypatch.setattr(pipeline.Costs, "measure", lambda *_: pipeline.Costs(estimate, grpo_step=1, episode=0))
    monkeypatch.setattr(trl_adapter, "time", clock)
    monkeypatch.setattr(pipeline, "time", clock)
    monkeypatch.setattr(trl_adapter.Muon, "step", step)
    settings = {"suite": stock_suite(train=4), "model": model, "generate": 0, "wandb": OFF, "out": tmp_path / "a"}
    settings |= {"sft": {"epochs": 15, "learning_rate": 1}, "grpo": {"steps": 0}, "minutes": 5}
    with pytest.raises(KeyboardInterrupt):
        agentbench.train(**settings)
    assert len(agentbench.train(**settings).curve) == 5
    assert rates == pytest.approx([1, 0.8, 0.6, 0.4, 0.2])
    assert json.loads((tmp_path / "a/checkpoints/sft/stage.json").read_text())["seconds"] == 300


@pytest.mark.parametrize(("grpo_step", "rates"), [(1000, []), (120, [5e-4]), (30, [2e-3])])
def test_a_short_slice_of_grpo_is_gentle_or_left_out(model, stock_suite, tmp_path, monkeypatch, grpo_step, rates):
    monkeypatch.setattr(pipeline.Costs, "measure", lambda *_: pipeline.Costs(600, grpo_step, episode=0))
    slices = []
    monkeypatch.setattr(pipeline.Pipeline, "_grpo", lambda self, name, settings, seconds: slices.append(settings))
    suite = stock_suite(train=1, validation=1)
    agentbench.train(suite=suite, model=model, generate=0, wandb=OFF, out=tmp_path / "a", minutes=60)
    assert [settings.learning_rate for settings in slices] == rates


def test_running_out_of_memory_names_the_setting_and_resumes_with_it(model, stock_suite, tmp_path, monkeypatch):
    settings = {"suite": stock_suite(train=9), "model": model, **QUICK, "sft": {"steps": 4}, "out": tmp_path / "a"}
    backward, budgets = packing.backward_weighted, []

    def tight(module, segments, weights, budget, temperature):
        budgets.append(budget)
        if len(budgets) == 3:
            torch.empty(2**50)
        return backward(module, segments, weights, budget, temperature)

    monkeypatch.setattr(packing, "backward_weighted", tight)
    with pytest.raises(BadInput, match=r"memory\.tokens"):
        agentbench.train(**settings)
    assert len(agentbench.train(**settings, memory={"tokens": 100, "recompute": True}).curve) == 5
    assert budgets[3:] == [100] * 4  # the two steps of SFT that were left, and GRPO's one with its rehearsal


def test_an_adapter_has_a_card_and_merges_into_a_plain_model(model, stock_suite, tiny, tmp_path):
    settings = {"suite": stock_suite(train=3), "model": model, "out": tmp_path / "a", **QUICK}
    agentbench.train(**settings)
    card = ModelCard.load(tmp_path / "a" / "README.md")
    assert card.data.library_name == "peft"
    assert "model.format=prompted" in card.text
    agentbench.train(**settings, merge=True)
    ids, base = torch.tensor([[5, 6, 7]]), AutoModelForCausalLM.from_pretrained(tiny)
    merged, untrained = AutoModelForCausalLM.from_pretrained(tmp_path / "a" / "merged")(ids).logits, base(ids).logits
    torch.testing.assert_close(merged, PeftModel.from_pretrained(base, tmp_path / "a")(ids).logits, atol=1e-3, rtol=0)
    assert (merged - untrained).abs().max() > 1e-2
    assert LocalModel(name=str(tmp_path / "a" / "merged")).template().format == "prompted"


def test_a_server_is_sent_the_prompt_that_was_trained_on(model, stock_suite, tiny, tmp_path):
    suite = stock_suite(train=1)
    (trace,) = plan_training(TrainingSettings(suite, model, 0, 60, False), tmp_path).encoded.segments
    with chat_server(lambda body: "100" if len(body["messages"]) > 2 else '[stock(sku="A0")]') as server:
        served = ServerModel(name="merged", base_url=server.url, format="prompted")
        agentbench.run(suite=suite, model=served, out=tmp_path / "run", split="train", wandb=OFF)
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    read = tokenizer.apply_chat_template(server.requests[-1]["messages"], add_generation_prompt=True, tokenize=False)
    assert read + "100<|im_end|>" == tokenizer.decode(trace.ids)


def test_two_processes_train_the_weights_that_one_does(model, stock_suite, tiny, tmp_path, by_length):
    suite = stock_suite(train=6, validation=3)
    alone = agentbench.train(
        suite=suite, model=model, out=tmp_path / "one", reward=by_length, sft={"steps": 2, "traces": 3},
        grpo={"steps": 2, "tasks": 2, "group": 2, "rehearse": 3, "learning_rate": 1e-3}, generate=0, wandb=OFF,
    )  # fmt: skip
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2",
        "--main_process_ip=127.0.0.1", f"--main_process_port={port}", "--no_python",
        Path(sys.executable).with_name("agentbench"), "train", f"suite={suite}", "model=hf", f"model.name={tiny}",
        "model.max_tokens=6", "model.device=cpu", f"out={tmp_path / 'two'}", f"reward.function={by_length['function']}",
        "sft.steps=2", "sft.traces=3", "grpo.steps=2", "grpo.tasks=2", "grpo.group=2", "grpo.learning_rate=1e-3",
        "grpo.rehearse=3", "generate=0", "wandb.mode=disabled",
    ]  # fmt: skip
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | loopback)
    assert (done.returncode, done.stdout.count("Adapter: ")) == (0, 1), done.stderr
    record = json.loads((tmp_path / "two" / "training.json").read_text())
    assert record["curve"] == [pytest.approx(row, abs=1e-2) for row in alone.curve]
    one, two, start = (
        torch.cat([value.flatten() for value in weights_of(tmp_path / folder).values()])
        for folder in ("one/checkpoints/grpo", "two/checkpoints/grpo", "one/checkpoints/start")
    )
    assert (one - two).norm() < 0.05 * (one - start).norm()


def test_the_one_gpu_preset_trains_any_local_model(cli, stock_suite, tiny):
    status, _ = cli(
        "train", "experiment=qwen3-4b-one-gpu", f"suite={stock_suite(train=2)}", f"model.name={tiny}", "out=out",
        "model.max_tokens=4", "grpo.steps=1", "grpo.tasks=1", "generate=0", "wandb.mode=disabled",
    )  # fmt: skip
    assert status == 0
    assert "recompute: true" in Path("out/config.yaml").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ((), "agentbench train --help"),
        (("runs=logs", "traces.rounds=1"), "traces.rounds"),
        (("runs=logs",), "labels=…"),
    ],
)
def test_with_no_suite_only_labelled_runs_can_be_learned_from(cli, tiny, no_weights, keys, message):
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    Path("log.jsonl").write_text(json.dumps({"messages": messages}))
    assert cli("import", "path=log.jsonl", "out=logs")[0] == 0
    status, printed = cli("train", "model=hf", f"model.name={tiny}", "out=out", *keys)
    assert status == 2
    assert message in printed


def test_the_card_counts_the_traces_that_were_too_long(model, stock_suite, tmp_path):
    suite = stock_suite(train=3)
    traces = plan_training(TrainingSettings(suite, model, 0, 60, False), tmp_path).encoded.segments
    suite.write_text(suite.read_text().replace("A1?", "A1?" + " Please." * 40, 1))
    short = model.model_copy(update={"context": max(len(trace.ids) for trace in traces) + 8})
    agentbench.train(suite=suite, model=short, out=tmp_path / "a", **QUICK | {"grpo": {"steps": 0}})
    assert json.loads((tmp_path / "a" / "training.json").read_text())["too_long"] == 1
    assert re.search(r"Traces: 3\D+1\D+\n", (tmp_path / "a" / "README.md").read_text())


def test_a_training_resumes_only_on_the_same_traces_and_tools(model, stock_suite, tmp_path, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    def train(runs):
        agentbench.train(suite=suite, model=model, runs=runs, out=tmp_path / "a", **QUICK)

    monkeypatch.setattr(LocalModel, "load", stop)
    suite = stock_suite(train=3)
    runs = teacher_run(suite, tmp_path / "teacher", "all")
    with pytest.raises(KeyboardInterrupt):
        train(runs)
    runs = runs.rename(tmp_path / "moved")
    with pytest.raises(KeyboardInterrupt):
        train(runs)
    episodes = runs / "trajectories" / "episodes.jsonl"
    episodes.write_text(episodes.read_text().splitlines(keepends=True)[0])
    with (tmp_path / "store.py").open("a") as tools:
        tools.write("LIMIT = 3\n")
    with pytest.raises(BadInput, match=r"(?s)store\.py.*runs"):
        train(runs)


def test_sharing_an_adapters_folder_leaves_out_the_users_data(model, write_suite, tmp_path):
    task = "{id: t, split: train, prompt: 'Stock of A1?', expected: 107, calls: [{tool: stock, arguments: {sku: A1}}]}"
    suite, out = write_suite(f"private: [{{name: code, value: Blue Heron}}]\ntasks: [{task}]"), tmp_path / "a"
    agentbench.train(suite=suite, model=model, out=out, sft={"steps": 1}, grpo={"steps": 0}, generate=4, wandb=OFF)
    subprocess.run(["git", "init", "-q", out], check=True)
    listed = subprocess.check_output(["git", "-C", out, "ls-files", "--others", "--exclude-standard"], text=True)
    holding = {file for file in out.rglob("*") if file.is_file() and b"Blue Heron" in file.read_bytes()}
    assert len(holding) == 2 and holding.isdisjoint(out / name for name in listed.split())
    assert "adapter_model.safetensors" in listed
