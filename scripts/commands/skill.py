"""`agentbench skill`: a teacher's successes become a Skill, which is kept only if it helps the students."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from markupsafe import Markup
from pydantic import Field, PositiveFloat, PositiveInt

from agentbench.agents.agent import Agent
from agentbench.errors import BadInput, Outage
from agentbench.files import atomic_write
from agentbench.libraries.provision import suite_with_skill
from agentbench.models.model import Model
from agentbench.records import Task
from agentbench.runner import EpisodeConfig, run_sync, step_limit
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.scoring.compare.pairing import Pair
from agentbench.scoring.compare.revisions import cell_of
from agentbench.scoring.compare.skill_rule import Decision, decide, too_few
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.report.shell import Section
from agentbench.scoring.run_scores import read_scores
from agentbench.scoring.tracking import Tracking
from agentbench.scripts.cli.invocation import as_planned_command
from agentbench.scripts.cli.tables import print_changes, say
from agentbench.scripts.commands.compare import publish_changes
from agentbench.scripts.commands.run import benchmark, unseen
from agentbench.scripts.planning.plan import Plan
from agentbench.scripts.planning.preparation import Prepared, prepare
from agentbench.scripts.planning.provenance import describe
from agentbench.scripts.skill_writing.draft import screened, write_draft
from agentbench.scripts.skill_writing.screen import Screen
from agentbench.skills import FILE, Skill, parse_skill, skill_name, write_skill
from agentbench.store import Run, claim
from agentbench.suites.splits import split_of
from agentbench.suites.suite import Suite
from agentbench.training.rewards.terms import is_checked

log = logging.getLogger("agentbench")


@dataclass(frozen=True)
class Taught:
    decision: Decision
    draft: Path
    path: Path | None  # of SKILL.md, if it was kept


@dataclass(frozen=True)
class _Player:
    """Plays the teacher's run and the students' under the same settings."""

    repeats: int | None
    seed: int
    concurrency: int | None
    max_steps: int
    max_seconds: float
    revision: str | None
    judge: Model | None

    def play(self, prepared: Prepared, model: Model, tasks: Sequence[Task], out: Path, **more: Any) -> Run:
        own = {task.id: task for task in prepared.suite.tasks}  # a Skill changes a task's own system prompt
        episodes = [(own[task.id], repeat) for task in tasks for repeat in range(self.repeats or task.runs or 1)]
        config = describe("run", prepared, model, **vars(self), **more)
        conditions = EpisodeConfig(
            prepared.suite, self.max_steps, self.max_seconds, None, prepared.agent, prepared.sandbox
        )
        summary = benchmark(
            conditions, model, episodes, config, out, seed=self.seed, concurrency=self.concurrency, judge=self.judge,
            wandb=Tracking(mode="disabled"),
        )  # fmt: skip
        if summary.unfinished:
            raise Outage(f"{out}: {' '.join(summary.notes)} The same command goes on from here.")
        return Run.open(out)


@as_planned_command
def skill(
    *,
    suite: str | Path,
    teacher: Model,
    student: Model,
    out: str | Path,
    students: dict[str, Model] | None = None,
    name: str | None = None,
    split: Literal["validation", "calibration", "test"] | None = None,
    limit: PositiveInt | None = None,
    train_limit: PositiveInt = 28,
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.02,
    repeats: PositiveInt | None = None,
    seed: int = 0,
    concurrency: PositiveInt | None = None,
    max_steps: PositiveInt | None = None,
    max_seconds: PositiveFloat = EpisodeConfig.max_seconds,
    agent: Agent | None = None,
    sandbox: Sandbox | None = None,
    revision: str | None = None,
    tier: str | None = None,
    judge: Model | None = None,
) -> Plan[Taught]:
    """Each part has a place of its own in `out`, and one that is finished is not done again."""
    if name is not None and name != skill_name(name):
        raise BadInput(
            f"name={name}: a Skill's name has lower-case letters, digits and hyphens; try {skill_name(name)}"
        )
    pupils = _by_key(student, students or {})
    plain = prepare(suite, False, agent, sandbox, revision, None)
    teaching = plain if tier is None else prepare(suite, False, agent, sandbox, revision, tier)
    training, held_out = _tasks(plain.suite, split, judged=judge is not None)
    most, trials = min(train_limit, limit or train_limit), {}
    for key, model in {"teacher": teacher, **pupils}.items():
        with _told_as(key):
            model.identify()
            if key in pupils:
                trials[key] = unseen(held_out, model)[:limit]
    notes = too_few(max(map(len, trials.values())), len(pupils))
    for note in notes:
        log.warning(note)

    max_steps = step_limit(plain.suite, max_steps)
    folder, player = Path(out), _Player(repeats, seed, concurrency, max_steps, max_seconds, revision, judge)

    def execute() -> Taught:
        with claim(folder, {"command": "skill"}):  # each run in it guards its own settings, so a student can be added
            with _told_as("teacher"):
                taught = player.play(teaching, teacher, training[:most], folder / "teacher", limit=most, tier=tier)
                draft = _draft(folder / "draft.md", name or _name(plain.suite), teacher, taught, plain, seed)
            skilled, cells = plain._replace(suite=suite_with_skill(plain.suite, draft)), []
            names = Counter(model.name for model in pupils.values())
            for key, model in pupils.items():
                with _told_as(key):
                    chosen = {"split": split, "limit": limit}
                    before = player.play(plain, model, trials[key], folder / "without" / key, **chosen)
                    after = player.play(
                        skilled, model, trials[key], folder / "with" / key, **chosen, skill=draft.digest
                    )
                cells.append(cell_of(Pair(before, after, model.name + f" as {key}" * (names[model.name] > 1), "")))

            decision = decide(cells, tolerance, notes).model_copy(update={"path": folder})
            for earlier in (folder / "skills").glob(f"*/{FILE}"):  # a student added since may be harmed
                earlier.unlink()
            path = write_skill(draft, folder / "skills") if decision.kept else None
            text = Section("The Skill", Markup('<pre class="code message">{}</pre>').format(draft.text))
            publish_changes(decision, folder, f"The Skill {draft.name}: without it → with it", [text])
        return Taught(decision, folder / "draft.md", path)

    return Plan({"command": "skill"}, execute)


def _by_key(student: Model, more: dict[str, Model]) -> dict[str, Model]:
    """By the key that sets each on the command line, which also names its folders."""
    if bad := [name for name in more if not re.fullmatch(r"[\w-]+", name)]:
        raise BadInput(f'students: the name "{bad[0]}" also names a folder; use letters, digits and hyphens')
    return {"student": student, **{f"students.{name}": model for name, model in more.items()}}


def _tasks(suite: Suite, split: str | None, judged: bool) -> tuple[list[Task], list[Task]]:
    """The teacher's and the held-out ones. Templates take turns, so that a limit keeps them varied."""
    checked = [task for task in suite.tasks if is_checked(task) or (judged and task.expected is not None)]
    reserved = {task.prompt for task in suite.tasks if split_of(task) != "train"}
    training = [task for task in checked if task.prompt not in reserved]
    held_out = [task for task in checked if split_of(task) != "train" and split in (None, split_of(task))]
    if not training or not held_out:
        found = f"{len(training)} training and {len(held_out)} {split or 'held-out'} tasks"
        raise BadInput(
            f"{suite.name} has {found} with a check, and a Skill needs both. Mark tasks `split: train` and `split: "
            f"{split or 'test'}`, or run `agentbench generate suite={suite.name} out=…`"
        )
    return _in_turns(training), _in_turns(held_out)


def _in_turns(tasks: Sequence[Task]) -> list[Task]:
    seen: Counter[str | None] = Counter()

    def turn(task: Task) -> int:
        seen[task.group] += 1
        return seen[task.group]

    return sorted(tasks, key=turn)


def _name(suite: Suite) -> str:
    file = Path(suite.name)
    return skill_name(suite.folder.name if file.stem == "suite" else file.stem)


def _draft(path: Path, name: str, teacher: Model, taught: Run, prepared: Prepared, seed: int) -> Skill:
    """Written once. One that the user has edited since is screened like the teacher's."""
    passed = {score.id for score in read_scores(taught) if score.success}
    successes = [episode for episode in taught.trajectories() if episode.id in passed]
    screen = Screen(prepared.suite, prepared.tools, successes)
    if path.exists():
        stored = parse_skill(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))
        return screened(name, stored.description, stored.body, screen)
    if not successes:
        raise BadInput(
            "the teacher solved no training task, so there is nothing to write a Skill from; "
            f"{taught.path / 'report.html'} says why. Choose a stronger teacher, and another out"
        )
    log.info(f"The teacher writes the Skill from {counted(len(successes), 'successful episode')}.")
    draft = run_sync(write_draft(teacher, name, successes, screen, seed))
    with atomic_write(path) as file:
        file.write(draft.text)
    return draft


@contextmanager
def _told_as(key: str) -> Iterator[None]:
    """A model's messages name its settings as `model.…`, and here the key is another."""
    try:
        yield
    except (BadInput, Outage) as error:
        raise type(error)(re.sub(r"(?<![\w./-])model\.(?=[a-z])", f"{key}.", str(error))) from None


def show(taught: Taught) -> int:
    print_changes(taught.decision)
    say(f"Skill: {taught.path}" if taught.path else f"Draft: {taught.draft}")
    say(f"Report: {taught.draft.with_name('report.html')}")
    return 0
