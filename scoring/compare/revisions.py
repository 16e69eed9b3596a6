"""Whether a change helps agents: many pairs of runs compared at once, for each model and tier."""

from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Literal

from agentbench.errors import BadInput
from agentbench.files import write_json
from agentbench.records import Record
from agentbench.scoring.compare.comparison import FORMAT, Comparison, compare_runs
from agentbench.scoring.compare.pairing import Pair, by_revision, pair_runs, revision_of
from agentbench.scoring.metrics.definitions import IDLE, MARKER, SCORER, metric_named
from agentbench.scoring.metrics.statistics import ALPHA, holm
from agentbench.scoring.metrics.summary import counted
from agentbench.store import Run

Effect = Literal["helps", "hurts", "mixed", "unclear"]
FIGURES = (
    "success", IDLE, "turns", "seconds", "tokens", "tokens_new", "tokens_cached", "tokens_generated",
    "tokens_discovery", "tokens_work", "error_rate", "cli_as_tool",
)  # fmt: skip
# Time decides nothing: two runs meet different loads, and a paired test takes that for an effect.
_COSTS = ("cli_as_tool", "tokens", "tokens_work", "tokens_new", "tokens_generated", "error_rate")


class Cell(Comparison):
    """One model and tier, before and after. Each `p_holm` is corrected for the other cells too."""

    model: str
    variant: str = ""  # the tier, and any other setting that varies
    step: str = ""  # such as "v1 → v2"

    @property
    def label(self) -> str:
        return f"{self.model} ({self.variant})" if self.variant else self.model

    def p_of(self, name: str) -> float | None:
        return self.metrics[name].p_holm

    @property
    def grounds(self) -> list[str]:
        """The figures that decide its effect."""
        if self.verdict("success") != "unclear":
            return ["success"]
        clear = [name for name in _COSTS if self.verdict(name) in ("better", "worse")]
        return [] if clear == ["tokens_work"] else clear  # a bias in that estimate is the same in every task

    @property
    def effect(self) -> Effect:
        verdicts, success = {self.verdict(name) for name in self.grounds}, self.metrics["success"]
        if not verdicts:
            return "unclear"
        # Failing sooner is no saving, and a higher cost may have bought success.
        if verdicts == {"better"} and (success.delta or 0) >= 0 and success.after != 0:
            return "helps"
        return "hurts" if verdicts == {"worse"} and (success.delta or 0) <= 0 else "mixed"

    @property
    def leans(self) -> int:
        """The sign of a change in success that would be clear if it were the only comparison, and else 0."""
        success = self.metrics["success"]
        return 0 if success.p is None or success.p >= ALPHA or not success.delta else 1 if success.delta > 0 else -1

    def told(self, names: Iterable[str]) -> str:
        """Such as "success +12.5 pts, tokens -310"."""
        told = (f"{metric_named(name).title} {metric_named(name).delta(self.metrics[name].delta)}" for name in names)
        return ", ".join(text if text[:2].isupper() else text[0].lower() + text[1:] for text in told)


class Changes(Record):
    cells: tuple[Cell, ...]
    notes: tuple[str, ...] = ()
    missed: tuple[str, ...] = ()  # the user's thresholds that were not met
    path: Path | None = None  # the folder that holds compare.json and the reports

    @property
    def unfinished(self) -> int:
        return sum({run.path: run.unfinished for cell in self.cells for run in (cell.before, cell.after)}.values())

    @property
    def steps(self) -> dict[str, list[Cell]]:
        return {step: [c for c in self.cells if c.step == step] for step in dict.fromkeys(c.step for c in self.cells)}

    @property
    def headline(self) -> str:
        """A sentence a revision. One that helps some and hurts others comes first."""
        steps = sorted(self.steps.items(), key=lambda item: not {"helps", "hurts"} <= {c.effect for c in item[1]})
        return " ".join(_sentence(step or "The change", cells) for step, cells in steps)

    @property
    def method(self) -> str:
        return (
            "Changes are paired by task. One is clear if its p is under 0.05 after Holm's correction: success over all "
            "the pairs of runs, and every other figure over all pairs and figures. The 95% intervals are not "
            "corrected. A clear change in success says whether a model is helped or hurt, and otherwise one in tokens "
            "or errors does. Time decides nothing, since it also follows the machine's load."
        )

    @property
    def warnings(self) -> list[str]:
        """Its own notes and its cells', each once, with the cells that it is true of unless that is all of them."""
        where: dict[str, list[str]] = {}
        for cell in self.cells:
            for note in cell.warnings:
                where.setdefault(note, []).append(self.name(cell))
        told = [note if len(of) == len(self.cells) else f"{'; '.join(of)}: {note}" for note, of in where.items()]
        return [*told, *self.notes]

    def name(self, cell: Cell) -> str:
        return f"{cell.label}, {cell.step}" if len({each.step for each in self.cells}) > 1 else cell.label


def compare_revisions(runs: Sequence[Run], baseline: str | None = None) -> Changes | None:
    """Each revision against the baseline. None where the runs hold fewer than two."""
    revisions = by_revision(runs, baseline)
    if len(revisions) < 2:
        return None
    first, *later = revisions
    steps = {f"{first} → {name}": pair_runs(revisions[first], revisions[name], ("model", "tier"))[0] for name in later}
    return _compare(steps, runs)


def compare_sweeps(before: Sequence[Run], after: Sequence[Run]) -> Changes:
    old, new = ({revision_of(run) for run in side} for side in (before, after))
    step = f"{min(old)} → {min(new)}" if len(old) == len(new) == 1 and old != new and all(old | new) else ""
    return _compare({step: pair_runs(before, after)[0]}, [*before, *after])


def corrected(cells: Sequence[Cell], figures: Iterable[str]) -> list[Cell]:
    """With `p_holm` of these figures corrected as one family, over all the cells."""
    family = [(index, name) for index, name in product(range(len(cells)), figures) if name in cells[index].metrics]
    metrics = [dict(cell.metrics) for cell in cells]
    for (index, name), p in holm({(i, n): own for i, n in family if (own := metrics[i][n].p) is not None}).items():
        metrics[index][name] = metrics[index][name].model_copy(update={"p_holm": p})
    return [cell.model_copy(update={"metrics": own}) for cell, own in zip(cells, metrics, strict=True)]


def cell_of(pair: Pair, step: str = "") -> Cell:
    """Not yet corrected for other cells."""
    comparison = compare_runs(pair.before, pair.after)
    names = [*FIGURES, *(name for name in comparison.metrics if name.startswith((MARKER, SCORER)))]
    metrics = {name: comparison.metrics[name].model_copy(update={"p_holm": None}) for name in names}
    return Cell(**dict(comparison) | {"metrics": metrics}, model=pair.model, variant=pair.variant, step=step)


def write_changes(changes: Changes, folder: Path) -> None:
    cells = [{"effect": cell.effect, **cell.model_dump(mode="json", exclude={"path"})} for cell in changes.cells]
    facts = {"headline": changes.headline, "unfinished": changes.unfinished, "notes": changes.warnings}
    own = changes.model_dump(exclude={"cells", "notes", "path"})
    write_json(folder / "compare.json", {"format": FORMAT, **facts, **own, "cells": cells})


def _compare(steps: dict[str, list[Pair]], runs: Sequence[Run]) -> Changes:
    cells, notes = [], []
    for step, pairs in steps.items():
        for pair in pairs:
            try:
                cells.append(cell_of(pair, step))
            except BadInput as reason:  # a run that never began must not hide the others
                notes.append(f"Not compared: {reason}.")
    paired = {run.path for pairs in steps.values() for pair in pairs for run in (pair.before, pair.after)}
    if alone := [str(run.path) for run in runs if run.path not in paired]:
        notes.append(f"Not compared, for want of a partner with the same model and settings: {', '.join(alone)}.")
    others = dict.fromkeys(name for cell in cells for name in cell.metrics if name != "success")
    cells = corrected(corrected(cells, ["success"]), others)
    return Changes(cells=tuple(cells), notes=(*notes, *_too_few(cells)))


def _too_few(cells: Sequence[Cell]) -> list[str]:
    tasks = max((cell.tasks for cell in cells), default=0)
    tested = [name for cell in cells for name, change in cell.metrics.items() if change.p is not None]
    families = {"success": tested.count("success"), "the other figures": len(tested) - tested.count("success")}
    return [
        f"With {counted(tasks, 'task')} no change in {family} can be clear, even if every task moves the same way. "
        f"For {counted(size, 'comparison')} that takes {fewest_tasks(size)} tasks or more."
        for family, size in families.items()
        if tasks < fewest_tasks(size)
    ]


def fewest_tasks(comparisons: int) -> int:
    """If all of n tasks flip one way, p is 2 / 2 ** n before it is corrected."""
    return int(2 * comparisons / ALPHA).bit_length()


def _sentence(subject: str, cells: Sequence[Cell]) -> str:
    helped, hurt, mixed = ([c for c in cells if c.effect == effect] for effect in ("helps", "hurts", "mixed"))
    if helped and hurt:
        good, bad = max(product(helped, hurt), key=lambda pair: _contrast(*pair))
        return f"{subject} helps {_case(good, len(helped))} but hurts {_case(bad, len(hurt))}."
    up, down = ([c for c in cells if c.leans == sign and c.effect == "unclear"] for sign in (1, -1))
    if (helped or up) and (hurt or down):
        good_news = f"helps {_strongest(helped)}" if helped else f"may help {_strongest(up)}"
        bad_news = f"hurts {_strongest(hurt)}" if hurt else f"may hurt {_strongest(down)}"
        return f"{subject} {good_news} but {bad_news}. More tasks would tell."
    if hurt:
        return f"{subject} hurts {_strongest(hurt)}, and clearly helps no model."
    if helped:
        return f"{subject} helps {_strongest(helped)}, and clearly hurts no model."
    if mixed:
        return f"{subject} has a mixed effect on {_strongest(mixed)}, and clearly helps or hurts no model."
    doubt = f" It may {'help' if up else 'hurt'} {_strongest(up or down)}." if up or down else ""
    return f"{subject} makes no clear change in success, tokens or errors for any model.{doubt}"


def _weight(cell: Cell) -> tuple[bool, float]:
    return cell.grounds == ["success"], abs(cell.metrics["success"].delta or 0)


def _contrast(good: Cell, bad: Cell) -> tuple[object, ...]:
    """Two models come before two tiers of one."""
    return good.model != bad.model, _weight(bad), _weight(good), good.variant == bad.variant


def _strongest(cells: Sequence[Cell]) -> str:
    return _case(max(cells, key=_weight), len(cells))


def _case(cell: Cell, among: int) -> str:
    names = cell.grounds[: 2 if cell.effect == "mixed" else 1] or ["success"]
    if cell.effect != "helps" and (cell.metrics["cli_as_tool"].delta or 0) > 0:
        names.append("cli_as_tool")
    facts = ": ".join(filter(None, (cell.variant, cell.told(dict.fromkeys(names)))))
    return f"{cell.model} ({facts}{f'; 1 of {among} such cases' if among > 1 else ''})"
