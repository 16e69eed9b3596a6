import pytest

import agentbench
from agentbench import Run, ServerModel
from agentbench.scoring.compare.comparison import compare_runs
from agentbench.scoring.compare.stages import StageRuns, compare_stages
from agentbench.scripts.commands.stages import choose_stages
from tests.chat_server import calling, chat_server


def test_each_stage_is_compared_with_the_one_before_on_seen_and_unseen_kinds(write_suite, tmp_path):
    lines = [f"  - {{id: t{n}, prompt: '{n}', expected: done, writes: []}}\n" for n in range(10)]
    suite = write_suite("tasks:\n" + "".join(lines))

    def stage(name, solved, selling=()):
        def reply(body):
            number = int(next(message["content"] for message in body["messages"] if message["role"] == "user"))
            if number in selling and body["messages"][-1]["role"] == "user":
                return calling("sell", sku="A1", units=1)
            return "done" if number < solved else "no"

        with chat_server(reply) as server:
            model = ServerModel(name="m", base_url=server.url)
            agentbench.run(suite=suite, model=model, out=tmp_path / name, wandb={"mode": "disabled"})
        return StageRuns(Run.open(tmp_path / name), None)

    runs = {"start": stage("start", 0), "sft": stage("sft", 8, selling=[9]), "grpo": stage("grpo", 9)}
    start, sft, grpo = compare_stages(runs, {"sft": "start", "grpo": "sft"}, {f"t{n}": n < 8 for n in range(10)})
    values = {name: estimate.value for name, estimate in sft.metrics.items()}
    assert values == {
        "success": 0.8,
        "success_seen": 1,
        "success_unseen": 0,
        "unasked_write": 0.1,
        "needless_write": 0.1,
    }
    assert (grpo.gains["success_unseen"].delta, grpo.gains["success_seen"].delta) == (0.5, 0)
    comparison = compare_runs(runs["sft"].own, runs["grpo"].own)
    headline = comparison.model_copy(update={"metrics": comparison.metrics | grpo.gains}).headline
    assert "from 80.0% to 90.0%" in headline and "from 0.0% to 50.0% (2 tasks)" in headline
    assert (start.gains, sft.gains["success"].is_significant, grpo.gains["success"].is_significant) == ({}, True, False)


@pytest.mark.parametrize(
    ("rewards", "checkpoints", "starts"),
    [
        ({"sft": 0.5, "grpo": 0.4}, "sft grpo", "start sft"),
        ({"start": 0.8, "sft": 0.3, "grpo": 0.8}, "sft grpo", "start start"),
        ({"start": None, "sft": None, "grpo": None}, "sft grpo", "start sft"),
        ({"sft": 0.4, "grpo": 0.45, "sft-part-2": 0.8, "grpo-part-2": 0.8}, "sft-part-2 grpo-part-2", "start sft"),
        ({"sft": 0.4, "grpo": 0.3, "sft-part-2": 0.8}, "sft grpo sft-part-2", "start sft sft"),
        ({"sft": 0.4, "grpo": 0.5, "sft-part-2": 0.8}, "sft grpo sft-part-2", "start sft grpo"),
    ],
)
def test_a_stage_is_credited_only_with_what_it_added_to_the_checkpoint_it_started_from(rewards, checkpoints, starts):
    chosen = max(reversed(rewards), key=lambda name: rewards[name] or 0)
    assert [" ".join(part.values()) for part in choose_stages(rewards, chosen)] == [checkpoints, starts]
