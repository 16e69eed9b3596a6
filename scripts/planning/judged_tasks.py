"""Refuses tasks that only a judge can grade, before anything plays, where there is no judge to grade them."""

from collections.abc import Iterable

from agentbench.errors import BadInput
from agentbench.models.model import Model
from agentbench.records import Task
from agentbench.scoring.episode.questions import has_rubric
from agentbench.suites.suite import Suite


def require_judge(suite: Suite, tasks: Iterable[Task], judge: Model | None) -> None:
    if not (task := next(filter(has_rubric, tasks), None)):
        return
    if judge is None:
        fix = "add model@judge=openai judge.base_url=… judge.name=…, or remove the rubric"
        raise BadInput(f"{suite.place(task)} has a `rubric`, and no model judges it; {fix}")
    try:
        judge.identify()
    except BadInput as error:
        raise BadInput(f"the judge, whose settings begin with `judge.`: {error}") from None
