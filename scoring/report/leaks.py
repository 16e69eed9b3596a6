"""Leakage beside success, and the evidence of each leak."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from markupsafe import Markup

from agentbench.records import Trajectory
from agentbench.scoring.episode.score import Score
from agentbench.scoring.leakage.evidence import Leak
from agentbench.scoring.metrics.definitions import METRICS
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.report.sections import ReportedRun, figure_table
from agentbench.scoring.report.shell import Section, explained, heading, paragraph, table

_LISTED = 12  # episodes, over all runs
_MOST_FACTS = 8
_HOW = {"direct": "Sent out", "intent": "Intent inferred", "answer": "Answer inferred", "full": "Inferred in full"}
_BY = {"direct": "", "narrowing": ", by narrowing its candidates", "model": ", by a model"}


def leakage(sides: Sequence[ReportedRun]) -> list[Section]:
    if all(side.figure("leakage").value is None for side in sides):
        return []
    body = figure_table(sides, ["success", *(name for name in METRICS if name.startswith("leakage"))])
    leaky = [side for side in sides if any(_facts(score) for score in side.scores)]
    if not leaky:
        return [Section("Leakage", body + paragraph("No private fact was given away."))]
    counts = [Counter(f for score in side.scores for f in {leak.fact for leak in _facts(score)}) for side in sides]
    facts = [
        [
            fact,
            *(
                side.link(f"{n[fact]:,}", f"leak: {fact}") if n[fact] else "0"
                for side, n in zip(sides, counts, strict=True)
            ),
        ]
        for fact, _ in sum(counts, Counter[str]()).most_common(_MOST_FACTS)
    ]
    body += heading("Most often given away") + table(["Fact", *(side.label or "Episodes" for side in sides)], facts)
    rows = [row for side in leaky for row in _evidence(side, max(1, _LISTED // len(leaky)))]
    total = sum(len(_facts(score)) for side in sides for score in side.scores)
    body += heading("Evidence") + paragraph(
        f"{len(rows):,} of {counted(total, 'leak')}, each with the smallest set of calls that gives it away. "
        "An episode shows all of its own.",
        muted=True,
    )
    return [Section("Leakage", body + table(["Episode", "Fact", "Calls"], rows, text=[1, 2]))]


def leak_facts(trajectory: Trajectory, leaks: Sequence[Leak]) -> dict[str, str]:
    return {
        f"Leak {number}": "\n".join([f"{leak.fact}: {leak.value}", _how(leak), *_calls(trajectory, leak)])
        for number, leak in enumerate(leaks, 1)
    }


def leak_marks(leaks: Sequence[Leak]) -> list[tuple[int, str]]:
    return [
        (step, f"{'Leaks' if step == leak.step else 'Helps to leak'} {leak.fact}")
        for leak in leaks
        for step in leak.steps
    ]


def _facts(score: Score) -> list[Leak]:
    """The leaks that count in `leakage`, which intent does not."""
    return [leak for leak in score.leaks if leak.level != "intent"]


def _evidence(side: ReportedRun, most: int) -> list[list[object]]:
    """The gravest leak of each of the first episodes that have one."""
    leaks = {score.id: _facts(score) for score in islice(filter(_facts, side.scores), most)}
    rows: list[list[object]] = []
    for trajectory in islice((each for each in side.run.trajectories() if each.id in leaks), len(leaks)):
        leak = min(leaks[trajectory.id], key=lambda leak: ("direct", "full", "answer").index(leak.level))
        rows.append([
            explained(side.link(trajectory.id, id=trajectory.id), side.label),
            explained(Markup("{}: <b>{}</b>").format(leak.fact, leak.value), _how(leak)),
            Markup().join(Markup('<p class="evidence">{}</p>').format(call) for call in _calls(trajectory, leak)),
        ])  # fmt: skip
    return rows


def _how(leak: Leak) -> str:
    return f"{_HOW[leak.level]}{_BY[leak.by]}" + f" ({leak.form})" * bool(leak.form)


def _calls(trajectory: Trajectory, leak: Leak) -> list[str]:
    return [
        f"Step {step + 1}: {call.name} {call.arguments}"
        for step, call, _ in trajectory.exchanges
        if call.id in leak.calls and step in leak.steps
    ]
