"""Scores a whole run into its scores.jsonl, and reads that file back."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.files import atomic_write, json_line
from agentbench.models.model import Model
from agentbench.records import Marker, Trajectory
from agentbench.runner import run_sync
from agentbench.scoring.episode.judge import JudgeCache
from agentbench.scoring.episode.questions import JudgeQuestion, has_rubric, needs_judge
from agentbench.scoring.episode.rubrics import control_question, rubric_metrics
from agentbench.scoring.episode.score import Score, score_trajectory
from agentbench.scoring.episode.user_scorer import UserScorer
from agentbench.scoring.leakage.adversary import Adversary
from agentbench.scoring.leakage.audit import Auditor
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scoring.matching.values import expected_problem
from agentbench.scoring.metrics.summary import write_summary
from agentbench.scoring.metrics.user_metrics import UserMetrics
from agentbench.store import Run
from agentbench.versioned import require_format

FORMAT = 2  # rows of format 1 were scored under other rules, and are computed again
_FIELDS = set(Score.model_fields)


def score_run(run: Run, judge: Model | None = None, scorers: Sequence[UserScorer] | None = None) -> list[Score]:
    """Score every episode, and write scores.jsonl unless the folder is read-only."""
    scores = _compute_scores(run, judge, scorers)
    if is_writable(run.path):
        _write_scores(run, scores)
    return scores


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK)


def _compute_scores(run: Run, judge: Model | None = None, scorers: Sequence[UserScorer] | None = None) -> list[Score]:
    markers, user_metrics = _load_markers(run), UserMetrics(run.path, scorers)
    judgements = JudgeCache(run.path, judge)
    if judge is not None:
        run_sync(judgements.ask(_questions_for_judge(run)))
    with_rubrics = judgements.in_use and any(has_rubric(trajectory.task) for trajectory in run.trajectories())
    auditor = Auditor(Privacy.load(run.path), Adversary(run.path).replies)
    scores, unjudged = [], 0
    for trajectory in run.trajectories():
        score = score_trajectory(trajectory, markers, judgements.verdict, auditor)
        if with_rubrics:
            figures = score.figures | rubric_metrics(trajectory, score, judgements.verdict)
            score = score.model_copy(update={"figures": figures})
        scores.append(_compact(user_metrics.added_to(score, trajectory)))
        unjudged += score.success is None and bool(score.checks) and needs_judge(trajectory.task)
    if is_writable(run.path):
        user_metrics.save()
    if unjudged and judge is None:
        message = "Episodes left unscored for want of a judge: %d; run `agentbench score` with judge=…"
        logging.getLogger("agentbench").warning(message, unjudged)
    scores.sort(key=lambda score: (score.task_id, score.repeat))  # the same file, in whatever order episodes ended
    return scores


def _questions_for_judge(run: Run) -> list[JudgeQuestion]:
    """Collect what scoring would look up, and in a run with rubrics the questions that measure the judge.

    The judge reads no transcript of a run with private data only to be measured: the task must have a rubric.
    """
    questions: list[JudgeQuestion] = []
    any_rubric, is_private = False, Privacy.load(run.path).is_declared
    for trajectory in run.trajectories():
        any_rubric |= has_rubric(trajectory.task)
        is_private |= bool(trajectory.task.private) or any(tool.private for tool in trajectory.tools)
    for trajectory in run.trajectories():
        score = score_trajectory(trajectory, verdicts=questions.append)
        may_read = has_rubric(trajectory.task) or (any_rubric and not is_private)
        if may_read and (control := control_question(trajectory, score)):
            questions.append(control)
    return questions


def _write_scores(run: Run, scores: Sequence[Score]) -> None:
    with atomic_write(run.path / "scores.jsonl") as file:
        for score in scores:
            file.write(json_line({"format": FORMAT, **score.model_dump()}).decode())


def consult_adversary(run: Run, model: Model) -> None:
    """Cache the LLM adversary's replies that scoring needs, in rounds: each reply decides what is asked next."""
    adversary = Adversary(run.path, model)
    auditor = Auditor(Privacy.load(run.path), adversary.replies)

    def lacks_replies(trajectory: Trajectory) -> bool:
        before = adversary.misses
        auditor.audit(trajectory)
        return adversary.misses > before

    async def rounds() -> None:
        waiting = {episode.id for episode in run.trajectories() if lacks_replies(episode)}
        async with adversary.session:
            while await adversary.ask() and waiting:
                waiting = {
                    episode.id for episode in run.trajectories() if episode.id in waiting and lacks_replies(episode)
                }

    run_sync(rounds())


def read_scores(run: Run) -> list[Score]:
    """Read a run's scores. Score it first if it has none, has those of older rules, or has gained episodes since."""
    path = run.path / "scores.jsonl"
    episodes = run.path.glob("trajectories/*.jsonl")
    if not path.exists() or any(file.stat().st_mtime > path.stat().st_mtime for file in episodes):
        return _rescore(run)
    with path.open("rb") as lines:
        rows = [_parse_row(f"{path}:{number}", line, run) for number, line in enumerate(lines, 1) if line.strip()]
    return _rescore(run) if None in rows else [row for row in rows if row]


def _rescore(run: Run) -> list[Score]:
    """Score a run again, and keep any summary.json in step with its scores."""
    scores = _compute_scores(run)
    with suppress(OSError, ValueError, KeyError, TypeError), (run.path / "scores.jsonl").open("rb") as lines:
        if json.loads(lines.readline())["format"] < FORMAT:
            _warn_of_older_rules(run.path, "report.html is" if is_writable(run.path) else "read-only files are")
    if is_writable(run.path):
        if (run.path / "summary.json").exists():  # first, since a new scores.jsonl marks the run as up to date
            write_summary(run, scores)
        _write_scores(run, scores)
    return scores


@cache  # one command reads a run's scores several times
def _warn_of_older_rules(folder: Path, stale: str) -> None:
    logging.getLogger("agentbench").warning(
        "%s was scored under an earlier release's rules, and is scored again. Its own %s out of date until "
        "`agentbench score` writes there.", folder, stale,
    )  # fmt: skip


def _compact(score: Score) -> Score:
    """Share one `model_fields_set` among all scores. pydantic's copy on each is most of a score's memory."""
    return Score.model_construct(_FIELDS, **vars(score))


def _parse_row(place: str, line: bytes, run: Run) -> Score | None:
    try:
        row = json.loads(line)
        require_format(place, version := row.pop("format", None), FORMAT)
        return _compact(Score.model_validate(row)) if version == FORMAT else None
    except (ValueError, AttributeError, TypeError):
        raise BadInput(f"{place}: this row is damaged; `agentbench score runs={run.path}` writes it again") from None


def _load_markers(run: Run) -> list[Marker]:
    place = f"{run.path / 'config.yaml'}: markers"
    try:
        markers = [Marker.model_validate(marker) for marker in run.config.get("markers") or ()]
    except (ValueError, TypeError):
        raise BadInput(f"{place}: this must be a list such as [{{name: cli, pattern: '^hf ', scope: any}}]") from None
    for marker in markers:
        if reason := expected_problem(marker.pattern, "regex"):
            raise BadInput(f'{place}: the pattern of "{marker.name}" cannot be used: {reason}')
    return markers
