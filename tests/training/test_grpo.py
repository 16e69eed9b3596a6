from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM
from trl import GRPOConfig, GRPOTrainer

from agentbench import LocalModel, Message, Outage, Reply, Step, Task, Trajectory
from agentbench.records import TokenIds
from agentbench.training.config import Grpo, Memory
from agentbench.training.data.segments import sampled_turns, segments
from agentbench.training.grpo import Trainer, train_grpo
from agentbench.training.packing import read
from agentbench.training.rewards.reward import EpisodeReward
from agentbench.training.trl_adapter import Stage

TASKS = [Task(id=name, prompt=name, expected="yes") for name in ("mixed", "tied")]


def played(task, repeat, outcome):
    """Two turns. A failure is cut in its second."""
    if outcome == "outage":
        return Trajectory(id=f"{task.id}{repeat}", task=task, stop="outage", error="down")
    turns = [
        TokenIds(read=(*range(20, 40), ord(task.id[0])), sampled=(50, 51, 256), restarts=True),
        TokenIds(read=(60, 61), sampled=(70, 256) if outcome == "yes" else (80, 81, 82 + repeat % 4)),
    ]
    steps = tuple(Step(reply=Reply(message=Message(role="assistant", content=outcome), ids=ids)) for ids in turns)
    return Trajectory(
        id=f"{task.id}{repeat}", task=task, steps=steps, stop="answer" if outcome == "yes" else "truncated"
    )


def scripted(**outcomes):
    def one(task, n):
        outcome = outcomes[task.id][n % 4]
        reward = float(outcome == "yes")
        return played(task, n, outcome), None if outcome == "outage" else EpisodeReward(
            reward, (0, 0), {"success": reward}
        )

    return lambda episodes: [one(task, n) for task, n in episodes]


def gradients(trainer, module, prompts):
    trainer.current_gradient_accumulation_steps = 1
    module.train()
    trainer.compute_loss(module, trainer._prepare_inputs([{"prompt": "p"} for _ in range(prompts)])).backward()
    return [parameter.grad for parameter in module.parameters() if parameter.requires_grad]


def with_lora(module):
    torch.manual_seed(1)  # weights that are not zero, as SFT leaves them
    return get_peft_model(module, LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False))


@pytest.fixture
def network(tiny):
    loaded = LocalModel(name=tiny).load()
    return replace(loaded, module=with_lora(loaded.module))


@pytest.fixture
def stage(tmp_path):
    return Stage("grpo", tmp_path, 0, lambda row: None)


def weights(network):
    return torch.cat([p.detach().flatten() for name, p in network.module.named_parameters() if ".default." in name])


def segment_of(trajectory):
    return segments(sampled_turns(trajectory))[0]


def test_tied_groups_move_no_weight_and_are_reported(network, stage):
    before = weights(network)
    rollouts = scripted(mixed=["yes", "yes", "outage", "yes"], tied=["no"] * 4)
    (row,) = train_grpo(network, TASKS, rollouts, Grpo(steps=1), stage)
    assert (row["tied_share"], row["unfinished"]) == (1, 1)
    assert row["rollout_reward"] == pytest.approx(3 / 7)
    assert torch.equal(weights(network), before)


@pytest.mark.parametrize("memory", [Memory(tokens=30), Memory(recompute=True)])
def test_the_gradient_is_that_of_stock_trl(network, stage, tiny, memory, monkeypatch):
    rollouts = scripted(mixed=["yes", "no", "no", "no"], tied=["yes"] * 4)
    if memory.recompute:
        network.module.activation_checkpointing_enable()
    trainer = Trainer(network, TASKS, rollouts, Grpo(steps=1, temperature=0.7), replace(stage, memory=memory))
    ours = gradients(trainer, network.module, 8)

    episodes = rollouts([(task, n) for task in TASKS for n in range(4)])
    rows = [segment_of(episode) for episode, _ in episodes]
    batch = {
        "prompt_ids": [list(row.ids[: row.prompt_length]) for row in rows],
        "completion_ids": [list(row.ids[row.prompt_length :]) for row in rows],
        "env_mask": [list(map(int, row.trained[row.prompt_length :])) for row in rows],
        "logprobs": None,
    }
    plain = with_lora(AutoModelForCausalLM.from_pretrained(tiny))
    settings = {"per_device_train_batch_size": 8, "num_generations": 4, "temperature": 0.7, "scale_rewards": "none"}
    monkeypatch.setattr(GRPOTrainer, "_send_telemetry", lambda _: None)
    stock = GRPOTrainer(
        plain,
        lambda **_: [earned.total for _, earned in episodes],
        stage.arguments(GRPOConfig, plain, 1, 1e-3, **settings),
        Dataset.from_dict({"prompt": ["p"] * 2}),
        processing_class=network.tokenizer,
        rollout_func=lambda *_: batch,
    )
    assert max(gradient.abs().max() for gradient in ours) > 1e-2
    torch.testing.assert_close(ours, gradients(stock, plain, 8), atol=1e-4, rtol=1e-3)


def test_a_steps_own_loss_is_held_against_that_step_alone_in_any_context(network, stage):
    def rollouts(episodes):
        found = []
        for task, n in episodes:
            first, second = played(task, n, "no").steps
            ids = second.reply.ids.model_copy(update={"restarts": True})  # as after a cleared context
            second = second.model_copy(update={"reply": second.reply.model_copy(update={"ids": ids})})
            episode = Trajectory(id=str(n), task=task, steps=(first, second), stop="answer")
            found.append((episode, EpisodeReward(1 - n / 2, (0, -n / 2))))
        return found

    trainer, learnt = Trainer(network, TASKS[:1], rollouts, Grpo(steps=1, group=2), stage), []
    trainer.learn = lambda segments, weights, _: learnt.extend(own.tolist() for own in weights)
    gradients(trainer, network.module, 2)
    assert learnt == [[0] * 3, [pytest.approx(-0.25 / 12)] * 3, [0] * 3, [pytest.approx(0.25 / 12)] * 3]


def test_rehearsal_adds_the_gradient_of_the_traces_mean_loss(network, stage, tiny):
    rollouts = scripted(mixed=["yes", "no", "no", "no"], tied=["yes"] * 4)
    trace = segment_of(played(TASKS[1], 0, "yes"))
    found = []
    for count in (0, 1):
        trainer = Trainer(network, TASKS, rollouts, Grpo(steps=1, rehearse=count), stage, [trace])
        found.append(gradients(trainer, network.module, 8))
        network.module.zero_grad()
    ids, module = torch.tensor([trace.ids]), with_lora(AutoModelForCausalLM.from_pretrained(tiny))
    module(ids, labels=ids.where(torch.tensor([trace.trained]), -100)).loss.backward()
    plain = [parameter.grad for parameter in module.parameters() if parameter.requires_grad]
    assert max(gradient.abs().max() for gradient in plain) > 1e-2
    torch.testing.assert_close([b - a for a, b in zip(*found, strict=True)], plain, atol=1e-4, rtol=1e-3)


def test_a_gradient_that_is_not_finite_ends_the_stage_and_moves_no_weight(network, stage, caplog):
    next(parameter for parameter in network.module.parameters() if parameter.requires_grad).register_hook(
        lambda gradient: gradient * torch.nan
    )
    before = weights(network)
    rows = train_grpo(network, TASKS, scripted(mixed=["yes", "no"] * 2, tied=["no"] * 4), Grpo(steps=3), stage)
    assert len(rows) == 1
    assert torch.equal(weights(network), before)
    assert "no longer finite" in caplog.text


def test_with_a_kl_term_it_starts_at_zero_and_success_grows_likelier(network, stage):
    good, bad = (segment_of(played(TASKS[0], 1, outcome)) for outcome in ("yes", "no"))

    def margin():
        first, second = read(network.module, [good, bad], 999)
        return float(first.sum() - second.sum())

    before = margin()
    rollouts = scripted(mixed=["yes", "no", "no", "yes"], tied=["no"] * 4)
    rows = train_grpo(network, TASKS, rollouts, Grpo(steps=2, beta=0.01, learning_rate=1e-3), stage)
    assert rows[0]["kl"] == pytest.approx(0, abs=1e-6)
    assert rows[1]["kl"] > 1e-5
    assert (rows[0]["tied_share"], rows[0]["rollout_tokens"]) == (0.5, (2 * 5 + 6 * 6) / 8)
    assert margin() > before
    assert list(network.module.peft_config) == ["default"]


def test_a_batch_that_could_not_run_stops_the_training(network, stage):
    with pytest.raises(Outage, match="down"):
        train_grpo(network, TASKS, scripted(mixed=["outage"] * 4, tied=["outage"] * 4), Grpo(steps=1), stage)
