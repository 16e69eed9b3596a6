import pytest

import agentbench
from agentbench import BadInput, CodeAgent, LocalModel, Run
from agentbench.runner import EpisodeConfig
from agentbench.suites.loading import load_suite
from agentbench.training.data.segments import build_segments, sampled_replies, tokenize_replies
from agentbench.training.data.traces import run_expected_paths
from tests.scripts.commands.test_train import OFF, QUICK, teacher_run

pytestmark = pytest.mark.usefixtures("bubblewrap_is_there")


def test_a_trace_is_the_prompt_that_the_agent_shows_and_only_its_code_is_trained(stock_suite, tiny):
    suite, template = load_suite(stock_suite(train=1)), LocalModel(name=tiny).template()
    (trace,) = run_expected_paths(EpisodeConfig(suite, agent=CodeAgent()), suite.tasks)
    (segment,) = build_segments(tokenize_replies(trace, template))
    assert list(segment.ids[: segment.loss_mask.index(True)]) == template.opening(trace.opening, ())
    trained, read = (
        template.read([id for id, flag in zip(segment.ids, segment.loss_mask, strict=True) if flag == wanted], ())[0]
        for wanted in (True, False)
    )
    assert trained.startswith('```python\nprint(stock(sku="A0"))\n```')
    assert trained.endswith('```python\nfinal_answer("100")\n```') and trained.count("stock") == 1
    assert "Output:\n100" in read and read.count("100") == 1


def test_the_loop_plays_and_trains_in_code(stock_suite, tiny, tmp_path):
    model, out = LocalModel(name=tiny, max_tokens=6), tmp_path / "out"
    suite = stock_suite(train=4, validation=1, test=2)
    assert agentbench.loop(suite=suite, model=model, agent=CodeAgent(), out=out, **QUICK).trained.traces == 4
    played = next(Run.open(out / "after").trajectories())
    assert played.in_code
    assert tokenize_replies(played, model.template()) == sampled_replies(played)


def test_another_agents_traces_are_refused(stock_suite, tiny, tmp_path):
    suite = stock_suite(train=2)
    runs = teacher_run(suite, tmp_path / "teacher", "train")
    with pytest.raises(BadInput, match=r"teacher.*JsonAgent.*CodeAgent"):
        agentbench.train(
            suite=suite, model=LocalModel(name=tiny), agent=CodeAgent(), runs=runs, out=tmp_path / "out", wandb=OFF
        )
