from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM
from trl import GRPOConfig, GRPOTrainer

from agentbench import LocalModel, Message, Reply, Step, Task, Trajectory
from agentbench.records import TokenIds
from agentbench.training.config import GrpoSettings, MemorySettings
from agentbench.training.data.samplers import TaskSampler
from agentbench.training.data.segments import build_segments, sampled_replies
from agentbench.training.groups import Batch, Group
from agentbench.training.grpo import GrpoLoop
from agentbench.training.packing import token_logprobs
from agentbench.training.rewards.reward import EpisodeReward
from agentbench.training.trl_adapter import Stage

TASKS = [Task(id=name, prompt=name, expected="yes") for name in ("mixed", "tied")]


def rollout(task, repeat, outcome):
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
    return lambda episodes: [rollout(task, n, outcomes[task.id][n % 4]) for task, n in episodes]


def by_success(group):
    solved = [None if episode.stop == "outage" else float(episode.stop == "answer") for episode in group]
    return [None if value is None else EpisodeReward(value, (0, 0), {"success": value}) for value in solved]


def grpo_loop(model, tasks, rollouts, reward, settings, stage, traces=()):
    """A loop that is handed whole groups, each of whose episodes counts as a probe."""
    episodes = [rollouts([(task, n) for n in range(settings.group)]) for task in tasks]
    groups = [Group(group, reward(group)) for group in episodes]
    probes = [Group([e], [r]) for group in groups for e, r in zip(group.episodes, group.rewards, strict=True)]
    collector = SimpleNamespace(settings=settings, sampler=TaskSampler(tasks), collect=lambda _: Batch(groups, probes))
    return GrpoLoop(model, collector, settings.steps, stage, traces)


def train_grpo(model, tasks, rollouts, settings, stage):
    return grpo_loop(model, tasks, rollouts, by_success, settings, stage).train()


def gradients(module):
    return [parameter.grad for parameter in module.parameters() if parameter.requires_grad]


def step_gradients(loop):
    loop.trainer.current_gradient_accumulation_steps = 1
    loop.step()
    return gradients(loop.trainer.model)


def with_lora(module):
    torch.manual_seed(1)  # weights that are not zero, as SFT leaves them
    return get_peft_model(module, LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False))


@pytest.fixture
def model(tiny):
    loaded = LocalModel(name=tiny).load()
    return replace(loaded, module=with_lora(loaded.module))


@pytest.fixture
def stage(tmp_path):
    return Stage("grpo", tmp_path, 0, lambda row: None)


def weights(model):
    return torch.cat([p.detach().flatten() for name, p in model.module.named_parameters() if ".default." in name])


def segment_of(trajectory):
    return build_segments(sampled_replies(trajectory))[0]


def test_tied_groups_move_no_weight_and_are_reported(model, stage):
    before = weights(model)
    rollouts = scripted(mixed=["outage", "yes", "yes", "yes"], tied=["no"] * 4)
    (row,) = train_grpo(model, TASKS, rollouts, GrpoSettings(steps=1, group=4), stage)
    assert (row["tied_share"], row["unfinished"]) == (1, 1)
    assert row["rollout_reward"] == pytest.approx(3 / 7)
    assert torch.equal(weights(model), before)


def test_a_step_shrinks_with_the_share_of_its_groups_that_are_tied_or_missing(model, stage, tmp_path):
    rollouts, moves = scripted(mixed=["yes", "no"] * 2, tied=["no"] * 4), []
    start = {name: weight.clone() for name, weight in model.module.state_dict().items()}
    for wanted in (2, 8):
        model.module.load_state_dict(start)
        before, settings = weights(model), GrpoSettings(steps=1, group=4, tasks=wanted)
        train_grpo(model, TASKS, rollouts, settings, replace(stage, folder=tmp_path / str(wanted)))
        moves.append(weights(model) - before)
    assert moves[0].abs().max() > 1e-4
    torch.testing.assert_close(moves[0], 4 * moves[1], atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("memory", [MemorySettings(tokens=30), MemorySettings(recompute=True)])
def test_the_gradient_is_that_of_stock_trl(model, stage, tiny, memory, monkeypatch):
    rollouts = scripted(mixed=["yes", "no", "no", "no"], tied=["yes"] * 4)
    if memory.recompute:
        model.module.activation_checkpointing_enable()
    loop = grpo_loop(
        model,
        TASKS,
        rollouts,
        by_success,
        GrpoSettings(steps=1, group=4, temperature=0.7),
        replace(stage, memory=memory),
    )
    ours = step_gradients(loop)

    episodes = rollouts([(task, n) for task in TASKS for n in range(4)])
    rows = [segment_of(episode) for episode in episodes]
    batch = {
        "prompt_ids": [list(row.ids[: row.loss_mask.index(True)]) for row in rows],
        "completion_ids": [list(row.ids[row.loss_mask.index(True) :]) for row in rows],
        "env_mask": [list(map(int, row.loss_mask[row.loss_mask.index(True) :])) for row in rows],
        "logprobs": None,
    }
    plain = with_lora(AutoModelForCausalLM.from_pretrained(tiny))
    settings = {"per_device_train_batch_size": 8, "num_generations": 4, "temperature": 0.7, "scale_rewards": "none"}
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
    monkeypatch.setattr(GRPOTrainer, "_send_telemetry", lambda _: None)
    stock = GRPOTrainer(
        plain,
        lambda **_: [reward.total for reward in by_success(episodes)],
        GRPOConfig(**stage.trl_arguments(plain, 1, 1e-3), **settings),
        Dataset.from_dict({"prompt": ["p"] * 2}),
        processing_class=model.tokenizer,
        rollout_func=lambda *_: batch,
    )
    stock.current_gradient_accumulation_steps = 1
    stock.compute_loss(plain.train(), stock._prepare_inputs([{"prompt": "p"} for _ in range(8)])).backward()
    assert max(gradient.abs().max() for gradient in ours) > 1e-2
    torch.testing.assert_close(ours, gradients(plain), atol=1e-4, rtol=1e-3)


def test_a_steps_own_loss_is_held_against_that_step_alone_in_any_context(model, stage):
    def rollouts(episodes):
        results = []
        for task, n in episodes:
            first, second = rollout(task, n, "no").steps
            ids = second.reply.ids.model_copy(update={"restarts": True})  # as after a cleared context
            second = second.model_copy(update={"reply": second.reply.model_copy(update={"ids": ids})})
            results.append(Trajectory(id=str(n), task=task, steps=(first, second), stop="answer"))
        return results

    rewards, learnt = [EpisodeReward(1, (0, 0)), EpisodeReward(0.5, (0, -0.5))], []
    loop = grpo_loop(model, TASKS[:1], rollouts, lambda _: rewards, GrpoSettings(steps=1, group=2), stage)
    loop.trainer.backward_weighted = lambda segments, weights, _: learnt.extend(row.tolist() for row in weights)
    step_gradients(loop)
    assert learnt == [[0] * 3, [pytest.approx(-0.25 / 12)] * 3, [0] * 3, [pytest.approx(0.25 / 12)] * 3]


def test_a_rehearsed_token_weighs_as_much_as_a_sampled_one_with_an_advantage_of_1(model, stage, tiny):
    rollouts = scripted(mixed=["yes", "no", "no", "no"], tied=["yes"] * 4)
    trace = segment_of(rollout(TASKS[1], 0, "yes"))
    results = []
    for count in (0, 1):
        loop = grpo_loop(
            model, TASKS, rollouts, by_success, GrpoSettings(steps=1, group=4, rehearse=count), stage, [trace]
        )
        results.append(step_gradients(loop))
        model.module.zero_grad()
    ids, module = torch.tensor([trace.ids]), with_lora(AutoModelForCausalLM.from_pretrained(tiny))
    module(ids, labels=ids.where(torch.tensor([trace.loss_mask]), -100)).loss.backward()
    sampled = sum(sum(segment_of(rollout(TASKS[0], 0, word)).loss_mask) for word in ["yes"] * 5 + ["no"] * 3)
    plain = [gradient * sum(trace.loss_mask) / sampled for gradient in gradients(module)]
    assert max(gradient.abs().max() for gradient in plain) > 1e-3
    torch.testing.assert_close([b - a for a, b in zip(*results, strict=True)], plain, atol=2e-5, rtol=1e-3)


def test_a_gradient_that_is_not_finite_ends_the_stage_and_moves_no_weight(model, stage, caplog):
    next(parameter for parameter in model.module.parameters() if parameter.requires_grad).register_hook(
        lambda gradient: gradient * torch.nan
    )
    before = weights(model)
    rows = train_grpo(
        model, TASKS, scripted(mixed=["yes", "no"] * 2, tied=["no"] * 4), GrpoSettings(steps=3, group=4), stage
    )
    assert len(rows) == 1
    assert torch.equal(weights(model), before)
    assert "model.dtype=float32" in caplog.text


def test_with_a_kl_term_it_starts_at_zero_and_success_grows_likelier(model, stage):
    good, bad = (segment_of(rollout(TASKS[0], 1, outcome)) for outcome in ("yes", "no"))

    def margin():
        first, second = token_logprobs(model.module, [good, bad], 999)
        return float(first.sum() - second.sum())

    before = margin()
    rollouts = scripted(mixed=["yes", "no", "no", "yes"], tied=["no"] * 4)
    rows = train_grpo(model, TASKS, rollouts, GrpoSettings(steps=2, group=4, beta=0.01, learning_rate=1e-3), stage)
    assert rows[0]["kl"] == pytest.approx(0, abs=1e-6)
    assert rows[1]["kl"] > 1e-5
    assert (rows[0]["tied_share"], rows[0]["rollout_tokens"]) == (0.5, (2 * 5 + 6 * 6) / 8)
    assert margin() > before
    assert list(model.module.peft_config) == ["default"]


@pytest.mark.parametrize("beta", [0, 0.1])
def test_a_batch_with_no_reward_moves_no_weight(model, stage, beta):
    before, rollouts = weights(model), scripted(mixed=["yes", "no"] * 2, tied=["no"] * 4)
    loop = grpo_loop(model, TASKS, rollouts, lambda group: [None] * 4, GrpoSettings(steps=1, group=4, beta=beta), stage)
    assert [row["tied_share"] for row in loop.train()] == [1]
    assert torch.equal(weights(model), before)
