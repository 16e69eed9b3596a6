"""`agentbench score`: grade stored trajectories again, with no model and no tools."""

import os
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.models.model import Model
from agentbench.records import Record
from agentbench.scoring.metrics import thresholds
from agentbench.scoring.metrics.summary import Summary
from agentbench.scoring.metrics.user_metrics import load_scorers
from agentbench.scoring.regrading import regrade
from agentbench.scoring.run_scores import consult_adversary
from agentbench.scripts.cli import results
from agentbench.scripts.cli.invocation import as_command
from agentbench.scripts.cli.tables import print_line
from agentbench.scripts.planning.private_data import privacy_of_suite, read_private, store_privacy
from agentbench.store import Paths, Run
from agentbench.suites.loading import load_suite


class Scored(Record):
    runs: tuple[Summary, ...]


@as_command
def score(
    runs: Paths,
    judge: Model | None = None,
    require: str | None = None,
    suite: str | Path | None = None,
    out: str | Path | None = None,
    adversary: Model | None = None,
    private: str | Path | None = None,
    outbound: str | list[str] | None = None,
    private_tools: str | list[str] | None = None,
    scorers: str | list[str] | None = None,
) -> Scored:
    """Write each run's scores, summary and report again. With `suite`, grade a copy in `out` by its checks."""
    thresholds.validate(require)
    privacy = read_private(private)
    user_scorers = None if scorers is None else load_scorers(scorers)
    stored_runs = Run.find(runs)
    if suite is not None:
        stored_runs = _regrade_copies(stored_runs, suite, out)
    elif out is not None:
        raise BadInput(f"out={out}: scores are written into each run's own folder; remove `out`, or add suite=…")
    store_privacy(stored_runs, privacy, outbound, private_tools)
    if adversary is not None:
        adversary.identify()
        for run in stored_runs:
            consult_adversary(run, adversary)
    return Scored(runs=tuple(results.write_results(run, judge, require, user_scorers) for run in stored_runs))


def show(result: Scored) -> int:
    statuses = []
    for index, summary in enumerate(result.runs):
        if index:
            print_line("")
        statuses.append(results.show(summary))
    return max(statuses)


def _regrade_copies(runs: list[Run], name: str | Path, out: str | Path | None) -> list[Run]:
    if out is None:
        raise BadInput(f"suite={name}: a run's own trajectories never change; add out=FOLDER for the regraded copy")
    suite, paths = load_suite(name), [run.path.resolve() for run in runs]
    root = os.path.commonpath(paths)
    copies = [regrade(run, suite, Path(out) / path.relative_to(root)) for run, path in zip(runs, paths, strict=True)]
    if suite.private or any(task.private for task in suite.tasks) or any(source.private for source in suite.tools):
        store_privacy(copies, privacy_of_suite(suite), None, None)
    return copies
