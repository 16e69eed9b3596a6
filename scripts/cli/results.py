"""The last step of every command that makes or scores a run: write its results, and choose the exit status."""

import logging
from collections.abc import Sequence

from agentbench.models.model import Model
from agentbench.scoring.episode.user_scorer import UserScorer
from agentbench.scoring.metrics import thresholds
from agentbench.scoring.metrics.summary import Summary, summary_of, write_summary
from agentbench.scoring.report.pages import write_run_page
from agentbench.scoring.report.reported_run import ReportedRun
from agentbench.scoring.run_scores import is_writable, score_run
from agentbench.scripts.cli.tables import print_line, print_summary
from agentbench.store import Run


def write_results(
    run: Run, judge: Model | None = None, require: str | None = None, scorers: Sequence[UserScorer] | None = None
) -> Summary:
    """Score the run, and write its scores.jsonl, summary.json and report.html unless its folder is read-only."""
    scores = score_run(run, judge, scorers)
    summary = write_summary(run, scores) if is_writable(run.path) else summary_of(run, scores)
    missed = thresholds.missed(require, summary.metrics)
    summary = summary.model_copy(update={"missed": missed})
    if is_writable(run.path):
        write_run_page(run.path / "report.html", ReportedRun(run.path, run.config, scores, summary))
    else:
        message = "%s is read-only, so its files stay as they were; `agentbench report` writes a page elsewhere."
        logging.getLogger("agentbench").warning(message, run.path)
    return summary


def show(summary: Summary) -> int:
    print_summary(summary)
    if is_writable(summary.path):
        print_line(f"Report: {summary.path / 'report.html'}")
    return exit_status(summary.unfinished, summary.missed)


def exit_status(unfinished: int, missed: tuple[str, ...]) -> int:
    """Return 3 for unfinished episodes, even if a threshold is missed: until they have run, none is decided."""
    return 3 if unfinished else 1 if missed else 0
