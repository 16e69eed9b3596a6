"""Turns a suite's tools into verified tasks: survey the tools, follow links, draft, verify and select, split."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from agentbench.generation import effects, workflows
from agentbench.generation.caller import ToolCaller
from agentbench.generation.chains import ChainSearch
from agentbench.generation.drafts import Draft
from agentbench.generation.requests import draft_requests, values_for
from agentbench.generation.selection import Selection, drop_ambiguous
from agentbench.generation.signatures import read_signatures
from agentbench.generation.splitting import assign_splits
from agentbench.generation.survey import Survey
from agentbench.generation.verification import Grader, verify_draft
from agentbench.records import Task
from agentbench.suites.suite import Suite
from agentbench.tools.effects import effect
from agentbench.tools.source import ToolSource
from agentbench.tools.toolbox import Toolbox, open_toolbox

Extension = Callable[[Survey, int], Awaitable[list[Draft]]]  # drafts up to that many more tasks
UNSTABLE = "its results differ from one call to the next"
_NO_SHORT_VALUE = "its results hold no short, named value to ask for; give it an example, or write a workflow"


@dataclass(frozen=True)
class GeneratedTasks:
    tasks: tuple[Task, ...]
    writing: int  # how many of them write
    left_out: dict[str, str]  # each tool and workflow that is in no task, and why
    shared: tuple[str, ...]  # kinds of entity that occur in more than one split
    calls: int
    out_of_calls: bool
    sources: tuple[ToolSource, ...]
    excluded: tuple[str, ...]
    dropped: dict[str, int]  # drafts that became no task, by reason, most first
    held_out: dict[str, Literal["request", "data"]]  # what is new about each task outside the train split
    advice: tuple[str, ...]  # what would give more tasks
    outage: str | None  # why a source dropped out part of the way


async def make_tasks(
    suite: Suite, count: int, seed: int, max_calls: int, grader: Grader, extensions: Sequence[Extension] = ()
) -> GeneratedTasks:
    started = time.time()
    async with open_toolbox(suite.tools, suite.folder) as toolbox:
        signatures = read_signatures(toolbox.tools)
        workflows.check_names(suite, signatures)
        caller = ToolCaller(suite, toolbox, max_calls)
        width = max(24, count // 3)
        try:
            survey = await _explore(partial(Survey, suite, signatures, caller, seed), width, started)
            chains = ChainSearch(survey, width)
            await chains.follow()
            drafts = chains.questions()
            for signature in signatures.values():
                if caller.may_call(signature.name) and signature.name not in caller.readers:
                    drafts += draft_requests(chains, signature)
            problems = {}
            for workflow in suite.workflows:
                filled, problems[workflow.name] = await workflows.draft_workflow(survey, workflow, count)
                drafts += filled
            for extension in extensions:
                drafts += await extension(survey, count)
            await caller.restore(always=True)
            selection = Selection(count, partial(verify_draft, survey, grader=grader, started=started))
            await selection.fill(drop_ambiguous(drafts), survey.rng("selection"))
        finally:
            await caller.close()

    chosen = [draft for draft, _ in selection.chosen]
    splits, shared = assign_splits(chosen, survey.rng("splits")) if chosen else ([], [])
    numbers, tasks = Counter[str](), []
    for (draft, task), split in zip(selection.chosen, splits, strict=True):
        numbers[draft.group] += 1
        tasks.append(
            task.model_copy(update={"id": f"{draft.group}-{numbers[draft.group]}", "split": draft.split or split})
        )
    survey.rng("order").shuffle(tasks)  # so that `limit` takes a fair sample

    used = {call.tool for draft in chosen for call in draft.calls}
    left_out = {tool: _explain_omission(survey, selection, drafts, tool) for tool in signatures if tool not in used}
    for name, problem in problems.items():
        if name not in numbers:
            left_out[f"workflow {name}"] = selection.failures.get(name) or problem or "count was reached without it"
    return GeneratedTasks(
        tasks=tuple(tasks),
        writing=sum(any(call.tool not in caller.readers for call in draft.calls) for draft in chosen),
        left_out=left_out,
        shared=tuple(shared),
        calls=caller.call_count,
        out_of_calls=caller.budget <= 0,
        sources=tuple(_mark_sources(suite, toolbox, caller.writers)),
        excluded=tuple(route.tool.name for route in toolbox.unplayable),
        dropped=dict(survey.dropped.most_common()),
        held_out={task.id: "data" for task in tasks if task.split != "train"},
        advice=(),
        outage=caller.outage,
    )


async def _explore(new_survey: Callable[[], Survey], width: int, started: float) -> Survey:
    """Crawl briefly, to learn which tools only read and which fields are stable, and then crawl widely."""
    survey = new_survey()
    caller = survey.caller
    unmarked = [name for name in survey.signatures if name not in caller.readers | caller.writers]
    unmarked = [name for name in unmarked if caller.may_call(name) and effect(survey.signatures[name].tool) != "writes"]
    tools = sorted(caller.readers) + unmarked
    await survey.crawl(tools, wanted=3, tool_budget=max(10, caller.budget // 4 // max(len(tools), 1)))
    await effects.find_unstable(survey, tools, started)
    for tool in filter(caller.is_fresh, tools):
        if await effects.is_seen_to_write(survey, tool, tools):
            caller.writers.add(tool)
    if caller.readers & caller.writers:  # their marks were trusted, so other results may show what they wrote
        caller.readers -= caller.writers
        caller.results.clear()
        await caller.restore(always=True)
        return await _explore(new_survey, width, started)
    caller.readers |= {tool for tool in unmarked if tool not in caller.writers and caller.successes(tool)}
    survey.forget([tool for tool in unmarked if tool not in caller.readers])
    await survey.crawl(sorted(caller.readers), width, max(10, caller.budget * 2 // 3 // max(len(caller.readers), 1)))
    await effects.find_unstable(survey, sorted(caller.readers), started)
    return survey


def _mark_sources(suite: Suite, toolbox: Toolbox, writers: set[str]) -> Iterator[ToolSource]:
    """Yield the sources, excluding the tools that `run` would refuse and marking those that were seen to write."""
    routes = [toolbox.routes[name] for name in sorted(writers)]
    for index, source in enumerate(suite.tools):
        refused = [route.tool.name for route in toolbox.unplayable if route.index == index]
        update = {"exclude": (*source.exclude, *refused)}
        if seen_to_write := [route.original for route in routes if route.index == index]:
            update["may_write"] = (*(() if isinstance(source.may_write, bool) else source.may_write), *seen_to_write)
        yield source.model_copy(update=update)


def _explain_omission(survey: Survey, selection: Selection, drafts: list[Draft], tool: str) -> str:
    caller, signature = survey.caller, survey.signatures[tool]
    if not caller.may_call(tool):
        return "it may write, and its state is shared; if it only reads, list it under read_only"
    if tool in caller.timed_out:
        return "it timed out"
    if tool in selection.failures:
        return selection.failures[tool]
    if any(call.tool == tool for draft in drafts for call in draft.calls):
        full = len(selection.chosen) >= selection.count
        return "count was reached without it" if full else "its answers are constant, or another tool gives them sooner"
    if survey.hits[tool]:
        fields = [field for field in survey.observed if field.tool == tool]
        if fields and survey.unstable.issuperset(fields):
            return UNSTABLE
        if all(hit.truncated for hit in survey.hits[tool]):
            return "its results are longer than the source's max_output"
        if any(field.tool == tool for field, _ in survey.links):
            return "it gave values for other tools, and no task needs a call of it"
        return _NO_SHORT_VALUE
    answers = [result.text for result in caller.successes(tool)]
    if any(len(text) > len('{"items":[],"total":0}') for text in answers):
        return _NO_SHORT_VALUE
    if tool in caller.readers and answers and all(map(survey.seed_values, signature.required)):
        return "it returned nothing to ask about"
    if not signature.required:
        if tool in survey.errors:
            return f"it said: {survey.errors[tool][:120]}"
        return "it was not reached; raise max_calls" if caller.budget <= 0 else "it returned nothing to ask about"
    missing = [p for p in signature.required if not (survey.seed_values(p) or survey.similar_values(p))]
    missing = [p for p in missing if tool in caller.readers or not values_for(survey, p)]
    names = ", ".join(parameter.name for parameter in missing or signature.required)
    error = f" (it said: {survey.errors[tool][:100]})" if tool in survey.errors and not missing else ""
    return f"no value that works was found for {names}{error}; add one under examples"
