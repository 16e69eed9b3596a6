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
from agentbench.scripts.cli.tables import say
from agentbench.scripts.planning.private_data import declare, read_private, with_marks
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
    """Writes each run's scores, summary and report again. With `suite`, it grades a copy in `out` by its checks."""
    thresholds.validate(require)
    given, own = read_private(private), None if scorers is None else load_scorers(scorers)
    found = Run.find(runs)
    if suite is not None:
        found = _regraded(found, suite, out)
    elif out is not None:
        raise BadInput(f"out={out}: scores are written into each run's own folder; remove `out`, or add suite=…")
    declare(found, given, outbound, private_tools)
    if adversary is not None:
        adversary.identify()
        for run in found:
            consult_adversary(run, adversary)
    return Scored(runs=tuple(results.conclude(run, judge, require, own) for run in found))


def show(result: Scored) -> int:
    statuses: list[int] = []
    for summary in result.runs:
        if statuses:
            say("")
        statuses.append(results.show(summary))
    return max(statuses)


def _regraded(runs: list[Run], name: str | Path, out: str | Path | None) -> list[Run]:
    if out is None:
        raise BadInput(f"suite={name}: a run's own trajectories never change; add out=FOLDER for the regraded copy")
    suite, paths = load_suite(name), [run.path.resolve() for run in runs]
    shared = os.path.commonpath(paths)
    copies = [regrade(run, suite, Path(out) / path.relative_to(shared)) for run, path in zip(runs, paths, strict=True)]
    if suite.private or any(task.private for task in suite.tasks) or any(source.private for source in suite.tools):
        declare(copies, with_marks(suite), None, None)
    return copies
