"""The pages of one run, of several, and of a comparison. Each gives its answer first."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agentbench.records import Trajectory
from agentbench.scoring.compare.comparison import Comparison
from agentbench.scoring.compare.pairing import axes_of
from agentbench.scoring.compare.revisions import Changes
from agentbench.scoring.episode.score import Score
from agentbench.scoring.horizon.episodes import findings
from agentbench.scoring.masking import Mask
from agentbench.scoring.metrics.definitions import IDLE, beside_idle, library_of, metric_named
from agentbench.scoring.metrics.library_use import commands_called_as_tools
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.report import axes, sections
from agentbench.scoring.report.changes import changes, flips
from agentbench.scoring.report.charts import Curve
from agentbench.scoring.report.gates import Gated, find_gates, gate_sections, gate_tags
from agentbench.scoring.report.grid import grid
from agentbench.scoring.report.horizon import game_facts, game_sections, horizon, length_tags
from agentbench.scoring.report.leaks import leak_facts, leak_marks, leakage
from agentbench.scoring.report.ranking import Ranking
from agentbench.scoring.report.sections import ReportedRun
from agentbench.scoring.report.shell import Answer, Section, write_page
from agentbench.scoring.report.spread import spread
from agentbench.scoring.report.sweep_changes import by_model, effects
from agentbench.scoring.report.training import training
from agentbench.scoring.report.trust import mismatches, notes_of, trust
from agentbench.scoring.report.viewer import FINDINGS, Entry
from agentbench.scoring.run_scores import read_scores
from agentbench.store import Run

_WHICH = "Which model should I use?"


@dataclass(frozen=True)
class Extras:
    """What `report` adds to that which the runs hold."""

    gates: Sequence[Gated] = ()
    notes: Sequence[str] = ()  # such as the cells of a sweep that are missing
    mask: Mask | None = None


_NONE = Extras()


def write_run_page(path: Path, side: ReportedRun, extras: Extras = _NONE) -> None:
    summary, sides = side.summary, [side]
    body = [*sections.overview(side), *_findings(sides, extras.gates), *_details(sides, sections.figures(sides))]
    doubts = [*extras.notes, *mismatches(sides)]
    warnings = [*doubts, *_missed(summary.missed), *summary.notes]
    write_page(
        path, summary.title, _headline(side), body, _entries(sides, extras.gates), warnings, summary.size,
        answers=[trust(sides, doubts, extras.gates)], mask=extras.mask,
    )  # fmt: skip


def write_sweep_page(path: Path, sides: Sequence[ReportedRun], extras: Extras = _NONE) -> str:
    """Returns the page's headline."""
    ranking = Ranking(sides)
    sides = [contender.sides[0] for contender in ranking.runs]
    moves, doubts = axes.moves(sides), [*extras.notes, *mismatches(sides)]
    body = [ranking.section(), *axes.section(moves), *_findings(sides, extras.gates), *grid(sides)]
    body += _details(sides, sections.figures(sides))
    suites = {side.summary.suite for side in sides}
    title = " on ".join(filter(None, (counted(len(sides), "run"), suites.pop() if len(suites) == 1 else None)))
    write_page(
        path, title, ranking.answer, body, _entries(sides, extras.gates), [*doubts, *notes_of(sides)], _size(sides),
        question=_WHICH if _models(sides) > 1 else "Which run is best?",
        answers=[*axes.answer(moves), trust(sides, doubts, extras.gates)], mask=extras.mask,
    )  # fmt: skip
    return ranking.answer


def write_comparison_page(path: Path, comparison: Comparison, curve: Curve = (), more: Sequence[Section] = ()) -> None:
    sides = []
    for label, summary in (("before", comparison.before), ("after", comparison.after)):
        run = Run.open(summary.path)
        sides.append(ReportedRun(run, read_scores(run), summary, label))
    gates = find_gates(sides, [side.run.path for side in sides])
    found = _findings(sides, () if more else gates, curve)  # `loop` brings its gates' sections
    body = [changes(comparison, sections.interval_scope(sides)), *found, *more]
    body += [*flips(comparison), *(replace(each, folded=True) for each in grid(sides)), *_details(sides)]
    tags = {flip.task_id: "got better" if flip.after > flip.before else "got worse" for flip in comparison.flipped}
    warnings = [*_missed(comparison.missed), *comparison.warnings]
    subtitle = " · ".join(f"{side.label.capitalize()}: {side.summary.title} ({side.summary.size})" for side in sides)
    write_page(
        path, "Before and after", comparison.headline, body, _entries(sides, gates, tags), warnings, subtitle,
        question=axes.QUESTION, answers=[trust(sides, mismatches(sides) or comparison.confounds, gates)],
    )  # fmt: skip


def write_changes_page(
    path: Path,
    title: str,
    compared: Changes,
    more: Sequence[Section] = (),
    sides: Sequence[ReportedRun] = (),
    extras: Extras = _NONE,
) -> None:
    """`sides` are all the runs to show, where some may be in no pair."""
    paired = {summary.path: summary for cell in compared.cells for summary in (cell.before, cell.after)}
    sides = labelled(sides or [ReportedRun(run, read_scores(run), paired[run.path]) for run in map(Run.open, paired)])
    tables = by_model(compared, {side.run.path: side.label for side in sides})
    ranking = Ranking(sides)
    details = [ranking.section(), *_findings(sides, extras.gates), *grid(sides), sections.figures(sides)]
    body = [effects(compared), *tables, *more, *(replace(each, folded=True) for each in (*details, *_details(sides)))]
    doubts = [*extras.notes, *mismatches(sides)]
    warnings = list(dict.fromkeys([*_missed(compared.missed), *doubts, *compared.warnings]))
    answers = [Answer(_WHICH, ranking.answer)] if _models(sides) > 1 else []
    write_page(
        path, title, compared.headline, body, _entries(sides, extras.gates), warnings,
        f"{counted(len(sides), 'run')}, {_size(sides)}", question=axes.QUESTION,
        answers=[*answers, trust(sides, doubts, extras.gates)], mask=extras.mask,
    )  # fmt: skip


def labelled(sides: Sequence[ReportedRun]) -> list[ReportedRun]:
    """Names each run by its model where that is enough, a sweep's cells by what varies, and others by their paths."""
    varying = axes_of([side.run for side in sides])
    names = [axes.cell_label({key: values[n] for key, values in varying.items()}) for n in range(len(sides))]
    by_settings = list(varying) == ["model"] or all("=" in side.run.path.name for side in sides)
    if not by_settings or not all(names) or len(set(names)) < len(names):
        paths = [side.run.path.resolve() for side in sides]
        shared = Path(os.path.commonpath(paths))
        names = [str(path.relative_to(shared)) if path != shared else path.name for path in paths]
    return [replace(side, label=name) for side, name in zip(sides, names, strict=True)]


def _findings(sides: Sequence[ReportedRun], gates: Sequence[Gated] = (), curve: Curve = ()) -> list[Section]:
    """The sections that only some runs have."""
    return [*leakage(sides), *game_sections(sides), *horizon(sides), *gate_sections(gates), *training(sides, curve)]


def _details(sides: Sequence[ReportedRun], *figures: Section) -> list[Section]:
    return [*sections.failures(sides), *spread(sides), *figures, *sections.groups(sides), sections.settings(sides)]


def _missed(lines: Sequence[str]) -> list[str]:
    return [f"Threshold missed: {line}" for line in lines]


def _models(sides: Sequence[ReportedRun]) -> int:
    return len({side.summary.model for side in sides})


def _size(sides: Sequence[ReportedRun]) -> str:
    return counted(sum(side.summary.episodes for side in sides), "episode")


def _headline(side: ReportedRun) -> str:
    summary = side.summary
    unfinished = f" Unfinished: {summary.unfinished:,} of {summary.episodes:,}." if summary.unfinished else ""
    told = [
        f"{kind.number(figure.value)} {kind.title.lower()}"
        + f" (95% interval {kind.interval(figure)})" * (figure.low is not None)
        for name in (sections.main_figure([side]), "leakage")
        for kind, figure in [(metric_named(name), side.figure(name))]
        if figure.value is not None
    ]
    if not told:
        return f"Success is not known: no episode has a verdict.{unfinished}"
    undecided = f" No verdict: {summary.undecided:,} of {summary.episodes:,}." if summary.undecided else ""
    clear = ((name, number) for name, number in summary.causes.items() if number > summary.unexplained)
    cause = next((f" The commonest failure is {name} ({number:,})." for name, number in clear), "")
    return f"{' and '.join(told)}.{beside_idle(side.figure(IDLE).value)}{unfinished}{undecided}{cause}"


def _entries(
    sides: Sequence[ReportedRun], gates: Sequence[Gated] = (), task_tags: Mapping[str, str] | None = None
) -> Iterator[Entry]:
    for side in sides:
        scores = {score.id: score for score in side.scores}
        library, decided, lengths = library_of(side.run), gate_tags(gates, side), length_tags(side)
        for trajectory in side.run.trajectories():
            score = scores.get(trajectory.id)
            task = trajectory.task.id
            tags = [task_tags.get(task) if task_tags else None, decided.get(trajectory.id), lengths.get(task)]
            if library and commands_called_as_tools(trajectory, library.get("commands", ())):
                tags.append(sections.figure_tag("cli_as_tool"))
            facts = game_facts(score.figures) | leak_facts(trajectory, score.leaks) if score else {}
            marks = _marks(trajectory, score) if score else {}
            yield Entry(trajectory, score, side.label, tuple(filter(None, tags)), facts, marks)


def _marks(trajectory: Trajectory, score: Score) -> dict[int, str]:
    found = findings(trajectory) if any(score.figures.get(name) for name in FINDINGS) else []
    marks: dict[int, list[str]] = {}
    for step, text in dict.fromkeys([*leak_marks(score.leaks), *((each.step, each.text) for each in found)]):
        marks.setdefault(step, []).append(text)
    return {step: " · ".join(texts) for step, texts in marks.items()}
