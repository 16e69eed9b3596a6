from agentbench.scoring.episode.score import Score
from agentbench.scoring.metrics.statistics import amount
from agentbench.scoring.metrics.summary import summary_of
from agentbench.scoring.report.ranking import Contender
from agentbench.scoring.report.reported_run import ReportedRun
from agentbench.store import Run


def test_a_models_pooled_cash_has_an_interval_below_zero(tmp_path):
    cash = {"a": -900.0, "b": -500.0, "c": -100.0}
    run = Run(tmp_path, {})
    scores = [Score(id=task, task_id=task, figures={"final_cash": value}) for task, value in cash.items()]
    reported = ReportedRun(run.path, run.config, scores, summary_of(run, scores))
    pooled = Contender("model", [reported, reported]).estimate("final_cash")
    assert pooled == amount({task: [value] for task, value in cash.items()}, signed=True)
    assert pooled.low < -900
