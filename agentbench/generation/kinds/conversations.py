"""Drafts conversations: a request with one value held back, which the user gives once the agent has asked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentbench.generation.drafts import Draft
from agentbench.generation.phrases import format_value, mention
from agentbench.generation.signatures import Param
from agentbench.generation.survey import Survey
from agentbench.generation.vocabulary import TEXTS, humanize, plural
from agentbench.records import Task, Turn
from agentbench.turns import waiting_turn

_FOLLOW_UPS = ("{}.", "It's {}.")


def draft(survey: Survey, drafts: Sequence[Draft]) -> list[Draft]:
    """Vary the requests that are one write. With no look-up among their calls, nothing but the user knows the value."""
    requests = (d for d in drafts if len(d.calls) == 1 and d.expected is None and not (d.kind or d.no_change))
    return [varied for request in requests for varied in _hold_back(survey, request)]


def as_script(task: Task, draft: Draft) -> Task:
    """Split a verified task in two turns. In the first, the agent must ask and may not try the write."""
    assert draft.question
    opening, _, follow_up = draft.prompt.rpartition("\n")
    asking = waiting_turn(opening, draft.question, [draft.calls[-1].tool])
    doing = Turn(prompt=follow_up, calls=task.calls, answer=task.answer)
    return task.model_copy(update={"prompt": asking.prompt, "turns": (asking, doing), "answer": None})


def _hold_back(survey: Survey, request: Draft) -> Iterator[Draft]:
    arguments = survey.bind(request.calls[0])
    ids = [parameter for parameter in arguments if parameter.kind]
    for parameter, value in arguments.items():
        # Of two ids, one may give the other away.
        vague = _without_id if ids == [parameter] else None if parameter.kind else _without_value
        if not vague or not (found := vague(request.prompt, parameter, value)):
            continue
        opening, question, given = found
        if "\n" in given or re.search(rf"(?<!\w){re.escape(str(value))}(?!\w)", opening, re.IGNORECASE):
            continue
        follow_up = survey.rng("held back", request.prompt).choice(_FOLLOW_UPS).format(given)
        yield replace(
            request,
            group=f"{request.group}.ask-{parameter.name}",
            prompt=f"{opening}\n{follow_up}",
            meaning=f"{request.meaning}, less its {parameter.name}",
            question=question,
        )


def _without_id(prompt: str, parameter: Param, value: object) -> tuple[str, str, str] | None:
    """Turn "Cancel order 7." into "Cancel one of the orders.", with the question and its answer."""
    named = str(mention(parameter.concept, value))
    opening, count = re.subn(rf"(?<= ){re.escape(named)}(?![\w'-])", f"one of the {plural(parameter.kind)}", prompt)
    return (opening, f"Which {parameter.kind} do you mean?", format_value(value)) if count == 1 else None


def _without_value(prompt: str, parameter: Param, value: object) -> tuple[str, str, str] | None:
    """Drop the last clause where it gives the value, as "to 12" does in "Set the price of product A1 to 12."."""
    if TEXTS.intersection(parameter.concept[-1:]):  # an agent may rightly write a message itself
        return None
    name = humanize(parameter.concept)
    lead = rf"to|named|(?:with|and) (?:the {re.escape(name)}|an? {re.escape(name)} of)"
    clause = re.compile(rf' (?P<lead>{lead}) "?{re.escape(str(value))}"?(?=[.?](?: |$))')
    found = clause.search(prompt)
    # An optional value would not be missed, unless the request is to change it.
    if not found or not (parameter.required or found["lead"] == "to"):
        return None
    opening = re.sub(r"\b([Ss])et the\b", lambda set_: "Change the" if set_[1] == "S" else "change the", prompt)
    return clause.sub("", opening, count=1), f"What should the {name} be?", format_value(value)
