"""Whether a page's figures can be trusted: what is unfinished, what does not match, and what a gate promises."""

from collections.abc import Sequence

from agentbench.scoring.compare.comparison import hardware_warning, shard_warning, shared_tasks
from agentbench.scoring.metrics.definitions import provenance
from agentbench.scoring.metrics.statistics import smallest_change
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.report.gates import Gated
from agentbench.scoring.report.sections import ReportedRun, main_figure
from agentbench.scoring.report.shell import Answer

QUESTION = "Can I trust it?"


def mismatches(sides: Sequence[ReportedRun]) -> list[str]:
    runs = [side.run for side in sides]
    notes = [*(hardware_warning(runs) if len(sides) > 1 else ()), *shard_warning(runs)]
    tasks = [frozenset(score.task_id for score in side.scores) for side in sides]
    hashes = {provenance(run).get("suite_hash") for run in runs}
    if len(set(tasks)) > 1:
        shared = counted(len(frozenset.intersection(*tasks)), "task")
        notes.append(f"These runs cover different tasks, so their rates don't compare directly: all share {shared}.")
    if len(hashes - {None}) > 1 and frozenset.intersection(*tasks):
        notes.append("These runs used different versions of the suite: a task may differ though its id is the same.")
    elif len(sides) > 1 and None in hashes and (odd := frozenset.intersection(*tasks) - set(shared_tasks(*runs))):
        notes.append(f"These runs have {counted(len(odd), 'task')} with the same id and another prompt.")
    return notes


def notes_of(sides: Sequence[ReportedRun]) -> list[str]:
    """Each note once, with the runs that it is true of. Those of unfinished or undecided runs come first."""
    where: dict[str, list[str]] = {}
    for side in sorted(sides, key=lambda side: not (side.summary.unfinished or side.summary.undecided)):
        for note in side.summary.notes:
            where.setdefault(note, []).append(side.label)
    return [f"{'Every run' if len(of) == len(sides) else '; '.join(of)}: {note}" for note, of in where.items()]


def trust(sides: Sequence[ReportedRun], doubts: Sequence[str], gates: Sequence[Gated] = ()) -> Answer:
    """`doubts` are the page's warnings about its runs as a whole."""
    episodes, unfinished = (sum(getattr(side.summary, key) for side in sides) for key in ("episodes", "unfinished"))
    tasks = min(side.summary.tasks for side in sides)
    if unfinished:
        return Answer(
            QUESTION,
            f"Not yet: {unfinished:,} of {counted(episodes, 'episode')} did not finish, and count in no figure. "
            "Repeat the command to run only those.",
            "unfinished",
        )
    if undecided := sum(side.summary.undecided for side in sides):
        return Answer(
            QUESTION,
            f"With care: {undecided:,} of {counted(episodes, 'episode')} got no verdict, and success leaves them out. "
            "The warnings below say why.",
            "unfinished",
        )
    same = "the same " * (len(sides) > 1)
    told = [
        f"With care: see the {'warning' if len(doubts) == 1 else 'warnings'} below."
        if doubts
        else f"Within its intervals: every episode finished, on {same}{counted(tasks, 'task')}."
    ]
    least = smallest_change(tasks)
    if not least:
        told.append("These are too few tasks to show any difference.")
    elif main_figure(sides) == "success":
        told.append(f"A difference in success under {least * 100:.1f} pts cannot show with this many.")
    for judged, verdict in gates[:1]:
        if (accepted := verdict.figures.accepted.value) is not None:
            whose = "these" if len(judged) == len(sides) else f"{' and '.join(side.label for side in judged)}'s"
            told.append(f"A gate accepts {accepted:.0%} of {whose} episodes. {verdict.guarantee}")
    return Answer(QUESTION, " ".join(told), "unfinished" if doubts or not least else "")
